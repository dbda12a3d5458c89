"""All of a profile's tables: pure functions of run records."""

import pandas as pd

from viewaudit.audit.claims import verdicts
from viewaudit.audit.manifest import Manifest
from viewaudit.audit.published import published_table
from viewaudit.audit.published_tables import IMAGE_METRICS, INTERVALS, SHAPE_METRICS, beside
from viewaudit.audit.spotless_tables import spotless_tables
from viewaudit.audit.statistics import run_items
from viewaudit.audit.table_files import Table
from viewaudit.runs.store import Run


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


def protocol_table(run: Run) -> Table:
    rows = run_items(run).rename(columns={"value": "measured"}).sort_values("metric", ascending=False, kind="stable")
    label = f"here, with {run.values['setting']}. LPIPS is given only for the protocols that use VGG"
    return Table("One set of predictions under every protocol", rows, {"measured": label})


def build_tables(manifest: Manifest) -> dict[str, Table]:
    """A manifest may hold SpotLessSplats' runs alone."""
    tables = spotless_tables(manifest.splats, manifest.studies)
    if not manifest.others:
        return tables
    views, shapes, protocols = (manifest.others[role] for role in ("views", "shapes", "protocols"))
    label = "here, as paired differences. Views: {}. Shapes: {}. The columns {}".format(
        views.values["setting"], shapes.values["setting"], INTERVALS
    )
    claims = verdicts({"views": run_items(views), "shapes": run_items(shapes)})
    return {
        **_zero123_tables(views, shapes),
        **tables,
        "protocols": protocol_table(protocols),
        "verdicts": Table("Zero-1-to-3's claims, in this setting", claims, {"measured": label}),
    }
