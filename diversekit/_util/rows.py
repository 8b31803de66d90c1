"""Whatever holds the user's data, as rows: files, DataFrames, data sets and plain iterables."""

import csv
import datetime
import gzip
import json
import math
import os
import re
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TextIO, TypeAlias

from ..errors import ConfigError, StorageError
from .extras import require
from .storage import MAX_FILE_BYTES, check_size, file_errors

QUESTION_KEYS = ("question", "prompt", "problem", "instruction", "query", "input", "q", "text")

_SEPARATORS = ",;\t|"
_MAX_ROWS_ABOVE_HEADER = 20
_BATCH = 1024
_LIST_KEYS = ("examples", "questions", "prompts", "data", "items", "rows")
_GAP = re.compile(r"[\s,]*")

_Records: TypeAlias = Callable[[], Iterator[tuple[int, list[str]]]]
"""Gives a table's cells, each row with its number, from the start each time that it is called."""


class Row(NamedTuple):
    place: str
    """The file and line, for error messages."""
    fields: Any
    """A dict of columns, or a bare value such as a text or a chat."""
    separator: str | None = None
    """What parted the cells of a table, which are all text. Empty for a workbook."""


class _Header(NamedTuple):
    separator: str
    line: int
    titles: list[str]


@lru_cache(4096)
def column_key(title: str) -> str:
    """A column's name without case, spacing, a note in brackets or a plural ending."""
    plain = re.sub(r"\(.*\)|[\W_]", "", unicodedata.normalize("NFKC", title).casefold())
    return plain.removesuffix("s")


def is_chat(value: Any) -> bool:
    match value:
        case [{"role": "system" | "developer" | "user" | "assistant", "content": _}, *_]:
            return True
    return False


def refuse(error: StorageError) -> None:
    raise error


@dataclass(frozen=True)
class RowReader:
    """Reads rows as they are asked for. Only a JSON document is held in memory whole."""

    is_title: Callable[[str], bool] = lambda title: column_key(title) in QUESTION_KEYS
    """Whether a text names a wanted column, and so shows that its line is a table's header."""
    advice: str = "Name a column 'question'"
    """What to do about a table that has no such line."""
    encoding: str = "utf-8"
    titles: Sequence[str] | None = None
    """The columns of a table that has no header."""
    on_bad: Callable[[StorageError], None] = refuse
    """Told of each broken row that the reader can go on after."""

    def rows(self, source: Any) -> Iterator[Row]:
        if isinstance(source, str | os.PathLike):
            return self._file(Path(source).expanduser())
        if isinstance(source, Mapping | bytes) or not isinstance(source, Iterable):
            raise ConfigError(
                "The data must be a list of prompts or rows, a DataFrame, one split of a data set "
                f"or a file, not {type(source).__name__}."
            )
        return _numbered(_object_rows(source), "Row")

    def _file(self, path: Path) -> Iterator[Row]:
        name, ending = str(path), Path(path.name.lower().removesuffix(".gz")).suffix
        if not os.path.isfile(path):
            raise StorageError(f"{name!r:.120} is not a file. For prompts themselves, use a list.")
        with file_errors(path, "read"):
            if ending in (".csv", ".tsv", ".tab"):
                yield from self._separated(path)
            elif ending in (".jsonl", ".ndjson") and self._has_a_value_a_line(path):
                for number, line in self._filled_lines(path):
                    try:
                        yield from list(_json_values(line, name, line=number))
                    except StorageError as error:
                        self.on_bad(error)
            elif ending in (".json", ".jsonl", ".ndjson"):
                yield from self.json_rows(self._text(path), name)
            elif ending in (".txt", ".md", ""):
                for number, line in self._filled_lines(path):
                    yield Row(f"{name}, line {number}", line.strip())
            elif path.suffix.lower() == ".parquet":
                with require("pyarrow.parquet", extra="parquet").ParquetFile(path) as table:
                    rows = (
                        row for batch in table.iter_batches(_BATCH) for row in batch.to_pylist()
                    )
                    yield from _numbered(rows, f"{name}, row")
            elif path.suffix.lower() in (".xlsx", ".xlsm"):
                yield from self._workbook(path)
            else:
                raise StorageError(
                    f"Cannot read {name}: save it as .csv, .tsv, .json, .jsonl, .parquet, .xlsx "
                    "or .txt."
                )

    @contextmanager
    def _open(self, path: Path) -> Iterator[TextIO]:
        opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
        try:
            with opener(path, "rt", encoding=self.encoding) as file:
                yield file
        except (EOFError, zlib.error) as error:
            raise StorageError(f"Cannot unpack {path}: {error}.") from error
        except (UnicodeError, LookupError) as error:
            raise StorageError(
                f"Cannot read {path} as {self.encoding}: {error}. Save it as UTF-8, or pass its "
                "encoding, such as cp1252 or utf-16, as encoding= (--encoding)."
            ) from error

    def _text(self, path: Path) -> str:
        check_size(path, os.path.getsize(path))
        with self._open(path) as file:
            text = file.read(MAX_FILE_BYTES + 1)
        check_size(path, len(text))
        return text.removeprefix("\ufeff")

    def _lines(self, path: Path) -> Iterator[str]:
        with self._open(path) as file:
            yield file.readline().removeprefix("\ufeff")
            yield from file

    def _filled_lines(self, path: Path) -> Iterator[tuple[int, str]]:
        return ((n, line) for n, line in enumerate(self._lines(path), 1) if line.strip())

    def _has_a_value_a_line(self, path: Path) -> bool:
        """Files named .jsonl also hold one array, or objects that are laid out over lines."""
        start = [line.rstrip() for _, line in islice(self._filled_lines(path), 2)]
        return len(start) == 2 and not start[0].endswith(("[", "{", ","))

    def json_rows(self, text: str, name: str) -> list[Row]:
        """Rows from a series of values, an array, or one object that holds a table."""
        if text.lstrip().startswith("["):
            if not text.rstrip().endswith("]"):
                raise StorageError(f"{name} opens a JSON array but lacks its closing bracket.")
            rows = list(_json_values(text.replace("[", " ", 1).rstrip()[:-1], name))
            values = [row.fields for row in rows]
            return [Row(name, values)] if is_chat(values) else rows
        rows = list(_json_values(text, name))
        whole = rows[0].fields if len(rows) == 1 else None
        items = self._table_in(whole, name) if isinstance(whole, dict) else None
        return rows if items is None else list(_numbered(items, f"{name}, item"))

    def _table_in(self, whole: dict[str, Any], name: str) -> Iterable[Any] | None:
        """The rows of an object that is a table, in any of the layouts that pandas writes."""
        match whole:
            case {"columns": [str(), *_] as titles, "data": [list(), *_] as data}:
                return (dict(zip(titles, cells, strict=True)) for cells in data)
        lists = {title: value for title, value in whole.items() if isinstance(value, list)}
        for title, items in lists.items():
            texts = all(isinstance(item, str) for item in items)
            if title.casefold() in _LIST_KEYS and not texts:
                return items
            if title.casefold() in _LIST_KEYS or (texts and lists == whole):
                for other, column in lists.items():
                    if len(column) != len(items):
                        raise StorageError(
                            f"{name} has {len(items)} {title!r} but {len(column)} {other!r}."
                        )
                if title.casefold() in _LIST_KEYS:
                    lists["question"] = lists.pop(title)
                cells = zip(*lists.values(), strict=True)
                return (dict(zip(lists, row, strict=True)) for row in cells)
        if whole and all(isinstance(value, dict) for value in whole.values()):
            if not any(self.is_title(title) and not title.isdigit() for title in whole):
                return whole.values()
            index = next(iter(whole.values())).keys()
            if all(column.keys() == index for column in whole.values()):
                return ({title: whole[title][at] for title in whole} for at in index)
        return None

    def _separated(self, path: Path) -> Iterator[Row]:
        # A cell can hold a whole document, and the limit can only be set for the process.
        csv.field_size_limit(max(csv.field_size_limit(), MAX_FILE_BYTES))

        def records(separator: str, strict: bool = False) -> Iterator[tuple[int, list[str]]]:
            lines = self._lines(path)
            reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)
            line = 1
            try:
                for cells in reader:
                    yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                raise StorageError(
                    f'{path}, line {line}: {error}. A cell that opens with " must close with one, '
                    'and a " inside it is written "".'
                ) from error

        header = self._header({mark: partial(records, mark) for mark in _SEPARATORS})
        if header is None:
            first = next((line.strip() for _, line in self._filled_lines(path)), "")
            raise self._no_header(path, first)
        if len(header.titles) == 1:  # Under a single name, commas belong to the prompts.
            header = header._replace(separator="\t")
        return self._under(header, records(header.separator, strict=True), f"{path}, line")

    def _workbook(self, path: Path) -> Iterator[Row]:
        def records(sheet: Any) -> Iterator[tuple[int, list[str]]]:
            sheet.reset_dimensions()  # Some programs record them wrongly.
            return enumerate(([*map(_shown, row)] for row in sheet.values), 1)

        load = require("openpyxl", extra="xlsx").load_workbook
        try:
            with path.open("rb") as file, closing(load(file, True, data_only=True)) as book:
                sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
                found = [(s, h) for s in sheets if (h := self._header({"": partial(records, s)}))]
                if not found:
                    filled = (cells for s in sheets for _, cells in records(s) if any(cells))
                    raise self._no_header(path, ", ".join(next(filled, [])))
                if len(found) > 1:
                    raise StorageError(
                        f"{path} has data in the sheets {[sheet.title for sheet, _ in found]}. "
                        "Save one by itself, or pass pandas.read_excel(path, sheet_name=...)."
                    )
                [(sheet, header)] = found
                yield from self._under(header, records(sheet), f"{path}, row")
        except (zipfile.BadZipFile, zlib.error, KeyError, SyntaxError) as error:
            raise StorageError(f"Cannot read {path} as a workbook: {error}.") from error

    def _header(self, readings: Mapping[str, _Records]) -> _Header | None:
        """The first line that names a wanted column, by whichever separator shows one."""
        found = []
        for separator, records in readings.items():
            start = [row for row in islice(records(), _MAX_ROWS_ABOVE_HEADER) if row[1]]
            # In a single column, a text can hold a separator and a word such as "Questions".
            split = sum(len(cells) > 1 for _, cells in start)
            is_table = not separator or split >= max(2, len(start) / 2)
            for line, cells in start:
                if self.titles is None and any(map(self.is_title, cells)):
                    alone = not is_table or sum(map(bool, cells)) < 2
                    found.append(((alone, line, -len(cells)), _Header(separator, line, cells)))
                elif self.titles and _width(cells) == len(self.titles):
                    return _Header(separator, 0, list(self.titles))
        # A title can be the word "Questions" too, so a row of several names wins over one alone.
        return min(found, key=lambda each: each[0])[1] if found else None

    def _no_header(self, path: Path, first: str) -> StorageError:
        if self.titles:
            return StorageError(
                f"{path} does not have {len(self.titles)} columns: it starts with {first!r:.120}."
            )
        return StorageError(
            f"{path} has no question column, or no header: it starts with {first!r:.120}. "
            f"{self.advice}, or save the prompts one a line in a .txt file."
        )

    def _under(
        self, header: _Header, records: Iterable[tuple[int, list[str]]], where: str
    ) -> Iterator[Row]:
        titles, width = [title.strip() for title in header.titles], _width(header.titles)
        if repeated := next((title for title in titles if title and titles.count(title) > 1), None):
            raise StorageError(f"{where} {header.line}: two columns are named {repeated!r}.")
        for line, cells in records:
            if line <= header.line or not (filled := _width(cells)) or cells == header.titles:
                continue
            if filled <= width:
                padded = zip_longest(titles, cells, fillvalue="")
                fields = {title: cell for title, cell in padded if title}
                yield Row(f"{where} {line}", fields, header.separator)
                continue
            message = f"{where} {line}: {filled} cells under {width} column names."
            if header.separator:
                message += f" Put double quotes around a cell that holds {header.separator!r}."
            self.on_bad(StorageError(message))


def _width(cells: Sequence[str]) -> int:
    return max((column for column, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _shown(cell: Any) -> str:
    """A workbook's cell as the text that a CSV file would hold."""
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    return "" if cell is None else f"{cell:.15g}" if isinstance(cell, float) else str(cell)


def _numbered(values: Iterable[Any], where: str) -> Iterator[Row]:
    return (Row(f"{where} {number}", value) for number, value in enumerate(values, 1))


def _object_rows(source: Any) -> Iterator[Any]:
    if hasattr(source, "itertuples"):  # pandas
        for start in range(0, len(source), _BATCH):
            part = source.iloc[start : start + _BATCH]
            if all(name is not None and name not in part for name in part.index.names):
                part = part.reset_index()
            yield from part.to_dict("records")
    elif hasattr(source, "iter_rows"):  # Polars
        yield from source.iter_rows(named=True)
    else:
        yield from source


def named(fields: Any, bare: str) -> dict[str, Any]:
    """A row's columns, with `None` in each empty cell. A bare value is the column `bare`."""

    def filled(value: Any) -> Any:
        is_nan = isinstance(value, float) and math.isnan(value)
        return None if is_nan or type(value).__name__ in ("NaTType", "NAType") else value

    columns = fields if isinstance(fields, Mapping) else {bare: fields}
    return {str(title): filled(value) for title, value in columns.items()}


def _json_values(text: str, name: str, *, line: int = 1) -> Iterator[Row]:
    """Decode one value at a time, since `json.loads` does not say where each one was."""
    decoder, first, at, counted = json.JSONDecoder(), line, 0, 0
    while (gap := _GAP.match(text, at)) and (at := gap.end()) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, at = decoder.raw_decode(text, at)
        except json.JSONDecodeError as error:
            if error.pos >= len(text.rstrip()):
                problem = f"line {line}: this is not valid JSON (it lacks a closing bracket)"
            else:
                problem = (
                    f"line {first + error.lineno - 1}: this is not valid JSON ({error.msg} at "
                    f"column {error.colno})"
                )
            raise StorageError(f"{name}, {problem}.") from error
        yield Row(f"{name}, line {line}", value)
