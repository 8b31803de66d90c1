"""What a sampler is asked to draw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from .._types.candidate import Candidate, Failure
from .._types.messages import Message, question_of
from ..errors import DiversekitError
from ..llm.client import DrawKey

T = TypeVar("T")


@dataclass
class Ledger:
    """What all the requests for one set share."""

    seed: int | None
    slots: dict[str, int]
    top_up: bool = True
    problems: list[Failure | DiversekitError] = field(default_factory=list)
    memos: dict[tuple[str, object], Any] = field(default_factory=dict)


@dataclass(frozen=True)
class DrawRequest:
    """One round of drawing. If it gives too few, the caller sends another."""

    messages: list[Message]
    wanted: int | None
    """How many candidates to draw; `None` lets the model decide."""
    seen: Sequence[Candidate]
    """What the user has already, and what earlier rounds gave. It only ever grows."""
    params: dict[str, Any]
    """Generation parameters for this call, on top of the `LLM`'s."""
    path: str
    """The way through the wrappers to this sampler."""
    ledger: Ledger = field(repr=False)

    @property
    def question(self) -> str:
        """The text of the last user message."""
        return question_of(self.messages)

    def take_slots(self, count: int = 1) -> DrawKey:
        """Claim `count` slots that were never used, and return the key of the first."""
        first = self.ledger.slots.get(self.path, 0)
        self.ledger.slots[self.path] = first + count
        return self.key(first)

    def key(self, slot: int) -> DrawKey:
        """The key of a slot on this request's path."""
        return DrawKey(self.ledger.seed, self.path, slot)

    def fail(self, problem: Failure | DiversekitError) -> None:
        """Report why a draw gave nothing. It reaches the user if the set ends up short."""
        self.ledger.problems.append(problem)

    def child(self, name: str, **changes: Any) -> "DrawRequest":
        """A request for a wrapped sampler, with slots of its own."""
        return replace(self, path=f"{self.path}/{name}", **changes)

    def aside(self, name: str, **changes: Any) -> "DrawRequest":
        """A `child` that is used once, so that neither its slots nor its state need be kept."""
        return self.child(name, ledger=replace(self.ledger, slots={}, memos={}), **changes)

    def memo(self, make: Callable[..., T], *args: Any) -> T:
        """State that lasts from round to round of one set: `make(*args)`, called once."""
        key = self.path, make
        if key not in self.ledger.memos:
            self.ledger.memos[key] = make(*args)
        state: T = self.ledger.memos[key]
        return state
