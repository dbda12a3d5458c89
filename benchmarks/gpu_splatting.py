"""An SLS-mlp training step on a GPU: our loop against one that does what SpotLessSplats' released loop does.

300,000 Gaussians with SH of degree 3 and no refinement; 120 views, with 1280×50×50 float32 features for each.
Memory is torch's peak of allocated bytes. The targets are for an H100.
"""

import gc
import math
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from timing import heading
from torch import Tensor, nn
from torch.nn import functional

from viewaudit.data.captures import Capture, View
from viewaudit.splatting import rasterization
from viewaudit.splatting.gaussians import Gaussians
from viewaudit.splatting.recipe import FULL_STEPS, SplatRecipe
from viewaudit.splatting.training import Plugin, Step, train, view_order
from viewaudit.spotless.features import FeatureFiles, write_features
from viewaudit.spotless.masks import warm_up
from viewaudit.spotless.recipes import Recipe, build_plugins, named_recipe

COMMAND = "python benchmarks/gpu_splatting.py"
OURS = [(name, ubp) for name in ("paper", "released") for ubp in (False, True)]


class Targets(NamedTuple):
    milliseconds: float
    ubp_milliseconds: float | None
    gigabytes: float
    quoted: str  # the authors' own code, measured once on an H100


TARGETS = {(504, 378): Targets(4, 5.5, 0.8, "25.0 ms, 3.3 GB"), (1008, 756): Targets(7, None, 1.5, "32.3 ms, 12.2 GB")}


@dataclass(frozen=True)
class Scene:
    gaussians: int = 300_000
    views: int = 120
    features: tuple[int, int, int] = (1280, 50, 50)
    warm_steps: int = 130  # a whole round, since a feature file is checked when it is first read
    timed_steps: int = 240


def box_capture(scene: Scene, width: int, height: int) -> Capture:
    """Points in a 2.6×2×1 box that is 2.5 in front of the cameras, and photos of noise."""
    rng = np.random.default_rng(0)
    K, views = np.array([[0.9 * width, 0, width / 2], [0, 0.9 * width, height / 2], [0, 0, 1]]), []
    for index in range(scene.views):
        viewmat = np.eye(4)
        viewmat[:2, 3] = rng.uniform(-0.2, 0.2, 2)
        views.append(View(str(index), rng.integers(0, 256, (height, width, 3), np.uint8), viewmat, K))
    points = rng.uniform(-0.5, 0.5, (scene.gaussians, 3)) * (2.6, 2, 1) + (0, 0, 2.5)
    return Capture(views, [], [], points, rng.random((scene.gaussians, 3)), "all for training")


def random_features(scene: Scene, folder: Path) -> FeatureFiles:
    rng, names = np.random.default_rng(0), [str(index) for index in range(scene.views)]
    write_features(folder, names, (rng.standard_normal(scene.features, np.float32) for _ in names), standardise=False)
    return FeatureFiles.in_folder(folder, names)


class Stopwatch(Plugin):
    """Times the steps after the warm ones, to the end of the device's work, and then ends the training."""

    class Finished(Exception):
        pass

    def __init__(self, scene: Scene, device: torch.device) -> None:
        super().__init__()
        self.scene, self.device, self.steps, self.times = scene, device, 0, []

    def after_update(self, step: Step | None = None) -> None:
        self.steps += 1
        if self.steps - self.scene.warm_steps in (0, self.scene.timed_steps):
            torch.get_device_module(self.device).synchronize()
            self.times.append(time.perf_counter())
        if len(self.times) == 2:
            raise self.Finished


def steady_recipe(name: str, ubp: bool) -> Recipe:
    """The full run's first half, which keeps sums for refinement, but at degree 3 and with no refinement."""
    recipe = named_recipe(name, "sls-mlp", FULL_STEPS, ubp)
    return replace(recipe, splat=replace(recipe.splat, sh_raised_every=1, densify_start_at=FULL_STEPS))


def our_loop(recipe: Recipe, capture: Capture, features: FeatureFiles, watch: Stopwatch) -> None:
    plugins = build_plugins(recipe, len(capture.train), features, 0)
    train(capture, recipe.splat, [*plugins, watch], device=watch.device)


def _inliers(residuals: Tensor, threshold: float) -> Tensor:
    small = (residuals < threshold).float()
    most = functional.conv2d(small[None], small.new_full((1, 1, 3, 3), 1 / 9), padding=1)[0] > 0.5
    return (small.bool() | most).float()


def _positional_code(height: int, width: int, device: torch.device) -> Tensor:
    """[H, W, 80]."""
    axes = torch.meshgrid(*(torch.linspace(0, math.pi, side, device=device) for side in (height, width)), indexing="ij")
    angles = [axis[..., None] * 2.0 ** torch.arange(20, device=device) for axis in axes]
    return torch.cat([wave(own) for own in angles for wave in (torch.sin, torch.cos)], dim=-1)


def released_loop(capture: Capture, features: FeatureFiles, watch: Stopwatch) -> None:
    """Photos, features and the histogram are on the host, and every channel is upsampled. It has no UBP."""
    from torchmetrics.functional.image import structural_similarity_index_measure as ssim

    device, recipe, (height, width, _) = watch.device, SplatRecipe(), capture.train[0].image.shape
    gaussians = Gaussians.from_capture(capture, 3, 0, device)
    p, rates = gaussians.params, recipe.rates(0, gaussians.scene_scale)
    network = nn.Sequential(nn.Linear(features.channels + 80, 16), nn.ReLU(), nn.Linear(16, 1), nn.Sigmoid()).to(device)
    optimizers = [torch.optim.Adam([p[name]], rate, eps=1e-15) for name, rate in rates.items()]
    optimizers.append(torch.optim.Adam(network.parameters(), 1e-3))
    batches = [
        [torch.tensor(array, dtype=torch.float32) for array in (view.image, view.viewmat, view.K, np.load(path))]
        for view, path in zip(capture.train, features.paths, strict=True)
    ]
    if device.type == "cuda":  # as a data loader would, beside the loop
        batches = [[tensor.pin_memory() for tensor in batch] for batch in batches]
    pull, seen = torch.zeros(2, len(gaussians), device=device)
    histogram, strict, lenient = torch.zeros(10_000), 0.0, 1.0

    for number, view in enumerate(view_order(len(batches), recipe.steps, 0)):
        pixels, viewmat, K, coarse = (tensor.to(device)[None] for tensor in batches[view])
        shapes = p["means"], p["quats"], p["scales"].exp(), p["opacities"].sigmoid()
        images, _, info = rasterization(*shapes, gaussians.coefficients(), viewmat, K, width, height, sh_degree=3)
        info["means2d"].retain_grad()
        photos = pixels / 255
        errors = (images - photos).abs()[0]
        residuals = errors.detach().mean(dim=-1)

        fine = functional.interpolate(coarse, (height, width), mode="bilinear")[0].permute(1, 2, 0)
        probability = network(torch.cat([fine, _positional_code(height, width, device)], dim=-1))[..., 0]
        sure, possible = _inliers(residuals, strict), _inliers(residuals, lenient)
        alpha = warm_up(number, 3e-3)
        mask = torch.bernoulli((alpha + (1 - alpha) * probability.detach()).clamp(0, 1))
        similarity = ssim(images.permute(0, 3, 1, 2), photos.permute(0, 3, 1, 2), data_range=1.0)
        loss = (mask[..., None] * errors).mean() + 0 * (1 - similarity)
        loss.backward()
        ((sure - probability).relu() + (probability - possible).relu()).mean().backward()

        histogram = 0.95 * histogram + torch.histogram(residuals.cpu(), len(histogram), range=(0, 1)).hist
        cumulative = histogram.cumsum(0)
        edges = torch.searchsorted(cumulative, torch.tensor([0.5, 0.9]) * cumulative[-1]) / len(histogram)
        strict, lenient = edges.tolist()
        (visible,) = torch.where(info["radii"][0, :, 0] > 0)
        pulls = info["means2d"].grad[0, visible] * torch.tensor([width / 2, height / 2], device=device)
        pull.index_add_(0, visible, pulls.norm(dim=-1))
        seen.index_add_(0, visible, torch.ones_like(pulls[:, 0]))
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
        watch.after_update()


def measure(loop: Callable[[Stopwatch], None], scene: Scene, device: torch.device) -> tuple[float, float]:
    """Milliseconds for a step, and peak gigabytes, which only a GPU counts."""
    watch, on_gpu = Stopwatch(scene, device), device.type == "cuda"
    if on_gpu:
        gc.collect()
        torch._C._cuda_clearCublasWorkspaces()  # each earlier row's stream would otherwise keep its own
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    with suppress(Stopwatch.Finished):
        loop(watch)
    started, ended = watch.times
    return 1000 * (ended - started) / scene.timed_steps, torch.cuda.max_memory_allocated() / 1e9 if on_gpu else math.nan


def _row(size: tuple[int, int], name: str, ubp: bool) -> str:
    return f"{size[0]}×{size[1]}, {name} recipe{' with UBP' * ubp}"


def _target(targets: Targets, ubp: bool) -> str:
    milliseconds = targets.ubp_milliseconds if ubp else targets.milliseconds
    return "no target" if milliseconds is None else f"target {milliseconds} ms, {targets.gigabytes} GB"


def compare(scene: Scene, sizes: dict[tuple[int, int], Targets], device: torch.device) -> None:
    with tempfile.TemporaryDirectory() as folder:
        features = random_features(scene, Path(folder))
        for size, targets in sizes.items():
            capture = box_capture(scene, *size)
            slow, large = measure(partial(released_loop, capture, features), scene, device)
            print(
                f"{size[0]}×{size[1]}, baseline: {slow:.1f} ms, {large:.2f} GB "
                f"(quoted, not from this run: the released code on an H100 took {targets.quoted})"
            )
            for name, ubp in OURS:
                fast, small = measure(partial(our_loop, steady_recipe(name, ubp), capture, features), scene, device)
                print(
                    f"{_row(size, name, ubp)}: {fast:.1f} ms, {small:.2f} GB against {slow:.1f} ms, {large:.2f} GB, "
                    f"{slow / fast:.1f} times as fast ({_target(targets, ubp)})"
                )


if __name__ == "__main__":
    heading(__doc__)
    if torch.cuda.is_available():
        compare(Scene(), TARGETS, torch.device("cuda"))
    else:
        for size, targets in TARGETS.items():
            for name, ubp in OURS:
                print(f"{_row(size, name, ubp)}: not measured: no GPU ({_target(targets, ubp)}). Run `{COMMAND}`.")
