"""The Zero-1-to-3 tables: pure functions of run records."""

from collections.abc import Mapping, Sequence

import pandas as pd

from viewaudit.audit import zero123_plan as plan
from viewaudit.audit.claims import NOT_RUN, Comparison, verdict_rows
from viewaudit.audit.method_names import STANDARD
from viewaudit.audit.published import published_table
from viewaudit.audit.published_tables import IMAGE_METRICS, INTERVALS, SHAPE_METRICS, beside, measured_rows
from viewaudit.audit.statistics import run_items
from viewaudit.audit.table_files import RUNS, Table
from viewaudit.audit.zero123_claims import COMPARISONS
from viewaudit.runs.store import Run

Runs = Mapping[str, Run]  # by role

# The title and metrics of each role that has no published table.
LAYOUTS = {
    "views": ("Novel views beside their controls", (*IMAGE_METRICS, "retrieved")),
    "sampling": ("Guidance, and the unconditional token", IMAGE_METRICS),
    "hidden": ("Disagreement between seeds, against error", ("disagreement", "error", "correlation")),
    "loop": ("PSNR after so many degrees of a loop", tuple(f"psnr_{turn}" for turn in range(45, 361, 45))),
    "thresholds": ("The same fields under different export rules", (*SHAPE_METRICS, "thin")),
    "regularisers": ("Depth smoothness and near-view consistency", SHAPE_METRICS),
    "next-photo": ("Shapes from a second photo", SHAPE_METRICS),
    "training": ("Training data, pre-training and conditioning", IMAGE_METRICS),
}
# The title, published table, role and metrics of the other five.
PUBLISHED = {
    "zero123_views": ("Novel views of single objects", ("Table 1",), "baselines", IMAGE_METRICS),
    "zero123_shapes": ("Shapes of single objects", ("Table 3",), "shapes", SHAPE_METRICS),
    "zero123_scene_views": ("Novel views of cluttered scenes", ("Table 2",), "scene-views", IMAGE_METRICS),
    "zero123_scene_shapes": ("Shapes of cluttered scenes", ("Table 4",), "scene-shapes", SHAPE_METRICS),
    "zero123_data_scale": ("Training data and pre-training", ("Table 3", "ICCV"), "training", ("psnr",)),
}
_PUBLISHED_SIZES = {
    f"Zero-1-to-3 ({size})": name
    for size, name in zip(
        ("800 objects", "8K objects", "80K objects", "800K objects", "800K objects; from scratch"),
        (*plan.DATA_SIZES, plan.SCRATCH),
        strict=True,
    )
}


def export_choices(sweep: pd.DataFrame) -> pd.DataFrame:
    """The named rules' rows, then for each object the swept rule with the best IoU on the others, and on itself."""
    swept, rule = sweep[sweep.method == plan.SWEPT], ["threshold", "smoothing", "erosion"]
    on_others = swept.groupby(rule).iou.transform("sum") - swept.iou
    criteria = {plan.OTHERS_EXPORT: on_others} if swept.unit.nunique() > 1 else {}
    best = [
        swept.loc[criterion.groupby(swept.unit, sort=False).idxmax()].assign(method=name)
        for name, criterion in (criteria | {plan.ORACLE: swept.iou}).items()
    ]
    return pd.concat([sweep[sweep.method != plan.SWEPT], *best])


def role_items(role: str, run: Run) -> pd.DataFrame:
    items = run_items(run)
    items = items.astype(dict.fromkeys(items.columns.drop(["method", "unit"]), float))
    return export_choices(items) if role == "thresholds" else items


def study_table(role: str, run: Run) -> Table:
    title, metrics = LAYOUTS[role]
    items = role_items(role, run)
    rows = measured_rows(items, [metric for metric in metrics if metric in items])
    return Table(title, rows, {"measured": f"here, with {run.values['setting']}. The columns {INTERVALS}"})


def _fids(role: str, runs: Runs) -> pd.DataFrame | None:
    """Table 1's are the standard row of the study of Fréchet distances."""
    if role == "baselines" and "frechet" in runs and runs["frechet"].config["network"] == "inception":
        return run_items(runs["frechet"]).query(f"hypothesis == {STANDARD!r}")
    return run_items(runs[name]) if (name := plan.FID_OF.get(role, "")) in runs else None


def published_beside(name: str, runs: Runs) -> Table:
    title, source, role, metrics = PUBLISHED[name]
    cells = published_table("Zero-1-to-3", *source)
    if role == "training":
        cells = cells.replace({"method": _PUBLISHED_SIZES}).assign(dataset="GSO, where all objects are 800K")
    if role not in runs:
        return beside(title, cells, None, (), "not run: zero123.studies leaves it out, or the data has no meshes")
    items = role_items(role, runs[role])
    items, setting = items[~items.method.isin(plan.CONDITIONING)], runs[role].values["setting"]
    if (fids := _fids(role, runs)) is not None:
        fids = fids[fids.method.isin(items.method)]
        items = pd.concat([items, pd.DataFrame({"method": fids.method, "unit": "all", "fid": fids.distance})])
        metrics, setting = (*metrics, "fid"), f"{setting}, and FID over {fids.n.iloc[0]} views under torchmetrics-old"
    return beside(title, cells, items, metrics, setting)


def _with_baselines(runs: Runs) -> Runs:
    """Earlier releases scored their one baseline beside the controls."""
    return {"baselines": runs["views"], **runs} if "views" in runs else runs


def roles_of(comparisons: Sequence[Comparison]) -> list[str]:
    return list(dict.fromkeys(role for own in comparisons for role in own.scenes))


def verdict_table(runs: Runs, comparisons: Sequence[Comparison] = COMPARISONS) -> Table:
    runs = _with_baselines(runs)
    used = {role: runs[role] for role in roles_of(comparisons) if role in runs}
    by_object = [
        role_items(role, run)
        .groupby(["method", "unit"], sort=False, as_index=False)
        .mean()
        .assign(scene=role, **{RUNS: run.name})
        for role, run in used.items()
    ]
    items = pd.concat(by_object or [pd.DataFrame(columns=["scene", "method", "unit"])]).assign(
        position=lambda own: own.unit
    )
    rows = verdict_rows(comparisons, items)
    settings = " ".join(f"On {role}: {run.values['setting']}." for role, run in used.items())
    label = f"here, as differences paired by object, or Welch's between objects and scenes. {settings}"
    if (rows.verdict == NOT_RUN).any():
        label += " A comparison that was not run needs its study in zero123.studies, objects that it applies to, "
        label += "or Point-E's or MCC's files."
    return Table("Zero-1-to-3's claims, in this setting", rows, {"measured": f"{label} The columns {INTERVALS}"})


def zero123_tables(runs: Runs) -> dict[str, Table]:
    runs = _with_baselines(runs)
    return {
        **{name: published_beside(name, runs) for name in PUBLISHED},
        **{f"zero123_study_{role}": study_table(role, runs[role]) for role in LAYOUTS if role in runs},
        "verdicts": verdict_table(runs),
    }
