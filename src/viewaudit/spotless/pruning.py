"""Utilisation-based pruning (UBP): remove the Gaussians that the unmasked pixels hardly use."""

import torch
from torch import Tensor

from viewaudit.splatting.densification import prune
from viewaudit.splatting.recipe import SplatRecipe
from viewaudit.splatting.training import Plugin, Step, l1_gradient

# Thresholds are stated for the paper's image size and window, and utilisation is rescaled to them.
PAPER_PIXELS, PAPER_WINDOW = 504 * 378, 100


def squared_gradients(step: Step, upstream: Tensor, exact: bool) -> Tensor:
    """[N]: Σ over pixels of |∂(upstream · pixel)/∂centre|², for upstream [H, W, 3].

    Our kernels sum this exactly. gsplat sums before it could square, so there each pixel gets a random sign: the
    cross terms then cancel on average, and the square of the sum is an unbiased estimate.
    """
    means2d = step.info["means2d"]
    if not exact:
        upstream = upstream * _random_signs(step, (*upstream.shape[:2], 1))
    (gradient,) = torch.autograd.grad(step.rendered, means2d, upstream, retain_graph=True)
    return means2d.sqgrad[0] if exact else gradient[0].square().sum(dim=-1)


def _random_signs(step: Step, shape: tuple[int, ...]) -> Tensor:
    return 2.0 * torch.randint(2, shape, generator=step.generator, device=step.error.device) - 1


def image_utilisation(step: Step, exact: bool) -> Tensor:
    """The paper's: the masked image's mean squared derivative by each Gaussian's centre [N]."""
    weights = torch.ones_like(step.error[..., :1]) if step.weights is None else step.weights[..., None]
    # The channels' squares are summed too: one pass each if exact, or a random sign each in a single pass.
    channels = torch.eye(3, device=weights.device) if exact else _random_signs(step, (1, *step.error.shape))
    total = torch.stack([squared_gradients(step, weights * channel, exact) for channel in channels]).sum(dim=0)
    return total / PAPER_PIXELS


def loss_utilisation(step: Step, exact: bool) -> Tensor:
    """The released code's: the sum of each pixel's squared share of the loss's gradient [N]."""
    return squared_gradients(step, l1_gradient(step), exact) * (step.error[..., 0].numel() / PAPER_PIXELS) ** 2


UTILISATIONS = {"image": image_utilisation, "loss": loss_utilisation}


class UtilisationPruning(Plugin):
    def __init__(self, splat: SplatRecipe, quantity: str, threshold: float) -> None:
        super().__init__()
        self.splat, self.utilisation, self.threshold = splat, UTILISATIONS[quantity], threshold

    def before_backward(self, step: Step) -> None:
        if self.splat.densifying(step.number):
            step.gaussians.accumulate("utilisation", self.utilisation(step, exact=not step.error.is_cuda))

    def after_update(self, step: Step) -> None:
        if self.splat.refines(step.number):
            utilisation = step.gaussians.stats["utilisation"] * PAPER_WINDOW / self.splat.window
            prune(step.gaussians, utilisation < self.threshold)
