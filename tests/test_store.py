import hashlib
import importlib
import json
import os
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest

from viewaudit.errors import UserError
from viewaudit.files import RESUME, write_text
from viewaudit.runs import file_hashes, fingerprints
from viewaudit.runs.store import RunStore

CALLS = []


@dataclass(frozen=True)
class Config:
    data: Path
    factor: int = 2


def repeat(config, folder):
    CALLS.append(config)
    time.sleep(0.05)
    (folder / "parts").mkdir()
    (folder / "parts" / "out.txt").write_text(config.data.read_text() * config.factor)
    return {"length": config.factor * len(config.data.read_text()), "psnr": float("inf")}


def fails_once(config, folder):
    (folder / "half.txt").write_text("half")
    if not (folder / RESUME).exists():
        (folder / RESUME).write_text("41")
        raise KeyboardInterrupt
    return {"steps": int((folder / RESUME).read_text()) + 1}


@pytest.fixture
def store(tmp_path):
    CALLS.clear()
    return RunStore(tmp_path / "results")


@pytest.fixture
def config(tmp_path):
    (tmp_path / "data.txt").write_text("abc")
    return Config(tmp_path / "data.txt")


def test_a_finished_run_is_reused_wherever_its_input_lies(store, config, tmp_path):
    first = store.run(repeat, config)
    (tmp_path / "moved").mkdir()
    assert store.run(repeat, Config(config.data.rename(tmp_path / "moved" / "data.txt"))) == first
    assert len(CALLS) == 1


def test_the_record_is_strict_json_with_no_path_in_it(store, config, tmp_path):
    text = (store.run(repeat, config).folder / "run.json").read_text()
    assert json.loads(text, parse_constant=pytest.fail)["values"] == {"length": 6, "psnr": "Infinity"}
    assert str(tmp_path) not in text


def test_other_settings_or_data_are_another_run(store, config):
    runs = [store.run(repeat, config), store.run(repeat, Config(config.data, 3))]
    config.data.write_text("abcd")
    runs.append(store.run(repeat, config))
    assert [run.values["length"] for run in runs] == [6, 9, 8]
    assert all(run.is_whole() for run in runs)


def test_the_plain_path_is_never_served_the_fast_paths_result(store, config, monkeypatch):
    fast = store.run(repeat, config)
    monkeypatch.setenv("VIEWAUDIT_PLAIN", "1")
    assert ("plain" in fast.record, store.run(repeat, config).record["plain"], len(CALLS)) == (False, True, 2)


def test_a_large_input_is_read_again_only_once_it_has_changed(tmp_path, monkeypatch):
    monkeypatch.setattr(file_hashes, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(file_hashes, "SETTLED_SECONDS", 0.05)
    reads, digest = [], hashlib.file_digest
    monkeypatch.setattr(hashlib, "file_digest", lambda file, kind: reads.append(file) or digest(file, kind))
    large = tmp_path / "weights"
    for content in (bytes(2**22), b"\1" * 2**22):
        large.write_bytes(content)
        os.utime(large, (0, 0))  # as a copy that keeps its times would leave it
        time.sleep(0.1)
        assert {file_hashes.hash_path(large) for _ in range(3)} == {hashlib.sha256(content).hexdigest()}
    assert len(reads) == 2


def test_only_a_huge_listing_is_trusted_for_a_while(tmp_path, monkeypatch):
    monkeypatch.setattr(file_hashes, "HUGE", 3)
    monkeypatch.setattr(file_hashes, "TRUSTED_FOR", 1e9)
    found = {2: set(), 3: set()}
    for content in ("first", "second"):
        for name in "abc":
            write_text(tmp_path / name / "view", content)
        for count, digests in found.items():
            digests.add(file_hashes.hash_subfolders(tmp_path, tuple("abc"[:count])))
    assert (len(found[2]), len(found[3])) == (2, 1)


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: shutil.rmtree(folder / "parts"),
        lambda folder: (folder / "parts" / "out.txt").write_text("abcabX"),
        lambda folder: (folder / "run.json").write_text('{"format": 1, "val'),
        lambda folder: (folder / "run.json").write_text((folder / "run.json").read_text().replace('h": 6', 'h": 7')),
    ],
)
def test_a_damaged_run_is_never_served(damage, store, config):
    damage(store.run(repeat, config).folder)
    run = store.run(repeat, config)
    assert (len(CALLS), run.values["length"], (run.folder / "parts" / "out.txt").read_text()) == (2, 6, "abcabc")


def test_an_interrupted_run_leaves_no_record_and_resumes(store, config):
    finished = store.run(repeat, config)
    with pytest.raises(KeyboardInterrupt):
        store.run(fails_once, config)
    assert list(store.folder.glob("*/run.json")) == [finished.folder / "run.json"]
    run = store.run(fails_once, config)
    assert (run.values, run.record["resumed"], list(run.record["artefacts"])) == ({"steps": 42}, True, ["half.txt"])


def test_two_runs_on_one_folder_compute_once(store, config):
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: store.run(repeat, config), range(2))
    assert (first, len(CALLS)) == (second, 1)


def test_a_newer_format_is_refused_not_overwritten(store, config):
    run = store.run(repeat, config)
    (run.folder / "run.json").write_text(json.dumps(run.record | {"format": 99}))
    with pytest.raises(UserError, match="newer viewaudit"):
        store.run(repeat, config)


def test_the_source_hash_follows_imported_code_but_not_prose(tmp_path, monkeypatch):
    package = tmp_path / "toy_package"
    package.mkdir()
    (package / "experiment.py").write_text("def run():\n    from toy_package.middle import x\n")
    (package / "middle.py").write_text("from toy_package import deep\nx = 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(fingerprints, "PACKAGE", package)

    def hash_with(deep, unrelated=""):
        (package / "deep.py").write_text(deep)
        (package / "unrelated.py").write_text(unrelated)
        return fingerprints.hash_source(importlib.import_module("toy_package.experiment").run)

    original = hash_with("def f():\n    return 1\n")
    assert hash_with('"""Prose."""\ndef f():\n    """More."""\n    return (1)  # why\n', "y = 2") == original
    assert hash_with("def f():\n    return 2\n") != original

    monkeypatch.setitem(fingerprints._SOURCE_AT_IMPORT, package / "deep.py", b"def f():\n    return 1  # as loaded\n")
    assert hash_with("def f():\n    return 1\n") == original
    with pytest.raises(UserError, match="Restart the kernel"):
        hash_with("def f():\n    return 2\n")


def rewrites_its_input(config, _folder):
    config.data.write_text("new")
    return {"read": config.data.read_text()}


def test_a_result_is_not_filed_under_data_that_changed_while_it_ran(store, config):
    with pytest.raises(UserError, match="changed while it ran"):
        store.run(rewrites_its_input, config)
    assert [path.name for path in store.folder.iterdir()] == [".locks"]


def test_a_file_within_a_dictionary_is_hashed(config):
    assert fingerprints.describe({"a": config.data})["a"]["sha256"] == hashlib.sha256(b"abc").hexdigest()


@pytest.mark.parametrize(
    ("name", "line"),
    [("script", "import helper"), ("own.script", "from . import helper"), ("own.script", "from .helper import x")],
)
def test_a_users_own_modules_count_and_a_stale_one_is_refused(name, line, tmp_path, monkeypatch):
    script = tmp_path / f"{name.replace('.', '/')}.py"
    helper = script.with_name("helper.py")
    write_text(script, f"{line}\ndef run(): pass")
    write_text(tmp_path / "own" / "__init__.py", "")
    helper.write_text("x = 1")
    monkeypatch.syspath_prepend(tmp_path)
    run, helper_name = importlib.import_module(name).run, name.replace("script", "helper")
    try:
        original = fingerprints.hash_source(run)
        helper.write_text('x = 1\n"""What x is."""')
        assert fingerprints.hash_source(run) == original
        helper.write_text("x = 22")
        with pytest.raises(UserError, match="Restart the kernel"):
            fingerprints.hash_source(run)
        importlib.reload(sys.modules[helper_name])
        assert fingerprints.hash_source(run) != original
    finally:
        for own in (name, helper_name, "own"):
            sys.modules.pop(own, None)


def test_a_script_edited_between_its_import_and_its_first_run_is_refused(tmp_path, monkeypatch):
    (script := tmp_path / "edited_early.py").write_text("def run(): return 1")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    run = importlib.import_module("edited_early").run
    script.write_text("def run(): return 2")
    os.utime(script, (time.time() + 1,) * 2)  # past the coarsest clock's tick
    with pytest.raises(UserError, match="Restart the kernel"):
        fingerprints.hash_source(run)


def test_an_experiment_whose_code_is_in_no_file_is_refused(store, config):
    def closure(*_):
        return {"factor": config.factor}

    exec(compile("def in_cell(*_): return {}", "<cell>", "exec"), cell := {})
    for experiment in (closure, lambda *_: {}, partial(repeat), cell["in_cell"]):
        with pytest.raises(UserError, match=r"top level of a \.py file"):
            store.run(experiment, config)


def test_the_source_hash_is_the_same_in_every_python():
    source = b"""class A:\n    def f(self, x=u'\\U0001fae8'):\n        return f"{x['a']!r:>{x}} {x=}" 'b', 1e999\n"""
    assert fingerprints._read_module(source)[0][:12] == "dc31a32ad81e"


def test_no_experiment_reads_a_data_file_that_is_not_hashed(monkeypatch):
    """The shipped weights reach an experiment as paths in its configuration. Nothing else may reach one."""
    folders, as_loaded = set(), fingerprints._as_loaded
    monkeypatch.setattr(
        fingerprints, "_as_loaded", lambda path, text: folders.add(path.parent) or as_loaded(path, text)
    )
    for path in fingerprints.PACKAGE.glob("audit/experiments/*.py"):
        monkeypatch.setattr(fingerprints, "_source_file", lambda _, path=path: path)
        fingerprints.hash_source(None)
    suffixes = {path.suffix for folder in folders for path in folder.glob("[!.]*.*")}
    assert suffixes == {".py", ".typed"}
