"""A cap on dollars, tokens and calls."""

import asyncio
import threading
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

from .._types.usage import Usage
from ..errors import BudgetExceededError, ConfigError

_POLL_SECONDS = 0.02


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
    prompt: Charge
    usual: Charge
    """What one reply is likely to cost."""
    longest: Charge
    priced: bool
    charge: Charge = field(default_factory=Charge)
    usage: Usage | None = None

    def assume_sent(self) -> None:
        """Until a response says otherwise, the call was made at a cost that we do not know."""
        self.charge = self.prompt + self.usual * self.n
        self.usage = Usage(calls=1, unmetered_calls=1, cost=0.0 if self.priced else None)


class Budget:
    """Refuses new calls once any of its limits is reached. Several `LLM`s may share one.

    Near a limit, requests ask for fewer choices and wait for those in flight. So `calls` is exact,
    and `usd` and `tokens` are passed by at most one reply and its prompt. Without `max_tokens`, a
    reply is taken to have at most 4,096 tokens. A call whose usage never came back is charged an
    estimate.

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

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_held": Charge(), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def __repr__(self) -> str:
        limits = {"usd": self.usd, "tokens": self.tokens, "calls": self.calls}
        return f"Budget({', '.join(f'{k}={v!r}' for k, v in limits.items() if v is not None)})"

    async def reserve(self, prompt: Charge, reply: Charge, n: int) -> int:
        """Hold the cost of a prompt and of up to `n` replies, and return how many that is."""
        # Polling, since callers may be on different loops; `max_concurrency` bounds their number.
        while not (granted := self._try_to_reserve(prompt, reply, n)):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)
        return granted

    def settle(self, reserved: Charge, actual: Charge) -> None:
        """Replace a reservation with what the call did cost."""
        with self._lock:
            self._held += reserved * -1
            self.spent += actual

    def _try_to_reserve(self, prompt: Charge, reply: Charge, n: int) -> int:
        with self._lock:
            if self._reached_by(self.spent):
                raise BudgetExceededError(f"{self!r} is spent. Raise it to go on.")
            committed = self.spent + self._held
            if self._held.calls and self._reached_by(committed):
                return 0
            committed += Charge(prompt.usd, prompt.tokens)
            granted = 1 + bisect_left(
                range(1, n), True, key=lambda count: self._reached_by(committed + reply * count)
            )
            self._held += prompt + reply * granted
            return granted

    def _reached_by(self, charge: Charge) -> bool:
        pairs = (charge.usd, self.usd), (charge.tokens, self.tokens), (charge.calls, self.calls)
        return any(limit is not None and amount >= limit for amount, limit in pairs)
