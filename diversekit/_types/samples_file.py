"""`Samples` as JSON Lines: a header, then a line per candidate.

A file that is written as it grows also has `progress` lines, of which the last one counts.
"""

import json
from collections.abc import Iterable
from typing import Any

from pydantic import Field, TypeAdapter

from .._util.storage import (
    StrPath,
    check_format,
    file_errors,
    format_header,
    read_text,
    write_atomically,
)
from ..errors import StorageError
from .candidate import Candidate, Failure
from .record import Record
from .samples import Cursor, Samples
from .usage import Usage

VERSION = 1


class Progress(Record):
    usage: Usage = Field(default_factory=Usage)
    failures: list[Failure] = Field(default_factory=list)
    cursor: Cursor = Field(default_factory=Cursor)


def save(samples: Samples, path: StrPath, **header: Any) -> None:
    """Write a whole file. `header` adds fields; `count=None` allows lines to be appended."""
    progress = Progress(usage=samples.usage, failures=samples.failures, cursor=samples.cursor)
    first = format_header("samples", VERSION) | {"count": len(samples)} | header
    with file_errors(path, "write"):
        text = _line(first | {"progress": progress.model_dump()}) + candidate_lines(samples)
    write_atomically(path, text)


def candidate_lines(candidates: Iterable[Candidate]) -> str:
    # Empty fields are left out, but not with `exclude_defaults`, which would reach into an answer.
    return "".join(
        candidate.model_dump_json(by_alias=True, include=_filled_in(candidate)) + "\n"
        for candidate in candidates
    )


def _filled_in(candidate: Candidate) -> set[str]:
    containers = ("tool_calls", "provider_fields", "meta")
    return {
        name for name, value in candidate if value is not None and (name not in containers or value)
    }


def progress_line(progress: Progress) -> str:
    return _line({"progress": progress.model_dump()})


def load(path: StrPath, answer_type: Any = None) -> Samples:
    return load_with_header(path, answer_type)[0]


def load_with_header(path: StrPath, answer_type: Any = None) -> tuple[Samples, dict[str, Any]]:
    first, *lines = read_text(path).split("\n")
    with file_errors(f"{path}, line 1,", "read"):
        header = json.loads(first) if first.startswith("{") else {}
        check_format(header, "samples", VERSION, path)
        progress = Progress.model_validate(header.get("progress"))
    if header.get("count") is None:
        lines = lines[:-1]  # What follows the last newline is a write that a kill cut short.
    answers = TypeAdapter(answer_type) if answer_type else None
    candidates = []
    for number, line in enumerate(lines, 2):
        with file_errors(f"{path}, line {number},", "read"):
            if line.startswith('{"progress"'):
                progress = Progress.model_validate(json.loads(line)["progress"])
            elif line.strip():
                candidates.append(_typed(Candidate.model_validate_json(line), answers))
    if header.get("count") not in (None, len(candidates)):
        raise StorageError(
            f"{path} is damaged: its header counts {header['count']} candidates, "
            f"and it holds {len(candidates)}."
        )
    return Samples(candidates, progress.usage, progress.failures, progress.cursor), header


def _typed(candidate: Candidate, answers: TypeAdapter[Any] | None) -> Candidate:
    if answers is None or candidate.answer is None:
        return candidate
    answer = answers.validate_json(json.dumps(candidate.answer))
    return candidate.model_copy(update={"answer": answer})


def _line(data: dict[str, Any]) -> str:
    return json.dumps(data) + "\n"
