"""How much the pixels depend on each Gaussian, with every pixel squared *before* the sum.

No backward pass gives this, since it sums first.
"""

import numba
import numpy as np
import torch
from numba import njit, prange
from torch import Tensor

from viewaudit.kernel_cache import kernel
from viewaudit.splatting.cpu.binning import COLOUR, TILE, Bins
from viewaudit.splatting.cpu.compositing import sum_pairs
from viewaudit.splatting.cpu.lanes import broadcast, load, store, total
from viewaudit.splatting.cpu.tiles import (
    PLANE,
    blend,
    new_state,
    offsets,
    place,
    pull,
    shape_in_tile,
    start_tile,
    take_block,
)

RGB = 3


def squared_sensitivities(bins: Bins, count: int, image: Tensor, factors: Tensor) -> Tensor:
    """[N, 3]: Σₚ Σₖ |Dₖ|², Σₚ |Σₖ Dₖ|² and Σₚ Σₖ Eₖ².

    Dₖ is factor k of pixel p times ∂(its channel k)/∂centre, and Eₖ is the same by ln(opacity).
    `image` [H, W, 3] is what `bins` composited to, and `factors` has the same shape.
    """
    rows, sums = np.empty((len(bins.pairs), 3), np.float32), np.zeros((count, 3), np.float32)
    pixels = (tensor.detach().contiguous().numpy() for tensor in (image, factors))
    _all_tiles(bins.splats, bins.starts, bins.pairs, bins.changed, *pixels, numba.get_num_threads(), rows)
    sum_pairs(rows, bins.order, bins.pairs, bins.changed, (0, 0, 0), sums)
    return torch.from_numpy(sums)


@njit(error_model="numpy")
def _one_tile(
    state: np.ndarray, splats: np.ndarray, pairs: np.ndarray, changed: np.ndarray, left: int, top: int, rows: np.ndarray
) -> None:
    """Planes 1 to 3 are the colour still to come, and 4 to 6 the factors."""
    for position in range(len(pairs)):
        g, blocks = np.uint32(pairs[position]), changed[position]
        shape = shape_in_tile(splats, g, left, top)
        apart = together = by_opacity = broadcast(0.0)
        while blocks:
            block, blocks = take_block(blocks)
            _, _, slope_x, slope_y = offsets(shape, block)
            alpha, weight = blend(state, shape, block)
            squares = summed = broadcast(0.0)
            for k in range(RGB):
                at, own = (1 + k) * PLANE + block, weight * splats[g, COLOUR + k]
                store(state, at, load(state, at) - own)
                pulled = pull(alpha, own, load(state, at)) * load(state, at + RGB * PLANE)
                squares, summed = squares + pulled * pulled, summed + pulled
            steepness = slope_x * slope_x + slope_y * slope_y
            apart, together = apart + squares * steepness, together + summed * summed * steepness
            by_opacity += squares
        rows[position, 0], rows[position, 1], rows[position, 2] = total(apart), total(together), total(by_opacity)


@kernel(parallel=True, error_model="numpy")
def _all_tiles(
    splats: np.ndarray,
    starts: np.ndarray,
    pairs: np.ndarray,
    changed: np.ndarray,
    image: np.ndarray,
    factors: np.ndarray,
    threads: int,
    rows: np.ndarray,
) -> None:
    height, width, _ = image.shape
    for thread in prange(threads):
        state = new_state(1 + 2 * RGB)
        for tile in range(thread, len(starts) - 1, threads):
            left, top = start_tile(state, tile, width, height)
            for y in range(min(TILE, height - top)):
                for x in range(min(TILE, width - left)):
                    block, lane = place(x, y)
                    for k in range(RGB):
                        state[(1 + k) * PLANE + block, lane] = image[top + y, left + x, k]
                        state[(1 + RGB + k) * PLANE + block, lane] = factors[top + y, left + x, k]
            own = slice(starts[tile], starts[tile + 1])
            _one_tile(state, splats, pairs[own], changed[own], left, top, rows[own])
