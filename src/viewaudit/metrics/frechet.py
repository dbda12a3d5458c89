"""Distances between two sets of features, [N, D] and [M, D]. They are FID and KID only on one network's."""

import numpy as np


def frechet_distance(first: np.ndarray, second: np.ndarray) -> float:
    """With A and B the centred features over √(N - 1), tr √(Σ₁Σ₂) is the sum of the singular values of A Bᵀ.

    That is exact even with fewer samples than dimensions, where a matrix square root is not.
    """
    sets = [np.asarray(features, np.float64) for features in (first, second)]
    centred = [(features - features.mean(axis=0)) / np.sqrt(len(features) - 1) for features in sets]
    # R has the same singular values, and only D rows.
    a, b = (np.asarray(np.linalg.qr(own, mode="r")) if len(own) > own.shape[1] else own for own in centred)
    shift = np.square(sets[0].mean(axis=0) - sets[1].mean(axis=0)).sum()
    return max(0.0, float(shift + np.vdot(a, a) + np.vdot(b, b) - 2 * np.linalg.norm(a @ b.T, "nuc")))


def kernel_distance(first: np.ndarray, second: np.ndarray, subsets: int = 100, size: int = 1000) -> float:
    """The unbiased MMD² under (xᵀy/D + 1)³, averaged over seeded subsets, which shrink to fit. It can be negative."""
    rng, size = np.random.default_rng(0), min(size, len(first), len(second))

    def mean_kernel(a: np.ndarray, b: np.ndarray) -> float:
        kernel = a @ b.T / a.shape[1] + 1
        kernel *= kernel * kernel
        return (kernel.sum() - kernel.trace()) / (size * (size - 1)) if a is b else kernel.mean()

    estimates = []
    for _ in range(1 if size == len(first) == len(second) else subsets):
        x, y = (own[rng.permutation(len(own))[:size]].astype(np.float64) for own in (first, second))
        estimates.append(mean_kernel(x, x) + mean_kernel(y, y) - 2 * mean_kernel(x, y))
    return float(np.mean(estimates))


def unit_length(features: np.ndarray) -> np.ndarray:
    return features / np.maximum(np.linalg.norm(features, axis=-1, keepdims=True), 1e-30)
