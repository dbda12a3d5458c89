"""Sorting one camera's Gaussians by depth, and listing them in the tiles that they touch."""

from typing import NamedTuple

import numpy as np
from numba import prange

from viewaudit.kernel_cache import kernel
from viewaudit.splatting.limits import MIN_ALPHA

BLOCK = 4  # pixels a side: one block fills the sixteen lanes
TILE_BLOCKS = 8  # blocks a side: a tile's state fits the first-level cache
TILE = BLOCK * TILE_BLOCKS
COLOUR = 6  # where a splat's channels start, after x, y, the conic's three numbers and the opacity


class Bins(NamedTuple):
    """V Gaussians are visible, nearest first. A pair is one of them in one tile."""

    order: np.ndarray  # [V]: the index of each among all the Gaussians
    splats: np.ndarray  # [V, 6 + D]
    boxes: np.ndarray  # [V, 4]: the first and last block, in x and then in y
    starts: np.ndarray  # [tiles + 1]: where each tile's pairs begin
    pairs: np.ndarray  # [P]: indices into V
    changed: np.ndarray  # [P] uint64: the blocks of its tile that each pair changed, once it has been composited


@kernel()
def tiles_across(pixels: int) -> int:
    return (pixels + TILE - 1) // TILE


def bin_gaussians(
    means2d: np.ndarray,
    conics: np.ndarray,
    opacities: np.ndarray,
    colours: np.ndarray,
    depths: np.ndarray,
    radii: np.ndarray,
    width: int,
    height: int,
) -> Bins:
    # Positive floats order as their bits do. Sorting one integer key is stable, and faster than an argsort.
    keys = _depth_keys(depths.view(np.int32), radii)
    keys.sort()
    order = keys.astype(np.int32)
    splats, boxes = np.empty((len(order), COLOUR + colours.shape[1]), np.float32), np.empty((len(order), 4), np.int32)
    _gather(order, means2d, conics, opacities, colours, width, height, splats, boxes)
    starts, pairs = _list_pairs(boxes, tiles_across(width), tiles_across(height))
    return Bins(order, splats, boxes, starts, pairs, np.zeros(len(pairs), np.uint64))


@kernel()
def _depth_keys(depth_bits: np.ndarray, radii: np.ndarray) -> np.ndarray:
    keys, count = np.empty(len(radii), np.int64), 0
    for index in range(len(radii)):
        keys[count] = np.int64(depth_bits[index]) << 32 | index
        count += radii[index, 0] > 0
    return keys[:count]


@kernel(parallel=True, error_model="numpy")
def _gather(
    order: np.ndarray,
    means2d: np.ndarray,
    conics: np.ndarray,
    opacities: np.ndarray,
    colours: np.ndarray,
    width: int,
    height: int,
    splats: np.ndarray,
    boxes: np.ndarray,
) -> None:
    for rank in prange(len(order)):
        index = order[rank]
        a, b, c = np.float64(conics[index, 0]), np.float64(conics[index, 1]), np.float64(conics[index, 2])
        splats[rank, 2], splats[rank, 3], splats[rank, 4], splats[rank, 5] = a, b, c, opacities[index]
        for channel in range(colours.shape[1]):
            splats[rank, COLOUR + channel] = colours[index, channel]
        # The box round the ellipse on which alpha falls to its minimum. It may hold no pixel centre.
        reach = 2 * max(0.0, np.log(opacities[index] / MIN_ALPHA)) / max(a * c - b * b, 1e-30)
        for axis in range(2):
            centre, size = means2d[index, axis], height if axis else width
            extent = np.sqrt(reach * (a if axis else c)) + 1e-3
            splats[rank, axis] = centre
            boxes[rank, 2 * axis] = int(min(max(0.0, np.ceil(centre - 0.5 - extent)), size - 1)) // BLOCK
            boxes[rank, 2 * axis + 1] = int(min(max(0.0, centre - 0.5 + extent), size - 1)) // BLOCK


@kernel()
def _list_pairs(boxes: np.ndarray, columns: int, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A counting sort: the first pass counts each tile's pairs, and the second places them."""
    cursors, pairs = np.zeros(rows * columns, np.int64), np.empty(0, np.int32)
    starts = np.zeros(rows * columns + 1, np.int64)
    for placing in (False, True):
        if placing:
            for tile in range(len(cursors)):  # assigning to a slice would take seconds to compile
                starts[tile + 1], cursors[tile] = starts[tile] + cursors[tile], starts[tile]
            pairs = np.empty(starts[-1], np.int32)
        for rank in range(len(boxes)):
            for row in range(boxes[rank, 2] // TILE_BLOCKS, boxes[rank, 3] // TILE_BLOCKS + 1):
                for column in range(boxes[rank, 0] // TILE_BLOCKS, boxes[rank, 1] // TILE_BLOCKS + 1):
                    if placing:
                        pairs[cursors[row * columns + column]] = rank
                    cursors[row * columns + column] += 1
    return starts, pairs
