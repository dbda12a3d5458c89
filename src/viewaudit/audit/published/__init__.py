"""The numbers that the papers printed, each with its source."""

from functools import cache
from pathlib import Path

import pandas as pd

PAPERS = {"Zero-1-to-3": "zero123.csv", "SpotLessSplats": "spotless.csv"}  # each file has later work on its paper too
SECOND_HAND = "second-hand|third-party"


def _read(name: str, column: str) -> pd.DataFrame:
    """The column keeps its text, and gains its `value` and the `rounding` that its last digit allows."""
    rows = pd.read_csv(Path(__file__).with_name(name), dtype=str, keep_default_na=False)
    decimals = rows[column].str.partition(".")[2].str.len()
    return rows.assign(printed=rows[column], value=rows[column].astype(float), rounding=0.5 * 10.0**-decimals)


@cache
def _all_cells() -> pd.DataFrame:
    cells = pd.concat([_read(name, "value") for name in PAPERS.values()], ignore_index=True).fillna({"scene": "mean"})
    return cells.assign(
        metric=cells.metric.str.lower().replace({"cd": "chamfer"}),
        method=cells.method.replace({"Image Variation": "Image Variations"}),
        second_hand=cells.source.str.contains(SECOND_HAND),
    )


def all_cells() -> pd.DataFrame:
    """One row for each printed cell. An LPIPS is named with its backbone, where the source states one."""
    return _all_cells().copy()


def stated_gains() -> pd.DataFrame:
    """Differences and ratios that are stated in words, each with the two cells that it is about."""
    return _read("stated.csv", "stated")


def select_table(cells: pd.DataFrame, paper: str, table: str, version: str = "arXiv") -> pd.DataFrame:
    """Zero-1-to-3's tables were renumbered for ICCV, so the version matters."""
    return cells[(cells.paper == paper) & (cells.table == table) & cells.version.str.startswith(version)]


def published_table(paper: str, table: str, version: str = "arXiv") -> pd.DataFrame:
    """With VGG's LPIPS under the plain name, as ours is."""
    return select_table(all_cells(), paper, table, version).replace({"metric": {"lpips_vgg": "lpips"}})
