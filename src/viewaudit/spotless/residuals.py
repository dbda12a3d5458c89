"""From colour residuals to a first mask. In every mask, 1 means *inlier*: the pixel is trained on."""

import torch
from torch import Tensor, nn
from torch.nn import functional

NOISE = 0.005  # a residual of about one grey level says nothing about the fit


def colour_residuals(error: Tensor) -> Tensor:
    """Rendered minus photo [H, W, 3] -> the mean absolute difference [H, W]."""
    return error.abs() @ error.new_full((3,), 1 / 3)


def robust_filter(residuals: Tensor, threshold: Tensor) -> Tensor:
    """A pixel is an inlier if its residual is small, or if most of its 3×3 neighbourhood's are.

    Residuals [H, W] and one threshold, or several [T, 1, 1], give zeros and ones [(T,) H, W].
    """
    small = (threshold - residuals).sign_().relu_()  # in floats: torch's comparisons and booleans are slower
    padded = functional.pad(small, (1, 1, 1, 1))
    columns = (padded[..., :-2, :] + padded[..., 1:-1, :]).add_(padded[..., 2:, :])
    neighbours = (columns[..., :-2] + columns[..., 1:-1]).add_(columns[..., 2:])
    return torch.maximum(small, neighbours.sub_(4).clamp_(max=1))


class ResidualHistogram(nn.Module):
    """Residuals pooled over recent steps, since a single photo may be all clutter or have none."""

    counts: Tensor

    def __init__(self, bins: int, discount: float) -> None:
        super().__init__()
        self.discount = discount
        self.register_buffer("counts", torch.zeros(bins))

    def update(self, residuals: Tensor) -> None:
        self.counts.mul_(self.discount).add_(torch.histc(residuals, len(self.counts), min=0, max=1))

    def quantiles(self, shares: Tensor) -> Tensor:
        """The residuals [Q] below which these shares [Q] of pixels lie, or 1 before the first update.

        Each is its bin's right edge. The released code takes the left, which empties the mask on an exact fit.
        """
        return _quantiles(self.counts, shares)

    def typical_residuals(self, shares: Tensor) -> Tensor:
        """Quantiles that a flat backdrop cannot drag to nothing: its spike of exact fits is cut off."""
        first, rest = self.counts[:1], self.counts[1:]
        return _quantiles(torch.cat([first.minimum(rest.amax()), rest]), shares).clamp(min=NOISE)


def _quantiles(counts: Tensor, shares: Tensor) -> Tensor:
    cumulative = counts.cumsum(0)
    edges = (torch.searchsorted(cumulative, shares * cumulative[-1]) + 1) / len(counts)
    return torch.where(cumulative[-1] > 0, edges, 1.0)
