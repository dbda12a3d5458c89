"""SpotLessSplats' tables of single scenes, for runs on captures that are named as its scenes are."""

from collections.abc import Mapping, Sequence

import pandas as pd

from viewaudit.audit.own_setting import follows_the_paper
from viewaudit.audit.paper_scenes import plain_name
from viewaudit.audit.published import published_table
from viewaudit.audit.published_tables import joined, measured_label, measured_rows, published_label
from viewaudit.audit.splat_items import capture_name, splat_items, splat_setting
from viewaudit.audit.spotless_plan import CRAB_1, MAIN, RESET_OR_UBP, UNCLUTTERED
from viewaudit.audit.table_files import SPREAD, Table
from viewaudit.runs.store import Run

Runs = Mapping[tuple[str, str], Sequence[Run]]  # by scene and variant

_KEYS = ["scene", "metric", "method"]
# Each table's title, its published tables with their version, and the recipe behind those.
_LAYOUTS = {
    "spotless_masks_by_scene": ("Masking methods on each scene", ("Fig. 8",), "arXiv", "paper"),
    "spotless_main_by_scene": ("The main comparison on each scene", ("Fig. 5", "Fig. 3", "Fig. 6"), "arXiv", "paper"),
    "spotless_released_by_scene": ("The released code's rerun", ("README Fig. 8 rerun",), "official", "released"),
}


def _beside(title: str, tables: Sequence[pd.DataFrame], items: pd.DataFrame, label: str) -> Table:
    cells = pd.concat(tables).query("scene != 'mean'")
    spreads, cells = cells[cells.metric == "psnr_std"].assign(metric="psnr"), cells[cells.metric != "psnr_std"]
    rows = cells[[*_KEYS, "value"]].rename(columns={"value": "published"})
    if len(spreads):
        rows = rows.merge(spreads[[*_KEYS, "value"]].rename(columns={"value": "published" + SPREAD}), how="left")
    names = {plain_name(name): name for name in cells.scene}
    scenes = items.groupby(items.capture.map(lambda name: names.get(plain_name(name), name)), sort=False)
    measured = pd.concat(measured_rows(own, cells.metric.unique().tolist()).assign(scene=name) for name, own in scenes)
    rows = joined(rows, measured, _KEYS)
    return Table(title, rows, {"published": ". ".join(map(published_label, tables)), "measured": label})


def _by_scene(runs: Runs, title: str, sources: Sequence[str], version: str, recipe: str) -> Table | None:
    tables, own = [published_table("SpotLessSplats", name, version) for name in sources], {}
    cells, prefix = pd.concat(tables), "released " * (recipe == "released")
    for method in cells.method.unique():
        found = (run for scene in (MAIN, CRAB_1) for run in runs.get((scene, prefix + method), ()))
        if named := [run for run in found if plain_name(capture_name(run)) in set(cells.scene.map(plain_name))]:
            own[method] = named
    if not own:
        return None
    as_published = all(follows_the_paper(run, recipe) for each in own.values() for run in each)
    return _beside(title, tables, splat_items(own), measured_label(splat_setting(own), as_published))


def _compression(runs: Runs) -> Table | None:
    if not (own := {name: runs[UNCLUTTERED, name] for name in RESET_OR_UBP if (UNCLUTTERED, name) in runs}):
        return None
    reset, pruned = (splat_items({name: each}) for name, each in own.items())
    items = pruned.assign(compression_factor=reset.gaussians / pruned.gaussians, psnr_change=pruned.psnr - reset.psnr)
    table = published_table("SpotLessSplats", "README UBP", "official")
    title = "UBP against opacity reset on scenes without distractors (Fig. 7, which states 2 to 4.5 times)"
    return _beside(title, [table], items, measured_label(splat_setting(own)))


def scene_tables(runs: Runs) -> dict[str, Table]:
    tables = {name: _by_scene(runs, *layout) for name, layout in _LAYOUTS.items()}
    return {name: table for name, table in (tables | {"spotless_compression": _compression(runs)}).items() if table}
