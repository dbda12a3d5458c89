"""The rule that decides a claim, and the comparisons that it is applied to.

Items have one row for each `scene`, `method` and `position`. Rows at one position are paired. A column
`runs` names the runs that each row comes from.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import pandas as pd

from viewaudit.audit.statistics import Interval, interval, unpaired_difference
from viewaudit.audit.table_files import RUNS
from viewaudit.metrics.scores import higher_is_better

ABOVE, SAME = (0, math.inf), (-0.3, 0.3)
REPRODUCED, HOLDS, INCONCLUSIVE, CONTRADICTED = "reproduced", "direction holds", "inconclusive", "contradicted"
NOT_RUN, NOT_CHECKABLE = "not run", "not checkable"
VERDICTS = REPRODUCED, HOLDS, INCONCLUSIVE, CONTRADICTED, NOT_RUN, NOT_CHECKABLE


def verdict(difference: Interval, bounds: tuple[float, float] = ABOVE, published: float | None = None) -> str:
    """`published` is given only in the paper's own setting. With no interval, neither side is true."""
    if difference.n == 0:
        return NOT_RUN
    lowest, highest = bounds
    if lowest < difference.low and difference.high < highest:
        return REPRODUCED if published is not None and difference.low <= published <= difference.high else HOLDS
    return CONTRADICTED if difference.high < lowest or difference.low > highest else INCONCLUSIVE


class Quantity(NamedTuple):
    """One number for each position of a scene, or for each `unit` of several levels of one."""

    method: str
    scene: str | tuple[str, ...]
    metric: str = "psnr"
    less: str | None = None  # a second method, whose value is taken away

    @property
    def scenes(self) -> tuple[str, ...]:
        return (self.scene,) if isinstance(self.scene, str) else self.scene

    def values(self, items: pd.DataFrame) -> pd.Series:
        def of(method: str) -> pd.Series:
            own = items[(items.method == method) & items.scene.isin(self.scenes)]
            paired = own.set_index("unit" if self.scenes[1:] else "position")
            return paired[self.metric] if self.metric in paired else pd.Series(dtype=float)

        return of(self.method) - of(self.less) if self.less else of(self.method)

    def runs(self, items: pd.DataFrame) -> list[str]:
        own = items[items.method.isin([self.method, self.less]) & items.scene.isin(self.scenes)]
        return " ".join(own.get(RUNS, [])).split()

    def words(self) -> list[str]:
        method = f"({self.method} minus {self.less})" if self.less else self.method
        return [method, self.metric, f"on {'all levels' if self.scenes[1:] else self.scene}"]


class Comparison(NamedTuple):
    """It holds if the interval of `first` minus `second`, or of their ratio, lies within `bounds`."""

    claim: str
    statement: str
    first: Quantity
    second: Quantity | None = None
    bounds: tuple[float, float] = ABOVE
    ratio: bool = False
    paired: bool = True

    @property
    def rule(self) -> str:
        return "above 0" if self.bounds == ABOVE else "{:g} to {:g}".format(*self.bounds)

    @property
    def quantities(self) -> tuple[Quantity, ...]:
        return (self.first, self.second) if self.second else (self.first,)

    @property
    def scenes(self) -> tuple[str, ...]:
        return tuple(scene for own in self.quantities for scene in own.scenes)

    def measure(self, items: pd.DataFrame) -> tuple[Interval, float]:
        """The interval, and the median."""
        values = self.first.values(items).dropna()
        if self.second:
            second = self.second.values(items).dropna()
            if not self.paired:
                return unpaired_difference(values, second), values.median() - second.median()
            values = (values / second if self.ratio else values - second).dropna()
        return interval(values), values.median()

    def describe(self) -> str:
        """Names what differs between the two sides, and then what they share."""
        if self.second is None:
            return " ".join(self.first.words())
        first, second = self.first.words(), self.second.words()
        shared = [word for word in first if word in second]
        sides = (" ".join(word for word in side if word not in shared) for side in (first, second))
        difference = (" over " if self.ratio else " minus ").join(sides)
        return f"{' '.join(shared)}: {difference}" if shared else difference


def between(
    claim: str,
    statement: str,
    first: str,
    second: str,
    scene: str | tuple[str, ...],
    metric: str = "psnr",
    bounds: tuple[float, float] = ABOVE,
) -> Comparison:
    """Of two methods, on the same scene and metric."""
    return Comparison(claim, statement, Quantity(first, scene, metric), Quantity(second, scene, metric), bounds)


def beats(claim: str, statement: str, better: str, worse: str, scene: str, metric: str = "psnr") -> Comparison:
    first, second = (better, worse) if higher_is_better(metric) else (worse, better)
    return between(claim, statement, first, second, scene, metric)


def verdict_rows(
    comparisons: Iterable[Comparison],
    items: pd.DataFrame,
    published: Callable[[Comparison], float | None] = lambda _: None,
) -> pd.DataFrame:
    rows = []
    for comparison in comparisons:
        found, median = comparison.measure(items)
        runs = dict.fromkeys(name for own in comparison.quantities for name in own.runs(items) if found.n)
        rows.append(
            {"claim": f"{comparison.claim}: {comparison.statement}", "comparison": comparison.describe()}
            | {"rule": comparison.rule, "measured": found.mean, "median": median}
            | {"low": found.low, "high": found.high, "n": found.n}
            | {"verdict": verdict(found, comparison.bounds, published(comparison)), RUNS: " ".join(runs)}
        )
    return pd.DataFrame(rows)


def claim_keys(rows: pd.DataFrame) -> pd.Series:
    """Z1, S2 and so on, for the rows of a verdict table."""
    return rows.claim.str.partition(":")[0]
