"""The ledger as a figure."""

from typing import Any

import pandas as pd

from viewaudit.plots import BLUE, GREEN, GREY, VERMILION, label_rows

COLOURS = {
    "reproduced": GREEN,
    "direction holds": BLUE,
    "inconclusive": "#bbbbbb",
    "contradicted": VERMILION,
    "not run": "white",
}


def draw_verdict_counts(axis: Any, claims: pd.Series, verdicts: pd.Series) -> None:
    """One bar for each claim, divided by the verdicts of its comparisons."""
    counts = pd.crosstab(claims, verdicts).reindex(claims.unique(), columns=list(COLOURS), fill_value=0)
    for (name, own), start in zip(counts.items(), (counts.cumsum(axis=1) - counts).T.to_numpy(), strict=True):
        if own.any() or name != "reproduced":
            axis.barh(
                range(len(own)), own, 0.7, start, color=COLOURS[str(name)], edgecolor=GREY, linewidth=0.5, label=name
            )
    label_rows(axis, list(counts.index))
    axis.grid(visible=False)
    axis.locator_params("x", integer=True)
    axis.set_xlabel("comparisons")
