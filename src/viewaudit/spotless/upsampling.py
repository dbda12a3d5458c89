"""The full-resolution part of SLS-mlp's classifier, which never stores its 16 hidden numbers for every pixel."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor
from torch.nn import functional

from viewaudit.kernel_cache import kernel


@cache
def upsampling_matrix(coarse: int, fine: int, device: torch.device) -> Tensor:
    """[fine, coarse]: linear interpolation along one axis."""
    return functional.interpolate(torch.eye(coarse, device=device)[None], fine, mode="linear")[0].T.contiguous()


def rectified_sum(wide: Tensor, row_terms: Tensor, weights: Tensor) -> Tensor:
    """Σₖ weightsₖ · relu(wide, upsampled to H rows, + row terms)ₖ, for [h, K, W], [H, K] and [K] -> [H, W]."""
    if not wide.is_cuda:
        return _RectifiedSum.apply(wide, row_terms, weights)
    return _rectified_sum(wide, row_terms, weights)


def _rectified_sum(wide: Tensor, row_terms: Tensor, weights: Tensor) -> Tensor:
    hidden = torch.tensordot(upsampling_matrix(len(wide), len(row_terms), wide.device), wide, dims=1)
    return weights @ (hidden + row_terms[..., None]).relu()


@njit(inline="always")
def _neighbours(row: int, coarse: int, fine: int) -> tuple[int, int, np.float32]:
    """The coarse rows above and below a fine one, and the share of the second."""
    position = max((row + 0.5) * coarse / fine - 0.5, 0.0)
    return int(position), min(int(position) + 1, coarse - 1), np.float32(position - int(position))


@kernel(fastmath=True)
def _forward(wide: np.ndarray, row_terms: np.ndarray, weights: np.ndarray) -> np.ndarray:
    sums = np.zeros((len(row_terms), wide.shape[2]), np.float32)
    for y in range(len(sums)):
        above, below, share = _neighbours(y, len(wide), len(sums))
        for k in range(len(weights)):
            a, b, out, term, weight = wide[above, k], wide[below, k], sums[y], row_terms[y, k], weights[k]
            for x in range(len(out)):
                out[x] += weight * max(a[x] + share * (b[x] - a[x]) + term, np.float32(0))
    return sums


@kernel(fastmath=True)
def _backward(wide: np.ndarray, row_terms: np.ndarray, weights: np.ndarray, upstream: np.ndarray) -> Any:
    d_wide, d_terms, d_weights = np.zeros_like(wide), np.zeros_like(row_terms), np.zeros_like(weights)
    passed = np.empty(wide.shape[2], np.float32)
    for y in range(len(upstream)):
        above, below, share = _neighbours(y, len(wide), len(upstream))
        for k in range(len(weights)):
            a, b, given, term = wide[above, k], wide[below, k], upstream[y], row_terms[y, k]
            total = product = np.float32(0)
            for x in range(len(passed)):
                hidden = a[x] + share * (b[x] - a[x]) + term
                passed[x] = given[x] * np.float32(hidden > 0)
                total, product = total + passed[x], product + passed[x] * hidden
            d_terms[y, k] = total * weights[k]
            d_weights[k] += product
            for row, factor in ((above, weights[k] - weights[k] * share), (below, weights[k] * share)):
                out = d_wide[row, k]
                for x in range(len(out)):
                    out[x] += factor * passed[x]
    return d_wide, d_terms, d_weights


class _RectifiedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        ctx.arrays = [np.ascontiguousarray(tensor.detach().numpy()) for tensor in inputs]
        return torch.from_numpy(_forward(*ctx.arrays))

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(torch.from_numpy, _backward(*ctx.arrays, upstream.contiguous().numpy())))
