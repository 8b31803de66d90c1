"""The Ray actor that does jobs, with stand-ins for the parts that the driver keeps."""

import asyncio
import io
import itertools
import os
import pickle
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from .._types.usage import Usage, track_usage
from ..llm.budget import Bill
from ..llm.dispatch import CallScope, Dispatcher, current_scope


class Worker:
    """An actor cannot call its driver, so the driver polls `requests` and calls `answer`."""

    def __init__(self) -> None:
        self._shipment = b""
        self._outbox: asyncio.Queue[tuple[Any, ...]] = asyncio.Queue()
        self._answers: dict[int, asyncio.Future[Any]] = {}
        self.tickets = itertools.count()

    async def receive(self, piece: bytes) -> None:
        self._shipment += piece

    async def load(self) -> None:
        variables, payload = pickle.loads(self._shipment)
        for prefix, settings in variables.items():
            # The driver's key must not meet an address that only this machine has set.
            for name in [name for name in os.environ if name.startswith(prefix)]:
                del os.environ[name]
            os.environ.update(settings)
        worker = self

        class Unpacker(pickle.Unpickler):
            def persistent_load(self, part: Any) -> object:
                return (_RemoteCache if len(part) == 1 else _RemoteDispatcher)(worker, *part)

        self._work, journal, namespace, others = Unpacker(io.BytesIO(payload)).load()
        self._scope = CallScope(journal, namespace, admit=others.admit)

    async def run(self, *arguments: Any) -> tuple[Any, Usage, Usage]:
        """The result, its cache hits, and what those had cost."""
        current_scope.set(self._scope)
        with track_usage() as meter:
            result = await self._work(*arguments)
        await self.ask("sync", next(self.tickets))  # The driver now has its bills and replies.
        return result, Usage(cache_hits=meter.usage.cache_hits), meter.replayed

    async def requests(self) -> list[tuple[Any, ...]]:
        """All that waits for the driver, in order, once there is something."""
        first = await self._outbox.get()
        return [first, *(self._outbox.get_nowait() for _ in range(self._outbox.qsize()))]

    async def answer(self, ticket: int, value: Any) -> None:
        if (answer := self._answers.get(ticket)) and not answer.done():
            (answer.set_exception if isinstance(value, Exception) else answer.set_result)(value)

    def tell(self, *request: object) -> None:
        self._outbox.put_nowait(request)

    async def ask(self, kind: str, ticket: int, *arguments: object) -> Any:
        answer = self._answers[ticket] = asyncio.get_running_loop().create_future()
        self.tell(kind, ticket, *arguments)
        try:
            return await answer
        finally:
            del self._answers[ticket]


class _RemoteDispatcher(Dispatcher):
    """Sends and retries here, but each attempt is admitted and settled by the driver."""

    def __init__(self, worker: Worker, number: int, *settings: Any) -> None:
        super().__init__(*settings)
        self._worker, self._number = worker, number

    @asynccontextmanager
    async def admit(self, bill: Bill) -> AsyncIterator[None]:
        ticket = next(self._worker.tickets)
        try:
            bill.n = await self._worker.ask("admit", ticket, self._number, bill)
            bill.assume_sent()
            yield
        finally:
            self._worker.tell("settle", ticket, bill.charge, bill.usage)

    def pause(self, seconds: float) -> None:
        self._worker.tell("call", self._number, "pause", seconds)

    def count(self, usage: Usage) -> None:
        self._worker.tell("call", self._number, "count", usage)


class _RemoteCache:
    """A `ReplyCache` whose file is the driver's."""

    def __init__(self, worker: Worker, number: int) -> None:
        self.put = partial(worker.tell, "call", number, "put")
        self.get = lambda *where: worker.ask("get", next(worker.tickets), number, *where)

    async def aclose(self) -> None:
        """The driver closes the file."""
