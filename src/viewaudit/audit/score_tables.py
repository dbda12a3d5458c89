"""Anybody's scores as tables."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from viewaudit.audit.table_files import Table, write_table
from viewaudit.metrics.scores import named_hashes

_KEYS = "protocol", "metric", "method"


def score_table(rows: list[dict[str, Any]]) -> Table:
    """Rows are those of `Score.row` or `Ranking.rows`."""
    frame = pd.DataFrame(rows).rename(columns={"value": "measured"})
    shown = frame.filter([*_KEYS, "rank", "measured", "n", "low", "high", "floor", "note"]).dropna(axis=1, how="all")
    words = ["here, under the protocol that each row names"]
    words += [
        f"low and high bound a 95 percent bootstrap interval over {own}" for own in frame.resampled.unique() if own
    ]
    words += [f"for {', '.join(own.metric.unique())} the floor is {of}" for of, own in frame.groupby("floor_of") if of]
    hashes = [f"SHA-256 of {name}: {digest}" for name, digest in named_hashes(rows).items()]
    shown = shown.astype({"rank": "Int64"} if "rank" in shown else {})
    return Table("Scores", shown, {"measured": "; ".join([*words, *hashes])}, precise=True)


def write_score_tables(folder: Path, name: str, rows: list[dict[str, Any]]) -> list[str]:
    """The scores, and each item's. Returns the tables' names."""
    tables = {name: score_table(rows)}
    items = [
        {key: row[key] for key in _KEYS if key in row} | {"item": item, "measured": value}
        for row in rows
        for item, value in row["items"].items()
    ]
    columns = [*(key for key in _KEYS if key in rows[0]), "item", "measured"]
    tables[f"{name}_items"] = replace(
        tables[name], title="Each item's score", rows=pd.DataFrame(items, columns=columns)
    )
    for stem, table in tables.items():
        write_table(folder / stem, table)
    return list(tables)
