"""A response as a flat row, and as a line of a file that other programs read as that row.

A stored line is the row and one more column, `_diversekit`. That holds, as JSON text, the rest of
the candidate and whatever resuming needs, so no line is anything but a row.
"""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from .._util.export import Columns, Layout, exporter, json_line, plain
from .._util.storage import StrPath, file_errors
from ..errors import StorageError
from .candidate import Candidate
from .messages import Message

STATE = "_diversekit"

Stored: TypeAlias = dict[str, Any]
"""A candidate's fields as JSON data, beside any bookkeeping. One without `text` has no row."""

_FIELDS = frozenset(Candidate.model_fields)


def stored(candidate: Candidate) -> Stored:
    fields = {k: v for k, v in vars(candidate).items() if k != "answer" and v not in (None, [], {})}
    if "answer" in candidate.model_fields_set:  # An abstention still has its column.
        fields["answer"] = candidate.answer
    data: Stored = plain(fields, keep_nan=True)
    return data


def restored(data: Stored) -> Candidate:
    return Candidate.model_validate({name: data[name] for name in data.keys() & _FIELDS})


def flat_row(data: Stored, inputs: Mapping[str, Any]) -> Columns:
    """The input's columns, then the response's. A name that is taken gets a prefix."""
    row = dict(inputs)

    def add(columns: Mapping[str, Any], prefix: str) -> None:
        for name, value in columns.items():
            row[_free(name, prefix, row)] = value if type(value) is str else plain(value)

    answer, cell = data.get("answer"), data.get("meta", {}).get("cell")
    own = ("text", "tool_calls") if isinstance(answer, dict) else ("text", "tool_calls", "answer")
    add({name: data[name] for name in own if name in data} | data.get("vote", {}), "response_")
    fields, cell = (each if isinstance(each, dict) else {} for each in (answer, cell))
    add(fields, "answer_")
    add({name: value for name, value in cell.items() if fields.get(name, ...) != value}, "cell_")
    return row


def _free(name: str, prefix: str, taken: Mapping[str, Any]) -> str:
    while name in taken or name == STATE:
        name = prefix + name
    return name


def chat_row(messages: Iterable[Message], candidate: Candidate) -> Columns:
    """The conversation with its reply, as fine-tuning services take it."""
    reply = candidate.model_copy(update={"provider_fields": {}}).message
    return {"messages": plain([*messages, reply])}


def export_path(name: StrPath) -> Path:
    """Where to export to. It raises for an unknown format, and for a file that could resume."""
    exporter(path := Path(name).expanduser())
    if path.is_file():
        with file_errors(path, "read"), path.open("rb") as file:
            if f'"{STATE}":'.encode() in file.readline():
                raise StorageError(
                    f"{name} holds stored results, which could not be loaded or resumed after an "
                    "export had replaced them. Name another file."
                )
    return path


def stored_line(data: Stored, inputs: Columns, layout: Layout | None = None) -> str:
    """`inputs` must be JSON data."""
    state = data | {"inputs": list(inputs)} if inputs else dict(data)
    row = flat_row(data, inputs) if "text" in data else dict(inputs)
    state.pop("text", None)
    row = layout.fit(row) if layout else row
    return json_line(row | {STATE: json.dumps(state, ensure_ascii=False, separators=(",", ":"))})


def read_line(line: str | bytes) -> tuple[Stored, Columns]:
    """What `stored_line` was given."""
    match json.loads(line):
        case {"_diversekit": str(state)} as row if isinstance(data := json.loads(state), dict):
            inputs = {name: row.get(name) for name in data.pop("inputs", ())}
            text = row.get(_free("text", "response_", inputs))
            return data if text is None else {"text": text} | data, inputs
    raise ValueError(f"this line has no {STATE} column")
