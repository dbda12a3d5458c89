"""What can be shown of the GPU's training step without a GPU."""

import gc
import weakref
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from interruptions import DiesAfter
from pretend_gpu import META, TILE_COUNT, RecordedStep, ShapeGpu, value_gpu
from synthetic import (
    MASKS,
    VIEWS,
    image_and_gradients,
    steady_recipe,
    tinted_gaussians,
    with_sizes,
)

from viewaudit.resume import ResumeFile
from viewaudit.splatting.training import Plugin, train, view_order
from viewaudit.spotless.appearance import APPEARANCES
from viewaudit.spotless.recipes import build_plugins
from viewaudit.spotless.replay import MAX_GRAPHS

CPU = torch.device("cpu")
VARIANTS = [*((name, "3dgs", {}) for name in ("paper", "released")), *MASKS]


class EachStep(Plugin):
    def __init__(self, gpu, fault):
        super().__init__()
        self.gpu, self.fault, self.waits, self.launches, self.sizes = gpu, fault, [], [], []

    def after_update(self, step):
        self.fault(step.error)
        self.sizes.append(list(self.gpu.sizes.values()))
        self.waits.append(self.gpu.waits)
        self.launches.append(self.gpu.launches)
        self.gpu.waits, self.gpu.launches = [], 0


def watched(blobs, blob_features, recipe, monkeypatch, fault=lambda error: None):
    plugins, watch = build_plugins(recipe, VIEWS, blob_features, 0), EachStep(ShapeGpu(monkeypatch), fault)
    with watch.gpu:
        train(blobs, recipe.splat, [*plugins, watch], device=META)
    return watch


@pytest.mark.parametrize(("name", "method", "mask"), VARIANTS)
def test_a_step_waits_only_for_gsplats_count_and_launches_little(name, method, mask, blobs, blob_features, monkeypatch):
    watch = watched(blobs, blob_features, steady_recipe(name, method, 8, ubp=True, **mask), monkeypatch)
    assert watch.waits[1:] == [[TILE_COUNT]] * 7
    assert watch.launches[-1] < 140


@pytest.mark.parametrize(
    "fault",
    [
        lambda error: error.cpu(),
        lambda error: torch.tensor([1.0], device=error.device),
        lambda error: torch.ones(3).to(error.device, non_blocking=True),
        lambda error: torch.empty(3, pin_memory=True).to(error.device),
        lambda error: torch.inverse(error[0, :3]),
        lambda error: error.sum().item(),
    ],
)
def test_the_stand_in_notices_each_way_to_wait(fault, blobs, monkeypatch):
    recipe = steady_recipe("released", "3dgs", 2)
    assert len(watched(blobs, None, recipe, monkeypatch, fault).waits[1]) == 2


def test_the_stand_in_refuses_a_shape_that_depends_on_values(blobs, monkeypatch):
    with pytest.raises(NotImplementedError, match="nonzero"):
        watched(blobs, None, steady_recipe("released", "3dgs", 2), monkeypatch, lambda error: error[error > 0])


def test_each_steps_features_are_uploaded_from_pinned_memory_and_none_stay(blobs, blob_features, monkeypatch):
    watch = watched(blobs, blob_features, steady_recipe("released", "sls-mlp", 14), monkeypatch)
    expected = [np.load(blob_features.paths[view]).flatten()[:8] for view in view_order(VIEWS, 14, 0)[:14]]
    assert np.array_equal(watch.gpu.uploads, expected)
    assert max(sizes.count(blob_features.nbytes // VIEWS) for sizes in watch.sizes) == 1


def test_photos_of_many_sizes_share_a_few_graphs(blobs, blob_features, monkeypatch):
    uneven = with_sizes(blobs, [(48 - cut, 48) for cut in range(VIEWS)])
    watch = watched(uneven, blob_features, steady_recipe("released", "sls-mlp", 2 * VIEWS), monkeypatch)
    assert (watch.gpu.graphs, watch.waits[VIEWS:]) == (MAX_GRAPHS, [[TILE_COUNT]] * VIEWS)


@pytest.mark.parametrize("appearance", APPEARANCES)
def test_recolouring_after_the_harmonics_equals_recolouring_before(appearance, blobs, monkeypatch):
    gaussians, plugin = tinted_gaussians(blobs, appearance)
    plain = image_and_gradients(gaussians, plugin, blobs.train[1])
    with value_gpu(monkeypatch):
        fast = image_and_gradients(gaussians, plugin, blobs.train[1])
    for found, expected in zip(fast, plain, strict=True):
        assert (found - expected).norm() < 1e-4 * expected.norm()


def test_a_broken_gaussian_does_not_break_the_appearance_model(blobs, monkeypatch):
    gaussians, plugin = tinted_gaussians(blobs, "glo")
    gaussians.params["means"].data[0] = torch.nan
    with value_gpu(monkeypatch):
        image, *gradients = image_and_gradients(gaussians, plugin, blobs.train[1])
    assert all(tensor.isfinite().all() for tensor in (image, *gradients[len(gaussians.params) :]))


@pytest.mark.parametrize(("name", "method", "mask"), [own for own in VARIANTS if own[1] != "3dgs"])
def test_replaying_the_mask_changes_nothing_across_sizes_and_a_resumption(
    name, method, mask, blobs, blob_features, monkeypatch, tmp_path
):
    uneven, recipe = with_sizes(blobs, [(48, 40), (40, 48), (40, 40)]), steady_recipe(name, method, 42, **mask)
    graphs = []

    def trained(graphed, resume=None):
        with value_gpu(monkeypatch, graphed):
            return train(uneven, recipe.splat, build_plugins(recipe, VIEWS, blob_features, 0), 0, resume, CPU)

    def recorded(step):
        graphs.append(RecordedStep(step))
        return graphs[-1]

    plain = trained(lambda step: step)
    with pytest.raises(KeyboardInterrupt):
        trained(recorded, DiesAfter(tmp_path / "state", 18))
    replayed = trained(recorded, ResumeFile(tmp_path / "state"))
    assert [graph.calls for graph in graphs] == [6, 6, 8, 8]
    assert torch.equal(replayed.errors, plain.errors)


def test_graphs_are_freed_as_training_stops_and_not_by_the_collector(blobs, blob_features, monkeypatch, tmp_path):
    recipe, graphs = steady_recipe("paper", "sls-mlp", 8), weakref.WeakSet()
    plugins = build_plugins(recipe, VIEWS, blob_features, 0)

    def recorded(step):
        graphs.add(graph := RecordedStep(step))
        return graph

    gc.disable()
    try:
        with value_gpu(monkeypatch, recorded), pytest.raises(KeyboardInterrupt):
            train(blobs, recipe.splat, plugins, 0, DiesAfter(tmp_path / "state", 6), CPU)
        assert not graphs
    finally:
        gc.enable()


@pytest.fixture
def benchmark(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    import gpu_splatting

    return gpu_splatting


def test_the_benchmark_runs_at_a_tiny_size(benchmark, capsys):
    scene = benchmark.Scene(gaussians=200, views=3, features=(8, 4, 4), warm_steps=4, timed_steps=2)
    benchmark.compare(scene, {(24, 18): benchmark.TARGETS[504, 378]}, CPU)
    rows = capsys.readouterr().out.splitlines()
    assert [" ms" in row for row in rows] == [True] * 5
    assert sum("UBP" in row for row in rows) == 2


def test_the_benchmarks_tensors_fit_the_memory_targets(benchmark, monkeypatch, tmp_path):
    """Of two views, since the photos' share is known."""
    scene = replace(benchmark.Scene(), views=2)
    features, recipe = benchmark.random_features(scene, tmp_path), benchmark.steady_recipe("paper", ubp=True)
    for (width, height), targets in benchmark.TARGETS.items():
        capture, plugins = benchmark.box_capture(scene, width, height), build_plugins(recipe, 2, features, 0)
        with monkeypatch.context() as patch, ShapeGpu(patch, tiles_per_gaussian=width // 100) as gpu:
            train(capture, replace(recipe.splat, steps=5), plugins, device=META)
        assert 0.3 < (gpu.peak_bytes + 118 * width * height * 3) / 1e9 < targets.gigabytes
