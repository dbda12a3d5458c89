"""Kills, full disks, two runs at once and damaged files. VIEWAUDIT_TEST_KILLS=30 kills each job that often."""

import errno
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import count as numbers
from pathlib import Path
from types import SimpleNamespace

import nbformat
import numpy as np
import psutil
import pytest
import torch
from counting import Counting, count
from interruptions import DiesAfter
from test_notebooks import write_notebook

from viewaudit.audit import publishing
from viewaudit.audit.experiments import latents, reconstruction
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.manifest import MANIFEST, read_manifest
from viewaudit.audit.workbook import open_workbook
from viewaudit.errors import UserError
from viewaudit.files import RESUME, DamagedStateError, NoRoomError, atomic_write, write_text, write_together, writing
from viewaudit.geometry.cameras import CameraBand
from viewaudit.resume import ResumeFile
from viewaudit.runs import file_hashes
from viewaudit.runs.store import RunStore
from viewaudit.zero123.checkpoints import load_model, model_file
from viewaudit.zero123.field import VoxelField
from viewaudit.zero123.fitting import SjcConfig

TESTS, CPU = Path(__file__).parent, torch.device("cpu")
FIELD = reconstruction.PlainReconstruction(ObjectSet((0,), 1, CameraBand()), 16, SjcConfig(steps=6, resolution=8))
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals, fork and resource limits")


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def flipped(data, bit):
    return data[: bit // 8] + bytes([data[bit // 8] ^ 1 << bit % 8]) + data[bit // 8 + 1 :]


def flip(path, bit=-800):
    path.write_bytes(flipped(path.read_bytes(), bit))


@contextmanager
def files_up_to(size):
    """The system refuses longer files midway, as a full disk does."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@posix
def test_kills_lose_nothing_and_change_nothing(tmp_path):
    kills, jobs = (
        int(os.environ.get("VIEWAUDIT_TEST_KILLS", 2)),
        ["splatting", "finetuning", "sjc", "sweep", "notebook"],
    )
    ran = subprocess.run([sys.executable, TESTS / "kills.py", str(kills), tmp_path, *jobs], capture_output=True)
    assert ran.returncode == 0, ran.stderr.decode()
    tallies = {job: tally for line in ran.stdout.splitlines() for job, tally in json.loads(line).items()}
    assert [job for job, tally in tallies.items() if tally["kills"] >= kills and tally["resumed runs"]] == jobs


def test_a_run_stopped_at_any_rename_comes_out_whole(tmp_path, monkeypatch):
    expected, rename = RunStore(tmp_path / "unbroken").run(count, Counting()), Path.replace
    for last in numbers():
        store, made = RunStore(tmp_path / str(last)), numbers()

        def stopping(path, target, last=last, made=made):
            if next(made) == last:
                raise KeyboardInterrupt
            return rename(path, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", stopping)
            try:
                store.run(count, Counting())
                break
            except KeyboardInterrupt:
                assert not list(store.folder.glob("*/run.json"))
        run = store.run(count, Counting())
        assert (run.values, run.record["artefacts"]) == ({"sum": 3}, expected.record["artefacts"])
    assert last == 10  # six by the experiment, the record, two artefacts, and the record again


@posix
@pytest.mark.parametrize("stop", ["SIGINT", "SIGKILL"])
def test_stopping_the_command_ends_its_kernel_without_a_traceback(stop, tmp_path):
    source = f"import os, time\nos.mkdir({str(tmp_path)!r} + f'/kernel-{{os.getpid()}}')\nwhile True: time.sleep(0.01)"
    code = "import signal; signal.signal(2, signal.default_int_handler); import viewaudit.__main__"
    command = [sys.executable, "-c", code, "run", write_notebook(tmp_path / "a.ipynb", source), "--out", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as parent:
        while not (marks := list(tmp_path.glob("kernel-*"))):
            assert parent.poll() is None
            time.sleep(0.05)
        kernel = psutil.Process(int(marks[0].name.removeprefix("kernel-")))
        parent.send_signal(getattr(signal, stop))
        try:
            errors = parent.communicate(timeout=60)[1]  # the kernel holds this pipe too
        except subprocess.TimeoutExpired:
            kernel.kill()
            raise
    assert (parent.returncode, "Traceback" in errors) == ({"SIGINT": 130, "SIGKILL": -9}[stop], False), errors
    assert not list(tmp_path.glob("results/notebooks/*/*.ipynb"))


def test_a_full_disk_keeps_finished_runs_and_the_rest_resumes(tmp_path):
    store, configs = RunStore(tmp_path), [Counting(), Counting(padding=10**6)]
    with files_up_to(10**5), pytest.raises(NoRoomError, match=r"no room on the disk for .*count-"):
        store.run_all(count, configs)
    (kept,) = (path.read_bytes() for path in tmp_path.glob("*/run.json"))
    first, second = store.run_all(count, configs)
    assert (first.folder / "run.json").read_bytes() == kept
    assert (second.record["resumed"], (second.folder / "last.txt").stat().st_size) == (True, 10**6 + 1)


@pytest.mark.parametrize("missing", [1, 2000, 10000])
@pytest.mark.parametrize("kind", ["state", "field", "ply"])
def test_a_file_that_does_not_fit_leaves_the_old_one(kind, missing, blobs, tmp_path):
    from viewaudit.splatting.gaussians import Gaussians

    path = tmp_path / "file.npy"
    save = {
        "state": lambda: ResumeFile(path, 0).save_if_due(lambda: {"weights": torch.ones(9999)}),
        "field": lambda: VoxelField.save(SimpleNamespace(grid=torch.ones(4, 9, 9, 9), log_gain=torch.zeros(())), path),
        "ply": lambda: Gaussians.from_capture(blobs, 1, 0, CPU).write_ply(path),
    }[kind]
    save()
    before = contents(tmp_path)
    with files_up_to(path.stat().st_size - missing), pytest.raises(NoRoomError, match=r"file\.npy"):
        save()
    assert contents(tmp_path) == before


def test_numpys_short_write_is_a_full_disk_and_other_errors_are_not(tmp_path):
    with files_up_to(10**4), pytest.raises(NoRoomError), writing(tmp_path):
        np.save(tmp_path / "a.npy", np.zeros(10**5))
    with pytest.raises(PermissionError), writing(tmp_path):
        raise OSError(errno.EACCES, "Permission denied")


def test_a_notebook_on_a_full_disk_gives_one_message_and_keeps_the_earlier_copy(tmp_path, viewaudit, monkeypatch):
    path = write_notebook(tmp_path / "a.ipynb", f"if not flag: raise OSError({errno.ENOSPC}, 'No space')")
    assert viewaudit("run", path, "--out", tmp_path)[0] == 0
    before = (copy := tmp_path / "results" / "notebooks" / "quick" / "a.ipynb").read_bytes()
    from_a_cell = viewaudit("run", path, "--out", tmp_path, "-p", "flag", "false")
    assert "No space" in copy.with_suffix(".failed.ipynb").read_text(encoding="utf-8")

    def half(_, text, target):
        Path(target).write_text(text[:50])
        raise OSError(errno.ENOSPC, "No space")

    monkeypatch.setattr("papermill.iorw.LocalHandler.write", half)
    for status, _, errors in (from_a_cell, viewaudit("run", path, "--out", tmp_path)):
        assert (status, errors.count("\n"), "no room on the disk" in errors) == (2, 1, True)
    assert copy.read_bytes() == before


@pytest.fixture(scope="module")
def manifest():
    folder = TESTS / "fixtures" / "runs_0.1.0"
    return read_manifest(folder / MANIFEST, RunStore(folder))


def test_tables_change_together_or_not_at_all(manifest, tmp_path):
    publishing.write_tables(tmp_path, manifest)
    before = contents(tmp_path)
    with files_up_to(max(map(len, before.values())) // 2), pytest.raises(NoRoomError):
        publishing.write_tables(tmp_path, replace(manifest, profile="other"))
    assert contents(tmp_path) == before


def test_a_table_that_is_no_longer_made_goes_unless_the_user_has_edited_it(manifest, tmp_path, monkeypatch):
    shutil.copytree(TESTS / "fixtures" / "runs_0.1.0", tmp_path / "results")
    book, folder = open_workbook("quick", tmp_path), tmp_path / "tables" / "quick"
    monkeypatch.setattr(publishing, "whole_manifest", lambda _: replace(manifest, studies=["masks"]))
    before = publishing.publish_tables(book)
    (folder / "spotless_study_masks.md").write_text("mine")
    monkeypatch.setattr(publishing, "whole_manifest", lambda _: manifest)
    assert "spotless_study_masks" in before.keys() - publishing.publish_tables(book).keys()
    assert [path.name for path in folder.glob("spotless_study_masks.*")] == ["spotless_study_masks.md"]


def test_no_manifest_stands_beside_a_mixture(tmp_path, monkeypatch):
    paths, rename, seen = [tmp_path / name for name in (MANIFEST, "a", "b")], Path.replace, []
    write_together(dict.fromkeys(paths, "old"))
    monkeypatch.setattr(Path, "replace", lambda old, new: seen.append(paths[0].exists()) or rename(old, new))
    write_together(dict.fromkeys(paths, "new"))
    assert (seen, [path.read_text() for path in paths]) == ([False] * 3, ["new"] * 3)


def test_two_writers_of_one_file_do_not_share_a_draft(tmp_path):
    with atomic_write(tmp_path / "a") as draft:
        draft.write_text("slow")
        write_text(tmp_path / "a", "quick")
    assert contents(tmp_path) == {Path("a"): b"slow"}


def test_two_publishers_take_turns(manifest, tmp_path, monkeypatch):
    events = []

    def slowly(texts):
        events.append("in")
        time.sleep(0.3)
        write_together(texts)
        events.append("out")

    monkeypatch.setattr(publishing, "whole_manifest", lambda _: manifest)
    monkeypatch.setattr(publishing, "write_together", slowly)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(publishing.publish_tables, [open_workbook("quick", tmp_path)] * 2))
    assert events == ["in", "out"] * 2


def test_two_commands_on_one_folder_compute_each_run_once(tmp_path):
    setup = (
        f"import sys; sys.path.append({str(TESTS)!r})\nfrom counting import *\nfrom viewaudit.runs import store\n"
        "from pathlib import Path\nstore.machine.hardware = dict\n"
        "runs = store.RunStore(Path(out, 'results')).run_all(count, [Counting(n, 3, 0.1) for n in range(3)])\n"
        "print([run.record['record_sha256'] for run in runs])"
    )
    paths = [write_notebook(tmp_path / f"{name}.ipynb", setup) for name in "ab"]
    command = [sys.executable, "-m", "viewaudit", "run", "--out", tmp_path]
    both = [subprocess.Popen([*command, *order]) for order in (paths, paths[::-1])]
    assert [process.wait() for process in both] == [0, 0]
    copies = [nbformat.read(path, 4) for path in tmp_path.glob("results/notebooks/quick/*.ipynb")]
    records = [json.loads(path.read_bytes()) for path in tmp_path.glob("results/*/run.json")]
    records.sort(key=lambda record: record["config"]["start"])
    assert [own["values"]["sum"] for own in records] == [3, 6, 9]
    assert [own.cells[-1].outputs[0].text for own in copies] == [f"{[own['record_sha256'] for own in records]}\n"] * 2


@pytest.mark.parametrize(
    "change",
    [
        *(lambda _, shape=shape: shape for shape in ([], None, 3, "text", {}, {"format": "1"})),
        lambda record: record | {"config": record["config"] | {"start": 5}},
        lambda record: record | {"artefacts": {}},
        lambda record: record | {"artefacts": []},
        lambda record: record | {"hardware": {}},
    ],
)
def test_an_altered_record_is_computed_again(change, tmp_path):
    store = RunStore(tmp_path)
    first = store.run(count, Counting())
    (first.folder / "run.json").write_text(json.dumps(change(first.record)))
    with pytest.raises(UserError, match="changed after the run"):
        store.read(first.name)
    second = store.run(count, Counting())
    assert all(second.record[key] == first.record[key] for key in ("config", "artefacts", "hardware", "values"))


def test_an_artefact_replaced_by_a_link_is_computed_again_and_the_target_is_left(tmp_path):
    store = RunStore(tmp_path / "results")
    steps = store.run(count, Counting()).folder / "steps"
    shutil.rmtree(steps)
    write_text(tmp_path / "mine" / "notes.txt", "mine")
    steps.symlink_to(tmp_path / "mine")
    assert store.run(count, Counting()).is_whole()
    assert contents(tmp_path / "mine") == {Path("notes.txt"): b"mine"}


def test_a_state_saved_without_a_checksum_still_opens(tmp_path):
    with (tmp_path / RESUME).open("wb") as file:
        torch.save({"step": 7}, file)
    assert ResumeFile(tmp_path / RESUME).load(CPU) == {"step": 7}


def test_no_flipped_bit_or_truncation_of_a_state_is_loaded(tmp_path):
    resume = ResumeFile(tmp_path / RESUME, 0)
    resume.save_if_due(lambda: {"weights": torch.arange(50)})
    assert resume.load(CPU, mapped=True)["weights"].tolist() == list(range(50))
    data = resume.path.read_bytes()
    flips = (flipped(data, bit) for bit in random.Random(0).sample(range(8 * len(data)), 300))
    for damaged in (*flips, *(data[:size] for size in range(0, len(data), 97))):
        resume.path.write_bytes(damaged)
        with pytest.raises(DamagedStateError):
            resume.load(CPU)


@pytest.mark.parametrize(
    ("damage", "resumes"),
    [
        (lambda work: None, True),
        (lambda work: (work / "progress" / "00006.png").write_text("half of a later step's"), True),
        (lambda work: flip(work / RESUME), False),
        (lambda work: os.truncate(work / RESUME, 999), False),
        (lambda work: flip(work / "progress" / "00001.png", 400), False),
        (lambda work: shutil.rmtree(work / "progress"), False),
    ],
)
def test_a_damaged_unfinished_run_starts_again(damage, resumes, tmp_path, monkeypatch):
    monkeypatch.setattr(reconstruction, "default_device", lambda: CPU)
    expected, store = RunStore(tmp_path / "whole").run(reconstruction.plain_field, FIELD), RunStore(tmp_path / "broken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(reconstruction, "ResumeFile", lambda path: DiesAfter(path, 3))
        store.run(reconstruction.plain_field, FIELD)
    damage(store.folder / f".{expected.name}")
    run = store.run(reconstruction.plain_field, FIELD)
    assert (run.record["artefacts"], run.record["resumed"]) == (expected.record["artefacts"], resumes)


def test_damaged_latents_are_encoded_again(tmp_path, monkeypatch):
    from released_layouts import save_folder, tiny_networks

    save_folder(tiny_networks(posed=False), tmp_path / "base", safetensors=True)
    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace())  # the switch is meant for a child
    monkeypatch.setattr(latents, "launch", lambda job, *_: job(SimpleNamespace(process_index=0, num_processes=1)))
    config, path = latents.Encoding(tmp_path / "base", 1, 2), tmp_path / latents.LATENTS
    latents.latents(config, tmp_path)
    whole = path.read_bytes()
    for damaged in (flipped(whole, -800), flipped(whole, 80), whole[:-9], b""):
        path.write_bytes(damaged)
        latents.latents(config, tmp_path)
        assert path.read_bytes() == whole


@pytest.mark.parametrize("damage", [lambda note: flipped(note, 80), lambda _: b'"0"', lambda _: b"", lambda _: b"\xff"])
def test_a_damaged_hash_note_is_not_believed(damage, tmp_path, monkeypatch):
    monkeypatch.setattr(file_hashes, "user_cache_path", lambda _: tmp_path)
    monkeypatch.setattr(file_hashes, "REMEMBERED_FROM", 0)
    monkeypatch.setattr(file_hashes, "SETTLED_SECONDS", -1)
    (data := tmp_path / "data").write_text("abc")
    digest = file_hashes.hash_path(data)
    (note,) = tmp_path.glob("hashes/*")
    note.write_bytes(damage(note.read_bytes()))
    assert file_hashes.hash_path(data) == digest


@pytest.mark.parametrize(
    "change", [{"runs": []}, {"runs": {"a": "b"}}, {"runs": {"a": ["../b"]}}, {"profile": None}, {"format": "1"}, None]
)
def test_a_damaged_manifest_is_named(change, tmp_path, viewaudit):
    shutil.copytree(TESTS / "fixtures" / "runs_0.1.0", tmp_path / "results")
    stored = json.loads((tmp_path / "results" / MANIFEST).read_bytes())
    write_text(tmp_path / "tables" / "mine" / MANIFEST, json.dumps(change and stored | change))
    for command in (["report"], ["runs", "clean", "--yes"]):
        status, _, errors = viewaudit(*command, "--out", tmp_path)
        assert (status, "manifest.json is damaged" in errors) == (2, True)
    assert len(list(tmp_path.glob("results/*/run.json"))) == 2


def test_runs_of_0_6_still_open_with_their_artefacts():
    from viewaudit.data.images import open_image

    folder = TESTS / "fixtures" / "runs_0.6.0"
    stored = read_manifest(folder / MANIFEST, RunStore(folder))
    assert [run.is_whole() for run in stored.runs.values()] == [True] * 3
    ((splats,),), trained, fitted = stored.splats.values(), stored.others["training"], stored.others["field"]
    assert list(open_image(next(splats.folder.glob("renders/*.png"))).size) == splats.values["size"]
    model = load_model(model_file(trained.folder / "model.safetensors"), CPU)
    assert (model.config.image_size, model.config.posed) == (trained.config["base"]["image_size"], True)
    np.testing.assert_array_equal(
        VoxelField.load(fitted.folder / "field.npy").grid.detach().cpu(), np.load(fitted.folder / "field.npy")
    )
