"""`kernel` is numba's `njit(cache=True)`, with a cache that cannot hand back the wrong code.

numba's own cache looks only at a kernel's file, and misses changes to what it inlines from others. It also numbers its
files through a shared index, so two processes that compile at once can file one's code under the other's types.
The folder is still numba's choice: NUMBA_CACHE_DIR, or else `__pycache__`, or else the user's cache.
"""

import hashlib
import inspect
import os
import pickle
import re
import stat
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize

from viewaudit.files import atomic_write

PACKAGE = Path(__file__).parent
_USER = os.getuid() if hasattr(os, "getuid") else None


def _source_stamp(file: Path) -> bytes:
    """A hash of the file and of all that it imports from this package, however indirectly."""
    sources, waiting = {}, [file]
    while waiting:
        if (path := waiting.pop()) not in sources:
            sources[path] = path.read_bytes()
            for name in re.findall(rb"(?m)^(?:from|import) viewaudit([\w.]*)", sources[path]):
                module = PACKAGE.joinpath(*name.decode().split("."))
                waiting += module.glob("*.py") if module.is_dir() else [module.with_suffix(".py")]
    return hashlib.sha256(b"".join([numba.__version__.encode(), *sorted(sources.values())])).digest()


def _is_trusted(entry: os.stat_result) -> bool:
    """An entry is code, and NUMBA_CACHE_DIR may be shared. So it must be as well guarded as this very file."""
    source = Path(__file__).stat()
    return entry.st_uid in (_USER, source.st_uid) and not entry.st_mode & ~source.st_mode & (
        stat.S_IWGRP | stat.S_IWOTH
    )


class _Entries:
    """One file for each user, signature and processor. It starts with a hash of the stamp and the rest of the file, so
    what is stale or damaged is compiled again.
    """

    def __init__(self, stem: Path, stamp: bytes) -> None:
        self.stem, self.stamp = stem, stamp

    def _path(self, key: Any) -> Path:
        return Path(f"{self.stem}.{hashlib.sha256(repr((_USER, key)).encode()).hexdigest()[:16]}.nbc")

    def _seal(self, code: bytes) -> bytes:
        return hashlib.sha256(self.stamp + code).digest()

    def load(self, key: Any) -> Any:
        try:
            with self._path(key).open("rb") as file:
                stored = file.read() if _is_trusted(os.fstat(file.fileno())) else b""
        except OSError:
            return None
        return pickle.loads(stored[32:]) if stored[:32] == self._seal(stored[32:]) else None

    def save(self, key: Any, compiled: Any) -> None:
        code = serialize.dumps(compiled)
        with suppress(OSError), atomic_write(self._path(key)) as draft:  # a full disk need not stop the run
            draft.touch(0o644)
            draft.write_bytes(self._seal(code) + code)


class _Cache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        stamp = _source_stamp(Path(inspect.getfile(function)))
        self._cache_file = _Entries(Path(self.cache_path, self._impl.filename_base), stamp)


def kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """For functions that Python calls. Those that only kernels call are stored within them, and need just `njit`."""

    def decorate(function: Callable[..., Any]) -> Any:
        compiled = numba.njit(**options)(function)
        try:
            compiled._cache = _Cache(function)
        except RuntimeError:  # numba found no folder to write to
            warnings.warn("Kernels are compiled on every run. Set NUMBA_CACHE_DIR to a writable folder.", stacklevel=1)
        return compiled

    return decorate
