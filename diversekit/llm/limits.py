"""Admits requests in order, within the limits on concurrency, requests and tokens."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from asyncio_throttle import Throttler

from .._util.concurrency import PerLoop
from ..errors import check_count

MINUTE = 60.0


class Limits:
    """The rate limits of one `LLM`. Rates hold across event loops; concurrency is per loop."""

    def __init__(
        self, *, rpm: int | None = None, tpm: int | None = None, max_concurrency: int
    ) -> None:
        check_count("max_concurrency", max_concurrency)
        for name, limit in (("rpm", rpm), ("tpm", tpm)):
            if limit is not None:
                check_count(name, limit)
        self.rpm, self.tpm, self.max_concurrency = rpm, tpm, max_concurrency
        self._requests = Throttler(rpm, MINUTE, retry_interval=0.05) if rpm else None
        self._tokens_owed = 0.0
        self._owed_at = time.monotonic()
        self._paused_until = 0.0
        self._queues = PerLoop[tuple[asyncio.Semaphore, asyncio.Lock]]()

    def __reduce__(self) -> tuple[object, ...]:
        return partial(Limits, rpm=self.rpm, tpm=self.tpm, max_concurrency=self.max_concurrency), ()

    @asynccontextmanager
    async def admit(self, tokens: int) -> AsyncIterator[None]:
        """Wait for this attempt's turn, counting an estimate of its tokens."""
        in_flight, turnstile = self._queues.get() or self._queues.set(
            (asyncio.Semaphore(self.max_concurrency), asyncio.Lock())
        )
        async with in_flight:
            # Only the head of the queue polls, which keeps the order and an idle CPU.
            async with turnstile:
                while (delay := self._delay(tokens)) > 0:  # noqa: ASYNC110
                    await asyncio.sleep(min(delay, 0.25))
                if self._requests:
                    await self._requests.acquire()
                # One start per turn of the loop, or a burst would hold it for all their CPU time.
                await asyncio.sleep(0)
                self.add_tokens(tokens)
            yield

    def add_tokens(self, tokens: int) -> None:
        """Count tokens, or with a negative number take back an estimate that was too high."""
        if self.tpm:
            now = time.monotonic()
            repaid = (now - self._owed_at) * self.tpm / MINUTE
            self._tokens_owed = max(0.0, max(0.0, self._tokens_owed - repaid) + tokens)
            self._owed_at = now

    def pause(self, seconds: float) -> None:
        """Admit nothing for a while, as a Retry-After header asks."""
        self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def _delay(self, tokens: int) -> float:
        paused = self._paused_until - time.monotonic()
        if not self.tpm:
            return paused
        self.add_tokens(0)
        excess = self._tokens_owed + min(tokens, self.tpm) - self.tpm
        return max(paused, excess * MINUTE / self.tpm)
