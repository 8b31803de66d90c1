"""What each reply cost, so that any of them can be replayed at its own price."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import accumulate, pairwise
from typing import Any, TypeAlias

from .._types.candidate import Reply
from .._types.messages import Message
from .._types.record import Record
from .._types.usage import Usage

Request: TypeAlias = tuple[list[Message], Mapping[str, Any]]
"""A prompt and its generation parameters."""


class Cost(Record):
    """One reply's part of the request that it came in."""

    usage: Usage
    """As if it had been asked for alone: one call, the whole prompt, and its own output."""
    prompt_cost: float = 0.0
    """The part of `usage.cost` that is the prompt's."""
    together: int = 1
    """The most choices that the provider gives in one request."""
    seconds: float | None = None
    """The request's time in flight for its longest reply, and less by length for the others."""


class Receipt(Cost):
    """A reply that some work used, whether it was bought for it or replayed."""

    model: str
    prompt: int
    """The position of its prompt among those that the work sent."""
    path: str = ""
    slot: int = 0
    finish_reason: str = "stop"


def split(usage: Usage, prompt_cost: float, replies: Sequence[Reply]) -> list[Usage]:
    """Each reply's `Cost.usage`. Providers count only the sum, so it is shared out by length."""
    if len(replies) == 1:
        return [usage]
    thinking = _deal(usage.reasoning_tokens, [len(reply.reasoning or "") for reply in replies])
    lengths = [
        len(reply.text)
        + sum(len(str(call)) for call in reply.tool_calls)
        + (0 if usage.reasoning_tokens else len(reply.reasoning or ""))
        for reply in replies
    ]
    shown = _deal(usage.output_tokens - usage.reasoning_tokens, lengths)
    parts = []
    for thought, said in zip(thinking, shown, strict=True):
        share = (thought + said) / usage.output_tokens if usage.output_tokens else 1 / len(replies)
        own = {
            "output_tokens": thought + said,
            "reasoning_tokens": thought,
            "cost": usage.cost and prompt_cost + share * (usage.cost - prompt_cost),
            "estimated_cost": share * usage.estimated_cost,
        }
        parts.append(usage.model_copy(update=own))
    return parts


def _deal(total: int, weights: list[int]) -> list[int]:
    """Whole numbers in proportion to `weights`, which add up to `total`."""
    sums = [0, *accumulate(weights if any(weights) else [1] * len(weights))]
    return [total * high // sums[-1] - total * low // sums[-1] for low, high in pairwise(sums)]


def requests_for(costs: Sequence[Cost]) -> int:
    """How many requests it takes to ask for these replies at once."""
    return math.ceil(len(costs) / min((cost.together for cost in costs), default=1))


def usage_of(costs: Sequence[Cost], requests: int | None = None) -> Usage:
    """What it costs to ask for these replies to one prompt at once: each request pays it once."""
    requests = requests_for(costs) if requests is None else requests
    rest = costs[requests:]
    prices = [c.usage.cost - c.prompt_cost for c in rest if c.usage.cost is not None]
    outputs = Usage(
        output_tokens=sum(c.usage.output_tokens for c in rest),
        reasoning_tokens=sum(c.usage.reasoning_tokens for c in rest),
        cost=sum(prices) if len(prices) == len(rest) else None,
        estimated_cost=sum(c.usage.estimated_cost for c in rest),
    )
    return sum((cost.usage for cost in costs[:requests]), outputs)


@dataclass(eq=False)
class Account:
    """The replies that one piece of work used. Accounts with one journal share what they buy."""

    stand_ins: Callable[[list[Message], Mapping[str, Any]], Iterable[Request]] = lambda *_: ()
    """Gives the other requests whose stored replies may serve one that has none of its own."""
    prompts: list[list[Message]] = field(default_factory=list)
    receipts: list[Receipt] = field(default_factory=list)
    replies: list[Reply] = field(default_factory=list)
    """The reply behind each receipt."""
    seconds: float | None = 0.0
    """The longest chain of its requests in flight, or `None` if the time of any is unknown."""
    _places: dict[str, int] = field(default_factory=dict)

    def place_of(self, prompt: list[Message]) -> int:
        if (place := self._places.setdefault(repr(prompt), len(self.prompts))) == len(self.prompts):
            self.prompts.append(prompt)
        return place


current_account: ContextVar[Account | None] = ContextVar("diversekit_account", default=None)


@contextmanager
def keep_receipts(account: Account) -> Iterator[Account]:
    """Note every reply that is used in this block, or in a task that it starts."""
    token = current_account.set(account)
    try:
        yield account
    finally:
        current_account.reset(token)
