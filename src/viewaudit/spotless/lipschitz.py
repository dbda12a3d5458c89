"""Three readings of the paper's Lipschitz term. Unlike the released code's, each has a gradient."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrize

Layers = Sequence[nn.Linear | nn.Conv2d]


def _row_sums(weight: Tensor) -> Tensor:
    return weight.abs().sum(dim=tuple(range(1, weight.ndim)), keepdim=True)


def largest_entries(layers: Layers) -> Callable[[], Tensor]:
    """The released code's product of each layer's largest weight."""
    return lambda: math.prod(layer.weight.abs().max() for layer in layers)  # type: ignore[return-value]


def largest_rows(layers: Layers) -> Callable[[], Tensor]:
    """The product of each layer's largest absolute row sum, which truly bounds the Lipschitz constant."""
    return lambda: math.prod(_row_sums(layer.weight).max() for layer in layers)  # type: ignore[return-value]


class _BoundedRows(nn.Module):
    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.raw_bound = nn.Parameter(_row_sums(weight.detach()).max())

    def bound(self) -> Tensor:
        return functional.softplus(self.raw_bound)

    def forward(self, weight: Tensor) -> Tensor:
        return weight * torch.clamp(self.bound() / _row_sums(weight), max=1)


def learned_bounds(layers: Layers) -> Callable[[], Tensor]:
    """The Lipschitz MLP of Liu et al. 2022: the product of learned bounds, to which the layers' rows are shrunk."""
    bounds = [_BoundedRows(layer.weight) for layer in layers]
    for layer, bounded in zip(layers, bounds, strict=True):
        parametrize.register_parametrization(layer, "weight", bounded)
    return lambda: math.prod(bounded.bound() for bounded in bounds)  # type: ignore[return-value]


LIPSCHITZ_TERMS = {"entries": largest_entries, "rows": largest_rows, "learned": learned_bounds}
