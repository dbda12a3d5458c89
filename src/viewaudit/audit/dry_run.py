"""What `viewaudit run --dry-run` prints."""

from collections.abc import Iterator

from tabulate import tabulate

from viewaudit.audit import needs
from viewaudit.audit.paper_scenes import BUNDLE, SPLITS
from viewaudit.audit.workbook import Workbook
from viewaudit.audit.workload import workload
from viewaudit.data.datasets import DATASETS
from viewaudit.networks import FOLDER_VARIABLE, GIGABYTES
from viewaudit.sizes import free_space, rough_size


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
            f"- {own.name}, {rough_size(own.gigabytes)}. {own.how_to_get} To go without, {own.otherwise}."
            for own in data
        )
        place = (
            f"Missing from {book.profile.data}. For another folder, pass `-p data DIR`, and fetch with `--data DIR`."
        )
        yield "\n".join([place, *lines])
    if absent := needs.missing_networks(book):
        lines = (f"- {name}, {rough_size(GIGABYTES.get(name))}" for name in absent)
        offline = f"With no internet, run `viewaudit doctor --fetch --to DIR` elsewhere, and set {FOLDER_VARIABLE}=DIR."
        yield "\n".join(["Networks that the run will download first:", *lines, offline])
    if not (data or absent):
        yield "Nothing is missing."


def _runs(book: Workbook) -> Iterator[str]:
    batches = workload(book)
    rows = [(own.runs, own.what, rough_size(own.size / 1e9)) for own in batches]
    total = sum(own.runs for own in batches), "in all", rough_size(sum(own.size for own in batches) / 1e9)
    yield tabulate([*rows, total], ["runs", "", "disk"], intfmt=",")
    yield f"These are for an empty store, and the sizes are rough. {free_space(book.out)}."


def describe_plan(book: Workbook) -> str:
    title = f"The profile {book.profile.name}; parts: {', '.join(book.profile.parts) or 'none'}."
    return "\n\n".join([title, *_scenes(book), *_missing(book), *_runs(book)])
