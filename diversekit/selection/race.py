"""Starts a vote's draws before their wave asks for them.

The waves still decide the vote. This only stands between a `Drawing` and its sampler, and answers
each request from the draws that are already under way.
"""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import islice
from typing import Self, TypeAlias

from .._types.candidate import Candidate, Failure
from .._types.usage import track_usage
from .._util.concurrency import cancel_all, merge
from .._util.waiting import long_waits
from ..llm.dispatch import call_scope
from ..samplers.drawing import Drawing, DrawRequest, Refill

Foresight: TypeAlias = Callable[[Sequence[Candidate]], Awaitable[int]]
"""Takes the latest arrivals, and gives how many of the `n` places are sure to be used, or 0."""
_Flight: TypeAlias = asyncio.Task[tuple[list[Candidate], list[Failure]]]


class Race:
    """While it is entered, `drawing` runs ahead of its waves. Leaving cancels what is left.

    Args:
        drawing: Its draws must be independent.
        n: The most candidates.
        spare: How many draws to keep in flight beyond those that are sure to be needed. With any,
            a wave takes the first to arrive. With none, it takes the first that were started, so
            timing changes nothing. `None` lets the sampler send a wave that none has begun.
        foresee: Without it, draws start only when a wave does.
    """

    def __init__(
        self, drawing: Drawing, n: int, spare: int | None, foresee: Foresight | None
    ) -> None:
        self._drawing, self._n, self._spare, self._foresee = drawing, n, spare, foresee
        self._draw = drawing.attempt
        self._flights: dict[_Flight, None] = {}
        """The draws that no wave has taken, oldest first."""
        self._landed: asyncio.Queue[_Flight] = asyncio.Queue()
        self._grave: list[_Flight] = []
        self._tasks: list[asyncio.Task[object]] = []
        self._taken = self._sure = 0
        self._arrivals: list[Candidate] = []
        self._news = asyncio.Event()

    async def __aenter__(self) -> Self:
        self._drawing.attempt = self._attempt
        self._drawing.long_waits.on_first = self._stand_down
        if self._foresee:
            self._tasks.append(asyncio.create_task(self._look_ahead(self._foresee)))
        return self

    async def __aexit__(self, *exception: object) -> None:
        self._drawing.attempt = self._draw
        await cancel_all(self._tasks)

    async def _attempt(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        if request.ledger.top_up:  # A failure then uses up a place only if its wave ends short.
            self._taken = len(self._drawing.candidates) + len(self._drawing.failures)
        self._request = request
        self._goal = self._taken + (request.wanted or 1)
        # If only a part of the wave were in flight, the next could get ahead of the rest's slots.
        if self._spare is not None or self._flights:
            self._start(self._goal)
        drawn = self._first_to_arrive(request) if self._spare else self._first_started(request)
        async with aclosing(drawn):
            async for candidate in drawn:
                yield candidate

    def _first_started(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        wanted, self._taken = self._goal - self._taken, self._goal
        mine = [*islice(self._flights, wanted)]
        for flight in mine:
            del self._flights[flight]
        return merge([_outcomes(f, request) for f in mine]) if mine else self._watched(request)

    async def _first_to_arrive(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        while self._taken < self._goal and self._flights:
            if len(self._grave) == len(self._flights):
                flight = self._grave.pop()
            elif (flight := await self._landed.get()) not in self._flights:
                continue
            elif _is_grave(flight):  # It would end the vote, and those in flight are paid for.
                self._grave.append(flight)
                continue
            del self._flights[flight]
            self._taken += bool(flight.result()[0]) or not request.ledger.top_up
            async for candidate in _outcomes(flight, request):
                yield candidate

    def _start(self, sure: int) -> None:
        self._sure = max(self._sure, sure)
        wanted = min(self._n, self._sure + (self._spare or 0)) - self._taken
        while len(self._flights) < wanted:
            flight = asyncio.create_task(self._fly())
            flight.add_done_callback(self._landed.put_nowait)
            self._flights[flight] = None
            self._tasks.append(flight)

    async def _fly(self) -> tuple[list[Candidate], list[Failure]]:
        """One draw. Its failures are kept apart until a wave takes it."""
        drawing = self._drawing
        ledger = replace(self._request.ledger, failures=[], refill=Refill(independent=True))
        request = replace(self._request, wanted=1, ledger=ledger)
        may_lose = call_scope(raced=bool(self._spare))
        with track_usage(drawing.meter), long_waits(drawing.long_waits), may_lose:
            return [candidate async for candidate in self._watched(request)][:1], ledger.failures

    async def _watched(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        async with aclosing(self._draw(request)) as drawn:
            async for candidate in drawn:
                self._arrivals.append(candidate)
                self._news.set()
                yield candidate

    async def _look_ahead(self, foresee: Foresight) -> None:
        seen = 0
        while await self._news.wait():
            self._news.clear()
            latest, seen = self._arrivals[seen:], len(self._arrivals)
            if (sure := await foresee(latest)) and not self._drawing.ledger.refill.hopeless:
                self._start(sure)

    def _stand_down(self) -> None:
        """A batch bills all that it is given, and answers all at once. Nothing is sent yet."""
        self._spare, self._n = None, 0
        for flight in [*self._flights][self._goal - self._taken :]:
            del self._flights[flight]
            flight.cancel()


async def _outcomes(flight: _Flight, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
    candidates, failures = await flight
    for failure in failures:
        request.fail(failure)
    for candidate in candidates:
        yield candidate


def _is_grave(flight: _Flight) -> bool:
    return any(failure.error and failure.scope != "draw" for failure in flight.result()[1])
