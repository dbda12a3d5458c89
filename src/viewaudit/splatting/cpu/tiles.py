"""What the kernels that walk a tile share. One thread owns a tile, and works on a block of 4×4 pixels at a time.

A tile's state is an array of lanes [planes × blocks, 16]. Plane 0 is the transmittance T, whose sign is flipped once
a pixel is finished. A set of a tile's 64 blocks is the bits of one integer, so a single loop visits just those.
"""

from typing import Any

import numpy as np
from numba import njit
from numba.cpython.unsafe.numbers import trailing_zeros

from viewaudit.splatting.cpu.binning import BLOCK, TILE, TILE_BLOCKS, tiles_across
from viewaudit.splatting.cpu.lanes import WIDTH, Lanes, absolute, exp, load, store, where
from viewaudit.splatting.limits import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE

PLANE = TILE_BLOCKS**2
_BLOCKS, _LANES = np.ogrid[:PLANE, :WIDTH]
# [blocks, 16]: each pixel's centre within its tile.
CENTRES_X = (_BLOCKS % TILE_BLOCKS * BLOCK + _LANES % BLOCK + 0.5).astype(np.float32)
CENTRES_Y = (_BLOCKS // TILE_BLOCKS * BLOCK + _LANES // BLOCK + 0.5).astype(np.float32)


@njit(inline="always")
def new_state(planes: int) -> np.ndarray:
    """Aligned to cache lines: a vector that straddles two costs double."""
    memory = np.empty((planes * PLANE + 1) * WIDTH, np.float32)
    skip = -(memory.ctypes.data // 4) % WIDTH
    return memory[skip : skip + planes * PLANE * WIDTH].reshape(-1, WIDTH)


@njit(inline="always")
def start_tile(state: np.ndarray, tile: int, width: int, height: int) -> tuple[int, int]:
    """T is 1 in the image, and pixels beyond its edge are finished from the start. Returns the tile's left and top."""
    top, left = tile // tiles_across(width) * TILE, tile % tiles_across(width) * TILE
    state[:] = 0
    for block in range(PLANE):
        inside = where(load(CENTRES_Y, block) < height - top, 1.0, 0.0)
        store(state, block, where(load(CENTRES_X, block) < width - left, inside, 0.0))
    return left, top


@njit(inline="always")
def place(x: int, y: int) -> tuple[int, int]:
    """The block and lane of a pixel within its tile."""
    return y // BLOCK * TILE_BLOCKS + x // BLOCK, y % BLOCK * BLOCK + x % BLOCK


@njit(inline="always")
def take_block(blocks: np.uint64) -> tuple[Any, np.uint64]:
    """The first block of a set, and the rest."""
    return np.int64(trailing_zeros(blocks)), blocks & (blocks - np.uint64(1))


@njit(inline="always")
def offsets(shape: tuple[float, ...], block: int) -> tuple[Lanes, ...]:
    """From a block's pixels to the centre, in x and y, and then the conic times that."""
    x, y, a, b, c, _ = shape
    dx, dy = x - load(CENTRES_X, block), y - load(CENTRES_Y, block)
    return dx, dy, a * dx + b * dy, b * dx + c * dy


@njit(inline="always")
def shape_in_tile(splats: np.ndarray, g: int, left: int, top: int) -> tuple[float, ...]:
    """The centre, the conic and the opacity."""
    x, y = splats[g, 0] - np.float32(left), splats[g, 1] - np.float32(top)
    return x, y, splats[g, 2], splats[g, 3], splats[g, 4], splats[g, 5]


@njit(inline="always")
def blend(state: np.ndarray, shape: tuple[float, ...], block: int) -> tuple[Lanes, Lanes]:
    """Lays one Gaussian over one block's T. Returns its alpha and weight, which are 0 where it is left out."""
    dx, dy, slope_x, slope_y = offsets(shape, block)
    exponent, before = (slope_x * dx + slope_y * dy) * -0.5, load(state, block)
    alpha = shape[5] * exp(exponent)
    alpha = where(alpha < MIN_ALPHA, 0.0, where(alpha < MAX_ALPHA, alpha, MAX_ALPHA))
    alpha = where(exponent > 0.0, 0.0, alpha)
    after = before - before * alpha
    going = after > MIN_TRANSMITTANCE
    store(state, block, where(going, after, 0.0 - absolute(before)))
    alpha = where(going, alpha, 0.0)
    return alpha, alpha * before


@njit(inline="always")
def pull(alpha: Lanes, own: Lanes, behind: Lanes) -> Lanes:
    """The derivative by ln(alpha) of a sum over Gaussians: more of this one's share, and less of all behind it."""
    return where(alpha < MAX_ALPHA, own - behind * (alpha / (1.0 - alpha)), 0.0)
