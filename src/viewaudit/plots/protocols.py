"""Figures of the metric audit. Each draws on axes that it is given, for notebooks and the report alike."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from viewaudit.files import atomic_write
from viewaudit.metrics.explaining import Waterfall
from viewaudit.plots import BLUE, GREY, METRIC_LABELS, VERMILION, label_rows

MARKERS = "os^Dv*P"


def draw_waterfall(axis: Any, gap: Waterfall) -> None:
    start, end = (float(own.value or 0) for own in (gap.start, gap.end))
    changes = np.array([step.change for step in gap.steps])
    levels, rows = start + np.concatenate([[0], changes.cumsum()]), np.arange(1, len(changes) + 1)
    bars = axis.barh(rows, changes, 0.6, levels[:-1], color=[BLUE if own > 0 else VERMILION for own in changes])
    axis.bar_label(bars, [f"{own:+.3g}" if own else "no change" for own in changes], padding=3)
    axis.vlines(levels, np.arange(len(levels)), np.arange(len(levels)) + 1, color=GREY, linewidth=0.8)
    axis.plot([start, end], [0, len(levels)], "o", color="black")
    ends = [f"{own.protocol}: {own.value:.5g}" for own in (gap.start, gap.end)]
    label_rows(axis, [ends[0], *(step.choice for step in gap.steps), ends[1]])
    axis.use_sticky_edges = False
    axis.margins(x=0.25)
    axis.ticklabel_format(axis="x", useOffset=False)
    axis.locator_params("x", nbins=5)
    axis.set_xlabel(gap.start.metric)


def save_waterfall(gap: Waterfall, path: Path) -> None:
    figure = Figure((7, 1.4 + 0.35 * len(gap.steps)), dpi=150)
    draw_waterfall(figure.subplots(), gap)
    with atomic_write(path) as draft:
        figure.savefig(draft)


def draw_protocols(axis: Any, rows: pd.DataFrame, metric: str) -> None:
    """Rows of the table `protocols`. The interval is much the same under all, so only ours is drawn, as a band."""
    own = rows[rows.metric == metric].sort_values("measured", kind="stable")
    axis.plot(own.measured, range(len(own)), "o", markersize=4)
    if "low" in own and (ours := own[own.protocol == "viewaudit"].iloc[0]).notna()["low"]:
        axis.axvspan(ours.low, ours.high, color=BLUE, alpha=0.12, linewidth=0)
    label_rows(axis, list(own.protocol))
    axis.set_xlabel(METRIC_LABELS[metric])


def draw_rankings(axis: Any, items: pd.DataFrame, metric: str) -> None:
    """Items of a `rankings` run. Lines that cross are a change of order."""
    values = (
        items[items.metric == metric].astype({"value": float}).pivot_table("value", "protocol", "method", sort=False)
    )
    values = values.loc[values.mean(axis=1).sort_values(kind="stable").index]
    for marker, method in zip(MARKERS, sorted(values), strict=False):
        axis.plot(values[method], range(len(values)), marker + "-", markersize=3.5, linewidth=0.8, label=method)
    label_rows(axis, list(values.index))
    axis.set_xlabel(METRIC_LABELS[metric])


def draw_hypotheses(axis: Any, rows: pd.DataFrame, published: pd.Series) -> None:
    """Rows of the table `frechet_hypotheses`, under the published FIDs by method."""
    values = rows.set_index("hypothesis")
    values = pd.concat([published.to_frame("the published FIDs").T, values]).reindex(columns=values.columns)
    for marker, method in zip(MARKERS, sorted(values), strict=False):
        axis.plot(values[method].where(values[method] > 0), range(len(values)), marker, markersize=5, label=method)
    axis.axvline(published.min(), color=GREY, linestyle=":")
    axis.axhline(0.5, color=GREY, linewidth=0.8)
    label_rows(axis, list(values.index))
    axis.set(xscale="log", xlabel="distance, where above 0")


def draw_bias(axis: Any, rows: pd.DataFrame) -> None:
    """Rows of the table `frechet_bias`."""
    for marker, (layer, own) in zip(MARKERS, rows.set_index("n").items(), strict=False):
        axis.loglog(own.index, own, marker + "-", markersize=4, label=str(layer).removeprefix("H1: "))
    axis.set_xticks(rows.n, map(str, rows.n))
    axis.tick_params(axis="x", which="minor", bottom=False, labelbottom=False)
    axis.set(xlabel="images in each set", ylabel="real against real")
    axis.grid(color="#eeeeee")
