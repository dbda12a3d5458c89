"""Progress bars, on standard error. TQDM_DISABLE=1 silences them."""

import sys
from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str, total: int | None = None, done: int = 0) -> Iterable[T]:
    pause = 0.5 if sys.stderr.isatty() else 5  # a log file keeps every update
    return tqdm(items, desc=label, total=total, initial=done, leave=False, delay=2 * pause, mininterval=pause)
