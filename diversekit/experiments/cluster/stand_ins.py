"""What a worker's `LLM`s have in place of the parts that the driver keeps."""

import itertools
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from ..._types.usage import Usage
from ...llm.budget import Bill
from ...llm.cache import CachedReply
from ...llm.dispatch import Dispatcher
from .link import Link

_tickets = itertools.count()


class RemoteDispatcher(Dispatcher):
    """Sends and retries here, but each attempt is admitted and settled by the driver."""

    def __init__(self, link: Link, number: int, *settings: Any) -> None:
        self._link, self._number = link, number
        super().__init__(*settings)

    @asynccontextmanager
    async def admit(self, bill: Bill) -> AsyncIterator[None]:
        ticket = next(_tickets)
        try:
            bill.n = await self._link.ask("admit", self._number, ticket, bill)
            bill.assume_sent()
            yield
        finally:
            self._link.tell("settle", ticket, bill.charge, bill.usage)

    def pause(self, seconds: float) -> None:
        self._link.tell("pause", self._number, seconds)

    @property
    def usage(self) -> Usage:
        """Always empty, since whatever is added here goes on to the driver."""
        return Usage()

    @usage.setter
    def usage(self, added: Usage) -> None:
        self._link.tell("count", self._number, added)


class RemoteCache:
    """A `ReplyCache` whose file is the driver's."""

    def __init__(self, link: Link, number: int) -> None:
        self._link, self._number = link, number

    async def get(self, request: str, slots: range) -> dict[int, CachedReply]:
        found: dict[int, CachedReply] = await self._link.ask("get", self._number, request, slots)
        return found

    def put(self, request: str, entries: Mapping[int, CachedReply]) -> None:
        self._link.tell("put", self._number, request, entries)

    async def aclose(self) -> None:
        """The driver closes the file."""
