"""The 3DGS training loop: one photo a step, an L1 loss, and hooks for anything else.

On a GPU, an ordinary step waits for the device once: gsplat reads back how long its tile lists will be.
"""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from viewaudit.data.captures import Capture
from viewaudit.devices import default_device, keep_freed_memory, step_generator
from viewaudit.progress import progress
from viewaudit.resume import ResumeFile
from viewaudit.splatting import densification
from viewaudit.splatting.adam import Adam
from viewaudit.splatting.camera import Camera
from viewaudit.splatting.gaussians import Gaussians
from viewaudit.splatting.recipe import SplatRecipe

BLACK = 2  # of 255
MIN_KEPT = 0.3  # of a photo's pixels: the few left in a crowded one must not count for a whole photo


@dataclass
class Step:
    number: int
    view: int  # the index among the training views
    gaussians: Gaussians
    rendered: Tensor  # [H, W, 3], attached to the graph
    error: Tensor  # [H, W, 3]: rendered minus photo, detached
    info: dict[str, Any]
    generator: torch.Generator
    weights: Tensor | None = None  # [H, W]: each pixel's weight in the loss, if a plugin sets it


class Plugin(nn.Module):
    """Hooks into the loop, called in the order given. Its `state_dict` is saved with an unfinished training."""

    optimizer: Adam | None = None  # for its own parameters, if it has any

    def get_extra_state(self) -> dict[str, Any] | None:
        return self.optimizer.state_dict() if self.optimizer else None

    def set_extra_state(self, state: dict[str, Any]) -> None:
        if self.optimizer:
            self.optimizer.load_state_dict(state)

    def during(self, views: Sequence[int]) -> AbstractContextManager[None]:
        """Entered before the clock starts, with the view of every step to come, and left when training ends."""
        return nullcontext()

    def recolour(self, coefficients: Tensor, gaussians: Gaussians, view: int | None) -> Tensor:
        """Change the SH coefficients [N, K, 3] for one training view, or for new views if `view` is None."""
        return coefficients

    def before_backward(self, step: Step) -> None:
        """May set `step.weights`."""

    def after_update(self, step: Step) -> None:
        """Called after the Gaussians' optimisers have stepped, and before any refinement."""


class Trained(NamedTuple):
    gaussians: Gaussians
    errors: Tensor  # [steps]: the mean absolute error over all pixels, whatever their weights
    counts: Tensor  # [steps]: the number of Gaussians
    seconds: float


def recoloured(
    gaussians: Gaussians,
    plugins: Sequence[Plugin],
    view: int | None,
    degree: int | None = None,
    camera: Camera | None = None,
) -> Tensor:
    """The SH coefficients [N, K, 3] for one training view, or for new views if `view` is None.

    With a camera, they need only hold for it, which on a GPU leaves the plugins one term to change and not sixteen.
    """
    coefficients = gaussians.coefficients(degree)
    if camera is not None and coefficients.is_cuda:
        coefficients = gaussians.seen_from(camera, coefficients)
    for plugin in plugins:
        coefficients = plugin.recolour(coefficients, gaussians, view)
    return coefficients


def view_order(views: int, steps: int, seed: int) -> list[int]:
    """Every view once, in a new order each time round."""
    rng = np.random.default_rng(seed)
    return np.concatenate([rng.permutation(views) for _ in range(-(-steps // views))]).tolist()


def _has_black_backdrop(photos: list[Tensor]) -> bool:
    """Cut-out or rendered objects do. Their empty space is meant to stay empty."""
    return float(np.mean([(photo.amax(dim=-1) <= BLACK).float().mean().item() for photo in photos])) > 0.02


def train(
    capture: Capture,
    recipe: SplatRecipe,
    plugins: Sequence[Plugin] = (),
    seed: int = 0,
    resume: ResumeFile | None = None,
    device: torch.device | None = None,
) -> Trained:
    device, resume = device or default_device(), resume or ResumeFile(None)
    keep_freed_memory()
    gaussians = Gaussians.from_capture(capture, recipe.sh_degree, seed, device)
    parts = nn.ModuleList(plugins).to(device)
    errors, counts, done, seconds = torch.zeros(recipe.steps, device=device), [], 0, 0.0
    if saved := resume.load(device):
        gaussians = Gaussians.from_state_dict(saved["gaussians"])
        parts.load_state_dict(saved["plugins"])
        errors, counts, done, seconds = saved["progress"]
    photos = [torch.from_numpy(view.image).to(device) for view in capture.train]
    cameras = [Camera.of(view, device) for view in capture.train]
    order = view_order(len(photos), recipe.steps, seed)
    generator = step_generator(seed, 0, device)
    first_seed = generator.initial_seed()
    random_background = recipe.random_background and not _has_black_backdrop(photos)
    # Compile or load the kernels before the clock starts.
    for degree in range(recipe.sh_degree + 1):
        rendered, _ = gaussians.render(cameras[0], gaussians.coefficients(degree))
        torch.autograd.grad(rendered.sum(), gaussians.params["means"])

    def snapshot() -> dict[str, Any]:
        return {
            "gaussians": gaussians.state_dict(),
            "plugins": parts.state_dict(),
            "progress": (errors, counts, done, seconds),
        }

    with ExitStack() as stack:
        for plugin in plugins:
            stack.enter_context(plugin.during(order[done : recipe.steps]))
        for number in progress(range(done, recipe.steps), "splatting", recipe.steps, done):
            started, view = time.perf_counter(), order[number]
            generator.manual_seed(first_seed + number)  # so that a resumed run repeats an unbroken one
            background = torch.rand(3, generator=generator, device=device) if random_background else None
            coefficients = recoloured(gaussians, plugins, view, recipe.degree(number), cameras[view])
            rendered, info = gaussians.render(cameras[view], coefficients, background)
            error = rendered.detach().sub(photos[view], alpha=1 / 255)
            step = Step(number, view, gaussians, rendered, error, info, generator)
            for plugin in plugins:
                plugin.before_backward(step)
            info["means2d"].retain_grad()  # only now, or a plugin's own backward pass would add to it
            rendered.backward(loss_gradient(step, recipe))
            gaussians.step(recipe.rates(number, gaussians.scene_scale))
            if recipe.densifying(number):
                densification.record_gradients(gaussians, info)
            for plugin in plugins:
                plugin.after_update(step)
            if recipe.refines(number):
                densification.refine(gaussians, recipe, number, generator.initial_seed())
            if recipe.resets_opacity(number):
                densification.reset_opacity(gaussians)
            errors[number] = error.abs().mean()
            counts.append(len(gaussians))
            if number == recipe.steps - 1:
                errors = errors.cpu()  # waits, so that the clock covers the work that a GPU still has queued
            done, seconds = number + 1, seconds + time.perf_counter() - started
            resume.save_if_due(snapshot)
    return Trained(gaussians, errors.cpu(), torch.tensor(counts), seconds)


def loss_gradient(step: Step, recipe: SplatRecipe = SplatRecipe()) -> Tensor:  # noqa: B008  (frozen)
    """[H, W, 3]. Under the standard recipe, the gradient of mean(weights · |rendered - photo|)."""
    slopes = (step.error / recipe.huber_knee).clamp_(-1, 1) if recipe.huber_knee else step.error.sign()
    if step.weights is None:
        return slopes.div_(slopes.numel())
    kept = step.weights.mean().clamp(min=MIN_KEPT) if recipe.mean_over_inliers else 1
    weights = step.weights / (kept * slopes.numel())
    return slopes.mul_(torch.stack([weights] * 3, dim=-1))  # faster than broadcasting along so short an axis
