"""Candidates in draw order, whatever the order in which they arrive."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncGenerator
from contextlib import aclosing

from .._types.candidate import Candidate
from .._util.concurrency import cancel_all


async def in_slot_order(
    source: AsyncGenerator[Candidate, None], first_slot: int
) -> AsyncGenerator[list[Candidate], None]:
    """Yield runs of candidates, each as soon as no earlier slot is outstanding.

    The source keeps running while the caller works on a run. Whatever waits behind a slot that
    never comes is yielded when the source ends, before any error that ended it is raised.
    """
    waiting: list[tuple[int, int, Candidate]] = []
    arrival = itertools.count()
    changed = asyncio.Event()

    async def receive() -> None:
        async with aclosing(source):
            async for candidate in source:
                heapq.heappush(waiting, (candidate.slot, next(arrival), candidate))
                changed.set()

    receiving = asyncio.create_task(receive())
    receiving.add_done_callback(lambda _: changed.set())
    due = first_slot
    try:
        while waiting or not receiving.done():
            await changed.wait()
            changed.clear()
            run = []
            while waiting and (waiting[0][0] <= due or receiving.done()):
                slot, _, candidate = heapq.heappop(waiting)
                due = max(due, slot + 1)
                run.append(candidate)
            if run:
                yield run
        receiving.result()
    finally:
        await cancel_all([receiving])
