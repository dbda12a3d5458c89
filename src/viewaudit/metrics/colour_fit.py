"""Fitting a prediction's colours to its reference's, as multinerf and gsplat do for a column of their own."""

from itertools import combinations_with_replacement

import numpy as np

ROUNDS = 5
CHUNK = 2**16  # pixels


def _terms(colours: np.ndarray, quadratic: bool) -> np.ndarray:
    """[P, 3] -> [P, 4 or 10] float64."""
    channels = list(colours.astype(np.float64).T)
    products = [a * b for a, b in combinations_with_replacement(channels, 2)] if quadratic else []
    return np.stack([*channels, np.ones(len(colours)), *products], axis=1)


def _unsaturated(colours: np.ndarray) -> np.ndarray:
    return np.abs(colours - 0.5) <= 0.5 - 0.5 / 255


def fitted(prediction: np.ndarray, reference: np.ndarray, quadratic: bool) -> np.ndarray:
    """[H, W, 3] floats. Least squares over the unsaturated values, repeated since each fit saturates others."""
    colours, target = prediction.reshape(-1, 3).copy(), reference.reshape(-1, 3)
    usable = _unsaturated(colours) & _unsaturated(target)
    chunks = [slice(start, start + CHUNK) for start in range(0, len(colours), CHUNK)]
    size = 10 if quadratic else 4
    for _ in range(ROUNDS):
        grams, sides = np.zeros((3, size, size)), np.zeros((3, size))
        for chunk in chunks:
            terms, used = _terms(colours[chunk], quadratic), usable[chunk] & _unsaturated(colours[chunk])
            for channel, rows in enumerate(used.T):
                own = terms[rows]
                grams[channel] += own.T @ own
                sides[channel] += (target[chunk] - colours[chunk])[rows, channel] @ own
        # Solving for the change leaves a channel with nothing to fit as it is.
        change = np.stack([np.linalg.lstsq(*system)[0] for system in zip(grams, sides, strict=True)], axis=1)
        for chunk in chunks:
            colours[chunk] = (colours[chunk] + _terms(colours[chunk], quadratic) @ change).clip(0, 1)
    return colours.reshape(prediction.shape)
