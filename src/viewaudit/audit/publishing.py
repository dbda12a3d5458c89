"""From a profile to its tables: those it computes, and the committed `laptop` ones for what it cannot afford."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from viewaudit.audit import spotless_study, zero123_claims, zero123_tables
from viewaudit.audit.evaluated import EVALUATED, evaluated
from viewaudit.audit.manifest import MANIFEST, Manifest, read_manifest
from viewaudit.audit.spotless_plan import MAIN, STUDIES
from viewaudit.audit.spotless_tables import study_table, verdict_table
from viewaudit.audit.statistics import MIN_UNITS
from viewaudit.audit.table_files import Table, table_texts
from viewaudit.audit.tables import build_tables
from viewaudit.audit.workbook import Workbook
from viewaudit.audit.zero123_plan import FID_OF
from viewaudit.errors import UserError
from viewaudit.files import remove_drafts, to_json, write_together, writing
from viewaudit.runs.store import Run, RunStore, lock

LAPTOP_RECORDS = Path(__file__).with_name("laptop")
COMMITTED = " [committed laptop result]"


@cache
def committed_laptop() -> Manifest:
    return read_manifest(LAPTOP_RECORDS / MANIFEST, RunStore(LAPTOP_RECORDS))


@cache
def _committed_tables() -> dict[str, Table]:
    return build_tables(committed_laptop())


def _marked_as_committed(table: Table) -> Table:
    label = table.labels["measured"].replace("here,", "in the committed laptop runs, not by this notebook,", 1)
    return replace(table, title=table.title + COMMITTED, labels=table.labels | {"measured": label})


def committed_study(name: str) -> Table:
    return _marked_as_committed(study_table(name, committed_laptop().splats))


def study(book: Workbook, name: str) -> Table:
    """The profile's own result if it can run this study, and otherwise the committed one, whose title says so."""
    runs = spotless_study.splats(book, STUDIES[name]) if name in spotless_study.planned_studies(book) else {}
    return study_table(name, runs) if runs else committed_study(name)


def splat_verdicts(book: Workbook) -> Table:
    """The profile's own if it has the seeds for an interval, and otherwise the committed ones."""
    if book.profile.splatting.seeds * spotless_study.capture_counts(book)[MAIN] < MIN_UNITS:
        return _marked_as_committed(verdict_table(committed_laptop().splats, committed_laptop().others))
    return verdict_table(spotless_study.all_splats(book), spotless_study.rival_runs(book))


def _view_runs(book: Workbook, roles: list[str]) -> tuple[dict[str, Run], bool]:
    """The runs by role, and whether they are the profile's own."""
    from viewaudit.audit.zero123_study import EVIDENCE, planned_roles

    if set(roles) <= set(planned_roles(book)):
        return {role: EVIDENCE[role](book) for role in roles}, True
    return committed_laptop().others, False


def _view_table(book: Workbook, roles: list[str], build: Callable[[dict[str, Run]], Table]) -> Table:
    runs, own = _view_runs(book, roles)
    return build(runs) if own else _marked_as_committed(build(runs))


def view_run(book: Workbook, role: str) -> tuple[Run, str]:
    """The profile's own run or the committed one, and what a title must add to say which."""
    runs, own = _view_runs(book, [role])
    return runs[role], "" if own else COMMITTED


def view_study(book: Workbook, role: str) -> Table:
    """As `study`, for Zero-1-to-3: one of its studies by role, or a published table by name."""
    if role in zero123_tables.PUBLISHED:
        views, with_fid = zero123_tables.PUBLISHED[role][2], book.profile.zero123.frechet_network == "inception"
        fids = [own for of, own in {"baselines": "frechet", **FID_OF}.items() if with_fid and of == views]
        return _view_table(book, [views, *fids], partial(zero123_tables.published_beside, role))
    return _view_table(book, [role], lambda runs: zero123_tables.study_table(role, runs[role]))


def view_verdicts(book: Workbook, *claims: str, on: str | None = None) -> Table:
    """Of these claims, or of their part `on` one role: the profile's own if it runs all that they need."""
    chosen = [own for own in zero123_claims.COMPARISONS if own.claim in claims and on in (None, *own.scenes)]
    return _view_table(book, zero123_tables.roles_of(chosen), partial(zero123_tables.verdict_table, comparisons=chosen))


def ablation_trainings(book: Workbook) -> dict[str, Run]:
    """The runs behind `view_study(book, "training")`."""
    from viewaudit.audit import zero123_study, zero123_trainings

    if "training" in zero123_study.planned_roles(book):
        return zero123_trainings.ablations(book)
    runs = committed_laptop().others
    return {role.removeprefix("trainings/"): run for role, run in runs.items() if role.startswith("trainings/")}


def committed_table(name: str) -> Table:
    """By the name that it has in `tables/laptop/`."""
    return _marked_as_committed(_committed_tables()[name])


def _earlier_tables(folder: Path, manifest: Manifest, store: RunStore) -> dict[Path, str]:
    """The files that the folder's present manifest gives, if that is another."""
    with suppress(UserError):
        if (earlier := read_manifest(folder / MANIFEST, store)).text() != manifest.text():
            tables = build_tables(earlier).items()
            return {path: text for name, table in tables for path, text in table_texts(folder / name, table).items()}
    return {}


def write_tables(folder: Path, manifest: Manifest) -> dict[str, Table]:
    tables = build_tables(manifest)
    texts = {folder / MANIFEST: manifest.text(), folder / EVALUATED: to_json(evaluated(manifest))}
    for name, table in tables.items():
        texts |= table_texts(folder / name, table)
    for path in texts:
        remove_drafts(folder, path.name)
    write_together(texts)
    return tables


def splat_manifest(book: Workbook) -> Manifest:
    splats, studies = spotless_study.all_splats(book), spotless_study.planned_studies(book)
    return Manifest(book.profile.name, splats, studies, spotless_study.rival_runs(book))


def whole_manifest(book: Workbook) -> Manifest:
    """Runs whatever is still missing. A cluster gets each run as soon as those that it needs are done."""
    from viewaudit.audit.zero123_study import all_runs

    papers: list[Callable[[Workbook], Any]] = [splat_manifest, all_runs]
    manifest, views = book.store.executor.each(lambda runs_of: runs_of(book), papers)
    return replace(manifest, others=views | manifest.others)


def publish_tables(book: Workbook) -> dict[str, Table]:
    """Run whatever is still missing, then write `tables/<profile>/`."""
    manifest, folder = whole_manifest(book), book.out / "tables" / book.profile.name
    with writing(folder), lock(book.store.folder, "tables"):
        earlier = _earlier_tables(folder, manifest, book.store) if (folder / MANIFEST).exists() else {}
        tables = write_tables(folder, manifest)
        for path, text in earlier.items():  # one that is no longer made would pass for a result of these runs
            if path.stem not in tables and path.is_file() and path.read_bytes() == text.encode():
                path.unlink()
        return tables
