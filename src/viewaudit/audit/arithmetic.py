"""The published tables' own arithmetic: every printed mean and stated gain, recomputed from the printed cells.

Cells are as `published.all_cells` gives them.
"""

from typing import Any

import numpy as np
import pandas as pd

from viewaudit.audit.published import select_table
from viewaudit.metrics.scores import higher_is_better

AGREES = "within rounding"
SLACK = 1e-9  # a gap of exactly the rounding must not fail by binary arithmetic
TABLE = ["paper", "version", "table"]


def _covers(mean: Any, scenes: pd.DataFrame) -> bool:
    return set(scenes.dataset) == set(mean.dataset.split(" + "))


def printed_means(cells: pd.DataFrame) -> pd.DataFrame:
    """From the scenes of the mean's own table, or else from each other table that has the same datasets."""
    rows = []
    for _, own in cells.groupby(["paper", "version", "method", "metric"], sort=False):
        tables = dict(list(own[~own.scene.isin(["mean", "all"])].groupby("table", sort=False)))
        for mean in own[own.scene == "mean"].itertuples() if tables else ():
            sources = {mean.table: tables[mean.table]} if mean.table in tables else tables
            for table, scenes in sources.items():
                scenes = scenes[scenes.dataset.isin(mean.dataset.split(" + "))]
                if _covers(mean, scenes):
                    agrees = abs(mean.value - scenes.value.mean()) <= mean.rounding + scenes.rounding.mean() + SLACK
                    rows.append(
                        {key: getattr(mean, key) for key in ("paper", "table", "method", "metric")}
                        | {"published": mean.value, "recomputed": scenes.value.mean()}
                        | {"from": f"{len(scenes)} scenes of {table}", AGREES: agrees}
                    )
    return pd.DataFrame(rows)


def _by_scene(table: pd.DataFrame, first: str, second: str, metric: str) -> str:
    """What a mean gain hides."""
    scenes = table[table.scene != "mean"].pivot_table("value", "scene", ["metric", "method"])
    if len(scenes) < 3:
        return ""
    gains = (scenes[metric, first] - scenes[metric, second]).sort_values(ascending=False)
    words = [f"Over {len(gains)} scenes the mean is {gains.mean():.2f} and the median {gains.median():.2f}."]
    if 0 < gains.iloc[:2].sum() <= gains.sum():
        words.append(f"{' and '.join(gains.index[:2])} supply {gains.iloc[:2].sum() / gains.sum():.0%} of it.")
    if f"{metric}_std" in scenes:
        a, b = (scenes[f"{metric}_std", method].reindex(gains.index) for method in (first, second))
        close, touching = ((gains.abs() <= 2 * spread + SLACK).sum() for spread in (np.hypot(a, b), a + b))
        words.append(f"Scenes within 2σ: {close} in quadrature, and {touching} by overlapping bars.")
    return " ".join(words)


def recomputed_gains(cells: pd.DataFrame, stated: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for own in stated.itertuples():
        table = select_table(cells, own.paper, own.table, own.version)
        pair = table[(table.scene == own.scene) & (table.metric == own.metric)].set_index("method")
        first, second = pair.loc[own.first], pair.loc[own.second]
        scale = 100 / first.value if own.kind == "percent of the first" else 1
        gain, margin = scale * (first.value - second.value), own.rounding + scale * (first.rounding + second.rounding)
        shortfall = own.value - gain if own.kind == "at least" else abs(own.value - gain)
        rows.append(
            {"paper": own.paper, "table": f"{own.version} {own.table}", "statement": own.statement}
            | {"as": f"{own.first} minus {own.second}, {own.kind}", "published": own.value, "recomputed": gain}
            | {AGREES: shortfall <= margin + SLACK, "by scene": _by_scene(table, own.first, own.second, own.metric)}
        )
    return pd.DataFrame(rows)


def best_baselines(cells: pd.DataFrame, method: str) -> pd.DataFrame:
    """For each metric of each table that has this method, since no one baseline is second in every column."""
    rows = []
    for (paper, version, table, metric), own in cells[cells.scene == "mean"].groupby([*TABLE, "metric"], sort=False):
        if paper == method and method in set(own.method):
            ours, others = own[own.method == method].iloc[0], own[own.method != method]
            best = others.sort_values("value", ascending=not higher_is_better(metric)).iloc[0]
            rows.append(
                {"table": f"{version} {table}", "dataset": ours.dataset, "metric": metric, method: ours.printed}
                | {"best baseline": best.method, "published": best.value, "recomputed": ours.value - best.value}
            )
    return pd.DataFrame(rows)
