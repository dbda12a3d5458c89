"""A distance between two sets of features as a score: with its interval, its floor and what limits it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from viewaudit.metrics import bootstrap
from viewaudit.metrics.frechet import frechet_distance, kernel_distance, unit_length
from viewaudit.metrics.image_choices import ImageProtocol

Distance = Callable[[np.ndarray, np.ndarray], float]


def set_distance(protocol: ImageProtocol, family: str, first: np.ndarray, second: np.ndarray) -> float:
    sets = (unit_length(first), unit_length(second)) if protocol.unit_features else (first, second)
    if family == "fid":
        return frechet_distance(*sets)
    return protocol.kid_factor * kernel_distance(*sets, protocol.kid_subsets, protocol.kid_size)


def real_against_real(distance: Distance, real: np.ndarray, count: int, repeats: int = 10) -> float:
    """Two disjoint samples of the real images, of `count` each, should be at distance 0. The rest is bias."""
    rng = np.random.default_rng(0)
    return float(
        np.mean([distance(*np.split(real[rng.permutation(len(real))[: 2 * count]], 2)) for _ in range(repeats)])
    )


def shared_images(first: np.ndarray, second: np.ndarray) -> int:
    """How many of the first set's feature vectors are in the second too, but for rounding."""
    direction = np.random.default_rng(0).random(first.shape[1])
    order = np.argsort(keys := second @ direction)
    places = np.searchsorted(keys[order], first @ direction)
    neighbours = (second[order[(places + side).clip(0, len(second) - 1)]] for side in (-1, 0))
    gaps = np.min([np.linalg.norm(first - own, axis=1) for own in neighbours], axis=0)
    return int((gaps <= 1e-5 * np.linalg.norm(first, axis=1)).sum())


def distance_fields(
    protocol: ImageProtocol, family: str, predicted: np.ndarray, real: np.ndarray, names: Sequence[str], brief: bool
) -> dict[str, Any]:
    """A `Score`'s. Features are [N, D]."""
    (count, dimensions), distance = real.shape, partial(set_distance, protocol, family)
    if count < 2:
        return {"note": "A distance between sets needs at least two images in each."}
    if family == "fid":
        notes = [f"{count} images for {dimensions} features" + ", so biased upward" * (count <= dimensions)]
    else:
        size = min(count, protocol.kid_size)
        notes = ["all images" if size == count else f"{protocol.kid_subsets} subsets of {size}, seed 0"]
        notes += [f"times {protocol.kid_factor:g}"] * (protocol.kid_factor != 1)
    if shared := shared_images(predicted, real):
        notes.append(f"{shared} predictions are the same as a reference")
    value = distance(predicted, real)
    fields: dict[str, Any] = {"value": value, "note": ", ".join(notes)}
    if brief:
        return fields
    if count >= 4:
        floor = real_against_real(distance, real, count // 2)
        fields |= {"floor": floor, "floor_of": f"real against real, {count // 2} images each"}
    codes, resampled = bootstrap.unit_codes(names, "images")
    if (units := int(codes.max()) + 1) >= bootstrap.MIN_UNITS:
        counts = np.concatenate(list(bootstrap.resample_counts(units, bootstrap.FEW_DRAWS)))
        picks = (np.repeat(np.arange(count), own[codes]) for own in counts)
        draws = np.array([distance(predicted[own], real[own]) for own in picks if len(own) > 1])
        if len(draws) == len(counts):
            # Repeated images raise every draw, so only their spread is used.
            fields |= bootstrap.interval_fields(value, draws - draws.mean() + value, units, resampled)
    return fields | ({"low": max(fields["low"], 0.0)} if family == "fid" and "low" in fields else {})
