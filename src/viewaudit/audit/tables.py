"""All of a profile's tables: pure functions of run records."""

from viewaudit.audit.manifest import Manifest
from viewaudit.audit.spotless_tables import spotless_tables
from viewaudit.audit.statistics import run_items
from viewaudit.audit.table_files import Table
from viewaudit.audit.zero123_tables import zero123_tables
from viewaudit.runs.store import Run


def protocol_table(run: Run) -> Table:
    rows = run_items(run).rename(columns={"value": "measured"}).sort_values("metric", ascending=False, kind="stable")
    label = f"here, with {run.values['setting']}. LPIPS is given only for the protocols that use VGG"
    return Table("One set of predictions under every protocol", rows, {"measured": label})


def build_tables(manifest: Manifest) -> dict[str, Table]:
    """A manifest may hold SpotLessSplats' runs alone."""
    tables = spotless_tables(manifest.splats, manifest.studies)
    if not manifest.others:
        return tables
    return {**zero123_tables(manifest.others), **tables, "protocols": protocol_table(manifest.others["protocols"])}
