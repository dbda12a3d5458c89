"""SHA-256 of files and folders. Large ones are read once, and not again while none of their files changes."""

import hashlib
import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from platformdirs import user_cache_path

from viewaudit.errors import require_file
from viewaudit.files import visible_entries, visible_files, write_text

REMEMBERED_FROM = 2**22  # bytes
SETTLED_SECONDS = 2  # a file younger than the coarsest file system's clock could change again and keep its times
BATCH, THREADS = 1024, 32  # which mostly wait for a file server
HUGE, TRUSTED_FOR = 10_000, 20  # folders, and a multiple of the time that they took

T = TypeVar("T")
State = tuple[str, os.stat_result]

_listing = threading.Lock()
_recent: dict[str, tuple[float, str]] = {}


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _states(path: Path) -> list[State]:
    files = visible_entries(path) if path.is_dir() else [require_file(path, "input")]
    return [(os.fspath(file), file.stat()) for file in files]


def _read(path: Path) -> str:
    if path.is_dir():
        return hash_json({file.relative_to(path).as_posix(): _read(file) for file in visible_files(path)})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remembered(subject: str, states: Iterable[State], read: Callable[[], str]) -> str:
    state, size, changed, started = hashlib.sha256(os.fsencode(subject)), 0, 0.0, time.time()
    for file, own in states:
        state.update(os.fsencode(f"\0{file} {own.st_ino} {own.st_size} {own.st_mtime_ns} {own.st_ctime_ns}"))
        size, changed = size + own.st_size, max(changed, own.st_ctime, own.st_mtime)
    if size < REMEMBERED_FROM or changed > started - SETTLED_SECONDS:
        return read()
    note = user_cache_path("viewaudit") / "hashes" / state.hexdigest()
    with suppress(OSError, ValueError):
        digest, seal = note.read_text(encoding="ascii").split()
        if seal == hash_json([note.name, digest]):
            return digest
    digest = read()
    with suppress(OSError):  # the home folder may be read-only
        write_text(note, f"{digest} {hash_json([note.name, digest])}")
    return digest


def hash_path(path: Path) -> str:
    """A file's SHA-256, or one over the names and contents of a folder's files."""
    return _remembered(str(path.absolute()), _states(path), lambda: _read(path))


def _on_threads(function: Callable[[Path], T], root: Path, names: Sequence[str]) -> Iterator[T]:
    with ThreadPoolExecutor(THREADS) as pool:
        for start in range(0, len(names), BATCH):
            yield from pool.map(function, (root / name for name in names[start : start + BATCH]))


def hash_subfolders(root: Path, names: Sequence[str]) -> str:
    """Merely listing millions of files can take hours, so a process does not list so many again for a while."""
    subject = f"{root.absolute()} {hash_json(names)}"
    with _listing:
        trusted_until, digest = _recent.get(subject, (0.0, ""))
        if (started := time.monotonic()) >= trusted_until:
            states = chain.from_iterable(_on_threads(_states, root, names))
            digest = _remembered(subject, states, lambda: hash_json(list(_on_threads(_read, root, names))))
            if len(names) >= HUGE:
                _recent[subject] = started + TRUSTED_FOR * (time.monotonic() - started), digest
    return digest
