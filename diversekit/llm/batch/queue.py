"""Gathers the requests of one event loop into few batches, and waits for their results."""

import asyncio
import sys
from collections import deque
from collections.abc import Callable, Coroutine
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, TypeVar

from ..._util.concurrency import Threads, cancel_all
from ..._util.tracing import logger
from ...errors import DiversekitError, PromptTooLongError, QuotaError
from ..litellm.errors import ServiceError
from . import records
from .records import Batch, Claim, Item, Records
from .services import Line, QueueFullError, Result, Results, Service

T = TypeVar("T")

QUIET_SECONDS = 2.0
"""A batch goes out once no request has come for so long."""
FIRST_POLL_SECONDS = 5.0

_MOST_QUIET_PERIODS = 300
_LONGEST_POLL_PERIODS = 12
_MOST_FAILED_POLLS = 15
_FRAME_BYTES = 128  # What a service puts around each body.

_network = Threads(8, "batch-service")


async def on_records_thread(function: Callable[..., T], *args: Any) -> T:
    return await asyncio.wrap_future(records.thread.submit(function, *args))


@dataclass(eq=False)
class _Waiter:
    claim: Claim
    line: Line
    placed: asyncio.Future[Item] = field(default_factory=asyncio.Future)


class Queue:
    """Leaving a wait never cancels a batch: it is paid for, and a later call gets its results."""

    def __init__(self, model: str, service: Service, records: Records) -> None:
        self._model, self._service, self._records = model, service, records
        self._waiting: deque[_Waiter] = deque()
        self._arrivals = 0
        self._gathering: asyncio.Task[None] | None = None
        self._following: dict[Batch, asyncio.Task[Results]] = {}
        self._room = sys.maxsize
        """How many requests to have at the provider at once. A full queue there halves it."""

    async def result(
        self, claim: Claim, line: Line, read: Callable[[dict[str, Any]], T]
    ) -> T | ServiceError:
        """Wait for a request's result, in a batch that is under way or else in the next one.

        `read` runs here, so that a caller who is cancelled meanwhile gives the result back.
        """
        if len(line.body) + _FRAME_BYTES > self._service.most_bytes:
            raise PromptTooLongError(
                f"The request is larger than a batch for {self._model} may be."
            )
        while True:
            item = await self._take(claim) or await self._place(claim, line)
            try:
                results = item.batch.results or await asyncio.shield(self._follow(item.batch))
                found = results.by_id.get(item.custom_id, results.otherwise)
                result = await on_records_thread(_hand_over, item, claim, found, read)
            except BaseException:
                records.thread.submit(self._records.give_back, item)
                raise
            results.by_id.pop(item.custom_id, None)
            if isinstance(result, QueueFullError):
                if len(item.batch.items) == 1 and not (self._following or item.batch.inherited):
                    raise QuotaError(f"The batch queue for {self._model} is full. ({result})")
            # An earlier process's failures do not use up this one's retries.
            elif not (isinstance(result, ServiceError) and item.batch.inherited):
                return result

    async def aclose(self) -> None:
        await cancel_all(filter(None, [self._gathering, *self._following.values()]))

    async def _take(self, claim: Claim) -> Item | None:
        taking = records.thread.submit(self._records.take, claim)
        try:
            return await asyncio.wrap_future(taking)
        except asyncio.CancelledError:
            records.thread.submit(self._undo, taking)
            raise

    def _undo(self, taking: Any) -> None:
        if not taking.cancelled() and (item := taking.result()):
            self._records.give_back(item)

    async def _place(self, claim: Claim, line: Line) -> Item:
        self._waiting.append(waiter := _Waiter(claim, line))
        self._arrivals += 1
        if not self._gathering or self._gathering.done():
            self._gathering = _detached(self._gather())
        return await waiter.placed

    async def _gather(self) -> None:
        while self._waiting:
            await self._quiet()
            for waiters in self._next_batches():
                await self._submit(waiters)
            if self._waiting and self._free_room() <= 0:
                await asyncio.wait(self._following.values(), return_when=asyncio.FIRST_COMPLETED)

    async def _quiet(self) -> None:
        """Wait until requests stop coming.

        Each batch under way doubles the silence that it takes, so that a trickle of requests
        cannot become a crowd of small batches.
        """
        silent = 0
        for _ in range(2 * _MOST_QUIET_PERIODS):
            arrivals = self._arrivals
            await asyncio.sleep(QUIET_SECONDS / 2)  # Two in a row, since the loop may have stalled.
            silent = silent + 1 if arrivals == self._arrivals else 0
            if silent >= 2 << len(self._following):
                return

    def _free_room(self) -> int:
        return self._room - sum(len(batch.items) for batch in self._following)

    def _next_batches(self) -> list[list[_Waiter]]:
        """Take as many waiters as there is room for, and split them at the service's limits."""
        batches: list[list[_Waiter]] = []
        size = 0
        for _ in range(min(len(self._waiting), self._free_room())):
            if (waiter := self._waiting.popleft()).placed.done():  # Its caller has left.
                continue
            size += (needed := len(waiter.line.body) + _FRAME_BYTES)
            too_many = not batches or len(batches[-1]) == self._service.most_requests
            if too_many or size > self._service.most_bytes:
                batches.append([])
                size = needed
            batches[-1].append(waiter)
        return batches

    async def _submit(self, waiters: list[_Waiter]) -> None:
        try:
            batch = await asyncio.wrap_future(_network.submit(self._create, waiters))
        except Exception as error:
            for waiter in waiters:
                if not waiter.placed.done():
                    waiter.placed.set_exception(error)
            return
        self._follow(batch)
        for waiter, item in zip(waiters, batch.items, strict=True):
            if waiter.placed.done():
                records.thread.submit(self._records.give_back, item)
            else:
                waiter.placed.set_result(item)

    def _create(self, waiters: list[_Waiter]) -> Batch:
        """All on one thread, so that Ctrl-C cannot come between a batch and the record of it."""
        claims = [waiter.claim for waiter in waiters]
        batch = records.thread.submit(self._records.begin, claims).result()
        lines = {item.custom_id: w.line for item, w in zip(batch.items, waiters, strict=True)}
        try:
            batch_id = self._service.create(batch.name, lines)
        except Exception as error:
            # Unless it was refused, the batch may exist all the same. Following it finds out.
            if not _is_passing(error) or getattr(error, "status_code", None) == 429:
                batch.note(spent=[*range(len(lines))])
                raise
            batch.trouble = str(error)
        else:
            self._name(batch, batch_id)
            logger.info("Started batch %s: %d requests to %s.", batch.id, len(lines), self._model)
        return batch

    def _name(self, batch: Batch, batch_id: str) -> None:
        self._records.known_ids.add(batch_id)
        batch.note(id=batch_id)

    def _follow(self, batch: Batch) -> asyncio.Task[Results]:
        if batch not in self._following:
            self._following[batch] = _detached(self._wait_for(batch))
        return self._following[batch]

    async def _wait_for(self, batch: Batch) -> Results:
        if batch.inherited:
            logger.info("Taking up batch %s, which an earlier process started.", batch.id)
        failed_polls, periods = 0, 1.0
        try:
            while batch.results is None:
                try:
                    batch.results = await asyncio.wrap_future(_network.submit(self._poll, batch))
                    failed_polls = 0
                except Exception as error:
                    failed_polls += 1
                    if not (batch.id and _is_passing(error)) or failed_polls > _MOST_FAILED_POLLS:
                        raise
                    logger.debug("No news of batch %s: %s.", batch.id, type(error).__name__)
                if batch.results is None:
                    await asyncio.sleep(FIRST_POLL_SECONDS * periods)
                    periods = min(periods * 1.5, _LONGEST_POLL_PERIODS)
        finally:
            del self._following[batch]
        if isinstance(batch.results.otherwise, QueueFullError) and not batch.inherited:
            accepted = sum(len(other.items) for other in self._following)
            self._room = max(1, min(self._room, accepted + len(batch.items)) // 2)
        logger.info("Batch %s has ended, with %d results.", batch.id, len(batch.results.by_id))
        return batch.results

    def _poll(self, batch: Batch) -> Results | None:
        if batch.id is None:
            ids = self._service.candidates(batch.name, len(batch.items), batch.created)
            if not (found := next((x for x in ids if x not in self._records.known_ids), None)):
                return Results({}, ServiceError(500, f"No batch was started. {batch.trouble}"))
            self._name(batch, found)
        try:
            return self._service.results(str(batch.id))
        except Exception as error:
            if getattr(error, "status_code", None) != 404:
                raise
            return Results({}, ServiceError(500, f"The provider has lost batch {batch.id}."))


def _hand_over(
    item: Item, claim: Claim, result: Result, read: Callable[[dict[str, Any]], T]
) -> T | ServiceError:
    if isinstance(result, ServiceError):
        item.batch.note(spent=[item.index])
        return result
    try:
        value = read(result)
    except Exception:  # It would fail again for the next caller.
        item.batch.note(spent=[item.index])
        raise
    item.batch.note(delivered=item.index, to=claim.draw)
    return value


def _is_passing(error: Exception) -> bool:
    """Whether it is a fault of the network or the server, or a rate limit."""
    status = getattr(error, "status_code", None) or 500
    return not isinstance(error, DiversekitError) and (status in (408, 429) or status >= 500)


def _detached(work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
    """A task that serves many callers, and so takes the context of none."""
    task = asyncio.create_task(work, context=Context())
    task.add_done_callback(lambda _: task.cancelled() or task.exception())
    return task
