"""Runs many jobs, a few at a time, until a failure shows that the rest would fail too."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, Protocol, TypeVar

from ..errors import Scope
from .concurrency import gather

MOST_FAILURES_IN_A_ROW = 100


class _Scoped(Protocol):
    @property
    def scope(self) -> Scope: ...


T = TypeVar("T")
F = TypeVar("F", bound=_Scoped)


def ends_all_jobs(failure: _Scoped) -> bool:
    """Whether a failure says nothing of its own job, which therefore stays to be done."""
    return failure.scope in ("model", "job")


class JobRunner(Generic[F]):
    """Jobs `note` how they went. After a stop none starts, and those under way finish."""

    def __init__(self) -> None:
        self.succeeded = self.failed = self._in_a_row = 0
        self.last_failure: F | None = None
        self.stopped_by: F | None = None

    def note(self, failure: F | None) -> None:
        if failure is None:
            self.succeeded, self._in_a_row = self.succeeded + 1, 0
            return
        self.last_failure = failure
        if not ends_all_jobs(failure):
            self.failed, self._in_a_row = self.failed + 1, self._in_a_row + 1
        if ends_all_jobs(failure) or self._in_a_row >= MOST_FAILURES_IN_A_ROW:
            self.stopped_by = self.stopped_by or failure

    async def run(
        self, job: Callable[[T], Awaitable[None]], items: Iterable[T], concurrency: int
    ) -> None:
        """Do `job` for each item. Items are taken only as they start, so memory stays flat."""
        waiting = iter(items)

        async def work() -> None:
            for item in waiting:
                if self.stopped_by:
                    return
                await job(item)

        await gather(work() for _ in range(concurrency))
