"""HTTP clients that last as long as their event loop, and share it fairly."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Coroutine
from contextvars import Context
from typing import Any

from ..._util.concurrency import PerLoop

CONNECT_SECONDS = 5.0
_BUSY_BYTES = 4096


class Connections:
    """One client on each event loop, closed by `aclose`, on being dropped, or with its loop."""

    def __init__(self, make: Callable[[], Coroutine[Any, Any, Any]]) -> None:
        self._make = make
        self._open = PerLoop[tuple[asyncio.Future[Any], asyncio.Lock, AsyncGenerator[None, None]]]()
        # If it were collected with its owner, a client would complain before it could be closed.
        weakref.finalize(self, id, self._open)

    async def get(self) -> tuple[Any, asyncio.Lock]:
        """The running loop's client, and the turnstile for `take_turn` that its responses share."""
        if not (entry := self._open.get()):
            making = asyncio.create_task(self._make(), context=Context())
            entry = self._open.set((making, asyncio.Lock(), _close_at_end(making)))
            await anext(entry[2])
        return await asyncio.shield(entry[0]), entry[1]

    async def aclose(self) -> None:
        if entry := self._open.pop():
            await entry[2].aclose()


async def _close_at_end(making: Awaitable[Any]) -> AsyncGenerator[None, None]:
    """A loop finalises its unfinished async generators, which is asyncio's only shutdown hook."""
    try:
        yield
    finally:
        if (client := await making) is not None:
            await client.close()


async def take_turn(turnstile: asyncio.Lock) -> None:
    """Let one caller go on in each turn of the loop, so that a burst never holds it."""
    async with turnstile:
        await asyncio.sleep(0)


async def in_turns(
    stream: AsyncIterable[bytes], turnstile: asyncio.Lock
) -> AsyncGenerator[bytes, None]:
    """A stream's data, of which a backlog waits for its turn."""
    async for data in stream:
        if len(data) > _BUSY_BYTES:
            await take_turn(turnstile)
        yield data
