"""What calls cost, and a meter that adds it up over a block of code."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from .record import Record


class Usage(Record):
    """Requests, tokens and dollars. Add two with `+`."""

    calls: int = 0
    """Requests sent, including retries and those that failed or were cancelled."""
    input_tokens: int = 0
    output_tokens: int = 0
    """Generated tokens, thinking included."""
    reasoning_tokens: int = 0
    """The part of `output_tokens` that was thinking, where the provider counts it."""
    cached_tokens: int = 0
    """The part of `input_tokens` that the provider read from its prompt cache."""
    cost: float | None = 0.0
    """US dollars, or `None` if the price of any call is unknown."""
    estimated_cost: float = 0.0
    """The part of `cost` that is a cautious estimate, for calls whose usage never came back."""
    unmetered_calls: int = 0
    """The part of `calls` whose usage never came back, so the token counts leave it out."""
    cache_hits: int = 0
    """Replies that came from the cache, at no cost."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            calls=self.calls + other.calls,
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
            estimated_cost=self.estimated_cost + other.estimated_cost,
            unmetered_calls=self.unmetered_calls + other.unmetered_calls,
            cache_hits=self.cache_hits + other.cache_hits,
        )

    def __str__(self) -> str:
        parts = [
            f"{self.calls:,} call{'' if self.calls == 1 else 's'}",
            f"{self.input_tokens:,} tokens in" + _part(self.cached_tokens, "cached"),
            f"{self.output_tokens:,} out" + _part(self.reasoning_tokens, "thinking"),
        ]
        if self.cost:
            about = "about " if self.estimated_cost else ""
            parts.append(f"{about}${self.cost:.{4 if self.cost >= 0.001 else 6}f}")
        if self.unmetered_calls:
            parts.append(f"{self.unmetered_calls:,} without usage")
        if self.cache_hits:
            parts.append(f"{self.cache_hits:,} from the cache")
        return ", ".join(parts)


def _part(tokens: int, kind: str) -> str:
    return f" ({tokens:,} {kind})" if tokens else ""


def oldest_format(usage: Usage) -> tuple[int, set[str]]:
    """The oldest version of a router that holds `usage`, and the fields that it lacks.

    Release 0.1.0 takes a file with a field that it does not know for a damaged one.
    """
    later = {"reasoning_tokens", "cached_tokens", "estimated_cost"}
    return (2, set()) if any(getattr(usage, name) for name in later) else (1, later)


class Meter:
    """A running total. `track_usage` makes one."""

    def __init__(self) -> None:
        self.usage = Usage()
        """What was spent so far."""
        self.replayed = Usage()
        """What the replies served from a cache cost when they were first bought."""


_meters: ContextVar[tuple[Meter, ...]] = ContextVar("diversekit_meters", default=())


@contextmanager
def track_usage(meter: Meter | None = None) -> Iterator[Meter]:
    """Meter every call made in this block, or in a task that it starts. Blocks may nest."""
    meter = meter or Meter()
    active = _meters.get()
    token = _meters.set(active if meter in active else (*active, meter))
    try:
        yield meter
    finally:
        _meters.reset(token)


def record_usage(usage: Usage, *, replayed: Usage | None = None) -> None:
    """Add to every meter that is active here."""
    for meter in _meters.get():
        meter.usage += usage
        if replayed is not None:
            meter.replayed += replayed
