"""Accumulation, several processes, resumption and cached latents."""

import os
import pickle
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import finetuning_jobs as jobs
import numpy as np
import psutil
import pytest
import torch
from finetuning_jobs import LATENT, LATENT_BASE, SMALL, random_model
from interruptions import DiesAfter
from rendered import write_objaverse

from viewaudit.audit import zero123_trainings
from viewaudit.audit.experiments import latents as encoding
from viewaudit.audit.experiments.finetuning import MODEL, Finetuning, finetune
from viewaudit.audit.experiments.latents import LATENTS, Encoding
from viewaudit.audit.experiments.objects import ObjectSet
from viewaudit.audit.workbook import open_workbook
from viewaudit.data.render_folders import RenderFolders
from viewaudit.data.views import training_views
from viewaudit.errors import UserError
from viewaudit.files import RESUME
from viewaudit.processes import PROCESSES_VARIABLE, launch, process_count
from viewaudit.resume import ResumeFile
from viewaudit.runs.fingerprints import Subfolders
from viewaudit.zero123 import accumulation, load_model
from viewaudit.zero123.checkpoints import save_model
from viewaudit.zero123.config import PAPER_MODEL
from viewaudit.zero123.latent_cache import CachedViews, cached_loss, cached_view_bytes, encode_views
from viewaudit.zero123.training import PAPER_TRAINING, TrainingConfig, draw_batch, fetcher, train

RECIPE = replace(PAPER_TRAINING, steps=4, batch_size=5, warm_up_steps=1, rate=1e-3)


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    """A base's file, four objects' views, and a file of them encoded."""
    folder, views = tmp_path_factory.mktemp("cache"), training_views(4, 3, LATENT.image_size, LATENT.cameras)
    save_model(random_model(LATENT_BASE), folder / "base.safetensors", {})
    model = load_model(folder / "base.safetensors", "cpu")
    np.save(folder / LATENTS, encode_views(model, views))
    return SimpleNamespace(base=folder / "base.safetensors", views=views, file=folder / LATENTS)


def assert_same_training(found, expected):
    torch.testing.assert_close(found[0], expected[0], rtol=1e-5, atol=0)
    assert (found[1] - expected[1]).norm() < 1e-4 * expected[1].norm()
    assert (found[2] - expected[2]).norm() < 2e-3 * expected[2].norm()


@pytest.mark.parametrize(("batch_size", "micro_batch", "passes"), [(7, 3, [3, 2, 2]), (1536, 400, [384] * 4)])
def test_accumulation_equals_one_big_batch(batch_size, micro_batch, passes):
    whole, split = (jobs.split_training(batch_size, size) for size in (batch_size, micro_batch))
    assert (whole[-1], split[-1]) == ([batch_size], passes)
    assert_same_training(split, whole)


def test_two_processes_equal_one_and_each_reads_only_its_share(tmp_path, monkeypatch):
    for name, value in {"ACCELERATE_MIXED_PRECISION": "bf16", "RANK": "5", "WORLD_SIZE": "9"}.items():
        monkeypatch.setenv(name, value)  # as another launcher leaves them
    splits = {(7, 3): [[3], [2, 2]], (1, 1): [[1], [1]]}
    with ThreadPoolExecutor() as thread:
        results = thread.submit(launch, partial(jobs.split_trainings, list(splits)), 2, tmp_path).result()
    for ((batch_size, _), passes), (first, second) in zip(splits.items(), results, strict=True):
        assert [own[-2:] for own in (first, second)] == [(sum(own), own) for own in passes]
        torch.testing.assert_close(first[:3], second[:3], rtol=0, atol=0)
        assert_same_training(first, jobs.split_training(batch_size, batch_size))


def test_the_micro_batch_is_what_fits_the_memory(monkeypatch):
    model, data = random_model(SMALL), training_views(2, 2, 16, SMALL.cameras)
    objective = accumulation.Objective(model, model.loss)
    batch = draw_batch(model, fetcher(data, "cpu"), data.counts, 100, torch.Generator().manual_seed(0))
    with torch.profiler.profile(profile_memory=True) as profile:
        loss = objective(*batch)
    kept = sum(event.self_cpu_memory_usage for event in profile.events())
    assert loss.requires_grad
    state = 3 * sum(weight.nbytes for weight in model.parameters())
    for spare, expected in ((state + kept / accumulation.ACTIVATION_SHARE, 100), (0, 1)):
        monkeypatch.setattr(accumulation, "spare_bytes", lambda *_, spare=spare: spare)
        found = accumulation.largest_micro_batch(objective, [part[:2] for part in batch], 1)
        assert found == pytest.approx(expected, rel=0.1)


def test_one_process_resumes_bit_for_bit_from_a_state_without_frozen_networks(cache, tmp_path, monkeypatch):
    monkeypatch.setenv(accumulation.MICRO_BATCH_VARIABLE, "2")
    data, path = CachedViews(cache.file, 4, LATENT), tmp_path / RESUME
    whole, losses = train(random_model(LATENT), data, RECIPE)
    (abandoned := tmp_path / f".123-{RESUME}").touch()
    with pytest.raises(KeyboardInterrupt):
        train(random_model(LATENT), data, RECIPE, DiesAfter(path, 2))
    assert not abandoned.exists()
    assert {name.split(".")[0] for own in torch.load(path)["states"][:2] for name in own} == {"unet", "projection"}
    other = random_model(LATENT)
    other.unet.conv_in.reset_parameters()  # so that starting again would show
    resumed, resumed_losses = train(other, data, RECIPE, ResumeFile(path, every_seconds=0))
    assert torch.equal(losses, resumed_losses)
    torch.testing.assert_close(whole.state_dict(), resumed.state_dict(), atol=0, rtol=0)
    assert not torch.backends.cudnn.benchmark


def kill_after_two_steps(config, folder):
    """Kills only the parent of two processes, which must then end by themselves."""
    (folder / ".test").write_bytes(pickle.dumps((partial(jobs.stalling_finetune, config, folder), 2, folder)))
    code = f"import sys; sys.path = {sys.path}; import pickle, viewaudit.processes as p"
    code += "; p.launch(*pickle.load(open(sys.argv[1], 'rb')))"
    with subprocess.Popen([sys.executable, "-c", code, folder / ".test"]) as parent:
        try:
            while not (folder / ".stalled").exists():
                assert parent.poll() is None
                time.sleep(0.1)
            children = psutil.Process(parent.pid).children()
            sockets = [own for process in (psutil.Process(parent.pid), *children) for own in process.net_connections()]
        finally:
            parent.kill()
    assert len(children) == 2
    assert {own.laddr.ip for own in sockets if own.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    _, left = psutil.wait_procs(children, timeout=5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)


def test_two_processes_die_with_their_parent_and_resume_bit_for_bit_or_as_one(cache, tmp_path, monkeypatch):
    monkeypatch.setenv(PROCESSES_VARIABLE, "2")
    monkeypatch.setenv(accumulation.MICRO_BATCH_VARIABLE, "2")
    config = Finetuning(cache.base, 3, RECIPE, views=3, latents=cache.file)
    (whole := tmp_path / "whole").mkdir(), (killed := tmp_path / "killed").mkdir()
    losses = finetune(config, whole)["losses"]
    assert [path.name for path in whole.glob("[!.]*")] == [MODEL]
    kill_after_two_steps(config, killed)
    state = torch.load(killed / RESUME)
    assert state["losses"].tolist() == [*losses[:2], 0, 0]
    state["losses"][0] = losses[0] = -1  # so that starting again would show
    ResumeFile(killed / RESUME, every_seconds=0).save_if_due(lambda: state)
    alone = shutil.copytree(killed, tmp_path / "alone")

    assert finetune(config, killed)["losses"] == losses
    assert (killed / MODEL).read_bytes() == (whole / MODEL).read_bytes()
    monkeypatch.setenv(PROCESSES_VARIABLE, "1")
    assert finetune(config, alone)["losses"] == pytest.approx(losses, rel=1e-4)


def test_a_bad_file_that_a_child_meets_is_reported_as_the_users_mistake(tmp_path, monkeypatch):
    root = write_objaverse(ObjectSet((0, 1), 1, SMALL.cameras), tmp_path / "renders")
    (root / "v1.1" / "001.png").write_bytes(b"")
    monkeypatch.setenv(PROCESSES_VARIABLE, "2")
    config = Finetuning(SMALL, 2, TrainingConfig(20, 2, seed=1), 2, renders=Subfolders(root, ("v1.0", "v1.1")))
    with pytest.raises(UserError, match=r"^Cannot read the image .*v1\.1.001\.png"):
        finetune(config, tmp_path)


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        (partial(int, "odd"), r"(?s)second_process_fails.*ValueError.*'odd'"),
        (partial(os._exit, 3), "1 ended with status 3"),
    ],
)
def test_any_other_failure_is_reported_and_stops_the_rest(failure, message, tmp_path):
    before = set(psutil.Process().children())
    with pytest.raises(RuntimeError, match=message):
        launch(partial(jobs.second_process_fails, failure), 2, tmp_path)
    assert set(psutil.Process().children()) <= before


def test_the_number_of_processes_follows_the_gpus_unless_it_is_set(monkeypatch):
    monkeypatch.delenv(PROCESSES_VARIABLE, raising=False)
    assert process_count() == 1
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 4)
    assert (process_count(), process_count(every_gpu=False)) == (4, 1)
    monkeypatch.setenv(PROCESSES_VARIABLE, "2")
    assert process_count() == process_count(every_gpu=False) == 2
    for text, message in {"5": "only 4", "0": "positive whole number", "all": "not 'all'"}.items():
        monkeypatch.setenv(PROCESSES_VARIABLE, text)
        with pytest.raises(UserError, match=message):
            process_count()


def test_the_cached_loss_is_the_loss_on_the_images(cache):
    model, found = random_model(LATENT), []
    frozen = {key: value for key, value in load_model(cache.base, "cpu").state_dict().items() if "unet" not in key}
    model.load_state_dict(frozen, strict=False)
    for data, loss_of in ((cache.views, model.loss), (CachedViews(cache.file, 4, LATENT), partial(cached_loss, model))):
        model.zero_grad()
        loss = loss_of(*draw_batch(model, fetcher(data, "cpu"), data.counts, 16, torch.Generator().manual_seed(0)))
        loss.backward()
        found.append([loss, model.unet.conv_in.weight.grad, model.projection.weight.grad])
    for plain, cached in zip(*found, strict=True):
        assert (plain - cached).norm() < 1e-3 * plain.norm()


def test_the_cache_has_the_fine_tuned_models_size(cache):
    assert cached_view_bytes(PAPER_MODEL) == 2 * (2 * 4 * 32 * 32 + 768) + 4 * 3
    assert cached_view_bytes(LATENT_BASE) == cached_view_bytes(LATENT) == np.load(cache.file).nbytes / 12
    assert cached_view_bytes(SMALL) == 0
    for objects, model in ((5, LATENT), (4, replace(LATENT, image_size=32))):
        with pytest.raises(UserError, match="does not hold"):
            CachedViews(cache.file, objects, model)


def test_encoding_goes_task_by_task_and_resumes_with_another_number_of_processes(cache, tmp_path, monkeypatch):
    monkeypatch.setattr("viewaudit.data.views.OBJECTS_PER_TASK", 2)
    monkeypatch.setattr(torch.backends.cuda, "matmul", SimpleNamespace())  # the switch is meant for a child
    rendered, config = [], Encoding(cache.base, 7, 2)

    def recorded(objects, *arguments):
        rendered.append((arguments[-1], objects))
        return training_views(objects, *arguments)

    monkeypatch.setattr(encoding, "training_views", recorded)
    for rank, count in ((1, 2), (0, 1)):  # the first of two never ran
        place = SimpleNamespace(process_index=rank, num_processes=count)
        monkeypatch.setattr(encoding, "launch", lambda job, *_, place=place: job(place))
        encoding.latents(config, tmp_path)
    assert rendered == [(2, 2), (6, 1), (0, 2), (4, 2)]
    views = training_views(7, 2, LATENT.image_size, LATENT.cameras)
    found, expected = np.load(tmp_path / LATENTS), encode_views(load_model(cache.base, "cpu"), views)
    np.testing.assert_array_equal(found["orbit"], views.orbits.astype(np.float32))
    np.testing.assert_allclose(found["code"], expected["code"], rtol=2e-3, atol=1e-4)


def test_all_of_a_workbooks_trainings_share_one_encoding_of_its_renders(cache, tmp_path, monkeypatch):
    root = write_objaverse(ObjectSet((0, 1, 2), 1, SMALL.cameras), tmp_path / "renders")
    sizes = {"finetuning": {"folder": root, "views": 2}, "ablations": {"miniature": False}}
    book = open_workbook("quick", tmp_path / "out", sizes | {"base_model": str(cache.base)})
    configs = zero123_trainings.ablation_configs(book)
    ((file, renders),) = {(config.latents, config.renders) for config in configs.values()}
    assert renders == Subfolders(root, ())
    assert {config.objects for config in configs.values()} == {1, 2}
    pictures, orbits = RenderFolders(root, ("v1.0", "v1.1"), 2, LATENT.image_size).read([1], [0])
    codes, found_orbits = CachedViews(file, 2, LATENT).read([1], [0])
    embedding = load_model(cache.base, "cpu").encoder(torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255)
    np.testing.assert_allclose(codes[:, -LATENT.token_size :], embedding, rtol=2e-3, atol=1e-4)
    np.testing.assert_allclose(found_orbits, orbits, rtol=1e-6)
    assert zero123_trainings.ablation_configs(book) == configs
    assert len(list(tmp_path.glob("out/results/latents-*"))) == 1


def test_compiled_blocks_train_alike_and_are_put_back(cache, monkeypatch):
    graphs = []

    def backend(graph, _):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=backend, fullgraph=True))
    data, model = CachedViews(cache.file, 4, LATENT), random_model(LATENT)
    _, losses = train(model, data, replace(RECIPE, compile=True))
    torch.testing.assert_close(losses, train(random_model(LATENT), data, RECIPE)[1])
    assert graphs
    assert not any("forward" in vars(block) for block in model.modules())


def test_the_benchmark_runs_at_a_tiny_size(monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    import gpu_finetuning

    gpu_finetuning.report(LATENT, torch.device("cpu"), 2, 3, {"ours": False})
    plain, ours = (float(line.split(" samples/s")[0].split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert min(plain, ours) > 0
