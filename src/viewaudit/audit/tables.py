"""The published tables beside what was measured: pure functions of run records."""

from collections.abc import Mapping, Sequence

import pandas as pd

from viewaudit.audit.claims import verdicts
from viewaudit.audit.published import figure_8_means, published_table
from viewaudit.audit.statistics import MIN_UNITS, run_items, splat_items, summarise
from viewaudit.audit.table_files import Table
from viewaudit.runs.store import Run

Records = Mapping[str, Sequence[Run]]  # by role, as in a manifest

IMAGE_METRICS, SHAPE_METRICS = ("psnr", "ssim", "lpips"), ("chamfer", "iou")
INTERVALS = f"low and high bound a 95 percent interval over n units, given from {MIN_UNITS} units up"
CAUTION = "This is not the paper's setting: compare the order of the methods, never the values"


def _published_label(cells: pd.DataFrame) -> str:
    first, sources = cells.iloc[0], "; ".join(cells.source.unique())
    return f"{first.paper}, {first.version}, {first.table}, on {first.dataset}. Source: {sources}"


def beside(title: str, cells: pd.DataFrame, items: pd.DataFrame | None, metrics: Sequence[str], setting: str) -> Table:
    """Every published cell, then the methods that only we ran. With no items, `setting` says what a rerun needs."""
    rows = cells[["metric", "method", "value"]].rename(columns={"value": "published"})
    if items is None:
        rows = rows.assign(measured=float("nan"))
    else:
        summaries = {metric: summarise(items, metric) for metric in metrics}
        measured = pd.concat(summaries, names=["metric", "method"]).rename(columns={"mean": "measured"}).reset_index()
        order = pd.concat([rows, measured])[["metric", "method"]].drop_duplicates()
        rows = order.merge(rows, how="left").merge(measured, how="left").astype({"n": "Int64"})
        setting = f"here, with {setting}. {CAUTION}. The columns {INTERVALS}"
    grouped = pd.concat([group for _, group in rows.groupby("metric", sort=False)], ignore_index=True)
    return Table(title, grouped, {"published": _published_label(cells), "measured": setting})


def splat_setting(runs: Sequence[Run]) -> str:
    recipe = runs[0].config["recipe"]

    def scene(run: Run) -> str:
        width, height = run.values["size"]
        occlusion = run.values["occlusion"]
        hidden = "" if occlusion is None else f", {100 * occlusion:.0f} percent occluded"
        return (
            f"{run.config['source']['files']['name']} ({width}x{height}, {run.values['training_views']} views{hidden})"
        )

    scenes, seeds = ", ".join(dict.fromkeys(map(scene, runs))), len({run.config["seed"] for run in runs})
    return (
        f"the {recipe['name']} recipe at {recipe['splat']['steps']} steps (DINOv2-small stands in wherever features "
        f"are used), on {scenes}, "
        f"{seeds} seed{'s' * (seeds > 1)}; protocol viewaudit"
    )


def _zero123_tables(views: Run, shapes: Run) -> dict[str, Table]:
    def cells(table: str, version: str = "arXiv") -> pd.DataFrame:
        return published_table("Zero-1-to-3", table, version)

    scenes, sizes = "not run: it needs scenes of many objects", "not run: it needs a training at each size"
    return {
        "zero123_views": beside(
            "Novel views of single objects", cells("Table 1"), run_items(views), IMAGE_METRICS, views.values["setting"]
        ),
        "zero123_shapes": beside(
            "Shapes of single objects", cells("Table 3"), run_items(shapes), SHAPE_METRICS, shapes.values["setting"]
        ),
        "zero123_scene_views": beside("Novel views of cluttered scenes", cells("Table 2"), None, (), scenes),
        "zero123_scene_shapes": beside("Shapes of cluttered scenes", cells("Table 4"), None, (), scenes),
        "zero123_data_scale": beside("Training data and pre-training", cells("Table 3", "ICCV"), None, (), sizes),
    }


def _spotless_tables(items: pd.DataFrame, setting: str) -> dict[str, Table]:
    def table(title: str, cells: pd.DataFrame, metrics: Sequence[str]) -> Table:
        return beside(title, cells, items[items.method.isin(cells.method)], metrics, setting)

    figure_8, figure_10, table_1 = (
        published_table("SpotLessSplats", name) for name in ("Fig. 8", "Fig. 10", "Table 1")
    )
    table_1 = table_1.replace({"method": {"SLS-mlp (UBP setting not stated)": "SLS-mlp"}})
    table_1 = table_1.assign(dataset="RobustNeRF's Crab (2), without saying whether SLS-mlp has UBP")
    figure_8 = figure_8[figure_8.scene == "mean"]
    arithmetic = figure_8_means().rename(columns={"within_rounding": "within rounding"}).reset_index()
    labels = {"published": _published_label(figure_8), "recomputed": "the mean PSNR of the ten printed scenes"}
    return {
        "spotless_masks": table("Masking methods, mean over scenes", figure_8, IMAGE_METRICS),
        "spotless_ablations": table("Ablations of SLS-mlp", figure_10, (*IMAGE_METRICS, "gaussians")),
        "spotless_clean": table("Against training on clean photos", table_1, ("psnr",)),
        "spotless_arithmetic": Table("Do the means of Fig. 8 add up?", arithmetic, labels),
    }


def protocol_table(run: Run) -> Table:
    rows = run_items(run).rename(columns={"value": "measured"}).sort_values("metric", ascending=False, kind="stable")
    label = f"here, with {run.values['setting']}. LPIPS is given only for the protocols that use VGG"
    return Table("One set of predictions under every protocol", rows, {"measured": label})


def build_tables(records: Records) -> dict[str, Table]:
    (views,), (shapes,), (protocols,) = records["views"], records["shapes"], records["protocols"]
    splat_runs = {role.removeprefix("splats/"): runs for role, runs in records.items() if role.startswith("splats/")}
    evidence = {"views": run_items(views), "shapes": run_items(shapes), "splats": splat_items(splat_runs)}
    settings = views.values["setting"], shapes.values["setting"], splat_setting(splat_runs["3DGS"])
    label = "here, as paired differences. Views: {}. Shapes: {}. Splats: {}. The columns {}".format(
        *settings, INTERVALS
    )
    return {
        **_zero123_tables(views, shapes),
        **_spotless_tables(evidence["splats"], settings[2]),
        "protocols": protocol_table(protocols),
        "verdicts": Table("Claims, in this setting", verdicts(evidence), {"measured": label}),
    }
