"""Timing that the benchmarks share."""

import statistics
import time
from collections.abc import Callable


def median_milliseconds(*contenders: Callable[[], object], rounds: int = 15) -> list[float]:
    """The contenders take turns, so a change in the machine's load falls on all alike. Two rounds warm up."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(rounds + 2):
        for contender, own in zip(contenders, times, strict=True):
            started = time.perf_counter()
            contender()
            own.append(1000 * (time.perf_counter() - started))
    return [statistics.median(own[2:]) for own in times]


def heading(title: str | None) -> None:
    """A figure means little without the machine that gave it."""
    from viewaudit.runs.machine import hardware, library_versions

    own, versions = hardware(), library_versions()
    processor = f"{own['processor']}, {own['threads']} threads, {own['gpu'] or 'no GPU'}"
    print(f"\n{title}\nOn {processor}; Python {versions['python']}, torch {versions['torch']}.", flush=True)
