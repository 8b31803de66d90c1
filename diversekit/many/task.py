"""What is done for each prompt. Samplers and selectors each have a `Task`."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Generic, Protocol, TypeVar

from .._types.candidate import Candidate, Failure
from .._types.messages import Message
from .._types.rows import Stored
from .._types.samples import Cursor, Samples
from .._types.usage import Usage
from .._util.digest import digest
from ..answers.format import AnswerFormat

T = TypeVar("T")


@dataclass(frozen=True)
class Item:
    """A prompt to work on."""

    key: str
    """A hash of its messages, and how many copies of them came before."""
    messages: list[Message]
    earlier: list[Stored]
    """What the file has of it."""

    def seed(self, seed: int | None) -> int | None:
        return None if seed is None else int(digest(seed, self.key)[:8], 16)

    def starting_from(self, seen: list[Candidate], earlier: Samples) -> Samples:
        """What to pass as `seen`. Copies of a prompt draw apart, so that no cache joins them."""
        candidates = [*seen, *earlier]
        if earlier.cursor.slots:
            return Samples(candidates, cursor=earlier.cursor)
        texts, copy = [candidate.text for candidate in candidates], self.key.partition("-")[2]
        root = (digest(texts)[:8] if texts else "") + ("" if copy == "0" else f"#{copy}")
        return Samples(candidates, cursor=Cursor(root=root, slots={root: 0}))


def copy_on(path: str) -> str:
    """Which copy of a prompt a draw's path belongs to. It is empty for the first."""
    return path.partition("/")[0].partition("#")[2]


@dataclass(frozen=True)
class Attempt(Generic[T]):
    """How one prompt went."""

    outcome: T
    failure: Failure | None = None
    """Why it gave nothing new, or why no prompt can go on."""
    notes: Stored = field(default_factory=dict)
    """What the file keeps besides the outcome."""


class Task(Protocol[T]):
    kind: str
    """The name of its file's format."""
    rows_add_up: bool
    """Whether a prompt's later row joins its earlier ones, or else replaces them."""

    def job(self) -> dict[str, Any]:
        """What must not change while a file is resumed, besides the method's configuration."""

    def is_done(self, earlier: list[Stored]) -> bool: ...

    async def run(self, item: Item, keep: Callable[[Stored], None] | None = None) -> Attempt[T]:
        """Do what is left. What is paid for, and must not wait for the end, goes to `keep`."""

    def not_run(self, item: Item, failure: Failure) -> Attempt[T]: ...

    def stored(self, attempt: Attempt[T]) -> list[Stored]: ...

    def restored(self, records: list[Stored]) -> T: ...

    def responses(self, outcome: T) -> list[tuple[Candidate, Stored]]:
        """The candidate of each row, and what else the row shows."""

    def account(self, outcome: T) -> tuple[Usage, list[Failure]]:
        """What an outcome cost, and why it lacks anything."""


def with_objects(samples: Samples, expect: AnswerFormat | None) -> Samples:
    """Read again the answers that follow a schema, which a file holds as plain JSON."""
    if not (expect and expect.json_schema):
        return samples
    typed = [
        c if c.answer is None else c.model_copy(update={"answer": expect.extract(c.text)})
        for c in samples
    ]
    return replace(samples, candidates=typed)
