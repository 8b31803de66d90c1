"""A cap on dollars, tokens and calls, and what a request may cost before its usage is known."""

import asyncio
import threading
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from .._types.usage import Usage
from .._util.concurrency import PerLoop
from ..errors import BudgetExceededError, ConfigError
from .transport import ATTACHMENT_TOKENS

USUAL_REPLY_TOKENS = 256

_POLL_SECONDS = 0.02
_LONG_REPLY_TOKENS = 4096
_UNSEEN_TOKENS = 32_768
"""What is held for a reply or an attachment until one has been seen, and for any thinking."""


@dataclass(frozen=True)
class Charge:
    """An amount in each of a budget's units."""

    usd: float = 0.0
    tokens: int = 0
    calls: int = 0

    def __add__(self, other: "Charge") -> "Charge":
        return Charge(self.usd + other.usd, self.tokens + other.tokens, self.calls + other.calls)

    def __mul__(self, times: int) -> "Charge":
        return Charge(self.usd * times, self.tokens * times, self.calls * times)


@dataclass
class Bill:
    """One attempt at a request: what it may cost, and then what it did cost."""

    n: int
    """The choices to ask for. A budget may lower it."""
    text_tokens: int
    most_text_tokens: int
    attachments: int
    max_tokens: int | None
    thinks_up_to: int | None
    """The model's own limit on a reply, if it may think for that long."""
    usd_per_token: tuple[float, float] | None
    likely: tuple[int, int] = (0, 0)
    """The tokens of the prompt and of one reply, should their count never come back."""
    charge: Charge = field(default_factory=Charge)
    thought: bool = False
    """Whether a reply had any thinking."""
    usage: Usage | None = None
    seconds: float | None = None
    """How long it was in flight, once it has been answered."""

    def priced(self, read: int, written: int, calls: int = 0) -> Charge:
        reading, writing = self.usd_per_token or (0.0, 0.0)
        return Charge(read * reading + written * writing, read + written, calls)

    def assume(self, read: int, written: int) -> None:
        """The call was made, and its usage is not known."""
        self.charge = self.priced(read, written, calls=1)
        cost = self.charge.usd if self.usd_per_token else None
        self.usage = Usage(calls=1, unmetered_calls=1, cost=cost, estimated_cost=cost or 0.0)

    def assume_sent(self) -> None:
        """Until a response says otherwise, the call was made at about the usual cost."""
        self.assume(self.likely[0], self.likely[1] * self.n)


class Forecast:
    """How many tokens one model's requests need, judging by the largest so far."""

    def __init__(self) -> None:
        self._reply: int | None = None
        self._attachment: int | None = None
        self._thinks = False
        self._surplus = 0
        """Input tokens that the text did not explain, such as those of a chat template."""

    def most(self, bill: Bill) -> tuple[int, int]:
        """What to hold for the prompt and for each reply."""
        attachment = _with_room(self._attachment, ATTACHMENT_TOKENS)
        read = bill.most_text_tokens + self._surplus + bill.attachments * attachment
        limit = bill.max_tokens or bill.thinks_up_to
        # How long a model thought about an easy question says nothing of the next one.
        least = _UNSEEN_TOKENS if self._thinks else _LONG_REPLY_TOKENS
        return read, limit or _with_room(self._reply, least)

    def likely(self, bill: Bill) -> tuple[int, int]:
        """What to charge for the prompt and for each reply if their count never comes back."""
        attachment = max(self._attachment or 0, ATTACHMENT_TOKENS)
        written = (
            _LONG_REPLY_TOKENS
            if self._reply is None
            else _with_room(self._reply, USUAL_REPLY_TOKENS)
        )
        read = bill.text_tokens + bill.attachments * attachment
        return read, min(written, bill.max_tokens or written)

    def observe(self, bill: Bill) -> None:
        if not (usage := bill.usage) or not usage.input_tokens:
            return
        self._thinks |= bill.thought or usage.reasoning_tokens > 0
        if not bill.max_tokens or usage.output_tokens < bill.max_tokens * bill.n:  # Not cut short.
            self._reply = max(self._reply or 0, usage.output_tokens // bill.n)
        if bill.attachments:
            each = (usage.input_tokens - bill.text_tokens) // bill.attachments
            self._attachment = max(self._attachment or 0, each)
        else:
            self._surplus = max(self._surplus, usage.input_tokens - bill.most_text_tokens)


def _with_room(largest: int | None, least: int) -> int:
    return _UNSEEN_TOKENS if largest is None else max(least, 2 * largest)


class Budget:
    """Refuses new calls once any of its limits is reached. Several `LLM`s may share one.

    Near a limit, requests ask for fewer choices and wait for those in flight. So `calls` is exact,
    and `usd` and `tokens` are passed by at most one reply and its prompt. Each reply in flight
    holds as much as it may cost, so setting `max_tokens` lets more of them run at once. Without it,
    the bound rests on a generous guess at a reply's length. A call whose usage never came back is
    charged a cautious estimate.

    Args:
        usd: US dollars. A model without a known price is refused.
        tokens: Input and output tokens together.
        calls: Requests, including retries.
    """

    def __init__(
        self, *, usd: float | None = None, tokens: int | None = None, calls: int | None = None
    ) -> None:
        self.usd, self.tokens, self.calls = usd, tokens, calls
        limits = [limit for limit in (usd, tokens, calls) if limit is not None]
        if not limits or not all(isinstance(x, int | float) and x >= 0 for x in limits):
            raise ConfigError(f"A budget needs usd, tokens or calls, of 0 or more: {self!r}.")
        self.spent = Charge()
        """What has been charged so far."""
        self._held = Charge()
        self._lock = threading.Lock()
        self._queues = PerLoop[asyncio.Lock]()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": Charge(), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __repr__(self) -> str:
        limits = {"usd": self.usd, "tokens": self.tokens, "calls": self.calls}
        return f"Budget({', '.join(f'{k}={v!r}' for k, v in limits.items() if v is not None)})"

    async def reserve(
        self, quote: Callable[[], tuple[Charge, Charge]], n: int
    ) -> tuple[int, Charge]:
        """Hold the cost of a prompt and of up to `n` replies. Gives their number and the cost."""
        if granted := self._try_to_reserve(*quote(), n):
            return granted
        # Polling, since callers may be on different loops. Only the first on each loop polls.
        async with self._queues.get() or self._queues.set(asyncio.Lock()):
            while not (granted := self._try_to_reserve(*quote(), n)):  # noqa: ASYNC110
                await asyncio.sleep(_POLL_SECONDS)
        return granted

    def settle(self, reserved: Charge, actual: Charge) -> None:
        """Replace a reservation with what the call did cost."""
        with self._lock:
            self._held += reserved * -1
            self.spent += actual

    def _try_to_reserve(self, prompt: Charge, reply: Charge, n: int) -> tuple[int, Charge] | None:
        with self._lock:
            if self._reached_by(self.spent):
                raise BudgetExceededError(f"{self!r} is spent. Raise it to go on.")
            committed = self.spent + self._held
            if self._held.calls and self._reached_by(committed):
                return None
            committed += Charge(prompt.usd, prompt.tokens)
            granted = 1 + bisect_left(
                range(1, n), True, key=lambda count: self._reached_by(committed + reply * count)
            )
            self._held += (held := prompt + reply * granted)
            return granted, held

    def _reached_by(self, charge: Charge) -> bool:
        pairs = (charge.usd, self.usd), (charge.tokens, self.tokens), (charge.calls, self.calls)
        return any(limit is not None and amount >= limit for amount, limit in pairs)
