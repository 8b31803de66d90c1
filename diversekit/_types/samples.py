"""A set of candidates, with what it cost and where its draws left off, and its file.

The file is JSON Lines, with a row for each candidate. The first row also carries the header. One
that is written as it grows has no `count`, and the `progress` on its last row counts. A set with no
candidate has no row, so its header is kept in a hidden file beside the empty one.
"""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, overload

from pydantic import Field, TypeAdapter

from .. import errors
from .._util.export import Columns, Layout, export_rows, plain
from .._util.journal import whole_lines
from .._util.storage import (
    StrPath,
    beside,
    check_format,
    file_errors,
    format_header,
    write_atomically,
)
from ..errors import ConfigError, LLMError, StorageError
from .candidate import Candidate, Failure
from .messages import Message, Prompt, as_messages
from .record import Record
from .rows import (
    STATE,
    Stored,
    chat_row,
    export_path,
    flat_row,
    read_line,
    restored,
    stored,
    stored_line,
)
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
    messages: list[Message] | None = field(default=None, compare=False)
    """The prompt, unless it is unknown or the set was joined from those of several."""
    rejected: list[Failure] = field(default_factory=list)
    """What a `FilteredSampler` turned down, each with its `text` and the reason as `message`."""

    @property
    def texts(self) -> list[str]:
        return [candidate.text for candidate in self.candidates]

    @property
    def answers(self) -> list[Any]:
        return [candidate.answer for candidate in self.candidates]

    def rows(self) -> list[Columns]:
        """A flat dict for each response: `text`, `answer` or its fields, and a grid's cell."""
        return [flat_row(stored(candidate), {}) for candidate in self]

    def export(self, path: StrPath, *, chat: bool = False, prompt: Prompt | None = None) -> None:
        """Write `rows()` to a `.jsonl`, `.csv` or `.parquet` file.

        Args:
            path: The file, which is replaced in one step.
            chat: Write `{"messages": [...]}` for each response instead, for fine-tuning.
            prompt: What comes before each response in a chat. By default the set's own prompt.
        """
        if not chat:
            rows = self.rows()
        elif messages := self.messages if prompt is None else as_messages(prompt):
            rows = [chat_row(messages, candidate) for candidate in self]
        else:
            raise ConfigError("This set does not know of one prompt. Pass it as prompt=.")
        export_rows(lambda: rows, export_path(path))

    def save(self, path: StrPath) -> None:
        """Write the set as JSON Lines, replacing the file in one step."""
        write_samples(self, Path(path).expanduser())

    @staticmethod
    def load(path: StrPath, *, answer_type: Any = None) -> "Samples":
        """Read a saved set. Answers come back as JSON data, or validated as `answer_type`."""
        return read_samples(Path(path).expanduser(), answer_type)[0]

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
        first, *others = [part.messages for part in (self, other) if part] or [other.messages]
        return Samples(
            self.candidates + other.candidates,
            self.usage + other.usage,
            self.failures + other.failures,
            self.cursor | other.cursor,
            first if all(messages == first for messages in others) else None,
            self.rejected + other.rejected,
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
    rejected: list[Failure] = Field(default_factory=list)


def stored_set(samples: Samples) -> list[Stored]:
    """A set's candidates as data, with its progress on the last, or alone if there is none."""
    records = [*map(stored, samples)] or [{}]
    failures = [failure.model_dump() for failure in samples.failures]
    records[-1] |= stored_progress(samples.usage, samples.cursor, failures=failures)
    if samples.rejected:
        records[-1]["progress"]["rejected"] = [each.model_dump() for each in samples.rejected]
    return records


def stored_progress(usage: Usage, cursor: Cursor, **more: Any) -> Stored:
    parts = {"usage": usage, "cursor": cursor}
    return {"progress": {k: v.model_dump(exclude_defaults=True) for k, v in parts.items()} | more}


def restored_set(records: Iterable[Stored]) -> Samples:
    candidates = []
    latest: Stored = {}
    for data in records:
        latest = data.get("progress", latest)
        if "text" in data:
            candidates.append(restored(data))
    progress = _Progress.model_validate(latest)
    return Samples(candidates, **dict(progress))


def header_of(samples: Samples, **more: Any) -> Stored:
    """`more` adds fields; `count=None` allows lines to be appended."""
    header = format_header("samples", _VERSION) | {"count": len(samples)}
    return header | {"messages": plain(samples.messages)} | more


def write_samples(samples: Samples, path: StrPath, **header: Any) -> None:
    """Write a whole file. `header` is as for `header_of`."""
    with file_errors(path, "write"):
        records = stored_set(samples)
        records[0] |= header_of(samples, **header)
        if samples:
            layout = Layout(flat_row(data, {}) for data in records)
            write_atomically(path, (stored_line(data, {}, layout) for data in records))
            beside(path, "aside").unlink(missing_ok=True)
        else:
            write_atomically(beside(path, "aside"), stored_line(records[0], {}))
            write_atomically(path, "")


def read_samples(path: StrPath, answer_type: Any = None) -> tuple[Samples, dict[str, Any]]:
    """A file's set, and its header."""
    with file_errors(path, "read"), open(_with_header(Path(path)), "rb") as file:
        with file_errors(f"{path}, line 1,", "read"):
            first = file.readline().decode("utf-8-sig")
            header = json.loads(first) if first.startswith("{") else {}
            has_rows = STATE in header  # Version 1 had a line of its own for the header.
            header = read_line(first)[0] if has_rows else header
            check_format(header, "samples", _VERSION, path)
        count, number = header.get("count"), 1

        def records() -> Iterator[Stored]:
            nonlocal number
            yield header
            for line in whole_lines(file) if count is None else file:
                number += 1
                if line.strip():
                    yield read_line(line)[0] if has_rows else _version_1_record(line)

        try:
            samples = restored_set(records())
        except ValueError as error:
            raise StorageError(f"Cannot read {path}, line {number}: {error!s:.400}") from error
        if count not in (None, len(samples)):
            raise StorageError(
                f"{path} is damaged: its header counts {count} candidates, "
                f"and it holds {len(samples)}."
            )
        answers = TypeAdapter(answer_type) if answer_type else None
        candidates = [_typed(candidate, answers) for candidate in samples]
    return replace(samples, candidates=candidates, messages=header.get("messages")), header


def is_blank(path: Path) -> bool:
    """Whether there is neither a row nor an empty set's header."""
    return not path.exists() or not _with_header(path).stat().st_size


def _with_header(path: Path) -> Path:
    with path.open("rb") as file:
        first = file.readline()
    no_row = not first or (first.startswith(b"{") and not first.endswith(b"\n"))
    return aside if no_row and (aside := beside(path, "aside")).exists() else path


def _version_1_record(line: bytes) -> Stored:
    is_progress = line.startswith(b'{"progress"')
    data: Stored = json.loads(line) if is_progress else stored(Candidate.model_validate_json(line))
    return data


def _typed(candidate: Candidate, answers: TypeAdapter[Any] | None) -> Candidate:
    if answers is None or candidate.answer is None:
        return candidate
    answer = answers.validate_json(json.dumps(candidate.answer))
    return candidate.model_copy(update={"answer": answer})
