"""The manifest: which run records a profile's tables are made from."""

import json
from pathlib import Path

from viewaudit.audit.table_files import Table, write_table
from viewaudit.audit.tables import Records, build_tables
from viewaudit.audit.workbook import Workbook
from viewaudit.files import to_json, write_text
from viewaudit.runs.store import RunStore

MANIFEST = "manifest.json"


def read_manifest(path: Path, store: RunStore) -> Records:
    """Needs only the records, not their artefacts or the code that made them."""
    roles = json.loads(path.read_text(encoding="utf-8"))["runs"]
    return {role: [store.read(name) for name in names] for role, names in roles.items()}


def publish_tables(book: Workbook) -> dict[str, Table]:
    """Run whatever is still missing, then write `tables/<profile>/`."""
    from viewaudit.audit import spotless_study, zero123_study

    records = {
        "views": [zero123_study.views(book)],
        "shapes": [zero123_study.shapes(book)],
        "protocols": [zero123_study.rescored_views(book)],
        **{f"splats/{name}": runs for name, runs in spotless_study.splats(book).items()},
    }
    folder, tables = book.out / "tables" / book.profile.name, build_tables(records)
    for name, table in tables.items():
        write_table(folder / name, table)
    names = {role: [run.name for run in runs] for role, runs in records.items()}
    write_text(folder / MANIFEST, to_json({"format": 1, "profile": book.profile.name, "runs": names}))
    return tables
