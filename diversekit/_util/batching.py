"""Runs blocking work on a thread, joining concurrent callers into one batch."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Generic, TypeAlias, TypeVar

from .concurrency import Threads

In = TypeVar("In")
Out = TypeVar("Out")

_Job: TypeAlias = tuple[Sequence[In], Future[Sequence[Out]]]

# Long enough for callers that were started together to arrive together.
_LINGER_SECONDS = 0.002


class Batcher(Generic[In, Out]):
    """Calls `work`, which gives one result per item, on all the items that are waiting."""

    def __init__(self, work: Callable[[list[In]], Sequence[Out]], max_items: int = 1024) -> None:
        self._work = work
        self._max_items = max_items
        self._waiting: deque[_Job[In, Out]] = deque()
        self._thread = Threads(1, "batch")

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._work, self._max_items)

    async def submit(self, items: Sequence[In]) -> Sequence[Out]:
        """The results for `items`, in order."""
        return await asyncio.wrap_future(self.enqueue(items))

    def enqueue(self, items: Sequence[In]) -> Future[Sequence[Out]]:
        """`submit` without the waiting."""
        future: Future[Sequence[Out]] = Future()
        self._waiting.append((items, future))
        self._thread.submit(self._run_next_batch)
        return future

    def _run_next_batch(self) -> None:
        if not self._waiting:
            return
        time.sleep(_LINGER_SECONDS)
        jobs: list[_Job[In, Out]] = []
        size = 0
        while self._waiting and size < self._max_items:
            items, future = self._waiting.popleft()
            if future.set_running_or_notify_cancel():
                jobs.append((items, future))
                size += len(items)
        if jobs:
            self._run(jobs)

    def _run(self, jobs: list[_Job[In, Out]]) -> None:
        try:
            results = self._work([item for items, _ in jobs for item in items])
        except Exception as error:
            if len(jobs) == 1:
                jobs[0][1].set_exception(error)
            else:  # One caller's bad input must not fail the others.
                for job in jobs:
                    self._run([job])
            return
        start = 0
        for items, future in jobs:
            future.set_result(results[start : start + len(items)])
            start += len(items)
