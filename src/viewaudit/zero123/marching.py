"""The CPU kernel that renders a field of colours. `VoxelField._composite` is its plain twin."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

from viewaudit.kernel_cache import kernel

OPAQUE = np.float32(1e-5)  # a ray stops when less of its light is left
ONE, HALF, ZERO = np.float32(1), np.float32(0.5), np.float32(0)


class March(NamedTuple):
    origins: Tensor  # [rays, 3]
    directions: Tensor  # [rays, 3]
    starts: Tensor  # [rays]: the distance to the first sample
    counts: Tensor  # [rays]: of samples
    longest: int  # of the counts
    step: float
    cell: float
    filled: Tensor  # [R, R, R] bool: samples in other cells are skipped


@njit(fastmath=True, error_model="numpy", inline="always")
def _between(position: Any, side: int) -> tuple[int, Any]:
    """The lower of the two cells round a position, and the upper one's share."""
    clamped = min(max(position - HALF, ZERO), np.float32(side - 1))
    low = min(int(clamped), side - 2)
    return low, clamped - np.float32(low)


@kernel(fastmath=True, error_model="numpy")
def _march(
    grid: np.ndarray,
    filled: np.ndarray,
    rays: np.ndarray,
    counts: np.ndarray,
    constants: np.ndarray,
    sums: np.ndarray,
    sum_gradients: np.ndarray,
    grid_gradient: np.ndarray,
) -> None:
    """Fills `sums` [rays, 5] from `grid` [R³, 4]. Given their gradients, it reads them and fills `grid_gradient`."""
    side, backward = len(filled), len(sum_gradients) > 0
    step, cell, scale, shift = constants[0], constants[1], constants[2], constants[3]
    corners, shares = np.empty(8, np.uint32), np.empty(8, np.float32)
    middle, top = np.float32(side) * HALF, np.float32(side - 1)
    for ray in range(len(rays)):
        light, behind = ONE, ZERO  # behind: what the samples still to come add to the loss
        for k in range(5 * backward):
            behind += sum_gradients[ray, k] * sums[ray, k]
        for number in range(counts[ray]):
            distance = rays[ray, 6] + step * np.float32(number)
            x = (rays[ray, 0] + distance * rays[ray, 3]) / cell + middle
            y = (rays[ray, 1] + distance * rays[ray, 4]) / cell + middle
            z = (rays[ray, 2] + distance * rays[ray, 5]) / cell + middle
            if not filled[int(min(max(x, ZERO), top)), int(min(max(y, ZERO), top)), int(min(max(z, ZERO), top))]:
                continue
            (i, u), (j, v), (k, w) = _between(x, side), _between(y, side), _between(z, side)
            raw, red, green, blue = shift, ZERO, ZERO, ZERO
            for corner in range(8):
                a, b, c = corner >> 2, corner >> 1 & 1, corner & 1
                at = corners[corner] = np.uint32(((i + a) * side + j + b) * side + k + c)
                share = shares[corner] = (u if a else ONE - u) * (v if b else ONE - v) * (w if c else ONE - w)
                raw, red = raw + share * grid[at, 0], red + share * grid[at, 1]
                green, blue = green + share * grid[at, 2], blue + share * grid[at, 3]
            red, green, blue = _sigmoid(red), _sigmoid(green), _sigmoid(blue)
            softplus = max(raw, ZERO) + np.log(ONE + np.exp(-abs(raw)))
            weight = light * (ONE - np.exp(-scale * step * softplus))
            light -= weight
            terms = red, green, blue, distance, ONE
            if backward:
                value = ZERO
                for k in range(5):
                    value += sum_gradients[ray, k] * terms[k]
                behind -= weight * value
                slopes = (
                    (light * value - behind) * scale * step * _sigmoid(raw),
                    weight * sum_gradients[ray, 0] * red * (ONE - red),
                    weight * sum_gradients[ray, 1] * green * (ONE - green),
                    weight * sum_gradients[ray, 2] * blue * (ONE - blue),
                )
                for corner in range(8):
                    for k in range(4):
                        grid_gradient[corners[corner], k] += shares[corner] * slopes[k]
            else:
                for k in range(5):
                    sums[ray, k] += weight * terms[k]
            if light < OPAQUE:
                break


@njit(fastmath=True, error_model="numpy", inline="always")
def _sigmoid(x: Any) -> Any:
    return ONE / (ONE + np.exp(min(-x, np.float32(80))))


class _MarchedSums(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, grid: Tensor, march: March, scale: float, shift: float) -> Tensor:
        cells = grid.detach().flatten(1).T.contiguous().numpy()
        rays = torch.cat([march.origins, march.directions, march.starts[:, None]], dim=1).numpy()
        constants, sums = np.float32([march.step, march.cell, scale, shift]), np.zeros((len(rays), 5), np.float32)  # type: ignore[arg-type]
        context.inputs = cells, march.filled.numpy(), rays, march.counts.numpy(), constants, sums
        _march(*context.inputs, sums[:0], cells[:0])
        return torch.from_numpy(sums)

    @staticmethod
    def backward(context: Any, sum_gradients: Tensor) -> tuple[Tensor, None, None, None]:  # type: ignore[override]
        cells, filled, *_ = context.inputs
        gradient = np.zeros_like(cells)
        _march(*context.inputs, sum_gradients.contiguous().numpy(), gradient)
        return torch.from_numpy(gradient).T.reshape(4, *filled.shape), None, None, None


def marched_sums(grid: Tensor, march: March, density_scale: float, density_shift: float) -> Tensor:
    """[4, R, R, R] -> each ray's weighted sums of red, green, blue, distance and 1 [rays, 5]."""
    return _MarchedSums.apply(grid, march, density_scale, density_shift)
