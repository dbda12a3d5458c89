"""Alpha compositing, near to far, and its gradient. One thread owns a tile and works on 4×4 pixels at a time.

A tile's state is an array of lanes [planes × blocks, 16]. Plane 0 is the transmittance T, whose sign is flipped once
a pixel is finished. The backward pass also runs near to far, taking what lies behind each Gaussian from the finished
image. It writes one row for each pair and sums them in order, so the gradients do not depend on the thread count.

`channels` is a tuple of D zeros: its length is part of its type, so numba unrolls the loops over it.
"""

import numpy as np
from numba import njit, prange
from numba.cpython.unsafe.tuple import tuple_setitem

from viewaudit.splatting.cpu.binning import BLOCK, COLOUR, TILE, TILE_BLOCKS, tiles_across
from viewaudit.splatting.cpu.lanes import WIDTH, Lanes, absolute, any_of, broadcast, exp, load, store, total, where
from viewaudit.splatting.limits import MAX_ALPHA, MIN_ALPHA, MIN_TRANSMITTANCE

PLANE = TILE_BLOCKS**2
CHECK_EVERY = 64  # pairs, between looks at whether the whole tile is finished
LANE_CENTRES = np.array([np.arange(WIDTH) % BLOCK, np.arange(WIDTH) // BLOCK], np.float32) + np.float32(0.5)
EXTRA_GRADIENTS = 3  # after a splat's own columns: Σ|∂x|, Σ|∂y| and Σ(∂x² + ∂y²) over its pixels


@njit(inline="always")
def _new_state(planes: int) -> np.ndarray:
    """Aligned to cache lines: a vector that straddles two costs double."""
    memory = np.empty((planes * PLANE + 1) * WIDTH, np.float32)
    skip = -(memory.ctypes.data // 4) % WIDTH
    return memory[skip : skip + planes * PLANE * WIDTH].reshape(-1, WIDTH)


@njit(inline="always")
def _place(x: int, y: int) -> tuple[int, int]:
    """The block and lane of a pixel within its tile."""
    return y // BLOCK * TILE_BLOCKS + x // BLOCK, y % BLOCK * BLOCK + x % BLOCK


@njit(inline="always")
def _span(first: int, last: int, tile_pixel: int) -> range:
    """The blocks of a box that lie in this tile, along one axis."""
    origin = tile_pixel // BLOCK
    return range(max(first - origin, 0), min(last - origin + 1, TILE_BLOCKS))


@njit(inline="always")
def _blend(dx: Lanes, dy: Lanes, slope_x: Lanes, slope_y: Lanes, opacity: float, before: Lanes) -> tuple[Lanes, ...]:
    """One Gaussian over one block: its alpha and weight (both 0 where it is left out), and the T after it."""
    exponent = (slope_x * dx + slope_y * dy) * -0.5
    alpha = opacity * exp(exponent)
    alpha = where(alpha < MIN_ALPHA, 0.0, where(alpha < MAX_ALPHA, alpha, MAX_ALPHA))
    alpha = where(exponent > 0.0, 0.0, alpha)
    after = before - before * alpha
    going = after > MIN_TRANSMITTANCE
    alpha = where(going, alpha, 0.0)
    return alpha, alpha * before, where(going, after, 0.0 - absolute(before))


@njit(inline="always")
def _is_finished(state: np.ndarray) -> bool:
    brightest = load(state, 0)
    for block in range(1, PLANE):
        brightest = where(load(state, block) > brightest, load(state, block), brightest)
    return not any_of(brightest > 0.0)


@njit(error_model="numpy")
def _forward_tile(
    state: np.ndarray,
    splats: np.ndarray,
    boxes: np.ndarray,
    pairs: np.ndarray,
    left: int,
    top: int,
    channels: tuple[int, ...],
) -> int:
    """Fills planes 1 to D with colour. Returns how many pairs it took to finish the tile."""
    xs, ys = load(LANE_CENTRES, 0) + left, load(LANE_CENTRES, 1) + top
    for position in range(len(pairs)):
        if position % CHECK_EVERY == CHECK_EVERY - 1 and _is_finished(state):
            return position
        g = np.uint32(pairs[position])
        a, b, c, opacity = splats[g, 2], splats[g, 3], splats[g, 4], splats[g, 5]
        for row in _span(boxes[g, 2], boxes[g, 3], top):
            dy = splats[g, 1] - (ys + row * BLOCK)
            for column in _span(boxes[g, 0], boxes[g, 1], left):
                block, dx = row * TILE_BLOCKS + column, splats[g, 0] - (xs + column * BLOCK)
                _, weight, after = _blend(dx, dy, a * dx + b * dy, b * dx + c * dy, opacity, load(state, block))
                store(state, block, after)
                for k in range(len(channels)):
                    at = (1 + k) * PLANE + block
                    store(state, at, load(state, at) + weight * splats[g, COLOUR + k])
    return len(pairs)


@njit(inline="always")
def _start_tile(state: np.ndarray, left: int, top: int, width: int, height: int) -> None:
    """T is 1 in the image, and pixels beyond its edge are finished from the start."""
    state[:] = 0
    for block in range(PLANE):
        xs = load(LANE_CENTRES, 0) + (left + block % TILE_BLOCKS * BLOCK)
        ys = load(LANE_CENTRES, 1) + (top + block // TILE_BLOCKS * BLOCK)
        store(state, block, where(xs < width, where(ys < height, 1.0, 0.0), 0.0))


@njit(cache=True, parallel=True, error_model="numpy")
def composite(
    splats: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    pairs: np.ndarray,
    image: np.ndarray,
    alphas: np.ndarray,
    channels: tuple[int, ...],
    threads: int,
) -> np.ndarray:
    """Fills image [H, W, D] and alphas [H, W, 1]. Returns where each tile's pairs stopped mattering [tiles]."""
    height, width, _ = image.shape
    ends = np.empty(len(starts) - 1, np.int64)
    for thread in prange(threads):
        state = _new_state(1 + len(channels))
        for tile in range(thread, len(ends), threads):
            top, left = tile // tiles_across(width) * TILE, tile % tiles_across(width) * TILE
            _start_tile(state, left, top, width, height)
            own = pairs[starts[tile] : starts[tile + 1]]
            ends[tile] = starts[tile] + _forward_tile(state, splats, boxes, own, left, top, channels)
            for y in range(min(TILE, height - top)):
                for x in range(min(TILE, width - left)):
                    block, lane = _place(x, y)
                    alphas[top + y, left + x, 0] = 1 - abs(state[block, lane])
                    for k in range(len(channels)):
                        image[top + y, left + x, k] = state[(1 + k) * PLANE + block, lane]
    return ends


@njit(error_model="numpy")
def _backward_tile(
    state: np.ndarray,
    splats: np.ndarray,
    boxes: np.ndarray,
    pairs: np.ndarray,
    left: int,
    top: int,
    channels: tuple[int, ...],
    rows: np.ndarray,
) -> None:
    """Plane 1 is the loss's share still to come, plane 2 is ∂L/∂alpha, and the rest are ∂L/∂colour."""
    xs, ys = load(LANE_CENTRES, 0) + left, load(LANE_CENTRES, 1) + top
    zero, extra = broadcast(0.0), COLOUR + len(channels)
    for position in range(len(pairs)):
        g = np.uint32(pairs[position])
        a, b, c, opacity = splats[g, 2], splats[g, 3], splats[g, 4], splats[g, 5]
        sum_x = sum_y = sum_xx = sum_xy = sum_yy = sum_pull = abs_x = abs_y = squares = zero
        sum_colours = (zero, zero, zero, zero, zero, zero, zero, zero)
        for row in _span(boxes[g, 2], boxes[g, 3], top):
            dy = splats[g, 1] - (ys + row * BLOCK)
            for column in _span(boxes[g, 0], boxes[g, 1], left):
                block, dx = row * TILE_BLOCKS + column, splats[g, 0] - (xs + column * BLOCK)
                slope_x, slope_y = a * dx + b * dy, b * dx + c * dy
                alpha, weight, after = _blend(dx, dy, slope_x, slope_y, opacity, load(state, block))
                store(state, block, after)
                worth = load(state, 2 * PLANE + block)
                for k in range(len(channels)):
                    upstream = load(state, (3 + k) * PLANE + block)
                    worth += upstream * splats[g, COLOUR + k]
                    sum_colours = tuple_setitem(sum_colours, k, sum_colours[k] + weight * upstream)
                behind = load(state, PLANE + block) - weight * worth
                store(state, PLANE + block, behind)
                # ∂L/∂ln(alpha): more of this Gaussian, and less of everything behind it.
                pull = where(alpha < MAX_ALPHA, weight * worth - behind * alpha / (1.0 - alpha), 0.0)
                along_x, along_y = pull * slope_x, pull * slope_y
                sum_pull += pull
                sum_x, sum_y = sum_x + along_x, sum_y + along_y
                sum_xx, sum_xy, sum_yy = sum_xx + pull * dx * dx, sum_xy + pull * dx * dy, sum_yy + pull * dy * dy
                abs_x, abs_y = abs_x + absolute(along_x), abs_y + absolute(along_y)
                squares += along_x * along_x + along_y * along_y
        rows[position, 0], rows[position, 1] = -total(sum_x), -total(sum_y)
        rows[position, 2], rows[position, 3], rows[position, 4] = total(sum_xx) / -2, -total(sum_xy), total(sum_yy) / -2
        rows[position, 5] = total(sum_pull) / opacity
        for k in range(len(channels)):
            rows[position, COLOUR + k] = total(sum_colours[k])
        rows[position, extra], rows[position, extra + 1] = total(abs_x), total(abs_y)
        rows[position, extra + 2] = total(squares)


MAX_CHANNELS = 8  # the length of `sum_colours`


@njit(cache=True, parallel=True, error_model="numpy")
def composite_gradients(
    splats: np.ndarray,
    boxes: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    pairs: np.ndarray,
    image: np.ndarray,
    alphas: np.ndarray,
    image_gradient: np.ndarray,
    alpha_gradient: np.ndarray,
    channels: tuple[int, ...],
    threads: int,
    rows: np.ndarray,
) -> None:
    """Fills rows [P, 6 + D + 3] with each pair's gradient."""
    height, width, _ = image.shape
    for thread in prange(threads):
        state = _new_state(3 + len(channels))
        for tile in range(thread, len(ends), threads):
            top, left = tile // tiles_across(width) * TILE, tile % tiles_across(width) * TILE
            _start_tile(state, left, top, width, height)
            for y in range(min(TILE, height - top)):
                for x in range(min(TILE, width - left)):
                    block, lane = _place(x, y)
                    state[2 * PLANE + block, lane] = alpha_gradient[top + y, left + x, 0]
                    to_come = alphas[top + y, left + x, 0] * alpha_gradient[top + y, left + x, 0]
                    for k in range(len(channels)):
                        state[(3 + k) * PLANE + block, lane] = image_gradient[top + y, left + x, k]
                        to_come += image[top + y, left + x, k] * image_gradient[top + y, left + x, k]
                    state[PLANE + block, lane] = to_come
            own = slice(starts[tile], ends[tile])
            _backward_tile(state, splats, boxes, pairs[own], left, top, channels, rows[own])


@njit(cache=True)
def sum_pairs(
    rows: np.ndarray,
    order: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    pairs: np.ndarray,
    channels: tuple[int, ...],
    sums: np.ndarray,
) -> None:
    """Adds each pair's row to its Gaussian's row of sums [N, 6 + D + 3]."""
    for tile in range(len(ends)):
        for pair in range(starts[tile], ends[tile]):
            index = order[pairs[pair]]
            for k in range(COLOUR + len(channels) + EXTRA_GRADIENTS):
                sums[index, k] += rows[pair, k]
