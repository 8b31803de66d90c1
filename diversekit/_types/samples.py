"""A set of candidates, with what it cost and where its draws left off, and its file.

The file is JSON Lines: a header, then a line per candidate. One that is written as it grows has no
`count`, and also has `progress` lines, of which the last one counts.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, overload

from pydantic import Field, TypeAdapter

from .. import errors
from .._util.journal import whole_lines
from .._util.storage import StrPath, check_format, file_errors, format_header, write_atomically
from ..errors import LLMError, StorageError
from .candidate import Candidate, Failure
from .record import Record
from .usage import Usage

_VERSION = 2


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
        write_samples(self, path)

    @staticmethod
    def load(path: StrPath, *, answer_type: Any = None) -> "Samples":
        """Read a saved set. Answers come back as JSON data, or validated as `answer_type`."""
        return read_samples(path, answer_type)[0]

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


def failed_calls(samples: Samples) -> Iterator[Failure]:
    """What went wrong with a call of a fresh set, as opposed to what the model did badly."""
    yield from (failure for failure in samples.failures if failure.error)
    yield from (Failure(**c.meta["error"]) for c in samples if "error" in c.meta)


def error_behind(failure: Failure) -> Exception:
    """A failed call's exception, made anew if the failure has been stored as data."""
    return failure.error or getattr(errors, failure.cause, LLMError)(failure.message)


class _Progress(Record):
    usage: Usage = Field(default_factory=Usage)
    failures: list[Failure] = Field(default_factory=list)
    cursor: Cursor = Field(default_factory=Cursor)


def write_samples(samples: Samples, path: StrPath, **header: Any) -> None:
    """Write a whole file. `header` adds fields; `count=None` allows lines to be appended."""
    progress = _Progress(usage=samples.usage, failures=samples.failures, cursor=samples.cursor)
    first = format_header("samples", _VERSION) | {"count": len(samples)} | header
    line = json.dumps(first | {"progress": progress.model_dump()}) + "\n"
    write_atomically(path, chain([line], map(_line, samples)))


def lines_to_append(candidate: Candidate, usage: Usage, cursor: Cursor) -> str:
    # The cursor goes first: one that lagged behind would replay this candidate on resuming.
    progress = {"usage": usage.model_dump(), "cursor": cursor.model_dump()}
    return f"{json.dumps({'progress': progress})}\n{_line(candidate)}"


def _line(candidate: Candidate) -> str:
    # Empty fields are left out, but not with `exclude_defaults`, which would reach into an answer.
    containers = ("tool_calls", "provider_fields", "meta")
    filled = {name for name, v in candidate if v is not None and (v or name not in containers)}
    return candidate.model_dump_json(by_alias=True, include=filled) + "\n"


def read_samples(path: StrPath, answer_type: Any = None) -> tuple[Samples, dict[str, Any]]:
    """A file's set, and its header."""
    answers, candidates = TypeAdapter(answer_type) if answer_type else None, []
    with file_errors(path, "read"), open(path, "rb") as file:
        with file_errors(f"{path}, line 1,", "read"):
            first = file.readline().decode("utf-8-sig")
            header = json.loads(first) if first.startswith("{") else {}
            check_format(header, "samples", _VERSION, path)
            progress = _Progress.model_validate(header.get("progress"))
        count = header.get("count")
        for number, line in enumerate(whole_lines(file) if count is None else file, 2):
            with file_errors(f"{path}, line {number},", "read"):
                if line.startswith(b'{"progress"'):
                    progress = _Progress.model_validate(json.loads(line)["progress"])
                elif line.strip():
                    candidates.append(_typed(Candidate.model_validate_json(line), answers))
    if count not in (None, len(candidates)):
        raise StorageError(
            f"{path} is damaged: its header counts {count} candidates, "
            f"and it holds {len(candidates)}."
        )
    return Samples(candidates, progress.usage, progress.failures, progress.cursor), header


def _typed(candidate: Candidate, answers: TypeAdapter[Any] | None) -> Candidate:
    if answers is None or candidate.answer is None:
        return candidate
    answer = answers.validate_json(json.dumps(candidate.answer))
    return candidate.model_copy(update={"answer": answer})
