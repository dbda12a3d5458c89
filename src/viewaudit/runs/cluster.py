"""Runs on Dask's workers. Only a job's settings travel: its inputs and results lie in folders that all share."""

import getpass
import os
import pickle
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from viewaudit.errors import UserError
from viewaudit.progress import progress
from viewaudit.runs.executors import Executor

T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 10


def _device_lock() -> FileLock:
    """A worker with several threads would mix their random numbers, and two runs on one GPU may not fit in it."""
    import torch

    device = torch.cuda.get_device_properties(0).uuid if torch.cuda.is_available() else os.getpid()
    return FileLock(Path(tempfile.gettempdir(), f"viewaudit-{getpass.getuser()}-{device}.lock"))


def _work(job: bytes) -> None:
    """The job comes pickled, so that the scheduler never has to import a method."""
    with _device_lock():
        try:
            pickle.loads(job)()
        except UserError as error:
            raise UserError(str(error)) from None  # not every subclass survives the way back


@cache
def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise UserError("A scheduler needs Dask here and on every worker: pip install 'viewaudit[cluster]'.") from error
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error


class Cluster(Executor):
    def __init__(self, address: str) -> None:
        self.client = _connect(address)
        self._turn, self._thread = threading.Lock(), threading.local()

    @property
    def workers(self) -> int:
        return len(self.client.nthreads())

    @contextmanager
    def _waiting(self) -> Iterator[None]:
        """The threads of `each` take turns, and overlap only here, so what they call need not be thread-safe."""
        if has_turn := getattr(self._thread, "takes_turns", False):
            self._turn.release()
        try:
            yield
        finally:
            if has_turn:
                self._turn.acquire()

    def compute(self, jobs: Mapping[str, Callable[[], object]]) -> None:
        """One run's failure is raised only when the others are done, since a sweep may have been hours in a queue."""
        from distributed import KilledWorker, as_completed

        futures = [self.client.submit(_work, pickle.dumps(job), key=name) for name, job in jobs.items()]
        with self._waiting():
            for _ in progress(as_completed(futures, loop=self.client.loop), "runs on the cluster", len(futures)):
                pass
        for future in futures:
            try:
                future.result()
            except KilledWorker as error:
                raise UserError(
                    f"The run {future.key} lost several workers, perhaps to a limit on time or memory. What it had "
                    "saved is kept: run the command again to resume."
                ) from error

    def each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        def in_turn(item: T) -> R:
            self._thread.takes_turns = True
            with self._turn:
                return function(item)

        with self._waiting(), ThreadPoolExecutor(max(len(items), 1)) as pool:
            try:
                return list(pool.map(in_turn, items))
            except KeyboardInterrupt:  # or the threads would wait on for their runs
                _connect.cache_clear()
                self.client.close()
                raise
