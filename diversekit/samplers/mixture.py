"""Shares of one set from several samplers."""

import heapq
import logging
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass
from typing import Any

from .._types.candidate import Candidate
from .._util.concurrency import merge
from ..errors import ConfigError
from .base import Outcome, Sampler
from .drawing import DrawRequest, Ledger
from .parts import Part, check_shares, slots_by_owner, turn

logger = logging.getLogger("diversekit")


@dataclass
class _Member:
    part: Part
    given: int = 0
    out: bool = False
    """Whether it has gone down or run dry, so that others should take its share."""


class MixtureSampler(Sampler):
    """Draws from several samplers, or several models, at once.

    If one goes down or runs dry, the others make up the set. Each candidate's `meta["member"]` is
    the position of the sampler that drew it.

    Args:
        samplers: The samplers, or a mapping from each to its share. They need the same `expect`.
    """

    def __init__(self, samplers: Sequence[Sampler] | Mapping[Sampler, float]) -> None:
        self.samplers = list(samplers)
        if not self.samplers or not all(isinstance(each, Sampler) for each in self.samplers):
            raise ConfigError("MixtureSampler takes a list of samplers, or a dict of their shares.")
        equal = [1.0] * len(self.samplers)
        self.shares = list(samplers.values()) if isinstance(samplers, Mapping) else equal
        check_shares(self.shares)
        if len({type(each.expect) for each in self.samplers}) > 1:
            raise ConfigError("The samplers in a mixture need the same kind of expect.")
        self.expect = self.samplers[0].expect
        self.default_n = max(5, len(self.samplers))
        self.keeps_frequencies = all(each.keeps_frequencies for each in self.samplers)
        self.exact_shares = any(each.exact_shares for each in self.samplers)

    def check(self, params: Mapping[str, Any]) -> None:
        for sampler in self.samplers:
            sampler.check(params)

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        members = request.memo(self._new_members, request.ledger)
        slots = slots_by_owner(request, self._deal(members, request.wanted or 1))
        parts = [self._draw_part(request, i, members[i], slots[i]) for i in slots]
        async with aclosing(merge(parts)) as candidates:
            async for candidate in candidates:
                yield candidate

        others_remain = not all(member.out for member in members)
        for index in slots:
            failures = members[index].part.ledger.failures
            for failure in failures:
                if others_remain and failure.scope != "job":
                    # The member has a patience of its own, and the others can make up the set.
                    request.ledger.failures.append(failure)
                else:
                    yield failure
            if others_remain and members[index].out:
                reason = failures[-1].message if failures else "It gave nothing."
                logger.warning("Member %d of a mixture has dropped out. %s", index, reason)

    def _new_members(self, shared: Ledger) -> list[_Member]:
        return [_Member(Part(each, str(i), shared)) for i, each in enumerate(self.samplers)]

    def _deal(self, members: list[_Member], count: int) -> list[int]:
        """Who draws each slot. Every prefix keeps to the shares."""
        able = [i for i, member in enumerate(members) if not member.out] or range(len(members))
        turns = (
            (turn(members[index].given + more, self.shares[index]), index)
            for index in able
            for more in range(count)
        )
        return [index for _, index in heapq.nsmallest(count, turns)]

    async def _draw_part(
        self, request: DrawRequest, index: int, member: _Member, slots: list[int]
    ) -> AsyncGenerator[Candidate, None]:
        ledger, before = member.part.ledger, member.given
        async with aclosing(member.part.draw(request, slots)) as drawn:
            async for candidate in drawn:
                member.given += 1
                ledger.refill.record(candidate)
                yield candidate.model_copy(update={"meta": candidate.meta | {"member": index}})
        # One bad reply may be chance, and repeats have a patience of their own.
        gave_up = not ledger.failures or any(failure.error for failure in ledger.failures)
        gave_up |= ledger.refill.misses.total() - ledger.refill.dropped > 1
        member.out = ledger.refill.hopeless or (member.given == before and gave_up)
