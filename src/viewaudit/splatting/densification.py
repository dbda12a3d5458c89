"""Growing Gaussians where the image pulls on them, and pruning those that have faded."""

from typing import Any

import torch
from gsplat.strategy import ops
from torch import Tensor

from viewaudit.splatting.gaussians import Gaussians
from viewaudit.splatting.recipe import SplatRecipe

MIN_OPACITY, RESET_OPACITY = 0.005, 0.01
SPLIT_ABOVE, PRUNE_ABOVE = 0.01, 0.1  # the longest axis, as a share of the scene's scale


def record_gradients(gaussians: Gaussians, info: dict[str, Any]) -> None:
    """Add up the pull on each visible Gaussian's centre, in half-images so that it holds at any resolution."""
    x, y = info["means2d"].grad[0].unbind(-1)
    gaussians.accumulate("pull", torch.hypot(x * (info["width"] / 2), y * (info["height"] / 2)))
    gaussians.accumulate("seen", info["radii"][0, :, 0] > 0)


def prune(gaussians: Gaussians, mask: Tensor) -> None:
    """Remove the Gaussians in mask [N], unless that is all of them."""
    if not mask.all():
        ops.remove(gaussians.params, gaussians.optimizers, gaussians.stats, mask)


def _sizes(gaussians: Gaussians) -> Tensor:
    return gaussians.params["scales"].amax(dim=1).exp() / gaussians.scene_scale


@torch.no_grad()
def refine(gaussians: Gaussians, recipe: SplatRecipe, step: int, seed: int) -> None:
    """Clone small Gaussians that are pulled hard, split large ones, prune, and start the sums afresh."""
    stats = gaussians.stats
    pulled = stats["pull"] / stats["seen"].clamp(min=1) > recipe.grow_gradient
    large = _sizes(gaussians) > SPLIT_ABOVE
    stats.clear()
    ops.duplicate(gaussians.params, gaussians.optimizers, stats, pulled & ~large)
    to_split = torch.nn.functional.pad(pulled & large, (0, len(gaussians) - len(pulled)))
    with torch.random.fork_rng([gaussians.device] if to_split.is_cuda else []):  # gsplat draws from the global stream
        torch.manual_seed(seed)
        ops.split(gaussians.params, gaussians.optimizers, stats, to_split)
    faded = ~(gaussians.params["opacities"].sigmoid() >= MIN_OPACITY)  # NaN counts as faded
    prune(gaussians, faded | (_sizes(gaussians) > PRUNE_ABOVE) & recipe.prunes_large(step))


def reset_opacity(gaussians: Gaussians) -> None:
    """Called directly, because gsplat 1.5.3's DefaultStrategy never does."""
    ops.reset_opa(gaussians.params, gaussians.optimizers, gaussians.stats, RESET_OPACITY)
