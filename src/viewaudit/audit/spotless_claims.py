"""Claims S1 to S12, each as comparisons whose rule was fixed before they were run."""

import math
from typing import NamedTuple

import pandas as pd

from viewaudit.audit.claims import verdict
from viewaudit.audit.spotless_plan import ABLATIONS, CLEAN, FIGURE_8, FULL, LEVELS, MAIN, STRONG
from viewaudit.audit.statistics import interval

ABOVE, SAME, NEAR = (0, math.inf), (-0.3, 0.3), (-1.25, 1.25)


class Quantity(NamedTuple):
    """One number for each capture and seed. A scene of None is every level of occlusion that was run."""

    method: str
    scene: str | None = MAIN
    metric: str = "psnr"
    less: str | None = None  # a second method, whose value is taken away

    def values(self, items: pd.DataFrame) -> pd.Series:
        def of(method: str) -> pd.Series:
            own = items[(items.method == method) & items.scene.isin([self.scene] if self.scene else LEVELS)]
            paired = own.set_index("position" if self.scene else "unit")
            return paired[self.metric] if self.metric in paired else pd.Series(dtype=float)

        return of(self.method) - of(self.less) if self.less else of(self.method)


class Comparison(NamedTuple):
    """It holds if the interval of `first` minus `second`, or of their ratio, lies within `bounds`."""

    claim: str
    statement: str
    first: Quantity
    second: Quantity
    bounds: tuple[float, float] = ABOVE
    ratio: bool = False

    @property
    def rule(self) -> str:
        return "above 0" if self.bounds == ABOVE else "{:g} to {:g}".format(*self.bounds)

    def values(self, items: pd.DataFrame) -> pd.Series:
        first, second = self.first.values(items), self.second.values(items)
        return first / second if self.ratio else first - second

    def describe(self) -> str:
        """Names what differs between the two sides, and then what they share."""

        def words(side: Quantity) -> list[str]:
            method = f"({side.method} minus {side.less})" if side.less else side.method
            return [method, side.metric, f"on {side.scene or 'all levels'}"]

        first, second = words(self.first), words(self.second)
        shared = [word for word in first if word in second]
        sides = (" ".join(word for word in side if word not in shared) for side in (first, second))
        return f"{' '.join(shared)}: {(' over ' if self.ratio else ' minus ').join(sides)}"


def _methods(
    claim: str,
    statement: str,
    first: str,
    second: str,
    scene: str | None = MAIN,
    metric: str = "psnr",
    bounds: tuple[float, float] = ABOVE,
) -> Comparison:
    return Comparison(claim, statement, Quantity(first, scene, metric), Quantity(second, scene, metric), bounds)


def _metrics(claim: str, statement: str, method: str, scene: str, first: str, second: str) -> Comparison:
    return Comparison(claim, statement, Quantity(method, scene, first), Quantity(method, scene, second))


_FEATURE_METHODS = "SLS-agg", "SLS-mlp"

COMPARISONS = (
    _methods("S1", "Distractors damage 3DGS", "3DGS clean", "3DGS"),
    Comparison("S1", "The denser, the worse", Quantity("3DGS", "low"), Quantity("3DGS")),
    Comparison("S1", "The denser, the worse", Quantity("3DGS"), Quantity("3DGS", "high")),
    _methods("S2", "A residual mask recovers much of the loss", "RobustFilter", "3DGS", None),
    *(_methods("S3", "Features add to that", method, "RobustFilter", None) for method in _FEATURE_METHODS),
    *(_methods("S3", "They give better masks", own, "RobustFilter", None, "mask_iou") for own in _FEATURE_METHODS),
    *(
        Comparison(
            "S3",
            "They add most for distractors of the background's colour",
            Quantity(method, "camouflage", less="RobustFilter"),
            Quantity(method, less="RobustFilter"),
        )
        for method in _FEATURE_METHODS
    ),
    _methods("S4", "SLS-mlp is more accurate than SLS-agg", "SLS-mlp", "SLS-agg", None),
    _methods("S5", "SLS comes near training on clean photos", "SLS-mlp", "3DGS clean", bounds=NEAR),
    _methods("S5", "SLS comes near training on clean photos", FULL, "3DGS clean+UBP", bounds=NEAR),
    _methods("S6", "UBP leaves fewer Gaussians", "SLS-mlp", FULL, None, "gaussians"),
    _methods("S6", "UBP leaves fewer Gaussians", "3DGS clean", "3DGS clean+UBP", metric="gaussians"),
    _methods("S6", "4 to 6 times fewer", "SLS-mlp", FULL, None, "gaussians", (4, 6))._replace(ratio=True),
    _methods("S6", "2 to 4.5 times on clean photos", *CLEAN, MAIN, "gaussians", (2, 4.5))._replace(ratio=True),
    _methods("S6", "UBP trains faster", "SLS-mlp", FULL, None, "seconds"),
    _methods("S7", "Without UBP, PSNR is higher", "SLS-mlp", FULL, None),
    _methods("S7", "Without UBP, distractors leak", "SLS-mlp", FULL, None, "leakage"),
    *(_methods("S8", "Each change costs quality", FULL, other) for other in ABLATIONS[2:]),
    _methods("S8", "Each change costs quality", FULL, f"{FULL} no GLO", "drift"),
    _methods("S9", "An MLP beats a CNN", "SLS-mlp", "SLS-cnn"),
    _methods("S9", "An MLP finds more of the shadows", "SLS-mlp", "SLS-cnn", metric="mask_shadow"),
    *(_methods("S9", "Lambda hardly matters", f"SLS-mlp lambda {w}", "SLS-mlp", bounds=SAME) for w in (0.1, 1)),
    _methods("S9", "More clusters are better, up to 100", "SLS-agg", "SLS-agg 10 clusters"),
    _methods("S9", "Past 100 they gain little", "SLS-agg 300 clusters", "SLS-agg", bounds=SAME),
    _methods("S10", "The histogram matters", FULL, f"{FULL} no histogram"),
    _methods("S10", "The SH reset matters", FULL, f"{FULL} no SH reset"),
    _methods("S10", "A free per-image model absorbs distractors", f"{FULL} free appearance", FULL, metric="absorbed"),
    *(
        _metrics(
            "S11", "A static thing is masked when its twin is near", own, "twins", "mask_near_twin", "mask_far_twin"
        )
        for own in _FEATURE_METHODS
    ),
    *(
        Comparison(
            "S11",
            "More so than beside a thing of another kind",
            Quantity(method, "twins", "mask_near_twin"),
            Quantity(method, "strangers", "mask_near_twin"),
        )
        for method in _FEATURE_METHODS
    ),
    *(_metrics("S11", "Thin parts are missed", own, "balloons", "mask_solid", "mask_thin") for own in _FEATURE_METHODS),
    Comparison(
        "S11",
        "Strong pruning harms a rarely seen region most",
        Quantity("SLS-mlp", "one-sided", "psnr_rare", less=STRONG),
        Quantity("SLS-mlp", "one-sided", "psnr_common", less=STRONG),
    ),
    _metrics("S11", "Shadows are missed more often", "SLS-mlp", "ghosts", "mask_solid", "mask_shadow"),
    _metrics("S11", "So are transparent things", "SLS-mlp", "ghosts", "mask_solid", "mask_transparent"),
    *(
        _methods("S12", "The released code is the paper's method", f"released {m}", f"paper {m}", bounds=SAME)
        for m in FIGURE_8
    ),
)


def spotless_verdicts(items: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for comparison in COMPARISONS:
        differences = comparison.values(items)
        found = interval(differences)
        rows.append(
            {"claim": f"{comparison.claim}: {comparison.statement}", "comparison": comparison.describe()}
            | {"rule": comparison.rule, "measured": found.mean, "median": differences.dropna().median()}
            | {"low": found.low, "high": found.high, "n": found.n, "verdict": verdict(found, comparison.bounds)}
        )
    return pd.DataFrame(rows)
