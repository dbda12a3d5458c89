"""Sums over pixels, in float64. Images are flat rows [H, W × 3], and the kernels release the GIL."""

import numpy as np
from numba import njit, uint64

from viewaudit.kernel_cache import kernel

TILE = 128  # pixels: the last few filtered rows of a tile stay in the cache
_LINE = 3 * TILE
_PADDED = _LINE + 32  # room for the widest window's margins

_kernel = kernel(nogil=True, fastmath=True, error_model="numpy")
# A helper that is not inlined is optimised again for the cache, and then adds in another order than on the first run.
_helper = njit(fastmath=True, error_model="numpy", forceinline=True)


@_kernel
def squared_errors(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """[3]: the sum for each channel."""
    columns = np.zeros(x.shape[1])
    for row in range(len(x)):
        for j in range(x.shape[1]):
            columns[j] += (np.float64(x[row, j]) - np.float64(y[row, j])) ** 2
    return np.array([columns[0::3].sum(), columns[1::3].sum(), columns[2::3].sum()])


@_helper
def _source(index: int, length: int, mirrored: bool) -> int:
    """The row or column that stands at an index, which may be outside the image. -1 is a zero."""
    if 0 <= index < length:
        return index
    return (-index if index < 0 else 2 * (length - 1) - index) if mirrored else -1


@_helper
def _put(lines: np.ndarray, j: int, a: float, b: float) -> None:
    lines[uint64(j)], lines[uint64(_PADDED + j)] = a, b
    lines[uint64(2 * _PADDED + j)], lines[uint64(3 * _PADDED + j)] = a * a + b * b, a * b


@_helper
def _load(lines: np.ndarray, x: np.ndarray, y: np.ndarray, row: int, left: int, right: int, mirrored: bool) -> None:
    """Four lines: x, y, x² + y² and xy. SSIM needs only the sum of the two variances."""
    row, width = _source(row, len(x), mirrored), x.shape[1] // 3
    if row < 0:
        lines[:] = 0
        return
    first, last = max(left, 0), min(right, width)
    for j in range(3 * (last - first)):
        at = uint64(3 * first + j)
        _put(lines, 3 * (first - left) + j, np.float64(x[row, at]), np.float64(y[row, at]))
    for start, stop in ((left, first), (last, right)):
        for column in range(start, stop):
            source = _source(column, width, mirrored)
            for channel in range(3):
                a, b = np.float64(x[row, 3 * source + channel]), np.float64(y[row, 3 * source + channel])
                _put(lines, 3 * (column - left) + channel, a * (source >= 0), b * (source >= 0))


@_helper
def _similarity(moments: np.ndarray, count: int, c1: float, c2: float, shift: float) -> float:
    total = 0.0
    for j in range(count):
        mean_x, mean_y = moments[uint64(j)], moments[uint64(_LINE + j)]
        variances = moments[uint64(2 * _LINE + j)] - (mean_x * mean_x + mean_y * mean_y)
        covariance = moments[uint64(3 * _LINE + j)] - mean_x * mean_y
        a, b = mean_x + shift, mean_y + shift
        total += (2 * a * b + c1) * (2 * covariance + c2) / ((a * a + b * b + c1) * (variances + c2))
    return total


@_kernel
def ssim_sums(
    x: np.ndarray, y: np.ndarray, taps: tuple[float, ...], constants: np.ndarray, boxes: np.ndarray
) -> np.ndarray:
    """[B, K]: the SSIM map summed over each box, for each row of constants, so that these share the filtering.

    `constants` [K, 3] are C1, C2 and a shift of both means. `boxes` [B, 5] are the top, bottom, left and right of
    the windows' centres, and whether the image is mirrored beyond its edge. If not, it is zero there.
    """
    size, sums = len(taps), np.zeros((len(boxes), len(constants)))
    lines, ring, moments = np.zeros(4 * _PADDED), np.zeros(size * 4 * _LINE), np.zeros(4 * _LINE)
    twice = np.array(taps + taps)
    for box in range(len(boxes)):
        top, bottom, left, right, mirrored = boxes[box]
        for start in range(left, right, TILE):
            stop = min(start + TILE, right)
            count = 3 * (stop - start)
            for step in range(bottom - top + size - 1):
                _load(lines, x, y, top - size // 2 + step, start - size // 2, stop + size // 2, mirrored > 0)
                slot = step % size
                for line in range(4):
                    for j in range(count):
                        total = 0.0
                        for k in range(size):
                            total += taps[k] * lines[uint64(line * _PADDED + j + 3 * k)]
                        ring[uint64((4 * slot + line) * _LINE + j)] = total
                if step < size - 1:
                    continue
                # The rows stay where they were written, and the weights go round.
                for line in range(4):
                    for j in range(count):
                        total = 0.0
                        for k in range(size):
                            total += twice[uint64(size - 1 - slot + k)] * ring[uint64((4 * k + line) * _LINE + j)]
                        moments[uint64(line * _LINE + j)] = total
                for k in range(len(constants)):
                    sums[box, k] += _similarity(moments, count, constants[k, 0], constants[k, 1], constants[k, 2])
    return sums
