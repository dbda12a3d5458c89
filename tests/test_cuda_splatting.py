"""The GPU's training step: against the plain way to the same result, and under torch's check for waits."""

from contextlib import contextmanager

import numpy as np
import pytest
import torch
from gsplat import rendering
from interruptions import DiesAfter
from synthetic import (
    MASKS,
    VIEWS,
    image_and_gradients,
    steady_recipe,
    tinted_gaussians,
    with_sizes,
)

from viewaudit.resume import ResumeFile
from viewaudit.splatting.training import Plugin, Step, train
from viewaudit.spotless import replay
from viewaudit.spotless.appearance import APPEARANCES
from viewaudit.spotless.features import FeatureFiles, write_features
from viewaudit.spotless.recipes import build_plugins

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CUDA = torch.device("cuda")


@pytest.mark.parametrize("appearance", APPEARANCES)
def test_images_and_gradients_are_the_cpus(appearance, blobs):
    plain, fast = (
        image_and_gradients(*tinted_gaussians(blobs, appearance, device), blobs.train[1]) for device in ("cpu", "cuda")
    )
    for found, expected in zip(fast, plain, strict=True):
        assert (found - expected).norm() < 2e-3 * expected.norm()


@pytest.mark.parametrize(("name", "method", "mask"), MASKS)
def test_a_replayed_mask_equals_an_eager_one(name, method, mask, blob_features, monkeypatch):
    recipe = steady_recipe(name, method, 36, sampled=False, warm_up_rate=None, **mask)
    views, sizes = [*range(VIEWS)] * 6, [(48, 40), (40, 48), (40, 40)]

    def weights():
        plugin = build_plugins(recipe, VIEWS, blob_features, 0)[0].to(CUDA)
        generator = torch.Generator(CUDA).manual_seed(0)
        with plugin.during(views):
            for number, view in enumerate(views):
                error = 0.1 * torch.randn(*sizes[view % 3], 3, generator=generator, device=CUDA)
                error[8:32, 8 : 16 + 3 * view] += 0.5
                plugin.before_backward(step := Step(number, view, None, None, error, {}, generator))
                yield step.weights.flatten()

    fast = torch.cat(list(weights()))
    monkeypatch.setattr(replay, "MAX_GRAPHS", 0)
    plain = torch.cat(list(weights()))
    assert plain.std() > 0.02
    assert (fast - plain).abs().mean() < 5e-4


def test_uploads_are_not_overwritten_while_the_gpu_lags(tmp_path):
    names = [str(index) for index in range(7)]
    write_features(tmp_path, names, (np.full((1280, 50, 50), int(name), "f4") for name in names), standardise=False)
    views, busy, found = [*range(7)] * 5, torch.ones(4096, 4096, device=CUDA), []
    for features in FeatureFiles.in_folder(tmp_path, names).stream(views, CUDA):
        first = features.amin()
        for _ in range(4):
            busy @ busy
        found.append(torch.stack([first, features.amin(), features.amax()]))
    assert torch.stack(found).tolist() == [[view] * 3 for view in views]


def test_a_resumed_training_follows_an_unbroken_one(blobs, blob_features, tmp_path):
    """Not exactly, since gsplat adds its gradients in no fixed order."""
    uneven, recipe = with_sizes(blobs, [(48, 40), (40, 48)]), steady_recipe("paper", "sls-mlp", 40, sampled=False)

    def errors(resume=None):
        return train(uneven, recipe.splat, build_plugins(recipe, VIEWS, blob_features, 0), 0, resume, CUDA).errors

    with pytest.raises(KeyboardInterrupt):
        errors(DiesAfter(tmp_path / "state", 18))
    torch.testing.assert_close(errors(ResumeFile(tmp_path / "state")), errors(), rtol=0.03, atol=0)


@contextmanager
def sync_debug_mode(mode):
    before = torch.cuda.get_sync_debug_mode()
    torch.cuda.set_sync_debug_mode(mode)
    try:
        yield
    finally:
        torch.cuda.set_sync_debug_mode(before)


class ForbidsWaits(Plugin):
    """From after the graph's capture until the last step, which reads the errors back."""

    def after_update(self, step):
        torch.cuda.set_sync_debug_mode("error" if 5 <= step.number < 19 else "default")


@pytest.mark.parametrize(("name", "method", "mask"), [("paper", "3dgs", {}), *MASKS])
def test_a_step_waits_only_for_gsplats_count(name, method, mask, blobs, blob_features, monkeypatch):
    monkeypatch.setattr(rendering, "isect_tiles", sync_debug_mode("default")(rendering.isect_tiles))
    recipe = steady_recipe(name, method, 20, ubp=True, **mask)
    with sync_debug_mode("default"):
        plugins = [*build_plugins(recipe, VIEWS, blob_features, 0), ForbidsWaits()]
        assert train(blobs, recipe.splat, plugins, device=CUDA).errors.isfinite().all()
