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
        self.saved_at = time.monotonic()

    def load(self, device: torch.device) -> dict[str, Any] | None:
        if self.path is None or not self.path.exists():
            return None
        return torch.load(self.path, map_location=device, weights_only=True)

    def save_if_due(self, state: Callable[[], dict[str, Any]]) -> None:
        if self.path is not None and time.monotonic() - self.saved_at >= self.every_seconds:
            with atomic_write(self.path) as draft, draft.open("wb") as file:
                torch.save(state(), file)
            self.saved_at = time.monotonic()
