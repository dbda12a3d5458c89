"""Utilisation-based pruning (UBP): remove the Gaussians that the unmasked pixels hardly use."""

from dataclasses import dataclass

import torch
from torch import Tensor

from viewaudit.splatting.cpu.sensitivity import squared_sensitivities
from viewaudit.splatting.densification import prune
from viewaudit.splatting.recipe import SplatRecipe
from viewaudit.splatting.training import Plugin, Step, loss_gradient

# Thresholds are stated for the paper's image size and window, and utilisation is rescaled to them.
PAPER_PIXELS, PAPER_WINDOW = 504 * 378, 100


@dataclass(frozen=True)
class PruningRecipe:
    """The defaults are the paper's."""

    quantity: str = "image"
    threshold: float = 1e-8
    share: float | None = None  # ours: no threshold, but this share goes, once, as growth ends


def probe(step: Step, factors: Tensor, channels_apart: bool, by: Tensor) -> Tensor:
    """An unbiased estimate [N] of Σ over pixels of |∂(factors · pixel)/∂by|², for factors [H, W, 3].

    gsplat sums before it could square. With a random sign for each term, the cross terms cancel on average.
    """
    shape = *factors.shape[:2], 3 if channels_apart else 1
    signs = 2.0 * torch.randint(2, shape, generator=step.generator, device=factors.device) - 1
    (gradient,) = torch.autograd.grad(step.rendered, by, factors * signs, retain_graph=True)
    return gradient.reshape(len(step.gaussians), -1).square().sum(dim=-1)


def _exact(step: Step, factors: Tensor) -> Tensor:
    return squared_sensitivities(step.info["bins"][0], len(step.gaussians), step.rendered, factors).T


def _mask(step: Step) -> Tensor:
    return (step.error.new_ones(()) if step.weights is None else step.weights[..., None]).expand_as(step.error)


def image_utilisation(step: Step, exact: bool) -> Tensor:
    """The paper's: the masked image's mean squared derivative by each Gaussian's centre [N]."""
    squares = _exact(step, _mask(step))[0] if exact else probe(step, _mask(step), True, step.info["means2d"])
    return squares / PAPER_PIXELS


def loss_utilisation(step: Step, exact: bool) -> Tensor:
    """The released code's: the sum of each pixel's squared share of the L1 loss's gradient [N]."""
    factors = loss_gradient(step)
    squares = _exact(step, factors)[1] if exact else probe(step, factors, False, step.info["means2d"])
    return squares * (step.error[..., 0].numel() / PAPER_PIXELS) ** 2


def opacity_utilisation(step: Step, exact: bool) -> Tensor:
    """Ours: the mean squared change of the masked image if a Gaussian were gone [N].

    Moving a wide, plain Gaussian changes little, so the other two would prune holes into a bare wall.
    """
    opacities, pixels = step.info["opacities"], step.error[..., 0].numel()
    if exact:
        return _exact(step, _mask(step))[2] / pixels
    return probe(step, _mask(step), True, opacities) * opacities[0].detach().square() / pixels


UTILISATIONS = {"image": image_utilisation, "loss": loss_utilisation, "opacity": opacity_utilisation}


class ThresholdPruning(Plugin):
    """At every refinement, on the sum since the last."""

    def __init__(self, recipe: PruningRecipe, splat: SplatRecipe) -> None:
        super().__init__()
        self.recipe, self.splat = recipe, splat

    def measures(self, step: int) -> bool:
        return self.splat.densifying(step)

    def unused(self, stats: dict[str, Tensor]) -> Tensor:
        return stats["utilisation"] * PAPER_WINDOW / self.splat.window < self.recipe.threshold

    def before_backward(self, step: Step) -> None:
        if self.measures(step.number):
            utilisation = UTILISATIONS[self.recipe.quantity](step, exact=not step.error.is_cuda)
            step.gaussians.accumulate("utilisation", utilisation)

    def after_update(self, step: Step) -> None:
        if self.measures(step.number) and self.splat.refines(step.number):
            prune(step.gaussians, self.unused(step.gaussians.stats))


class SharePruning(ThresholdPruning):
    """Ours. It ranks by the mean over the views that saw a Gaussian, which spares what few photos show."""

    def measures(self, step: int) -> bool:
        return self.splat.last_refinement - self.splat.window < step <= self.splat.last_refinement

    def unused(self, stats: dict[str, Tensor]) -> Tensor:
        assert self.recipe.share is not None
        seen = stats["seen"] > 0
        order = torch.where(seen, stats["utilisation"] / stats["seen"], torch.inf).argsort(stable=True)
        return torch.zeros_like(seen).index_fill_(0, order[: int(self.recipe.share * int(seen.sum()))], True)


def pruning_plugin(recipe: PruningRecipe, splat: SplatRecipe) -> Plugin:
    return (ThresholdPruning if recipe.share is None else SharePruning)(recipe, splat)
