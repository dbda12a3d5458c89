"""What published tables say of each other: repeats, conflicts, and numbers that must not be compared.

Cells are as `published.all_cells` gives them.
"""

from collections.abc import Iterator
from itertools import combinations

import pandas as pd

from viewaudit.audit.arithmetic import SLACK, TABLE
from viewaudit.audit.published import PAPERS

Flag = tuple[str, str, str]  # its kind, its paper and its words

# What other tables call the same method.
_SAME_METHOD = {
    "Zero-1-to-3 (800K objects)": ["Zero-1-to-3"],
    "SLS-mlp (UBP setting not stated)": ["SLS-mlp", "SLS-mlp+UBP"],
}
_EXPERIMENT = ["dataset", "scene", "method", "metric"]
_BACKBONES = {"lpips_vgg": "VGG", "lpips_alex": "AlexNet"}
RERUN_CELLS = 10  # fewer say little
UNLIKELY_DIGITS = 3  # decimals, from which two equal values are hardly chance


def _table_pairs(cells: pd.DataFrame) -> Iterator[tuple[str, str, str, pd.DataFrame, pd.DataFrame]]:
    """The paper, two of its tables' names, and their cells under common names."""
    for paper in PAPERS:
        own = cells[cells.paper == paper]
        own = own.assign(method=own.method.map(lambda name: _SAME_METHOD.get(name, [name]))).explode("method")
        named = own.table.where(own.groupby("table").version.transform("nunique") == 1, own.version + " " + own.table)
        for (first, a), (second, b) in combinations(own.groupby(named.to_numpy(), sort=False), 2):
            yield paper, str(first), str(second), a, b


def shared_experiments(cells: pd.DataFrame) -> Iterator[Flag]:
    for paper, first, second, a, b in _table_pairs(cells):
        both = a.merge(b, on=_EXPERIMENT).assign(gap=lambda own: (own.value_x - own.value_y).abs())
        same = both.gap < both[["rounding_x", "rounding_y"]].max(axis=1) + SLACK
        rerun = a.version.iloc[0] != b.version.iloc[0] and not same.all()
        if rerun and len(both) < RERUN_CELLS:
            continue
        if same.any() and not rerun:
            methods = ", ".join(both[same].method.unique())
            yield "repeat", paper, f"{first} and {second} share {same.sum()} cells of {methods}: one result, not two."
        # A rerun is expected to differ, so only its largest gap is of interest.
        for _, own in both[~same].groupby(["metric"] if rerun else ["metric", "method"], sort=False):
            worst = own.loc[own.gap.idxmax()]
            scope = f"in {len(own)} cells of {worst.metric}, and most" if len(own) > 1 else f"in {worst.metric}"
            gap = f"{worst.method} on {worst.scene}: {worst.printed_x} against {worst.printed_y}"
            yield "rerun" if rerun else "conflict", paper, f"{first} and {second} differ {scope} for {gap}."


def coincidences(cells: pd.DataFrame) -> Iterator[Flag]:
    for paper, first, second, a, b in _table_pairs(cells):
        both = a.merge(b, on=["metric", "printed"])
        unlikely = (both.rounding_x < 10.0**-UNLIKELY_DIGITS) & (both.value_x >= 1)
        for own in both[
            unlikely & ((both.method_x != both.method_y) | (both.dataset_x != both.dataset_y))
        ].itertuples():
            places = f"{own.method_x} on {own.dataset_x} in {first}, and {own.method_y} on {own.dataset_y} in {second}"
            yield "coincidence", paper, f"The {own.metric} {own.printed} stands for both {places}. It may be chance."


def stated_ranges(cells: pd.DataFrame) -> Iterator[Flag]:
    ends = cells.metric.str.extract(r"(?P<quantity>.+)_(?P<end>min|max)$").join(cells.drop(columns="metric")).dropna()
    for (paper, quantity), own in ends.groupby(["paper", "quantity"], sort=False):
        spans = own.pivot(index=["table", "dataset"], columns="end", values="printed").reindex(columns=["min", "max"])
        if len(spans.dropna().drop_duplicates()) > 1:
            listed = (
                f"{low} to {high} in {table} ({data})" for (table, data), (low, high) in spans.dropna().iterrows()
            )
            yield "ranges", str(paper), f"The {str(quantity).replace('_', ' ')} is {'; '.join(listed)}."


def lpips_backbones(cells: pd.DataFrame) -> Iterator[Flag]:
    own = cells[cells.metric.str.startswith("lpips")]
    own = own.assign(backbone=own.metric.map(_BACKBONES).fillna("an unknown network"), place=own.paper)
    for dataset, rows in own.groupby(own.dataset.str.replace(r" \(.*", "", regex=True), sort=False):
        uses = [f"{name} in {', '.join(places.unique())}" for name, places in rows.groupby("backbone").place]
        if len(uses) > 1 or not rows.metric.isin(_BACKBONES).all():
            yield "LPIPS", rows.paper.iloc[0], f"On {dataset} it uses {'; '.join(uses)}. These may not be comparable."


def renumberings(cells: pd.DataFrame) -> Iterator[Flag]:
    for (paper, table), own in cells.groupby(["paper", "table"], sort=False):
        contents = own.groupby("version", sort=False).metric.agg(lambda metrics: ", ".join(metrics.unique()))
        if contents.nunique() > 1:
            listed = ", but ".join(f"{metrics} in {version}" for version, metrics in contents.items())
            yield "renumbering", str(paper), f"{table} holds {listed}. Cite the version."


def flags(cells: pd.DataFrame) -> pd.DataFrame:
    checks = shared_experiments, coincidences, stated_ranges, lpips_backbones, renumberings
    rows = pd.DataFrame([flag for check in checks for flag in check(cells)], columns=["kind", "paper", "finding"])
    return rows.sort_values("kind", key=lambda kinds: kinds.str.lower(), kind="stable", ignore_index=True)


def sources(cells: pd.DataFrame) -> pd.DataFrame:
    counts = cells.groupby([*TABLE, "second_hand", "source"], sort=False).size()
    return counts.reset_index(name="cells").rename(columns={"second_hand": "second-hand"})
