"""What `viewaudit run --dry-run` prints."""

import shutil
from collections.abc import Iterator

from tabulate import tabulate

from viewaudit.audit import needs
from viewaudit.audit.paper_scenes import BUNDLE, SPLITS
from viewaudit.audit.workbook import Workbook
from viewaudit.audit.workload import workload
from viewaudit.data.datasets import DATASETS
from viewaudit.networks import FOLDER_VARIABLE, GIGABYTES, absence


def _size(gigabytes: float | None) -> str:
    if gigabytes is None:
        return "size unknown"
    return f"about {gigabytes:,.{int(gigabytes < 10)}f} GB" if gigabytes >= 1 else f"about {1000 * gigabytes:.0f} MB"


def _scenes(book: Workbook) -> Iterator[str]:
    if not (scenes := needs.listed_scenes(book)):
        return
    found, kinds, factor = needs.found_sources(book), needs.feature_kinds(book), book.profile.splatting.factor
    folders = {key: own.files.folder.relative_to(book.profile.data or "") for key, own in found.items()}
    rows = [
        (own.name, own.factor or factor, SPLITS[own.dataset], kinds.get(key), folders.get(key, "missing"))
        for key, own in scenes.items()
    ]
    yield tabulate(rows, ["scene", "factor", "split", "features", "folder"], disable_numparse=True)
    if any(key not in found for key in kinds):
        yield f"{DATASETS[BUNDLE].title}: {DATASETS[BUNDLE].how_to_get}"


def _missing(book: Workbook) -> Iterator[str]:
    if data := needs.missing_data(book):
        lines = (
            f"- {own.name}, {_size(own.gigabytes)}. {own.how_to_get} To go without, {own.otherwise}." for own in data
        )
        place = (
            f"Missing from {book.profile.data}. For another folder, pass `-p data DIR`, and fetch with `--data DIR`."
        )
        yield "\n".join([place, *lines])
    if absent := dict.fromkeys(own.name for find in needs.network_finders(book) if (own := absence(find))):
        lines = (f"- {name}, {_size(GIGABYTES.get(name))}" for name in absent)
        offline = f"With no internet, copy each one's files to FOLDER/<its name>/, and set {FOLDER_VARIABLE}=FOLDER."
        yield "\n".join(["Networks that the run will download first:", *lines, offline])
    if not (data or absent):
        yield "Nothing is missing."


def _runs(book: Workbook) -> Iterator[str]:
    batches = workload(book)
    rows = [(own.runs, own.what, _size(own.size / 1e9)) for own in batches]
    total = sum(own.runs for own in batches), "in all", _size(sum(own.size for own in batches) / 1e9)
    yield tabulate([*rows, total], ["runs", "", "disk"], intfmt=",")
    existing = next(folder for folder in (book.out.absolute(), *book.out.absolute().parents) if folder.exists())
    yield (
        f"These are for an empty store, and the sizes are rough. {shutil.disk_usage(existing).free / 1e9:,.0f} GB is "
        f"free in {existing}."
    )


def describe_plan(book: Workbook) -> str:
    title = f"The profile {book.profile.name}; parts: {', '.join(book.profile.parts) or 'none'}."
    return "\n\n".join([title, *_scenes(book), *_missing(book), *_runs(book)])
