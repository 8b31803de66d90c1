"""Where the results of many prompts are kept: in memory, or in a file that resumes.

The file has a line for each row, appended on arrival and put in the input's order at the end. What
is not a row, such as a failed prompt's usage or a decision that is to replace an earlier one, waits
in a hidden file beside it. A temporary database is the index, so that memory stays flat.
"""

import asyncio
import json
import sqlite3
import weakref
from collections import Counter, deque
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import replace
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from .._types.rows import Stored, flat_row, read_line, stored_line
from .._types.samples import Samples
from .._util.digest import digest
from .._util.export import Columns, Layout, plain
from .._util.journal import Journal, first_change
from .._util.storage import (
    StrPath,
    beside,
    check_format,
    file_errors,
    format_header,
    write_atomically,
)
from ..errors import StorageError
from .prompts import Input
from .results import Entry
from .task import Attempt, Item, Task

T = TypeVar("T")

_VERSION = 1
_TABLES = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE inputs (position INTEGER PRIMARY KEY, key TEXT, columns TEXT, messages TEXT);
    CREATE UNIQUE INDEX by_key ON inputs (key);
    CREATE TABLE copies (prompt TEXT PRIMARY KEY, count INTEGER) WITHOUT ROWID;
    CREATE TABLE records (key TEXT, columns TEXT, data TEXT);
    CREATE INDEX of_key ON records (key);
"""
_LEFT_OUT = "FROM records WHERE key NOT IN (SELECT key FROM inputs)"


class MemoryStore(Generic[T]):
    """`admit` and `finish` may block, and are called on one thread. The rest runs on the loop."""

    def __init__(self) -> None:
        self._copies: Counter[str] = Counter()
        self._entries: list[Entry[Any]] = []

    def admit(self, position: int, given: Input) -> Item:
        prompt = _hash(given)
        self._copies[prompt] += 1
        self._entries.append(Entry(given.columns, given.messages, None))
        return Item(f"{prompt}-{self._copies[prompt] - 1}", given.messages, [])

    def keep(self, item: Item, given: Input, data: Stored) -> None:
        """Only a file has to hear of a row before its prompt is done."""

    def put(self, position: int, item: Item, given: Input, attempt: Attempt[T]) -> None:
        self._entries[position] = Entry(given.columns, given.messages, attempt.outcome)

    async def written(self) -> None:
        pass

    def finish(self, blank: Columns) -> Sequence[Entry[T]]:
        """`blank` has every column that any of the input's rows has."""
        return self._entries


def _hash(given: Input) -> str:
    return digest(given.messages)[:24]


class FileStore(Generic[T]):
    """The same methods, over a file."""

    def __init__(self, name: StrPath, task: Task[T], job: Any) -> None:
        self._task, self._job, path = task, job, Path(name).expanduser()
        self._rows = Journal(path, lock=beside(path, "lock"))
        self._aside = Journal(beside(path, "aside"), lock=beside(path, "lock"))
        self._stamp = format_header(task.kind, _VERSION) | {"job": digest(job)[:12]}
        self._job_is_stated = False
        self._writes: list[Future[Any]] = []
        self._finished: deque[tuple[str, list[Stored]]] = deque()
        self._index: sqlite3.Connection

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with self._rows:
            await asyncio.to_thread(self._load)
            try:
                yield
            finally:
                await self._aside.flush()

    def _load(self) -> None:
        # SQLite keeps a database without a name in a file that nothing else can see or leave.
        self._index = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._index.close)
        rows, aside = self._rows.path, self._aside.path
        with file_errors(rows, "write"):
            self._index.executescript(_TABLES)
            if not rows.exists():  # Deleting the file starts the job anew.
                aside.unlink(missing_ok=True)
            rows.open("ab").close()
        for path in filter(Path.exists, (rows, aside)):
            with file_errors(path, "read"):
                self._index.executemany("INSERT INTO records VALUES (?, ?, ?)", self._read(path))

    def _read(self, path: Path) -> Iterator[tuple[str, str, str]]:
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                ended = line.endswith(b"\n")
                if not line.strip() or (not ended and _is_torn(line, number)):
                    continue
                try:
                    data, columns = read_line(line)
                except ValueError as error:
                    if number > 1:
                        raise StorageError(f"Cannot read {path}, line {number}: {error}") from error
                    data, columns = {}, {}
                check_format(data, self._task.kind, _VERSION, path)
                settings = data.pop("settings", None)
                if data["job"] == self._stamp["job"]:
                    self._job_is_stated |= settings is not None and path == self._rows.path
                    yield data["key"], json.dumps(columns), json.dumps(data)
                elif "text" in data:  # Failures alone, as of a mistyped model, bind nothing.
                    change = settings and first_change(settings, self._job)
                    raise StorageError(
                        f"{self._rows.path} holds results from another model or setting"
                        f"{f': {change}' if change else ''}. Choose another file."
                    )
                if not ended:  # An editor saved it so, and the journal would cut it off as torn.
                    with path.open("ab") as end:
                        end.write(b"\n")

    def admit(self, position: int, given: Input) -> Item:
        with file_errors(self._rows.path, "index"):
            self._index_finished()
            prompt, run = _hash(given), self._index.execute
            [copies] = run("SELECT count FROM copies WHERE prompt = ?", [prompt]).fetchone() or [0]
            run("REPLACE INTO copies VALUES (?, ?)", [prompt, copies + 1])
            key = f"{prompt}-{copies}"
            described = json.dumps(plain(given.columns)), json.dumps(given.messages)
            run("INSERT INTO inputs VALUES (?, ?, ?, ?)", [position, key, *described])
            return Item(key, given.messages, self._records(key))

    def _records(self, key: str) -> list[Stored]:
        found = self._index.execute("SELECT data FROM records WHERE key = ? ORDER BY rowid", [key])
        return self._current([json.loads(data) for (data,) in found])

    def _current(self, records: list[Stored]) -> list[Stored]:
        rows = [data for data in records if "text" in data]
        return rows if rows and self._task.rows_add_up else (rows or records)[-1:]

    def keep(self, item: Item, given: Input, data: Stored) -> None:
        self._append(self._rows if self._task.rows_add_up else self._aside, item, given, data)

    def put(self, position: int, item: Item, given: Input, attempt: Attempt[T]) -> None:
        records = self._task.stored(attempt)
        self._finished.append((item.key, records))
        had_row = any("text" in data for data in item.earlier)
        if "text" not in records[-1]:
            if _was_paid_for(records[-1]):
                self._append(self._aside, item, given, records[-1])
        elif not self._task.rows_add_up and records != item.earlier:
            self._append(self._aside if had_row else self._rows, item, given, records[-1])

    def _append(self, journal: Journal, item: Item, given: Input, data: Stored) -> None:
        first = journal is self._rows and not self._job_is_stated
        self._job_is_stated |= first
        line = self._line(item.key, plain(given.columns), data, first=first)
        self._writes.append(journal.append(line))

    def _line(
        self, key: str, columns: Columns, data: Stored, layout: Layout | None = None, *, first: bool
    ) -> str:
        # Each line says what it belongs to, so that the user may delete any of them.
        stamp = self._stamp | {"key": key} | ({"settings": self._job} if first else {})
        return stored_line(data | stamp, columns, layout)

    async def written(self) -> None:
        """Wait until the rows so far are in the file, and raise if one could not be written."""
        writes, self._writes = self._writes, []
        for write in writes:
            if not write.done():
                await asyncio.shield(asyncio.wrap_future(write))
            write.result()

    def _index_finished(self) -> None:
        while self._finished:
            key, records = self._finished.popleft()
            self._index.execute("DELETE FROM records WHERE key = ?", [key])
            values = ((key, json.dumps(data)) for data in records)
            self._index.executemany("INSERT INTO records VALUES (?, NULL, ?)", values)

    def finish(self, blank: Columns) -> Sequence[Entry[T]]:
        with file_errors(self._rows.path, "write"):
            self._index_finished()
            for (each,) in self._index.execute(f"SELECT columns {_LEFT_OUT}"):
                blank = blank | dict.fromkeys(json.loads(each))
            columns, has_failed = Layout(), False
            for _, inputs, data in self._in_order(blank):
                if "text" in data:
                    columns.add(flat_row(data, inputs))
                else:
                    has_failed |= _was_paid_for(data)
            rows = (record for record in self._in_order(blank) if "text" in record[2])
            lines = (self._line(*row, columns, first=not at) for at, row in enumerate(rows))
            write_atomically(self._rows.path, lines)
            if has_failed:
                failed = (
                    r for r in self._in_order({}) if "text" not in r[2] and _was_paid_for(r[2])
                )
                write_atomically(self._aside.path, (self._line(*r, first=False) for r in failed))
            else:
                self._aside.path.unlink(missing_ok=True)
            return _Entries(self)

    def _in_order(self, blank: Columns) -> Iterator[tuple[str, Columns, Stored]]:
        """In the order of the input, and then those of prompts that it lacks: they are paid for."""
        for query in (
            "SELECT key, inputs.columns, data FROM inputs JOIN records USING (key)"
            " ORDER BY position, records.rowid",
            f"SELECT key, columns, data {_LEFT_OUT}"
            " ORDER BY (SELECT min(rowid) FROM records AS r WHERE r.key = records.key), rowid",
        ):
            for key, group in groupby(self._index.execute(query), itemgetter(0)):
                found = list(group)
                columns = blank | json.loads(found[-1][1])
                for data in self._current([json.loads(data) for *_, data in found]):
                    yield key, columns, data

    def __len__(self) -> int:
        [last] = self._index.execute("SELECT max(position) FROM inputs").fetchone()
        return 0 if last is None else int(last) + 1

    def entry(self, position: int) -> Entry[T]:
        query = "SELECT key, columns, messages FROM inputs WHERE position = ?"
        key, columns, messages = self._index.execute(query, [position]).fetchone()
        outcome = self._task.restored(self._records(key))
        if isinstance(outcome, Samples):
            outcome = cast(T, replace(outcome, messages=json.loads(messages) or None))
        return Entry(json.loads(columns), json.loads(messages), outcome)


def _is_torn(line: bytes, number: int) -> bool:
    """Whether a last line is the start of a row, and neither a whole one nor someone's text."""
    try:
        json.loads(line)
    except ValueError:
        return number > 1 or line.startswith(b'{"')
    return False


def _was_paid_for(data: Stored) -> bool:
    return bool(data["progress"]["usage"].keys() - {"cost"})


class _Entries(Sequence[Entry[T]]):
    """Read from the index, so that they stay as they are whatever becomes of the file."""

    def __init__(self, store: FileStore[T]) -> None:
        self._store, self._positions = store, range(len(store))

    def __len__(self) -> int:
        return len(self._positions)

    def __getitem__(self, index: Any) -> Any:
        return self._store.entry(self._positions[index])
