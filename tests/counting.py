"""A cheap experiment that resumes, for tests of the store."""

import time
from dataclasses import dataclass

from viewaudit.files import RESUME, write_text


@dataclass(frozen=True)
class Counting:
    start: int = 0
    steps: int = 3
    pause: float = 0
    padding: int = 0


def count(config, folder):
    state = folder / RESUME
    for step in range(int(state.read_text()) if state.exists() else 0, config.steps):
        write_text(folder / "steps" / f"{step}.txt", str(config.start + step))
        write_text(state, str(step + 1))
        time.sleep(config.pause)
    (folder / "last.txt").write_text(str(config.start + config.steps) + " " * config.padding)
    return {"sum": sum(int(file.read_text()) for file in folder.glob("steps/[!.]*"))}
