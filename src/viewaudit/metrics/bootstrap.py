"""95 % bootstrap intervals. Views of one object are not independent, so whole folders are resampled where possible."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

MIN_UNITS = 3
DRAWS = 2000
FEW_DRAWS = 50  # for distances between sets, which are costly, and too few for percentiles


def folder_codes(names: Sequence[str]) -> np.ndarray:
    return np.unique([name.rpartition("/")[0] for name in names], return_inverse=True)[1]


def unit_codes(names: Sequence[str], kind: str) -> tuple[np.ndarray, str]:
    """Each item's unit, and the units in words."""
    folders = folder_codes(names)
    if (count := folders.max() + 1) >= MIN_UNITS and count < len(names):
        return folders, f"{count} folders"
    return np.arange(len(names)), f"{len(names)} {kind}"


def resample_counts(units: int, draws: int) -> Iterator[np.ndarray]:
    """[some draws, units]: how often each unit is drawn. Always the same for one number of units."""
    rng, step = np.random.default_rng(0), max(1, 2**18 // units)
    for count in np.diff([*range(0, draws, step), draws]):
        picks = rng.integers(units, size=(count, units)) + units * np.arange(count)[:, None]
        yield np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape)


def resampled_means(terms: np.ndarray, weights: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """[N, C] each -> [DRAWS, C]: the weighted mean of each column, over resampled units."""
    sums = np.zeros((codes.max() + 1, 2 * terms.shape[1]))
    np.add.at(sums, codes, np.hstack([terms * weights, weights]))
    totals, sizes = np.split(np.concatenate([counts @ sums for counts in resample_counts(len(sums), DRAWS)]), 2, axis=1)
    return totals / sizes


def bounds(value: float, draws: np.ndarray, units: int) -> tuple[float, float]:
    """Plain percentiles are too narrow for few units, so these reach as far as Student's interval would."""
    reach = stdtrit(units - 1, 0.975) * np.sqrt(units / (units - 1))
    if len(draws) < DRAWS:
        return float(value - reach * draws.std()), float(value + reach * draws.std())
    low, high = np.quantile(draws, ndtr([-reach, reach]))
    return float(low), float(high)


def interval_fields(value: float, draws: np.ndarray | None, units: int, resampled: str) -> dict[str, Any]:
    """A `Score`'s, or none if there is no interval."""
    if draws is None or units < MIN_UNITS or not (np.isfinite(value) and np.isfinite(draws).all()):
        return {}
    low, high = bounds(value, draws, units)
    return {"low": low, "high": high, "resampled": resampled, "draws": draws, "units": units}
