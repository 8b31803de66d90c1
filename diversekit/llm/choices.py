"""Gets a reply for each slot in the fewest requests, whatever the provider does with `n`."""

import asyncio
import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeAlias

from .._types.candidate import Reply
from .._util.concurrency import cancel_all
from ..errors import DiversekitError, LLMError, RequestRejectedError
from .dispatch import Dispatcher

Outcome: TypeAlias = tuple[int, Reply | LLMError]
"""A slot, and its reply or the reason why it has none."""
Request: TypeAlias = Callable[[range], Awaitable[tuple[list[Reply], int]]]
"""Sends one request for some slots. Gives the replies, and how many the budget let it ask for."""

RETEST_EVERY = 64
_NAMES_N = re.compile(r"(?<![\w\\/-])n(?![\w/-])|n_cmpl|candidate_?count|multiple candidates", re.I)
_TOO_LARGE = re.compile(r"Limit (\d+), Requested ([1-9]\d*)")


class ChoiceCap:
    """How many choices a provider has been seen to give at once.

    One shortfall may be chance, so it takes two in a row to set the cap. Even then, one set in
    every `RETEST_EVERY` asks for more, and lifts the cap if it gets them.
    """

    def __init__(self) -> None:
        self._most = self._shortfalls = self._capped_sets = 0

    def size_for(self, count: int) -> int:
        """How many of `count` choices to ask for in one request."""
        if self._shortfalls < 2 or count <= self._most:
            return count
        self._capped_sets += 1
        return self._most if self._capped_sets % RETEST_EVERY else count

    def most(self, allowed: int) -> int:
        """How many choices one request can be expected to give, of the `allowed` ones."""
        return min(self._most, allowed) if self._shortfalls else allowed

    def observe(self, asked: int, given: int) -> None:
        if given < asked:
            self._most, self._shortfalls = max(self._most, given), self._shortfalls + 1
        elif given > self._most:
            self._most = self._shortfalls = self._capped_sets = 0


async def fetch_choices(
    runs: list[range], request: Request, cap: ChoiceCap, dispatcher: Dispatcher
) -> AsyncGenerator[Outcome, None]:
    """Yield one outcome for each slot, on arrival.

    A failure that ends more than its draw is also the outcome of the requests that are still
    waiting, while those in flight finish. A cancel is raised after the replies that had arrived.
    """
    arrivals: asyncio.Queue[tuple[int, Any]] = asyncio.Queue()
    open_parts: dict[Any, range] = {}
    tasks: list[asyncio.Task[None]] = []

    def start(slots: range) -> None:
        size = cap.size_for(min(len(slots), dispatcher.transport.max_n))
        for part in (slots[at : at + size] for at in range(0, len(slots), size)):
            tasks.append(asyncio.create_task(fetch(part)))
            open_parts[tasks[-1]] = part

    async def fetch(slots: range) -> None:
        try:
            replies = await _request_some(slots, request, cap)
        except (Exception, asyncio.CancelledError) as error:
            if asyncio.current_task() not in open_parts:  # A sibling has ended it.
                return
            ended = {asyncio.current_task()}
            if not isinstance(error, DiversekitError) or error.scope != "draw":
                for waiting in open_parts.keys() - dispatcher.sending - ended:
                    waiting.cancel()
                    ended.add(waiting)
            for slot in sorted(slot for task in ended for slot in open_parts.pop(task)):
                arrivals.put_nowait((slot, error))
        else:
            del open_parts[asyncio.current_task()]
            for arrival in zip(slots, replies, strict=False):
                arrivals.put_nowait(arrival)
            if rest := slots[len(replies) :]:
                start(rest)

    for run in runs:
        start(run)
    raised: BaseException | None = None
    try:
        while open_parts or not arrivals.empty():
            try:
                slot, result = await arrivals.get()
            except asyncio.CancelledError as cancel:
                raised = cancel
                await cancel_all(open_parts)
                open_parts.clear()
                continue
            if isinstance(result, Reply | LLMError):
                yield slot, result
            else:
                raised = raised or result
    finally:
        if running := [task for task in tasks if not task.done()]:
            await cancel_all(running)
    if raised:
        raise raised


async def _request_some(slots: range, request: Request, cap: ChoiceCap) -> list[Reply]:
    """Replies for the first slots. If several are refused, fewer show whether `n` was the cause."""
    size = len(slots)
    while True:
        try:
            replies, asked = await request(slots[:size])
        except RequestRejectedError as error:
            if size == 1:
                raise
            size = _allowed_by(str(error), size)
            continue
        if replies:
            cap.observe(asked if size == len(slots) else len(slots), len(replies))
            return replies
        size = 1


def _allowed_by(complaint: str, size: int) -> int:
    """Fewer choices than `size`: as many as the provider says that it takes, or else one."""
    if tokens := _TOO_LARGE.search(complaint):
        return min(size - 1, max(1, size * int(tokens[1]) // int(tokens[2])))
    numbers = re.findall(r"\b\d{1,3}\b", complaint) if _NAMES_N.search(complaint) else []
    return max((int(number) for number in numbers if 0 < int(number) < size), default=1)
