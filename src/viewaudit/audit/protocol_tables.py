"""The tables of the metric audit: pure functions of run records."""

from collections.abc import Mapping

import pandas as pd

from viewaudit.audit.method_names import DIET, REAL
from viewaudit.audit.published import published_table
from viewaudit.audit.statistics import run_items
from viewaudit.audit.table_files import Table
from viewaudit.metrics.feature_kinds import NETWORK_LABELS
from viewaudit.runs.store import Run

_ONLY_VGG = "LPIPS is given only for the protocols that use VGG"


def protocol_table(run: Run) -> Table:
    rows = run_items(run).rename(columns={"value": "measured"}).sort_values("metric", ascending=False, kind="stable")
    label = f"here, with {run.values['setting']}. {_ONLY_VGG}"
    label += ". low and high bound a 95 percent bootstrap interval, and the floor is a blank image" * ("low" in rows)
    rows = rows.astype(dict.fromkeys(rows.filter(["measured", "low", "high", "floor"]), float))
    return Table("One set of predictions under every protocol", rows, {"measured": label})


def ranking_table(run: Run) -> Table:
    groups = run_items(run).dropna(subset="value").astype({"value": float}).groupby(["metric", "method"], sort=False)
    columns = {"best rank": ("rank", "min"), "worst rank": ("rank", "max"), "lowest": ("value", "min")}
    rows = groups.agg(**columns, highest=("value", "max"), protocols=("protocol", "count")).reset_index()
    label = f"here, with {run.values['setting']}. {_ONLY_VGG}. {run.values['summary']}"
    return Table("Does the ranking survive a change of protocol?", rows, {"measured": label})


def _frechet_label(run: Run) -> str:
    network = run.config["network"]
    name = "The standard row is FID" if network == "inception" else "None of these is FID"
    return f"here, on the features of {NETWORK_LABELS[network]}, with {run.values['setting']}. {name}"


def published_fids() -> pd.Series:
    """Table 1's, under the names of our versions of its methods."""
    cells = published_table("Zero-1-to-3", "Table 1").query("metric == 'fid'")
    return cells.set_index("method").value.rename({"DietNeRF": DIET})


def frechet_table(run: Run) -> Table:
    items = run_items(run)
    items = items[items.method != REAL]
    rows = items.pivot_table("distance", "hypothesis", "method", sort=False).rename_axis(columns=None).reset_index()
    label = (
        f"{_frechet_label(run)}. Each set has {items.n.iloc[0]} images, and by their hashes {run.values['copied']} "
        "predictions are copies of a reference. That a hypothesis can give a value does not show that it did"
    )
    return Table("A whole row of distances under each guess at FID 0.027", rows, {"measured": label})


def bias_table(run: Run) -> Table:
    items = run_items(run)
    rows = items[items.method == REAL].pivot_table("distance", "n", "hypothesis", sort=False)
    label = f"{_frechet_label(run)}. True views are split at random into two sets of n, so the whole distance is bias"
    return Table("Real against real", rows.rename_axis(columns=None).reset_index(), {"measured": label})


# Each table's role, and its maker. Records of earlier releases have only the first role.
PROTOCOL_TABLES = {
    "protocols": ("protocols", protocol_table),
    "rankings": ("rankings", ranking_table),
    "frechet_hypotheses": ("frechet", frechet_table),
    "frechet_bias": ("frechet", bias_table),
}


def protocol_tables(runs: Mapping[str, Run]) -> dict[str, Table]:
    return {name: make(runs[role]) for name, (role, make) in PROTOCOL_TABLES.items() if role in runs}
