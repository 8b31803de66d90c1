"""Gets a reply for each slot in the fewest requests, whatever the provider does with `n`."""

import re
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from typing import TypeAlias

from .._types.candidate import Reply
from .._util.concurrency import merge
from ..errors import (
    AuthError,
    LLMError,
    ModelNotFoundError,
    PromptTooLongError,
    RequestRejectedError,
)
from .transport import Transport

Outcome: TypeAlias = tuple[int, Reply | LLMError]
"""A slot, and its reply or the reason why it has none."""

_SAME_FOR_ALL = (AuthError, ModelNotFoundError, PromptTooLongError)
_NAMES_N = re.compile(r"(?<![\w\\/-])n(?![\w/-])|n_cmpl|candidate_?count|multiple candidates", re.I)


class ChoiceFetcher:
    """Asks for many choices at once, and remembers the cap of a provider that rejects `n`."""

    def __init__(self, transport: Transport) -> None:
        self._transport = transport
        self._unexplained_rejections = 0

    async def fetch(
        self, runs: list[range], request: Callable[[range], Awaitable[list[Reply]]]
    ) -> AsyncGenerator[Outcome, None]:
        """Yield one outcome per slot, on arrival. `request` sends one request for some slots."""
        size = self._transport.max_n
        parts = [
            self._fetch_part(run[start : start + size], request)
            for run in runs
            for start in range(0, len(run), size)
        ]
        open_slots, answered = {slot for run in runs for slot in run}, False
        async with aclosing(parts[0] if len(parts) == 1 else merge(parts)) as outcomes:
            async for slot, result in outcomes:
                answered |= isinstance(result, Reply)
                if isinstance(result, _SAME_FOR_ALL) and not answered:
                    break
                open_slots.remove(slot)
                yield slot, result
        for slot in sorted(open_slots):
            yield slot, result

    async def _fetch_part(
        self, slots: range, request: Callable[[range], Awaitable[list[Reply]]]
    ) -> AsyncGenerator[Outcome, None]:
        try:
            replies = await self._request_some(slots, request)
        except LLMError as error:
            for slot in slots:
                yield slot, error
            return
        for pair in zip(slots, replies, strict=False):
            yield pair
        if rest := slots[len(replies) :]:
            async with aclosing(self.fetch([rest], request)) as outcomes:
                async for outcome in outcomes:
                    yield outcome

    async def _request_some(
        self, slots: range, request: Callable[[range], Awaitable[list[Reply]]]
    ) -> list[Reply]:
        """Replies for the first slots, which may be none if the cap was lowered instead."""
        try:
            replies = await request(slots)
        except RequestRejectedError as error:
            if len(slots) == 1:
                raise
            if _NAMES_N.search(str(error)):
                stated = [int(number) for number in re.findall(r"\b\d{1,3}\b", str(error))]
                self._cap(max((cap for cap in stated if 0 < cap < len(slots)), default=1))
                return []
            # If one choice goes through where several did not, and then again, `n` is the cause.
            replies = await request(slots[:1])
            self._unexplained_rejections += 1
            if self._unexplained_rejections >= 2:
                self._cap(1)
            return replies
        if len(replies) > 1:
            self._unexplained_rejections = 0
        return replies

    def _cap(self, most: int) -> None:
        self._transport.max_n = min(self._transport.max_n, most)
