"""Settings for every call in a block, whichever `LLM` makes it."""

from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from .budget import Bill, Budget
from .cache import ReplyCache
from .transport import Transport


@dataclass(frozen=True)
class Scope:
    cache: ReplyCache | None = None
    namespace: str = ""
    budgets: tuple[Budget, ...] = ()
    transport: Transport | None = None
    admit: Callable[[Bill], AbstractAsyncContextManager[None]] | None = None
    """Admits each attempt to a run whose budget and meter are in another process."""


current_scope: ContextVar[Scope] = ContextVar("diversekit_scope", default=Scope())  # noqa: B039


@contextmanager
def call_scope(
    *,
    cache: ReplyCache | None = None,
    namespace: str = "",
    budget: Budget | None = None,
    transport: Transport | None = None,
) -> Iterator[None]:
    """Apply settings to the calls made in this block, and in the tasks that it starts.

    Args:
        cache: A journal for the replies, so that an interrupted job does not pay twice.
        namespace: Keeps this block's journal entries apart from other blocks'.
        budget: A budget that holds on top of each `LLM`'s own.
        transport: Answers in place of the real models, as in a dry run. No cache, budget or
            rate limit is touched.
    """
    outer = current_scope.get()
    token = current_scope.set(
        Scope(
            cache or outer.cache,
            f"{outer.namespace}/{namespace}" if namespace else outer.namespace,
            (*outer.budgets, budget) if budget else outer.budgets,
            transport or outer.transport,
            outer.admit,
        )
    )
    try:
        yield
    finally:
        current_scope.reset(token)
