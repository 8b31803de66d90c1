"""Tells the callers of a model that its replies take hours, so that they ask for more at once.

A batched model may stand anywhere within a sampler, a scorer or a user's function. So the call
announces itself, and nobody has to look for it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass
class LongWaits:
    """Whether a call in some block of code has had to wait for a batch."""

    on_first: Callable[[], object] | None = None
    seen: bool = False


_listeners: ContextVar[tuple[LongWaits, ...]] = ContextVar("diversekit_waits", default=())


@contextmanager
def long_waits(waits: LongWaits | None = None) -> Iterator[LongWaits]:
    """Listen to the calls in this block, and in the tasks that it starts. Blocks may nest."""
    waits = waits or LongWaits()
    token = _listeners.set((*_listeners.get(), waits))
    try:
        yield waits
    finally:
        _listeners.reset(token)


def announce_long_wait() -> None:
    for waits in _listeners.get():
        if not waits.seen:
            waits.seen = True
            if waits.on_first:
                waits.on_first()
