"""Means and 95 % intervals. The *unit* is what is sampled independently: an object, or a scene with one seed.

Items are tables with the columns `method` and `unit`, and one for each metric.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from viewaudit.metrics.bootstrap import MIN_UNITS
from viewaudit.runs.store import Run


class Interval(NamedTuple):
    mean: float
    low: float  # NaN with fewer than three units
    high: float
    n: int


def interval(values: pd.Series) -> Interval:
    """Student's interval. Missing values are left out, and `n` counts the rest."""
    values = values.dropna()
    count, mean = len(values), float(values.mean())
    if count < MIN_UNITS or not np.isfinite(mean):
        return Interval(mean, np.nan, np.nan, count)
    margin = float(stdtrit(count - 1, 0.975) * values.sem())
    return Interval(mean, mean - margin, mean + margin, count)


def unpaired_difference(first: pd.Series, second: pd.Series) -> Interval:
    """Welch's interval. `n` is the smaller count."""
    from scipy.stats import ttest_ind

    count, mean = min(len(first), len(second)), float(first.mean() - second.mean())
    if count < MIN_UNITS or not np.isfinite(mean):
        return Interval(mean, np.nan, np.nan, count)
    return Interval(mean, *ttest_ind(first, second, equal_var=False).confidence_interval(), count)  # type: ignore[call-arg]


def _by_unit(items: pd.DataFrame, method: str, metric: str) -> pd.Series:
    own = items[items.method == method]
    return own[metric].astype(float).groupby(own.unit).mean()


def summarise(items: pd.DataFrame, metric: str) -> pd.DataFrame:
    """One interval for each method."""
    methods = list(items.method.unique())
    return pd.DataFrame([interval(_by_unit(items, method, metric)) for method in methods], index=methods)


def means(items: pd.DataFrame, *metrics: str) -> pd.DataFrame:
    return pd.DataFrame({metric: summarise(items, metric)["mean"] for metric in metrics})


def paired_difference(items: pd.DataFrame, first: str, second: str, metric: str) -> Interval:
    return interval(_by_unit(items, first, metric) - _by_unit(items, second, metric))


def run_items(run: Run) -> pd.DataFrame:
    return pd.DataFrame(run.values["items"])
