"""What samplers that split a set into shares have in common."""

from collections import Counter
from collections.abc import AsyncGenerator, Hashable, Sequence
from contextlib import aclosing
from dataclasses import replace
from math import inf
from numbers import Real
from typing import Any, TypeVar

from .._types.candidate import Candidate
from ..errors import ConfigError
from .base import Sampler
from .drawing import DrawRequest, Ledger, Refill

Owner = TypeVar("Owner", bound=Hashable)


def check_shares(shares: Sequence[Any]) -> None:
    if not all(isinstance(share, Real) and 0 < float(share) < inf for share in shares):
        raise ConfigError(f"Shares must be positive numbers, not {shares!r:.200}.")


def turn(given: int, share: float) -> float:
    """When a share's next slot is due, by Sainte-Laguë's method, which keeps every prefix fair."""
    return (given + 0.5) / share


def slots_by_owner(request: DrawRequest, owners: Sequence[Owner]) -> dict[Owner, list[int]]:
    """Claim a slot for each entry of `owners`, in that order."""
    slots: dict[Owner, list[int]] = {}
    for slot, owner in enumerate(owners, request.take_slots(len(owners)).slot):
        slots.setdefault(owner, []).append(slot)
    return slots


class Part:
    """One share of a set. Its failures are counted apart, so that it can run dry alone."""

    def __init__(self, sampler: Sampler, name: str, ledger: Ledger) -> None:
        self.ledger = replace(ledger, refill=Refill(sampler.repeats_by_chance), failures=[])
        self._sampler, self._name = sampler, name
        self._next_slot = 0

    async def draw(
        self, request: DrawRequest, slots: Sequence[int], **changes: Any
    ) -> AsyncGenerator[Candidate, None]:
        """Candidates for `slots` of the whole set. This round's failures are left in `ledger`."""
        self.ledger.failures.clear()
        part = request.child(self._name, wanted=len(slots), ledger=self.ledger, **changes)
        first = self.ledger.slots.get(part.path, self._next_slot)
        arrived: Counter[int] = Counter()
        async with aclosing(self._sampler.attempt(part)) as drawn:
            async for candidate in drawn:
                # Its place follows from its own slot, and so not from when it arrived.
                place = max(0, candidate.slot - first) + arrived[candidate.slot]
                arrived[candidate.slot] += 1
                self._next_slot = max(self._next_slot, candidate.slot + 1)
                yield candidate.model_copy(update={"slot": slots[min(place, len(slots) - 1)]})
