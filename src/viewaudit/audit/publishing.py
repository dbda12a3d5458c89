"""From a profile to its tables: those it computes, and the committed `laptop` ones for what it cannot afford."""

from dataclasses import replace
from functools import cache
from pathlib import Path

from viewaudit.audit import spotless_study
from viewaudit.audit.manifest import MANIFEST, Manifest, read_manifest
from viewaudit.audit.spotless_plan import STUDIES
from viewaudit.audit.spotless_tables import study_table, verdict_table
from viewaudit.audit.statistics import MIN_UNITS
from viewaudit.audit.table_files import Table, write_table
from viewaudit.audit.tables import build_tables
from viewaudit.audit.workbook import Workbook
from viewaudit.runs.store import RunStore

LAPTOP_RECORDS = Path(__file__).with_name("laptop")


@cache
def committed_laptop() -> Manifest:
    return read_manifest(LAPTOP_RECORDS / MANIFEST, RunStore(LAPTOP_RECORDS))


def _marked_as_committed(table: Table) -> Table:
    label = table.labels["measured"].replace("here,", "in the committed laptop runs, not by this notebook,", 1)
    return replace(table, title=f"{table.title} [committed laptop result]", labels={"measured": label})


def committed_study(name: str) -> Table:
    return _marked_as_committed(study_table(name, committed_laptop().splats))


def committed_verdicts() -> Table:
    return _marked_as_committed(verdict_table(committed_laptop().splats))


def study(book: Workbook, name: str) -> Table:
    """The profile's own result if it can run this study, and otherwise the committed one, whose title says so."""
    runs = spotless_study.splats(book, STUDIES[name]) if name in spotless_study.planned_studies(book) else {}
    return study_table(name, runs) if runs else committed_study(name)


def splat_verdicts(book: Workbook) -> Table:
    """The profile's own if it has the seeds for an interval, and otherwise the committed ones."""
    sizes = book.profile.splatting
    if sizes.seeds * (len(sizes.captures) or sizes.scenes) < MIN_UNITS:
        return committed_verdicts()
    return verdict_table(spotless_study.all_splats(book))


def write_tables(folder: Path, manifest: Manifest) -> dict[str, Table]:
    tables = build_tables(manifest)
    for name, table in tables.items():
        write_table(folder / name, table)
    manifest.write(folder / MANIFEST)
    return tables


def splat_manifest(book: Workbook) -> Manifest:
    return Manifest(book.profile.name, spotless_study.all_splats(book), spotless_study.planned_studies(book), {})


def publish_tables(book: Workbook) -> dict[str, Table]:
    """Run whatever is still missing, then write `tables/<profile>/`."""
    from viewaudit.audit import zero123_study

    others = {
        "views": zero123_study.views(book),
        "shapes": zero123_study.shapes(book),
        "protocols": zero123_study.rescored_views(book),
    }
    return write_tables(book.out / "tables" / book.profile.name, replace(splat_manifest(book), others=others))
