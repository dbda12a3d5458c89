"""The numbers that the papers printed, each with its source."""

from pathlib import Path

import pandas as pd

PAPERS = {"Zero-1-to-3": "zero123.csv", "SpotLessSplats": "spotless.csv"}


def published_table(paper: str, table: str, version: str = "arXiv") -> pd.DataFrame:
    """One row for each printed cell. Zero-1-to-3's tables were renumbered for ICCV, so the version matters."""
    cells = pd.read_csv(Path(__file__).with_name(PAPERS[paper]))
    cells = cells[(cells.paper == paper) & (cells.table == table) & cells.version.str.startswith(version)]
    metrics = cells.metric.str.lower().replace({"cd": "chamfer", "lpips_vgg": "lpips"})
    return cells.assign(metric=metrics, method=cells.method.replace({"Image Variation": "Image Variations"}))


def figure_8_means() -> pd.DataFrame:
    """By method: the mean PSNR as printed, and as recomputed from the ten printed scenes."""
    cells = published_table("SpotLessSplats", "Fig. 8").query("metric == 'psnr'")
    printed = cells[cells.scene == "mean"].set_index("method").value
    means = pd.DataFrame(
        {"published": printed, "recomputed": cells[cells.scene != "mean"].groupby("method").value.mean()}
    )
    # The cells and the printed mean were each rounded to 0.01, so they can part by 0.005 each.
    return means.loc[printed.index].assign(within_rounding=lambda m: (m.published - m.recomputed).abs() <= 0.01)
