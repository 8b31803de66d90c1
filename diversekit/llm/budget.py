"""A cap on dollars, tokens and calls."""

import asyncio
import threading
from dataclasses import astuple, dataclass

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

    def __sub__(self, other: "Charge") -> "Charge":
        return Charge(self.usd - other.usd, self.tokens - other.tokens, self.calls - other.calls)


class Budget:
    """Refuses new calls once any of its limits is reached. Several `LLM`s may share one.

    A call waits while those in flight could use up what is left, so `calls` is exact, and `usd`
    and `tokens` are passed by at most the last request. A call whose usage never came back is
    charged an estimate.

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

    def __repr__(self) -> str:
        limits = {"usd": self.usd, "tokens": self.tokens, "calls": self.calls}
        return f"Budget({', '.join(f'{k}={v!r}' for k, v in limits.items() if v is not None)})"

    async def reserve(self, most: Charge) -> None:
        """Hold what a call could cost, or raise if the budget is spent."""
        # Polling, since callers may be on different loops; `max_concurrency` bounds their number.
        while not self._try_to_reserve(most):  # noqa: ASYNC110
            await asyncio.sleep(_POLL_SECONDS)

    def settle(self, reserved: Charge, actual: Charge) -> None:
        """Replace a reservation with what the call did cost."""
        with self._lock:
            self._held -= reserved
            self.spent += actual

    def _try_to_reserve(self, most: Charge) -> bool:
        with self._lock:
            if self._reached_by(self.spent):
                raise BudgetExceededError(f"{self!r} is spent. Raise it to go on.")
            if self._held.calls and self._reached_by(self.spent + self._held):
                return False
            self._held += most
            return True

    def _reached_by(self, charge: Charge) -> bool:
        pairs = zip(astuple(charge), (self.usd, self.tokens, self.calls), strict=True)
        return any(limit is not None and amount >= limit for amount, limit in pairs)
