"""The SpotLessSplats tables: pure functions of run records."""

from collections.abc import Mapping, Sequence
from functools import partial

import pandas as pd

from viewaudit.audit.claims import verdict_rows
from viewaudit.audit.own_setting import in_own_setting, published_gap
from viewaudit.audit.paper_scenes import FIRST_SCENES, SCENES
from viewaudit.audit.published import published_table
from viewaudit.audit.published_tables import IMAGE_METRICS, INTERVALS, beside
from viewaudit.audit.rival_items import rival_items
from viewaudit.audit.scene_tables import Runs, scene_tables
from viewaudit.audit.splat_items import capture_name, on_shared_captures, splat_items, splat_setting
from viewaudit.audit.spotless_claims import COMPARISONS, on_mipnerf360
from viewaudit.audit.spotless_plan import FIGURE_8, FULL, LEVELS, MAIN, STUDIES, UNCLUTTERED
from viewaudit.audit.table_files import SPREAD, Table
from viewaudit.runs.store import Run

_QUALITY = *IMAGE_METRICS, "gaussians", "seconds"
_USUAL = *_QUALITY, "mask_precision", "mask_recall", "leakage"
# Each study's title and columns.
LAYOUTS = {
    "masks": ("Masking methods", (*_USUAL, "mask_iou")),
    "clean": ("Against training on clean photos (Table 1)", _USUAL),
    "ablations": ("Taking each adaptation away (Fig. 10)", _USUAL),
    "occlusion": ("Masking methods at three levels of occlusion (Fig. 8)", (*_USUAL, "mask_iou")),
    "camouflage": ("Distractors of the background's colour", (*_USUAL, "mask_iou")),
    "drift": ("Exposure and white balance that drift", (*_USUAL, "absorbed")),
    "design": ("Classifier, Lipschitz term and clusters (Fig. 9)", (*_USUAL, "mask_shadow")),
    "unablated": ("Parts that the paper never takes away", (*_USUAL, "absorbed")),
    "pruning": ("Pruning harder: the paper's rule (image), the released code's (loss) and ours (opacity)", _USUAL),
    "compression": ("UBP on clean photos (Fig. 7)", _QUALITY),
    "twins": (
        "Limit 1: the share masked of a static orange",
        ("psnr", "mask_near_twin", "mask_far_twin", "mask_static"),
    ),
    "thin": ("Limit 2: balloons on strings", ("psnr", "mask_solid", "mask_thin", "leakage_solid", "leakage_thin")),
    "rare": ("Limit 3: strong pruning, where few photos look", ("psnr_common", "psnr_rare", "gaussians")),
    "faint": (
        "Shadows and transparent distractors",
        ("psnr", *(f"{score}_{kind}" for score in ("mask", "leakage") for kind in ("solid", "transparent", "shadow"))),
    ),
    "recipes": ("The paper's recipe, the released code's and ours", _USUAL),
    "crowded": ("Crowded scenes, where a fixed quantile is too small", (*_USUAL, "mask_share")),
    "crab1": ("Crab (1), whose test cameras repeat the training ones (Fig. 5)", _QUALITY),
    "mipnerf360": ("UBP on MipNeRF360 (Fig. 7)", _QUALITY),
}


def spread_table(title: str, wanted: Sequence[str], runs: Runs) -> Table:
    """One row for each capture and variant, with its mean and standard deviation over seeds."""
    items = splat_items(runs)
    columns = [column for column in wanted if column in items and items[column].notna().any()]
    groups = items.groupby(["capture", "method"], sort=False)[columns]
    rows = groups.mean().join(groups.std().add_suffix(SPREAD)).reset_index()
    order = (
        ["capture"] * (items.capture.nunique() > 1) + ["method"] + [c + end for c in columns for end in ("", SPREAD)]
    )
    label = f"here, as mean and standard deviation over seeds, with {splat_setting(runs)}"
    return Table(title, rows[order], {"measured": label})


def study_table(study: str, runs: Runs) -> Table:
    return spread_table(
        *LAYOUTS[study], on_shared_captures({pair: runs[pair] for pair in STUDIES[study] if pair in runs})
    )


def _beside_published(runs: Runs) -> dict[str, Table]:
    figure_8, figure_10, table_1 = (
        published_table("SpotLessSplats", name) for name in ("Fig. 8", "Fig. 10", "Table 1")
    )
    table_1 = table_1.replace({"method": {"SLS-mlp (UBP setting not stated)": "SLS-mlp"}})
    table_1 = table_1.assign(dataset="RobustNeRF's Crab (2), without saying whether SLS-mlp has UBP")
    figure_8 = figure_8[figure_8.scene == "mean"]

    def table(title: str, cells: pd.DataFrame, scenes: Sequence[str], metrics: Sequence[str], study: str) -> Table:
        own = on_shared_captures(
            {pair: runs[pair] for pair in runs if pair[0] in scenes and pair[1] in set(cells.method)}
        )
        if not own:
            return beside(title, cells, None, (), "not run: splatting.studies leaves it out")
        names = [scene.name for scene in SCENES[MAIN][: FIRST_SCENES.get(study)]]
        if all(set(names) < set(map(capture_name, each)) for each in own.values()):  # more scenes than the table's
            own = {pair: [run for run in each if capture_name(run) in names] for pair, each in own.items()}
        as_published = all(in_own_setting(each, names) for each in own.values())
        return beside(title, cells, splat_items(own), metrics, splat_setting(own), as_published)

    levels = [level for level in LEVELS if all((level, name) in runs for name in FIGURE_8)] or [MAIN]
    return {
        "spotless_masks": table("Masking methods, mean over scenes", figure_8, levels, IMAGE_METRICS, "masks"),
        "spotless_ablations": table(
            "Ablations of SLS-mlp", figure_10, [MAIN], (*IMAGE_METRICS, "gaussians"), "ablations"
        ),
        "spotless_clean": table("Against training on clean photos", table_1, [MAIN], ("psnr",), "clean"),
    }


def verdict_table(runs: Runs, others: Mapping[str, Run]) -> Table:
    """`others` are by role, and may hold rivals' scores."""
    items = pd.concat([splat_items(runs), rival_items(runs, others)])
    comparisons = map(on_mipnerf360, COMPARISONS) if UNCLUTTERED in set(items.scene) else COMPARISONS
    rows = verdict_rows(comparisons, items, partial(published_gap, runs))
    label = f"here, as paired differences, with {splat_setting(runs)}. The columns {INTERVALS}"
    return Table("SpotLessSplats' claims, in this setting", rows, {"measured": label})


def _rival_tables(runs: Runs, others: Mapping[str, Run]) -> dict[str, Table]:
    if (items := rival_items(runs, others)).empty:
        return {}
    label = f"here, from each rival's files, and for ours with {splat_setting({FULL: runs[MAIN, FULL]})}"
    rows = items[["capture", "method", *IMAGE_METRICS]].sort_values("capture", kind="stable")
    return {"spotless_rivals": Table("Against other methods' renders (Figs. 5 and 6)", rows, {"measured": label})}


def spotless_tables(runs: Runs, studies: Sequence[str], others: Mapping[str, Run]) -> dict[str, Table]:
    measured = [study for study in studies if any(pair in runs for pair in STUDIES[study])]
    return {
        **_beside_published(runs),
        **scene_tables(runs),
        **{f"spotless_study_{study}": study_table(study, runs) for study in measured},
        **_rival_tables(runs, others),
        "spotless_verdicts": verdict_table(runs, others),
    }
