"""SHA-256 of files and folders. Large ones are read once, and not again while none of their files changes."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

from viewaudit.errors import require_file
from viewaudit.files import visible_entries, visible_files, write_text

REMEMBERED_FROM = 2**22  # bytes
SETTLED_SECONDS = 2  # a file younger than the coarsest file system's clock could change again and keep its times
BATCH = 1024

File = Path | os.DirEntry[str]


def hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _files(path: Path) -> Iterable[File]:
    return visible_entries(path) if path.is_dir() else [require_file(path, "input")]


def _read(path: Path) -> str:
    if path.is_dir():
        return hash_json({file.relative_to(path).as_posix(): _read(file) for file in visible_files(path)})
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _remembered(subject: str, files: Iterable[File], read: Callable[[], str]) -> str:
    state, size, changed, started = hashlib.sha256(os.fsencode(subject)), 0, 0.0, time.time()
    for file in files:
        own = file.stat()
        state.update(os.fsencode(f"\0{os.fspath(file)} {own.st_ino} {own.st_size} {own.st_mtime_ns} {own.st_ctime_ns}"))
        size, changed = size + own.st_size, max(changed, own.st_ctime, own.st_mtime)
    if size < REMEMBERED_FROM or changed > started - SETTLED_SECONDS:
        return read()
    note = user_cache_path("viewaudit") / "hashes" / state.hexdigest()
    with suppress(OSError, ValueError):
        return json.loads(note.read_bytes())
    digest = read()
    with suppress(OSError):  # the home folder may be read-only
        write_text(note, json.dumps(digest))
    return digest


def hash_path(path: Path) -> str:
    """A file's SHA-256, or one over the names and contents of a folder's files."""
    return _remembered(str(path.absolute()), _files(path), lambda: _read(path))


def hash_subfolders(root: Path, names: Sequence[str]) -> str:
    def read() -> str:
        with ThreadPoolExecutor() as pool:
            batches = (names[start : start + BATCH] for start in range(0, len(names), BATCH))
            return hash_json([own for batch in batches for own in pool.map(_read, (root / name for name in batch))])

    return _remembered(f"{root.absolute()} {names}", (file for name in names for file in _files(root / name)), read)
