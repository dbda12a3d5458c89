"""What `viewaudit run --dry-run` prints."""

import shutil
from collections.abc import Iterator

from tabulate import tabulate

from viewaudit.audit import needs
from viewaudit.audit.paper_scenes import BUNDLE, SPLITS
from viewaudit.audit.workbook import Workbook
from viewaudit.audit.workload import workload
from viewaudit.data.datasets import DATASETS
from viewaudit.networks import GIGABYTES, absence


def _size(gigabytes: float | None) -> str:
    return "size unknown" if gigabytes is None else f"about {gigabytes:,.{0 if gigabytes >= 10 else 2}f} GB"


def _scenes(book: Workbook) -> Iterator[str]:
    if not (scenes := needs.listed_scenes(book)):
        return
    found, kinds, factor = needs.found_sources(book), needs.feature_kinds(book), book.profile.splatting.factor
    rows = [
        (own.name, factor or own.factor, SPLITS[own.dataset], kinds.get(key, ""))
        + (found[key].files.folder.relative_to(book.profile.data or "") if key in found else "missing",)
        for key, own in scenes.items()
    ]
    yield tabulate(rows, ["scene", "factor", "split", "features", "folder"], disable_numparse=True)
    if any(key not in found for key in kinds):
        yield f"{DATASETS[BUNDLE].title}: {DATASETS[BUNDLE].how_to_get}"


def _missing(book: Workbook) -> Iterator[str]:
    if data := needs.missing_data(book):
        lines = (f"- {own.name}, {_size(own.gigabytes)}. {own.remedy}" for own in data)
        place = f"Missing from {book.profile.data}. For another folder, give `-p data DIR` here and `--data DIR` there."
        yield "\n".join([place, *lines])
    absent = {own.name: own for find in needs.network_finders(book) if (own := absence(find))}
    if absent:
        lines = (f"- {name}, {_size(GIGABYTES.get(name))}. Offline: {own.remedy}" for name, own in absent.items())
        yield "\n".join(["Networks that the run will download first:", *lines])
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
