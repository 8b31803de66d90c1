"""A set of candidates, with what it cost and where its draws left off."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, overload

from pydantic import Field

from .._util.storage import StrPath
from .candidate import Candidate, Failure
from .record import Record
from .usage import Usage


class Cursor(Record):
    """Where drawing goes on, so that "five more" never replays a seed or a cached reply."""

    root: str = ""
    """The outermost sampler's path."""
    slots: dict[str, int] = Field(default_factory=dict)
    """The next free slot on each path."""

    def __or__(self, later: "Cursor") -> "Cursor":
        furthest = {path: max(slot, self.slots.get(path, 0)) for path, slot in later.slots.items()}
        return Cursor(root=later.root if later.slots else self.root, slots=self.slots | furthest)


@dataclass(frozen=True, repr=False)
class Samples(Sequence[Candidate]):
    """Candidates in draw order. Index it, iterate over it, or join two with `+`."""

    candidates: list[Candidate] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    """Every call made for the set, including plans, retries and replies that were dropped."""
    failures: list[Failure] = field(default_factory=list)
    """One entry for each candidate that was asked for and is missing."""
    cursor: Cursor = field(default_factory=Cursor)

    @property
    def texts(self) -> list[str]:
        return [candidate.text for candidate in self.candidates]

    @property
    def answers(self) -> list[Any]:
        return [candidate.answer for candidate in self.candidates]

    def save(self, path: StrPath) -> None:
        """Write the set as JSON Lines, replacing the file in one step."""
        from .samples_file import save

        save(self, path)

    @staticmethod
    def load(path: StrPath, *, answer_type: Any = None) -> "Samples":
        """Read a saved set. Answers come back as JSON data, or validated as `answer_type`."""
        from .samples_file import load

        return load(path, answer_type)

    @overload
    def __getitem__(self, index: int) -> Candidate: ...
    @overload
    def __getitem__(self, index: slice) -> list[Candidate]: ...
    def __getitem__(self, index: int | slice) -> Candidate | list[Candidate]:
        return self.candidates[index]

    def __iter__(self) -> Iterator[Candidate]:
        return iter(self.candidates)

    def __len__(self) -> int:
        return len(self.candidates)

    def __add__(self, other: "Samples") -> "Samples":
        if not isinstance(other, Samples):
            return NotImplemented
        return Samples(
            self.candidates + other.candidates,
            self.usage + other.usage,
            self.failures + other.failures,
            self.cursor | other.cursor,
        )

    def __repr__(self) -> str:
        shown = [repr(text if len(text) <= 40 else f"{text[:39]}…") for text in self.texts[:10]]
        if len(self) > 10:
            shown.append(f"and {len(self) - 10:,} more")
        missing = f"; {len(self.failures):,} missing" if self.failures else ""
        return f"<Samples [{', '.join(shown)}]{missing}; {self.usage}>"
