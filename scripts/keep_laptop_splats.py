"""Run the laptop profile's splatting studies in a folder, then keep their records in the package and write the tables.

Usage: python scripts/keep_laptop_splats.py FOLDER
"""

import shutil
import sys
from pathlib import Path

from viewaudit.audit.manifest import MANIFEST, Manifest
from viewaudit.audit.publishing import splat_manifest, write_tables
from viewaudit.audit.workbook import open_workbook
from viewaudit.runs.store import RECORD

ROOT = Path(__file__).parents[1]


def keep(manifest: Manifest) -> None:
    records, tables = ROOT / "src" / "viewaudit" / "audit" / "laptop", ROOT / "tables" / "laptop"
    for folder in (records, tables):
        shutil.rmtree(folder, ignore_errors=True)
    for run in (run for runs in manifest.splats.values() for run in runs):
        (records / run.name).mkdir(parents=True, exist_ok=True)
        shutil.copyfile(run.folder / RECORD, records / run.name / RECORD)
    manifest.write(records / MANIFEST)
    write_tables(tables, manifest)


if __name__ == "__main__":
    (folder,) = sys.argv[1:]
    keep(splat_manifest(open_workbook("laptop", folder)))
