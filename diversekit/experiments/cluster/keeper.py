"""The driver's side of one worker: it applies the real limits, budgets, meters and caches."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from typing import Any

from ..._types.usage import Usage, record_usage
from ...llm.budget import Bill, Charge
from ...llm.cache import CachedReply


class Keeper:
    """Serves one worker's stand-ins, each of which names its original by a number."""

    def __init__(self, kept: Mapping[int, Any]) -> None:
        self._kept = kept
        self._admitted: dict[int, tuple[Bill, AsyncExitStack]] = {}

    async def admit(self, number: int, ticket: int, bill: Bill) -> int:
        """Hold an attempt's place and cost until `settle`, and give its number of choices."""
        hold = AsyncExitStack()
        await hold.enter_async_context(self._kept[number].admit(bill))
        self._admitted[ticket] = bill, hold
        return bill.n

    async def settle(self, ticket: int, charge: Charge, usage: Usage | None) -> None:
        if ticket in self._admitted:  # It is not if it was refused, or cancelled in the queue.
            bill, hold = self._admitted.pop(ticket)
            bill.charge, bill.usage = charge, usage
            await hold.aclose()
            record_usage(usage or Usage())

    async def settle_all(self) -> None:
        """Count what a lost worker had in flight as calls whose usage never came back."""
        for ticket, (bill, _) in list(self._admitted.items()):
            await self.settle(ticket, bill.charge, bill.usage)

    async def pause(self, number: int, seconds: float) -> None:
        self._kept[number].pause(seconds)

    async def count(self, number: int, usage: Usage) -> None:
        self._kept[number].usage += usage

    async def get(self, number: int, request: str, slots: range) -> dict[int, CachedReply]:
        found: dict[int, CachedReply] = await self._kept[number].get(request, slots)
        return found

    async def put(self, number: int, request: str, entries: Mapping[int, CachedReply]) -> None:
        self._kept[number].put(request, entries)
