"""The figures that notebooks share, in one style that is safe for colour-blind readers."""

import inspect
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from IPython.display import Markdown, display

from viewaudit.data.images import over, read_rgba

BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, GREY = "#0072B2 #E69F00 #009E73 #D55E00 #CC79A7 #56B4E9 #777777".split()  # noqa: SIM905

METRIC_LABELS = {
    "psnr": "PSNR (dB), higher is better",
    "ssim": "SSIM, higher is better",
    "lpips": "LPIPS-VGG, lower is better",
    "retrieved": "share nearest to their own true view",
    "iou": "volume IoU, higher is better",
    "chamfer": "Chamfer distance, lower is better",
    "thin": "share of thin parts kept",
    "disagreement": "RMS between two samples",
    "error": "RMS from the truth",
    "correlation": "rank correlation of the two",
}

plt.rcParams.update(
    {
        "axes.prop_cycle": plt.cycler(color=[BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, GREY]),
        "axes.spines.right": False,
        "axes.spines.top": False,
        "axes.titlesize": 10,
        "figure.constrained_layout.use": True,
        "figure.dpi": 90,
        "font.size": 9,
        "legend.frameon": False,
    }
)


def show_source(*objects: Any) -> None:
    """The package's own code, so that a notebook needs no second copy of it."""
    code = "\n\n".join(textwrap.dedent(inspect.getsource(item)) for item in objects)
    display(Markdown(f"```python\n{code}```"))


def _as_array(image: Any) -> np.ndarray:
    if isinstance(image, Path):
        return over(read_rgba(image))
    if hasattr(image, "detach"):
        image = image.detach().cpu().numpy()
    if image.ndim == 3 and image.shape[0] == 3:
        image = image.transpose(1, 2, 0)
    return image if image.dtype == np.uint8 else image.astype(float).clip(0, 1)


def image_grid(rows: Mapping[str, Sequence[Any]], columns: Sequence[str] = (), width: float = 1.15) -> None:
    """Labelled rows of files, arrays or tensors. Single channels run from black at 0 to white at 1."""
    arrays = {label: [_as_array(image) for image in row] for label, row in rows.items()}
    first = next(iter(arrays.values()))[0]
    count, height = max(map(len, arrays.values())), width * first.shape[0] / first.shape[1]
    size = count * width + 1.2 * any(rows), len(rows) * height + 0.35 * bool(columns)
    _, grid = plt.subplots(len(rows), count, figsize=size, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for axes, (label, row) in zip(grid, arrays.items(), strict=True):
        axes[0].set_ylabel(textwrap.fill(label, 16), rotation=0, ha="right", va="center", parse_math=False)
        for axis, image in zip(axes, row, strict=False):
            axis.imshow(image, cmap="gray", vmin=0, vmax=255 if image.dtype == np.uint8 else 1, interpolation="nearest")
            axis.spines[:].set(visible=True, color="#dddddd")
        for axis in axes[len(row) :]:
            axis.set_axis_off()
    for axis, title in zip(grid[0], columns, strict=False):
        axis.set_title(title, fontsize=9)
    plt.show()


def panels(count: int, height: float = 2.7, **options: Any) -> Any:
    """A row of axes."""
    return plt.subplots(1, count, figsize=(min(4.2 * count, 10), height), squeeze=False, **options)[1][0]


def label_rows(axis: Any, names: Sequence[str]) -> None:
    """The rows at heights 0, 1 and so on, from the top."""
    axis.set_yticks(range(len(names)), names, parse_math=False)
    axis.set_ylim(len(names) - 0.5, -0.5)
    axis.grid(color="#eeeeee")
    axis.set_axisbelow(True)


def legend_below(axis: Any, columns: int = 3) -> None:
    """Of this axis's labelled things, if it has any, under the whole figure."""
    if (entries := axis.get_legend_handles_labels())[0]:
        axis.figure.legend(*entries, loc="outside lower center", ncols=columns)


def draw_intervals(axis: Any, rows: pd.DataFrame, metric: str, methods: Sequence[str]) -> None:
    own = rows[rows.metric == metric].set_index("method").reindex(methods)
    axis.errorbar(own.measured, range(len(methods)), xerr=(own.high - own.measured).fillna(0), fmt="o")
    axis.set_xlabel(METRIC_LABELS[metric])
    label_rows(axis, methods)


def interval_plot(table: Any, *metrics: str) -> None:
    """One panel for each metric of a table: every method's measured mean, with its 95 % interval where there is one."""
    rows = table.rows.dropna(subset="measured")
    methods = list(rows.method.unique())
    axes = panels(len(metrics), 0.26 * len(methods) + 1.1, sharey=True)
    for axis, metric in zip(axes, metrics, strict=True):
        draw_intervals(axis, rows, metric, methods)
    axes[0].figure.suptitle(table.title, fontsize=10)
    plt.show()


def _bars(rows: pd.DataFrame, column: str) -> Any:
    return rows[f"{column}_sd"].fillna(0)


def spread_plot(rows: pd.DataFrame, by: str, labels: Mapping[str, str], title: str) -> None:
    """One panel for each column in `labels`: its mean and standard deviation, for each value of the column `by`."""
    names, labels = list(rows[by].unique()), {column: label for column, label in labels.items() if column in rows}
    groups = list(rows.groupby("capture", sort=False)) if "capture" in rows and by != "capture" else [("", rows)]
    axes = panels(len(labels), (0.2 + 0.08 * len(groups)) * len(names) + 1.3, sharey=True)
    for axis, (column, label) in zip(axes, labels.items(), strict=True):
        for index, (name, own) in enumerate(groups):
            heights = own[by].map(names.index) + 0.6 * ((index + 0.5) / len(groups) - 0.5)
            axis.errorbar(own[column], heights, xerr=_bars(own, column), fmt="osD^"[index % 4], label=name)
        axis.set_xlabel(label)
        label_rows(axis, names)
    axes[0].figure.suptitle(title, fontsize=10)
    if len(groups) > 1:
        legend_below(axes[0])
    plt.show()


def trade_off_plot(studies: Mapping[str, pd.DataFrame]) -> None:
    """PSNR against the number of Gaussians, with a colour for each "by <quantity>" and a curve for each capture."""
    for axis, (title, rows) in zip(panels(len(studies), 3.3), studies.items(), strict=True):
        rules = rows.method.str.extract(r"(by \w+)")[0].fillna("no pruning")
        for index, (name, of_rule) in enumerate(rows.groupby(rules, sort=False)):
            curves = [own for _, own in of_rule.groupby("capture")] if "capture" in rows else [of_rule]
            for own in curves:
                bars, label = (_bars(own, "psnr"), _bars(own, "gaussians")), name if own is curves[0] else None
                axis.errorbar(own.gaussians, own.psnr, *bars, fmt=f"C{index}{'osD^'[index % 4]}-", label=label)
        axis.set(xlabel="Gaussians", ylabel="test PSNR (dB)", xlim=(0, None), title=textwrap.fill(title, 55))
        axis.legend()
    plt.show()
