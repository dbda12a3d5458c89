"""Progress bars, on standard error. TQDM_DISABLE=1 silences them."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str, total: int | None = None, done: int = 0) -> Iterable[T]:
    return tqdm(items, desc=label, total=total, initial=done, leave=False, delay=1, mininterval=0.5)
