"""Spreading a stream over the cores, for work that releases the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from numba import config

T = TypeVar("T")
R = TypeVar("R")
WORKERS = min(config.NUMBA_NUM_THREADS, 8)  # type: ignore[attr-defined]


def ordered_map(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`. Unlike an executor's, it reads only a few items ahead, so memory does not grow with their number."""
    with ThreadPoolExecutor(WORKERS) as pool:
        waiting: deque[Future[R]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > WORKERS:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
