"""Runs many jobs, a few at a time, until a failure shows that the rest would fail too."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from contextvars import copy_context
from typing import Generic, Protocol, TypeVar

from ..errors import Scope
from .concurrency import cancel_all
from .waiting import LongWaits, long_waits

MOST_FAILURES_IN_A_ROW = 100
MOST_JOBS_IN_BATCHES = 20_000


class _Scoped(Protocol):
    @property
    def scope(self) -> Scope: ...
    @property
    def message(self) -> str: ...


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

    @property
    def why_stopped(self) -> str | None:
        if not (stop := self.stopped_by):
            return None
        run_of = "" if ends_all_jobs(stop) else f"{MOST_FAILURES_IN_A_ROW} failures in a row. "
        return run_of + stop.message

    async def run(
        self, job: Callable[[T], Awaitable[None]], items: Iterable[T], concurrency: int
    ) -> None:
        """Do `job` for each item. Items are taken only as they start, so memory stays flat.

        A job that waits for a provider's batch gives its lane to the next, so that they share it.
        """
        waiting, lanes, aside = iter(items), set[asyncio.Task[None]](), set[object]()
        ended: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        loop, context = asyncio.get_running_loop(), copy_context()

        def open_lane() -> None:
            lanes.add(lane := loop.create_task(work(), context=context.copy()))
            lane.add_done_callback(ended.put_nowait)

        def step_aside(lane: object) -> None:
            if lane in lanes and len(aside) < MOST_JOBS_IN_BATCHES:
                aside.add(lane)
                open_lane()

        async def work() -> None:
            lane = asyncio.current_task()
            for item in waiting:
                if self.stopped_by:
                    return
                # The call may come from a thread, as a user's scorer does.
                with long_waits(LongWaits(lambda: loop.call_soon_threadsafe(step_aside, lane))):
                    await job(item)
                if lane in aside:
                    return

        try:
            for _ in range(concurrency):
                open_lane()
            while lanes:
                lanes.remove(lane := await ended.get())
                aside.discard(lane)
                lane.result()
        finally:
            unfinished = [*lanes]
            lanes.clear()
            await cancel_all(unfinished)
