"""Alpha compositing, near to far, and its gradient.

The forward pass notes which blocks each pair changed. The backward pass visits only those, also near to far, taking
what lies behind each Gaussian from the finished image. It writes one row for each pair and sums them in order, so the
gradients do not depend on the thread count.

`channels` is a tuple of D zeros: its length is part of its type, so numba unrolls the loops over it.
"""

import numpy as np
from numba import njit, prange
from numba.cpython.unsafe.tuple import tuple_setitem

from viewaudit.kernel_cache import kernel
from viewaudit.splatting.cpu.binning import BLOCK, COLOUR, TILE, TILE_BLOCKS
from viewaudit.splatting.cpu.lanes import absolute, any_of, broadcast, load, store, total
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

CHECK_EVERY = 64  # pairs, between looks at which blocks are finished
MAX_CHANNELS = 8  # the length of `sum_colours`
_ALL, _FIRST_COLUMN = np.uint64(2**64 - 1), np.uint64(0x0101010101010101)


@njit(inline="always")
def _bits(first: int, last: int, origin: int, each: int) -> np.uint64:
    """`each` bits for every one of the blocks `first` to `last`, along one axis, that lies in this tile."""
    first, last = max(first - origin // BLOCK, 0), min(last - origin // BLOCK, TILE_BLOCKS - 1)
    return (_ALL << np.uint64(first * each)) & (_ALL >> np.uint64(PLANE - (last + 1) * each))


@njit(inline="always")
def _unfinished(state: np.ndarray) -> np.uint64:
    blocks = np.uint64(0)
    for block in range(PLANE):
        blocks |= np.uint64(any_of(load(state, block) > 0.0)) << np.uint64(block)
    return blocks


@njit(error_model="numpy")
def _forward_tile(
    state: np.ndarray,
    splats: np.ndarray,
    boxes: np.ndarray,
    pairs: np.ndarray,
    changed: np.ndarray,
    left: int,
    top: int,
    channels: tuple[int, ...],
) -> None:
    """Fills planes 1 to D with colour."""
    unfinished = _ALL
    for position in range(len(pairs)):
        if position % CHECK_EVERY == CHECK_EVERY - 1:
            unfinished = _unfinished(state)
            if not unfinished:
                return
        g = np.uint32(pairs[position])
        shape, own = shape_in_tile(splats, g, left, top), np.uint64(0)
        columns, rows = _bits(boxes[g, 0], boxes[g, 1], left, 1), _bits(boxes[g, 2], boxes[g, 3], top, TILE_BLOCKS)
        blocks = unfinished & rows & columns * _FIRST_COLUMN
        while blocks:
            block, blocks = take_block(blocks)
            before = load(state, block)
            _, weight = blend(state, shape, block)
            own |= np.uint64(any_of(load(state, block) < before)) << np.uint64(block)
            for k in range(len(channels)):
                at = (1 + k) * PLANE + block
                store(state, at, load(state, at) + weight * splats[g, COLOUR + k])
        changed[position] = own


@kernel(parallel=True, error_model="numpy")
def composite(
    splats: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    pairs: np.ndarray,
    changed: np.ndarray,
    image: np.ndarray,
    alphas: np.ndarray,
    channels: tuple[int, ...],
    threads: int,
) -> None:
    """Fills image [H, W, D], alphas [H, W, 1] and changed [P], which starts as zeros."""
    height, width, _ = image.shape
    for thread in prange(threads):
        state = new_state(1 + len(channels))
        for tile in range(thread, len(starts) - 1, threads):
            left, top = start_tile(state, tile, width, height)
            own = slice(starts[tile], starts[tile + 1])
            _forward_tile(state, splats, boxes, pairs[own], changed[own], left, top, channels)
            for y in range(min(TILE, height - top)):
                for x in range(min(TILE, width - left)):
                    block, lane = place(x, y)
                    alphas[top + y, left + x, 0] = 1 - abs(state[block, lane])
                    for k in range(len(channels)):
                        image[top + y, left + x, k] = state[(1 + k) * PLANE + block, lane]


@njit(error_model="numpy")
def _backward_tile(
    state: np.ndarray,
    splats: np.ndarray,
    pairs: np.ndarray,
    changed: np.ndarray,
    left: int,
    top: int,
    channels: tuple[int, ...],
    absolutes: tuple[int, ...],
    rows: np.ndarray,
) -> None:
    """Plane 1 is the loss's share still to come, plane 2 is ∂L/∂alpha, and the rest are ∂L/∂colour."""
    zero, extra = broadcast(0.0), COLOUR + len(channels)
    for position in range(len(pairs)):
        g, blocks = np.uint32(pairs[position]), changed[position]
        if not blocks:
            continue
        shape = shape_in_tile(splats, g, left, top)
        sum_x = sum_y = sum_xx = sum_xy = sum_yy = sum_pull = abs_x = abs_y = zero
        sum_colours = (zero, zero, zero, zero, zero, zero, zero, zero)
        while blocks:
            block, blocks = take_block(blocks)
            dx, dy, slope_x, slope_y = offsets(shape, block)
            alpha, weight = blend(state, shape, block)
            worth = load(state, 2 * PLANE + block)
            for k in range(len(channels)):
                upstream = load(state, (3 + k) * PLANE + block)
                worth += upstream * splats[g, COLOUR + k]
                sum_colours = tuple_setitem(sum_colours, k, sum_colours[k] + weight * upstream)
            behind = load(state, PLANE + block) - weight * worth
            store(state, PLANE + block, behind)
            pulled = pull(alpha, weight * worth, behind)
            by_x, by_y = pulled * dx, pulled * dy
            sum_pull, sum_x, sum_y = sum_pull + pulled, sum_x + pulled * slope_x, sum_y + pulled * slope_y
            sum_xx, sum_xy, sum_yy = sum_xx + by_x * dx, sum_xy + by_x * dy, sum_yy + by_y * dy
            if len(absolutes):
                abs_x, abs_y = abs_x + absolute(pulled * slope_x), abs_y + absolute(pulled * slope_y)
        rows[position, 0], rows[position, 1] = -total(sum_x), -total(sum_y)
        rows[position, 2], rows[position, 3], rows[position, 4] = total(sum_xx) / -2, -total(sum_xy), total(sum_yy) / -2
        rows[position, 5] = total(sum_pull) / shape[5]
        for k in range(len(channels)):
            rows[position, COLOUR + k] = total(sum_colours[k])
        if len(absolutes):
            rows[position, extra], rows[position, extra + 1] = total(abs_x), total(abs_y)


@kernel(parallel=True, error_model="numpy")
def composite_gradients(
    splats: np.ndarray,
    starts: np.ndarray,
    pairs: np.ndarray,
    changed: np.ndarray,
    image: np.ndarray,
    alphas: np.ndarray,
    image_gradient: np.ndarray,
    alpha_gradient: np.ndarray,
    channels: tuple[int, ...],
    absolutes: tuple[int, ...],
    threads: int,
    rows: np.ndarray,
) -> None:
    """Fills rows [P, 6 + D] with each pair's gradient. If `absolutes` is (0, 0), Σ|∂x| and Σ|∂y| follow."""
    height, width, _ = image.shape
    for thread in prange(threads):
        state = new_state(3 + len(channels))
        for tile in range(thread, len(starts) - 1, threads):
            left, top = start_tile(state, tile, width, height)
            for y in range(min(TILE, height - top)):
                for x in range(min(TILE, width - left)):
                    block, lane = place(x, y)
                    state[2 * PLANE + block, lane] = alpha_gradient[top + y, left + x, 0]
                    to_come = alphas[top + y, left + x, 0] * alpha_gradient[top + y, left + x, 0]
                    for k in range(len(channels)):
                        state[(3 + k) * PLANE + block, lane] = image_gradient[top + y, left + x, k]
                        to_come += image[top + y, left + x, k] * image_gradient[top + y, left + x, k]
                    state[PLANE + block, lane] = to_come
            own = slice(starts[tile], starts[tile + 1])
            _backward_tile(state, splats, pairs[own], changed[own], left, top, channels, absolutes, rows[own])


@kernel()
def sum_pairs(
    rows: np.ndarray,
    order: np.ndarray,
    pairs: np.ndarray,
    changed: np.ndarray,
    columns: tuple[int, ...],
    sums: np.ndarray,
) -> None:
    """Adds the row of each pair that changed a block to its Gaussian's row of sums [N, columns]."""
    for pair in range(len(pairs)):
        if changed[pair]:
            index = np.uint32(order[np.uint32(pairs[pair])])
            for k in range(len(columns)):
                sums[index, k] += rows[pair, k]
