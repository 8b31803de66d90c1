"""Text to rows of named fields, each with the line on which it starts."""

import csv
import itertools
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeAlias

from ..errors import StorageError

Lines: TypeAlias = Callable[[], Iterable[str]]
"""Gives a file's lines from its start, each time that it is called."""

TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
LINE_SUFFIXES = (".txt", ".md", "")
QUESTION_KEYS = ("question", "prompt", "problem", "instruction", "query", "input", "q", "text")

_SEPARATORS = ",;\t|"
_MAX_ROWS_ABOVE_HEADER = 20
_LIST_KEYS = ("examples", "questions", "prompts", "data", "items", "rows")
_GAP = re.compile(r"[\s,]*")


class Row(NamedTuple):
    place: str
    """The file and line, for error messages."""
    fields: Any


def column_key(title: str) -> str:
    """A column's name without case, spacing, a note in brackets or a plural ending."""
    plain = re.sub(r"\(.*\)|[\W_]", "", unicodedata.normalize("NFKC", title).casefold())
    return plain.removesuffix("s")


def line_rows(lines: Iterable[str], name: str) -> Iterator[Row]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            yield Row(f"{name}, line {number}", line.removesuffix("\n"))


def json_rows(text: str, name: str) -> list[Row]:
    """Rows from JSON Lines, an array, or an object that holds an array."""
    start = len(text) - len(text.lstrip())
    if text.startswith("[", start):
        return list(_json_values(text, name, start + 1, in_array=True))
    rows = list(_json_values(text, name, start, in_array=False))
    if len(rows) == 1 and isinstance(wrapper := rows[0].fields, dict):
        for key, items in wrapper.items():
            if key.casefold() in _LIST_KEYS and isinstance(items, list):
                items = _with_parallel_lists(wrapper, key, name)
                return [Row(f"{name}, item {i} of {key!r}", x) for i, x in enumerate(items, 1)]
    return rows


def _with_parallel_lists(wrapper: dict[str, Any], key: str, name: str) -> list[Any]:
    """In `{"questions": [...], "answers": [...]}`, each list is a column."""
    items: list[Any] = wrapper[key]
    if not all(isinstance(item, str) for item in items):
        return items
    columns = {k: v for k, v in wrapper.items() if k != key and isinstance(v, list)}
    for title, column in columns.items():
        if len(column) != len(items):
            raise StorageError(f"{name} has {len(items)} {key!r} but {len(column)} {title!r}.")
    return [
        {title: column[i] for title, column in columns.items()} | {"question": item}
        for i, item in enumerate(items)
    ]


def _json_values(text: str, name: str, at: int, *, in_array: bool) -> Iterator[Row]:
    """Decode one value at a time, since `json.loads` does not say where each one was."""
    decoder = json.JSONDecoder()
    end = len(text.rstrip()) - in_array
    if in_array and text[end] != "]":
        raise StorageError(f"{name} opens a JSON array but does not end with its closing bracket.")
    line, counted = 1, 0
    while (gap := _GAP.match(text, at)) and (at := gap.end()) < end:
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            raise StorageError(
                f"{name}, line {line}: this is not valid JSON ({error.msg} at line {error.lineno}, "
                f"column {error.colno})."
            ) from error
        yield Row(f"{name}, line {line}", value)


def table_rows(
    lines: Lines, name: str, is_question: Callable[[str], bool], advice: str
) -> tuple[Iterator[Row], str]:
    """The rows under the first line that names a question column, and their separator.

    `advice` tells the user what to do if there is no such line.
    """
    separator, header_line, header = _find_header(lines, name, is_question, advice)
    width = max(column for column, title in enumerate(header, 1) if title.strip())

    def rows() -> Iterator[Row]:
        for line, cells in _records(lines, name, separator, strict=True):
            filled = [column for column, cell in enumerate(cells, 1) if cell.strip()]
            if line <= header_line or not filled or cells == header:
                continue
            if filled[-1] > width:
                raise StorageError(
                    f"{name}, line {line}: {filled[-1]} cells under {width} column names. Put "
                    f"double quotes around a cell that holds {separator!r}."
                )
            yield Row(f"{name}, line {line}", dict(zip(header, cells, strict=False)))

    return rows(), separator


def _find_header(
    lines: Lines, name: str, is_question: Callable[[str], bool], advice: str
) -> tuple[str, int, list[str]]:
    found = [
        (separator, line, cells)
        for separator in _SEPARATORS
        for line, cells in itertools.islice(
            _records(lines, name, separator), _MAX_ROWS_ABOVE_HEADER
        )
        if any(map(is_question, cells))
    ]
    if not found:
        first = next((line.strip() for line in lines() if line.strip()), "")
        raise StorageError(
            f"{name} has no question column: it starts with {first!r:.120}. {advice}, or save the "
            "prompts one a line in a .txt file."
        )
    # A title can be the word "Questions" too, so a row of several names wins over one alone.
    separator, line, header = min(found, key=lambda f: (sum(map(bool, f[2])) < 2, f[1], -len(f[2])))
    titles = [title.strip() for title in header if title.strip()]
    if repeated := next((title for title in titles if titles.count(title) > 1), None):
        raise StorageError(f"{name}, line {line}: two columns are named {repeated!r}.")
    # Under a single name, commas belong to the prompts.
    return separator if len(header) > 1 else "\t", line, header


def _records(
    lines: Lines, name: str, separator: str, *, strict: bool = False
) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise StorageError(
            f'{name}, line {line}: {error}. A cell that opens with " must close with one, and a " '
            'inside it is written "".'
        ) from error
