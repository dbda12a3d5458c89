"""The state of an unfinished training, saved now and then."""

import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from viewaudit.files import RESUME, DamagedStateError, atomic_write, remove_drafts, visible_files

_SEALED = 0x2144DF1C  # the CRC-32 of any bytes that end with their own CRC-32


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            checksum = zlib.crc32(block, checksum)
    return checksum


def _is_sound(path: Path) -> bool:
    """torch would load a flipped bit. States from before 0.6 have no checksum: they end where their zip does."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 22, 0))
        return file.read(4) == b"PK\x05\x06" or _checksum(path) == _SEALED


class ResumeFile:
    """With no path, nothing is loaded or saved. In a run's folder, it vouches for the artefacts written so far."""

    def __init__(self, path: Path | None, every_seconds: float = 30.0) -> None:
        self.path = path
        self.every_seconds = every_seconds
        self.due = time.monotonic() + every_seconds
        self._ahead: dict[str, int] = {}  # the times of files that are newer than the state, and will be written again

    def _artefacts(self) -> dict[str, Path]:
        if self.path is None or self.path.name != RESUME:
            return {}
        return {file.relative_to(self.path.parent).as_posix(): file for file in visible_files(self.path.parent)}

    def load(self, device: torch.device, mapped: bool = False) -> dict[str, Any] | None:
        """`mapped` tensors on the CPU take no memory of their own, and hold on to the file."""
        if self.path is None or not self.path.exists():
            return None
        if not self.path.is_file() or not _is_sound(self.path):
            raise DamagedStateError(f"{self.path} is damaged. Delete it to start again.")
        state, found = torch.load(self.path, map_location=device, weights_only=True, mmap=mapped), self._artefacts()
        for name, checksum in state.pop("artefacts", {}).items():
            if name not in found or _checksum(found.pop(name)) != checksum:
                raise DamagedStateError(f"{name} has changed since {self.path} was saved. Delete that to start again.")
        self._ahead = {name: file.stat().st_mtime_ns for name, file in found.items()}
        return state

    def save_if_due(self, state: Callable[[], dict[str, Any]]) -> None:
        if self.path is not None and (started := time.monotonic()) >= self.due:
            remove_drafts(self.path.parent, self.path.name)
            artefacts = {
                name: _checksum(file)
                for name, file in self._artefacts().items()
                if file.stat().st_mtime_ns != self._ahead.get(name)
            }
            with atomic_write(self.path) as draft, draft.open("wb") as file:
                torch.save(state() | {"artefacts": artefacts}, file)
                file.flush()
                file.write(_checksum(draft).to_bytes(4, "little"))
            # A state of many gigabytes is saved less often, so that saving takes at most a twentieth of the time.
            self.due = time.monotonic() + max(self.every_seconds, 20 * (time.monotonic() - started))
