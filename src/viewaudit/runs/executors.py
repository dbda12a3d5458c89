"""Where runs are computed: this process by default, and Dask's workers when there is a scheduler."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from viewaudit.errors import UserError

T = TypeVar("T")
R = TypeVar("R")

SCHEDULER_VARIABLE = "VIEWAUDIT_SCHEDULER"


class UnfitWorkerError(UserError):
    """A job cannot be done where it was sent."""


class Executor:
    """This process, one run after another."""

    def compute(self, jobs: Mapping[str, Callable[[], object]]) -> None:
        """Returns when all have finished. Jobs of one name do the same work."""
        for job in jobs.values():
            job()

    def aside(self) -> AbstractContextManager[None]:
        """For slow work that is thread-safe, and need not hold up the other calls of `each`."""
        return nullcontext()

    def each(self, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """As `map`, for calls that ask for runs, and that need not wait for each other's."""
        return [function(item) for item in items]
