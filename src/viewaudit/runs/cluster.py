"""Runs on Dask's workers. Only a job's settings travel: its inputs and results lie in folders that all share."""

import pickle
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError, Future, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from viewaudit.errors import UserError
from viewaudit.progress import progress
from viewaudit.runs.executors import Executor
from viewaudit.runs.worker import Outcome, work

T = TypeVar("T")
R = TypeVar("R")

CONNECT_SECONDS = 10
ATTEMPTS = 3  # a run that breaks every GPU it meets must not take all the workers with it


@cache
def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError as error:
        raise UserError("A scheduler needs Dask here and on every worker: pip install distributed.") from error
    try:
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(f"No Dask scheduler answers at {address}. Start one with `dask scheduler`.") from error


def _failure(name: str, error: Exception) -> Exception:
    from distributed import KilledWorker

    if isinstance(error, KilledWorker):
        error = UserError(
            f"The run {name} lost several workers, perhaps to a limit on time or memory. What it had saved is kept: "
            "run the command again to resume."
        )
    print(f"The run {name} failed, and the others go on: {error}", file=sys.stderr)
    return error


class Cluster(Executor):
    def __init__(self, address: str) -> None:
        self.client = _connect(address)
        self._proven: set[str] = set()  # the workers that have finished a run
        self._turn, self._thread, self._interrupted = threading.Lock(), threading.local(), threading.Event()

    @property
    def workers(self) -> int:
        return len(self.client.nthreads())

    @contextmanager
    def aside(self) -> Iterator[None]:
        """The threads of `each` take turns, and overlap only here, so what they call need not be thread-safe."""
        if (interrupted := getattr(self._thread, "interrupted", None)) is not None:
            self._turn.release()
        try:
            yield
        except KeyboardInterrupt:
            self._interrupted.set()
            self._interrupted = threading.Event()  # a notebook may go on to use this cluster
            self.client.cancel([*self._submitted()])
            raise
        finally:
            if interrupted is not None:
                self._turn.acquire()
        if interrupted is not None and interrupted.is_set():
            raise CancelledError

    def _submitted(self) -> Iterator[Any]:
        from distributed import Future

        return (Future(key, self.client) for key in list(self.client.futures))

    def _dismiss(self, unfit: Outcome) -> bool:
        """An unfit worker fails at once, and would drain the queue. With no proven one, the fault may be in the job."""
        present = self.client.nthreads()
        if not (self._proven - {unfit.worker}) & set(present):
            return False
        if unfit.worker in present:
            print(f"Stopping the worker {unfit.worker}. {unfit.unfit}", file=sys.stderr)
            self.client.retire_workers([unfit.worker], close_workers=True)
        return True

    def _outcomes(self, jobs: Mapping[str, Callable[[], object]]) -> Iterator[Exception | None]:
        """One for each job, as they end."""
        from distributed import as_completed

        coming, names, attempts = as_completed(loop=self.client.loop), {}, Counter[str]()
        returned: dict[str, Outcome] = {}

        def submit(name: str) -> None:
            attempts[name] += 1
            names[key := f"{name}-{attempts[name]}"] = name
            coming.add(self.client.submit(work, pickle.dumps(jobs[name]), key=key))

        for name in jobs:
            submit(name)
        for future in coming:
            try:
                outcome = future.result()
            except CancelledError:
                raise
            except Exception as error:
                yield _failure(names[future.key], error)
                continue
            if outcome.unfit:
                returned[names[future.key]] = outcome
            else:
                self._proven.add(outcome.worker)
                yield None
            for name in [name for name, own in returned.items() if attempts[name] < ATTEMPTS and self._dismiss(own)]:
                del returned[name]
                submit(name)
        yield from (
            UserError(f"The worker {own.worker} cannot do {name}. {own.unfit}") for name, own in returned.items()
        )

    def compute(self, jobs: Mapping[str, Callable[[], object]]) -> None:
        """One run's failure is raised only when the others are done, since a sweep may have been hours in a queue."""
        with self.aside():
            failures = [own for own in progress(self._outcomes(jobs), "runs on the cluster", len(jobs)) if own]
        if failures:
            raise failures[0]

    def each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        interrupted, results = getattr(self._thread, "interrupted", self._interrupted), [Future[R]() for _ in items]

        def in_turn(item: T, result: Future[R]) -> None:
            self._thread.interrupted = interrupted
            with self._turn:
                try:
                    result.set_result(function(item))
                except BaseException as error:
                    result.set_exception(error)

        with self.aside():
            for pair in zip(items, results, strict=True):
                threading.Thread(target=in_turn, args=pair, daemon=True).start()  # Ctrl-C must not wait for it
            wait(results)
        return [own.result() for own in results]
