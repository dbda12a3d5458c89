"""The report's figures, each narrow enough for a phone."""

import base64
import io
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import matplotlib
from matplotlib.figure import Figure

from viewaudit.audit.claims import claim_keys
from viewaudit.audit.manifest import Manifest
from viewaudit.audit.protocol_tables import published_fids
from viewaudit.audit.statistics import run_items
from viewaudit.audit.table_files import Table
from viewaudit.metrics.feature_kinds import NETWORK_LABELS
from viewaudit.plots import draw_intervals, legend_below
from viewaudit.plots.protocols import draw_bias, draw_hypotheses, draw_protocols, draw_rankings
from viewaudit.plots.verdicts import draw_verdict_counts

WIDTH = 4.4  # inches
_INTERVALS = {"zero123_views": "psnr", "zero123_shapes": "iou", "zero123_data_scale": "psnr", "spotless_masks": "psnr"}


class Picture(NamedTuple):
    caption: str
    table: str  # the one whose numbers it draws
    source: str  # a data URL


def _picture(caption: str, table: str, rows: int, draw: Callable[..., None], *arguments: Any) -> Picture:
    figure = Figure((WIDTH, 1.3 + 0.19 * rows))
    draw(axis := figure.subplots(), *arguments)
    legend_below(axis, columns=2)
    with matplotlib.rc_context({"svg.hashsalt": "viewaudit"}):  # so that equal records give equal files
        figure.savefig(file := io.BytesIO(), format="svg", metadata=dict.fromkeys(["Date", "Creator"]))
    return Picture(caption, table, f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}")


def pictures(tables: Mapping[str, Table], manifest: Manifest) -> Iterator[Picture]:
    for name in ("verdicts", "spotless_verdicts"):
        if table := tables.get(name):
            yield _picture(table.title, name, 14, draw_verdict_counts, claim_keys(table.rows), table.rows.verdict)
    for name, metric in _INTERVALS.items():
        if (table := tables.get(name)) and len(rows := table.rows.dropna(subset="measured")):
            methods = list(rows.method.unique())
            caption = f"{table.title}: measured means, with 95 % intervals"
            yield _picture(caption, name, len(methods), draw_intervals, rows, metric, methods)
    if table := tables.get("protocols"):
        for metric in ("psnr", "ssim"):
            caption = f"{table.title}: {metric.upper()}. Any band is our protocol's 95 % interval"
            yield _picture(
                caption, "protocols", (table.rows.metric == metric).sum(), draw_protocols, table.rows, metric
            )
    if run := manifest.others.get("rankings"):
        for metric in ("psnr", "ssim"):
            caption = f"Every method's {metric.upper()} under every protocol. Lines that cross are a change of order"
            yield _picture(caption, "rankings", 24, draw_rankings, run_items(run), metric)
    if table := tables.get("frechet_hypotheses"):
        network = NETWORK_LABELS[manifest.others["frechet"].config["network"]]
        caption = f"{table.title}, on the features of {network}. The dotted line is 0.027. We claim no cause"
        yield _picture(caption, "frechet_hypotheses", 15, draw_hypotheses, table.rows, published_fids())
        caption = "A small sample raises a Fréchet distance: two sets of true views should score 0"
        yield _picture(caption, "frechet_bias", 12, draw_bias, tables["frechet_bias"].rows)
