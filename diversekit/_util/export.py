"""Flat rows to JSON Lines, CSV and Parquet."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from pydantic_core import to_jsonable_python

from ..errors import ConfigError
from .extras import require
from .storage import StrPath, replacing

Columns: TypeAlias = dict[str, Any]
"""One row: its values by the names of their columns."""

_ROW_GROUP = 10_000
_EXACT_IN_A_FLOAT = 2**53
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?\d+([.,]\d+)?")
# Some readers end a line at the first three, and UTF-8 has no place for half a surrogate pair.
_UNSAFE = re.compile("[\x85\u2028\u2029\ud800-\udfff]")


def plain(value: Any, *, keep_nan: bool = False) -> Any:
    """A value as JSON data. An array becomes a list, and any other strange object its text."""
    return to_jsonable_python(
        value,
        by_alias=True,
        bytes_mode="base64",
        inf_nan_mode="constants" if keep_nan else "null",
        fallback=lambda other: other.tolist() if hasattr(other, "tolist") else str(other),
    )


def json_line(row: Columns) -> str:
    def escape(found: re.Match[str]) -> str:
        return "\ufffd" if found[0] >= "\ud800" else f"\\u{ord(found[0]):04x}"

    line = json.dumps(row, ensure_ascii=False)
    return (line if line.isascii() else _UNSAFE.sub(escape, line)) + "\n"


def inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless a quote mark comes first."""
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text


class Layout:
    """The columns of some rows of JSON data, with one type for each, as Arrow's readers need."""

    def __init__(self, rows: Iterable[Columns] = ()) -> None:
        self.types: dict[str, type] = {}
        self._seen: dict[str, set[type]] = defaultdict(set)
        for row in rows:
            self.add(row)

    def add(self, row: Columns) -> None:
        for name, value in row.items():
            kind = type(value)
            if kind is int and abs(value) > _EXACT_IN_A_FLOAT:
                kind = _Long if abs(value) < 2**63 else str
            if kind not in self._seen[name]:
                self._seen[name].add(kind)
                self.types[name] = _common_type(self._seen[name])

    def fit(self, row: Columns) -> Columns:
        """The row with every column, in that column's type."""
        return {name: _as(kind, row.get(name)) for name, kind in self.types.items()}


class _Long:
    """Marks a column with a whole number that a float would round."""


def _common_type(kinds: set[type]) -> type:
    kinds = kinds - {type(None)}
    if kinds == {int, float}:
        return float
    if kinds and kinds <= {int, _Long}:
        return int
    return kinds.pop() if len(kinds) == 1 else str


def _as(kind: type, value: Any) -> Any:
    if value is None or type(value) is kind:
        return value
    return float(value) if kind is float else json.dumps(value, ensure_ascii=False)


def export_rows(rows: Callable[[], Iterable[Columns]], path: StrPath) -> None:
    """Write rows of JSON data in the format that the file's name ends with.

    They are read more than once, so that none has to be held.
    """
    write = exporter(path)
    with replacing(path) as file:
        write(rows, Layout(rows()), file)


def exporter(path: StrPath) -> Callable[..., None]:
    """What writes a file of this name. It raises if nothing can."""
    writers = {".jsonl": _json_lines, ".ndjson": _json_lines, ".csv": _csv, ".parquet": _parquet}
    if not (write := writers.get(Path(path).suffix.lower())):
        raise ConfigError(f"Cannot export to {path}: name a .jsonl, .csv or .parquet file.")
    if write is _parquet:
        require("pyarrow", extra="parquet")
    return write


def _json_lines(rows: Callable[[], Iterable[Columns]], layout: Layout, file: BinaryIO) -> None:
    file.writelines(json_line(layout.fit(row)).encode() for row in rows())


def _csv(rows: Callable[[], Iterable[Columns]], layout: Layout, file: BinaryIO) -> None:
    def cell(value: Any) -> Any:
        return inert(_as(str, value)) if isinstance(value, str | list | dict) else value

    # Excel needs the byte order mark. With the quotes, no other separator can split a cell.
    text = io.TextIOWrapper(file, "utf-8-sig", errors="replace", newline="")
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(inert, layout.types))
    writer.writerows([cell(row.get(name)) for name in layout.types] for row in rows())
    text.detach()


def _parquet(rows: Callable[[], Iterable[Columns]], layout: Layout, file: BinaryIO) -> None:
    arrow, parquet = (require(name, extra="parquet") for name in ("pyarrow", "pyarrow.parquet"))

    def groups() -> Iterator[list[Columns]]:
        fitted = (json.loads(json_line(layout.fit(row))) for row in rows())  # As valid Unicode.
        return iter(lambda: list(islice(fitted, _ROW_GROUP)), [])

    def arrow_type(name: str) -> Any:
        """Lists and objects stay nested where they have one shape, and are JSON text otherwise."""
        if layout.types[name] in (list, dict):
            try:
                parts = (arrow.table({name: [row[name] for row in g]}).schema for g in groups())
                schema = arrow.unify_schemas([*parts], promote_options="permissive")
                parquet.write_table(schema.empty_table(), io.BytesIO())  # It refuses `{}`.
                return schema.field(name).type
            except (arrow.ArrowException, OverflowError):
                layout.types[name] = str
        return arrow.scalar(layout.types[name]()).type

    schema = arrow.schema([(name, arrow_type(name)) for name in layout.types])
    with parquet.ParquetWriter(file, schema) as writer:
        for group in groups():
            writer.write_table(arrow.Table.from_pylist(group, schema))
