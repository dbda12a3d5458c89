"""Run one paper's laptop studies in a folder, then keep their records in the package and write the tables.

Usage: python scripts/keep_laptop.py zero123|spotless FOLDER
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

from viewaudit.audit.manifest import MANIFEST, Manifest
from viewaudit.audit.publishing import LAPTOP_RECORDS, committed_laptop, splat_manifest, write_tables
from viewaudit.audit.workbook import open_workbook
from viewaudit.audit.zero123_study import all_runs
from viewaudit.runs.store import RECORD

TABLES = Path(__file__).parents[1] / "tables" / "laptop"


def keep(manifest: Manifest) -> None:
    records = {name: (run.folder / RECORD).read_bytes() for name, run in manifest.runs.items()}
    for folder in (LAPTOP_RECORDS, TABLES):
        shutil.rmtree(folder, ignore_errors=True)
    for name, record in records.items():
        (LAPTOP_RECORDS / name).mkdir(parents=True)
        (LAPTOP_RECORDS / name / RECORD).write_bytes(record)
    manifest.write(LAPTOP_RECORDS / MANIFEST)
    write_tables(TABLES, manifest)


if __name__ == "__main__":
    paper, folder = sys.argv[1:]
    book, kept = open_workbook("laptop", folder), committed_laptop()
    manifests = {
        "zero123": lambda: replace(kept, others=all_runs(book)),
        "spotless": lambda: replace(splat_manifest(book), others=kept.others),
    }
    keep(manifests[paper]())
