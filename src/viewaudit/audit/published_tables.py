"""A published table beside what was measured."""

from collections.abc import Sequence

import pandas as pd

from viewaudit.audit.statistics import MIN_UNITS, summarise
from viewaudit.audit.table_files import Table

IMAGE_METRICS, SHAPE_METRICS = ("psnr", "ssim", "lpips"), ("chamfer", "iou")
INTERVALS = f"low and high bound a 95 percent interval over n units, given from {MIN_UNITS} units up"
CAUTION = "This is not the paper's setting: compare the order of the methods, never the values"
AS_PUBLISHED = "The scenes' names, recipe, steps, factor and features are the published ones, as far as those are known"


def published_label(cells: pd.DataFrame) -> str:
    first, sources = cells.iloc[0], "; ".join(cells.source.unique())
    return f"{first.paper}, {first.version}, {first.table}, on {first.dataset}. Source: {sources}"


def measured_label(setting: str, as_published: bool = False) -> str:
    return f"here, with {setting}. {AS_PUBLISHED if as_published else CAUTION}. The columns {INTERVALS}"


def measured_rows(items: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """One interval for each metric and method."""
    summaries = {metric: summarise(items, metric) for metric in metrics}
    return pd.concat(summaries, names=["metric", "method"]).rename(columns={"mean": "measured"}).reset_index()


def joined(published: pd.DataFrame, measured: pd.DataFrame, keys: list[str]) -> pd.DataFrame:
    """The published rows in their order, and then those that only we have."""
    order = pd.concat([published, measured])[keys].drop_duplicates()
    return order.merge(published, how="left").merge(measured, how="left").astype({"n": "Int64"})


def beside(
    title: str,
    cells: pd.DataFrame,
    items: pd.DataFrame | None,
    metrics: Sequence[str],
    setting: str,
    as_published: bool = False,
) -> Table:
    """Every published cell, then the methods that only we ran. With no items, `setting` says what a rerun needs."""
    rows = cells[["metric", "method", "value"]].rename(columns={"value": "published"})
    if items is None:
        rows = rows.assign(measured=float("nan"))
    else:
        rows = joined(rows, measured_rows(items, metrics), ["metric", "method"])
        setting = measured_label(setting, as_published)
    grouped = pd.concat([group for _, group in rows.groupby("metric", sort=False)], ignore_index=True)
    return Table(title, grouped, {"published": published_label(cells), "measured": setting})
