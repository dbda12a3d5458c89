"""The state of an unfinished training, saved now and then."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from viewaudit.files import atomic_write


class ResumeFile:
    """With no path, nothing is loaded or saved."""

    def __init__(self, path: Path | None, every_seconds: float = 30.0) -> None:
        self.path = path
        self.every_seconds = every_seconds
        self.due = time.monotonic() + every_seconds

    def load(self, device: torch.device, mapped: bool = False) -> dict[str, Any] | None:
        """`mapped` tensors on the CPU take no memory of their own, and hold on to the file."""
        if self.path is None or not self.path.exists():
            return None
        return torch.load(self.path, map_location=device, weights_only=True, mmap=mapped)

    def save_if_due(self, state: Callable[[], dict[str, Any]]) -> None:
        if self.path is not None and (started := time.monotonic()) >= self.due:
            for abandoned in self.path.parent.glob(f".[0-9]*-{self.path.name}"):  # by a process killed while saving
                abandoned.unlink()
            with atomic_write(self.path) as draft, draft.open("wb") as file:
                torch.save(state(), file)
            # A state of many gigabytes is saved less often, so that saving takes at most a twentieth of the time.
            self.due = time.monotonic() + max(self.every_seconds, 20 * (time.monotonic() - started))
