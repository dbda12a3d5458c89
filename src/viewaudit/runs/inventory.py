"""What a store holds, and removing what is not needed. Only files that the store can prove its own are removed."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from filelock import Timeout

from viewaudit.errors import UserError
from viewaudit.files import remove
from viewaudit.runs.manifests import MANIFEST, RUN_NAME, read_stored_manifest
from viewaudit.runs.store import DONE, LOCKS, RECORD, DamagedRunError, Run, RunStore, lock, work_folder

FINISHED, UNFINISHED, RUNNING, DAMAGED = "finished", "unfinished", "running", "damaged"
EMPTIED, NEWER = "artefacts removed", "newer format"
_TRASH = ".removed"


@dataclass(frozen=True)
class Entry:
    name: str
    state: str
    date: str
    size: int  # bytes
    tables: list[str]  # the profiles whose manifests list it, or a run that read its artefacts
    run: Run | None  # if its record is sound


def size_of(path: Path | str) -> int:
    """Links count as nothing, and so does what a running process has just moved."""
    with suppress(FileNotFoundError):
        if os.path.islink(path):  # noqa: PTH114  (Path objects would take most of the time)
            return 0
        try:
            return sum(size_of(entry.path) for entry in os.scandir(path))
        except NotADirectoryError:
            return os.lstat(path).st_size
    return 0


@contextmanager
def _if_idle(folder: Path, name: str) -> Iterator[bool]:
    """Whether no process is working on the run. None can start to within the block."""
    try:
        held = lock(folder, name).acquire(timeout=0)
    except Timeout:
        yield False
    else:
        with held:
            yield True


def _is_running(folder: Path, name: str) -> bool:
    with suppress(PermissionError):  # a store that we may only read
        if (folder / LOCKS / name).exists():
            with _if_idle(folder, name) as idle:
                return not idle
    return False


def _stored_state(store: RunStore, name: str, verify: bool) -> tuple[str, Run | None]:
    try:
        run = store.read(name)
    except UserError as error:
        return DAMAGED if isinstance(error, DamagedRunError) else NEWER, None
    present = [(run.folder / own).exists() for own in run.record["artefacts"]]
    if all(present):
        return DAMAGED if verify and not run.is_whole() else FINISHED, run
    return DAMAGED if any(present) else EMPTIED, run


def _entry(store: RunStore, name: str, tables: list[str], verify: bool) -> Entry:
    final, work = store.folder / name, work_folder(store.folder, name)
    state, run = _stored_state(store, name, verify)
    changed = datetime.now(UTC)
    with suppress(FileNotFoundError):
        changed = datetime.fromtimestamp((work if work.is_dir() else final).stat().st_mtime, UTC)
    if work.is_dir():
        state = RUNNING if _is_running(store.folder, name) else state if state in (FINISHED, NEWER) else UNFINISHED
    recorded = run.record["finished"] if run and state not in (RUNNING, UNFINISHED) else None
    date = recorded or changed.isoformat(timespec="seconds")
    return Entry(name, state, date, size_of(final) + size_of(work), tables, run)


def _with_inputs_marked(entries: list[Entry]) -> Iterator[Entry]:
    """A configuration names its input files by their hashes, and some are other runs' artefacts."""
    readers = defaultdict(set)
    for entry in entries:
        for digest in re.findall(r"[0-9a-f]{64}", json.dumps(entry.run.config)) if entry.run else ():
            readers[digest].update(entry.tables)
    for entry in entries:
        digests = entry.run.record["artefacts"].values() if entry.run else ()
        yield replace(entry, tables=sorted(set(entry.tables).union(*(readers[own] for own in digests))))


def list_runs(out: Path, verify: bool = False) -> list[Entry]:
    """Oldest first. Records are always checked, but artefacts are read only to `verify` them."""
    store, users = RunStore(out / "results"), defaultdict(set)
    for path in out.glob(f"tables/*/{MANIFEST}"):
        for names in read_stored_manifest(path)["runs"].values():
            for name in names:
                users[name].add(path.parent.name)
    found = {
        path.name.removeprefix(".")
        for path in store.folder.glob("*")
        if RUN_NAME.fullmatch(path.name.removeprefix("."))
        and path.is_dir()
        and (store.folder / LOCKS / path.name[1:] if path.name.startswith(".") else path / RECORD).exists()
    }
    entries = [_entry(store, name, sorted(users[name]), verify) for name in found]
    return sorted(_with_inputs_marked(entries), key=lambda entry: (entry.date, entry.name))


def removable(out: Path, entry: Entry, unused: bool, artefacts_only: bool) -> list[Path]:
    """An artefact that differs from its record may hold the user's work, so it stays, and the record with it."""
    work, run = work_folder(out.absolute() / "results", entry.name), entry.run
    if entry.state in (RUNNING, NEWER):
        return []
    paths = [work] if work.is_dir() and not (artefacts_only or (work / DONE).exists()) else []
    if run and not run.folder.is_symlink() and (artefacts_only or (unused and not entry.tables)):
        present = [name for name in run.record["artefacts"] if (run.folder / name).exists()]
        ours = [run.folder / name for name in present if run.is_unaltered(name)]
        paths += ours + [run.folder / RECORD] * (len(ours) == len(present) and not artefacts_only)
    return paths


def discard(out: Path, name: str, paths: list[Path]) -> bool:
    """False if the run has started meanwhile. Each path is renamed first, so that a kill leaves no half of one."""
    folder = out / "results"
    with _if_idle(folder, name) as idle, lock(folder, _TRASH):
        if idle:
            for path in paths:
                remove(folder / _TRASH)
                with suppress(FileNotFoundError):
                    path.replace(folder / _TRASH)
            remove(folder / _TRASH)
            with suppress(OSError):  # it may hold the record, or the user's files
                (folder / name).rmdir()
        return idle
