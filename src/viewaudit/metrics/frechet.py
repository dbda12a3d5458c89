"""The Fréchet distance between two sets of features. It is FID only on Inception's, which are not used here."""

import numpy as np


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """Features [N, D] and [M, D].

    With A and B the centred features over √(N - 1), tr √(Σ₁Σ₂) is the sum of the singular values of A Bᵀ. That is
    exact even with fewer samples than dimensions, where a matrix square root is not.
    """
    sets = [np.asarray(features, np.float64) for features in (first, second)]
    centred = [(features - features.mean(axis=0)) / np.sqrt(len(features) - 1) for features in sets]
    a, b = (np.asarray(np.linalg.qr(own, mode="r")) for own in centred)  # the same singular values, at most D rows
    shift = np.square(sets[0].mean(axis=0) - sets[1].mean(axis=0)).sum()
    return float(shift + np.square(a).sum() + np.square(b).sum() - 2 * np.linalg.norm(a @ b.T, "nuc"))
