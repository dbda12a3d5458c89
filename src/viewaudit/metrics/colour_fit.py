"""Fitting a prediction's colours to its reference's, as multinerf and gsplat do for a column of their own."""

import numpy as np
from numba import njit

from viewaudit.kernel_cache import kernel

ROUNDS = 5
BLOCK = 256  # pixels, whose terms stay in the nearest cache
UNSATURATED = np.float32(0.5 - 0.5 / 255)  # from mid-grey


@njit(inline="always")
def _fill_terms(terms: np.ndarray, colours: np.ndarray) -> None:
    """From colours [B, 3], `terms` [4 or 10, B] gets the channels, 1, and if it has room their products."""
    for pixel in range(len(colours)):
        for channel in range(3):
            terms[channel, pixel] = colours[pixel, channel]
        terms[3, pixel] = 1
    row = 4
    for first in range(3 if len(terms) > 4 else 0):
        for second in range(first, 3):
            for pixel in range(len(colours)):
                terms[row, pixel] = terms[first, pixel] * terms[second, pixel]
            row += 1


@kernel(nogil=True, fastmath={"reassoc", "contract"})
def _normal_equations(colours: np.ndarray, target: np.ndarray, usable: np.ndarray, size: int) -> np.ndarray:
    """[P, 3] each -> for each channel, the Gram matrix of the terms and then their products with the error."""
    sums, terms, used = np.zeros((3, size + 1, size)), np.empty((size, BLOCK)), np.empty(BLOCK)
    for start in range(0, len(colours), BLOCK):
        own, wanted, allowed = colours[start:][:BLOCK], target[start:][:BLOCK], usable[start:][:BLOCK]
        _fill_terms(terms, own)
        for channel in range(3):
            kept = allowed[:, channel] & (np.abs(own[:, channel] - np.float32(0.5)) <= UNSATURATED)
            for row in range(size + 1):
                for pixel in range(len(own)):
                    left = terms[row, pixel] if row < size else wanted[pixel, channel] - own[pixel, channel]
                    used[pixel] = left if kept[pixel] else 0
                for column in range(min(row + 1, size)):
                    total = 0.0
                    for pixel in range(len(own)):
                        total += used[pixel] * terms[column, pixel]
                    sums[channel, row, column] += total
                    if row < size:
                        sums[channel, column, row] = sums[channel, row, column]
    return sums


@kernel(nogil=True)
def _shift(colours: np.ndarray, change: np.ndarray) -> None:
    """Adds the terms of colours [P, 3], weighted by `change` [3, 4 or 10]."""
    terms, total = np.empty((change.shape[1], BLOCK)), np.empty(BLOCK)
    for start in range(0, len(colours), BLOCK):
        own = colours[start:][:BLOCK]
        _fill_terms(terms, own)
        for channel in range(3):
            total[:] = 0
            for row in range(len(terms)):
                weight = change[channel, row]
                for pixel in range(len(own)):
                    total[pixel] += weight * terms[row, pixel]
            for pixel in range(len(own)):
                own[pixel, channel] = min(max(terms[channel, pixel] + total[pixel], 0), 1)


def fitted(prediction: np.ndarray, reference: np.ndarray, quadratic: bool) -> np.ndarray:
    """[H, W, 3] floats. Least squares over the unsaturated values, repeated since each fit saturates others."""
    colours, target = prediction.reshape(-1, 3).copy(), reference.reshape(-1, 3).copy()
    usable = (np.abs(colours - 0.5) <= UNSATURATED) & (np.abs(target - 0.5) <= UNSATURATED)
    for _ in range(ROUNDS):
        systems = _normal_equations(colours, target, usable, 10 if quadratic else 4)
        # Solving for the change leaves a channel with nothing to fit as it is.
        _shift(colours, np.stack([np.linalg.lstsq(own[:-1], own[-1])[0] for own in systems]))
    return colours.reshape(prediction.shape)
