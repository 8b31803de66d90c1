"""Replies kept in SQLite, one row per draw."""

import asyncio
import logging
import sqlite3
import weakref
from collections.abc import Mapping
from pathlib import Path

from .._types.candidate import Reply
from .._util.concurrency import Threads
from .._util.storage import StrPath, check_format, file_errors
from ..errors import StorageError
from .receipts import Cost, split

VERSION = 2
_APPLICATION_ID = int.from_bytes(b"dvkt")
_MOST_CHOICES = 128
_USUAL_OUTPUT_PRICE = 4
"""In input tokens. Version 1 did not say which part of a request's cost was the prompt's."""

# One for all caches, so that a read sees every earlier write. Python finishes its work on exit.
_thread = Threads(1, "cache")

logger = logging.getLogger("diversekit")


class CachedReply(Cost):
    reply: Reply


class ReplyCache:
    """A cache file, which several processes may share. Prompts are stored only as hashes."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self._database: sqlite3.Connection | None = None
        self._failed_write: StorageError | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path,)

    async def get(self, request: str, slots: range) -> dict[int, CachedReply]:
        """The replies stored for some slots of a request."""
        return await asyncio.wrap_future(_thread.submit(self._read, request, slots))

    def put(self, request: str, entries: Mapping[int, CachedReply]) -> None:
        """Store replies in the background. A failure is raised by the next `get`."""
        rows = [
            (request, slot, e.model_dump_json(exclude_defaults=True)) for slot, e in entries.items()
        ]
        _thread.submit(self._write, rows)

    async def aclose(self) -> None:
        """Finish the writes, and close the file."""
        await asyncio.wrap_future(_thread.submit(self._close))

    def _read(self, request: str, slots: range) -> dict[int, CachedReply]:
        if error := self._failed_write:
            raise StorageError(*error.args) from error
        found = self._rows(request, slots)
        if any(map(_is_version_1, found.values())):
            around = range(slots.start - _MOST_CHOICES, slots.stop + _MOST_CHOICES)
            mended = _from_version_1(self._rows(request, around))
            return {slot: mended.get(slot, entry) for slot, entry in found.items()}
        return found

    def _rows(self, request: str, slots: range) -> dict[int, CachedReply]:
        query = "SELECT slot, entry FROM replies WHERE request = ? AND slot >= ? AND slot < ?"
        with file_errors(self.path, "read the cache"):
            rows = self._open().execute(query, (request, slots.start, slots.stop))
            return {slot: CachedReply.model_validate_json(entry) for slot, entry in rows}

    def _write(self, rows: list[tuple[str, int, str]]) -> None:
        try:
            with file_errors(self.path, "write the cache"), self._open() as database:
                database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", rows)
                if database.execute("PRAGMA user_version").fetchone()[0] < VERSION:
                    database.execute(f"PRAGMA user_version = {VERSION}")
        except StorageError as error:
            logger.warning("%s", error)
            self._failed_write = error

    def _open(self) -> sqlite3.Connection:
        if self._database:
            return self._database
        self.path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self.path, timeout=30, check_same_thread=False)
        weakref.finalize(self, database.close)
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            database.executescript(f"""
                PRAGMA journal_mode = WAL;
                BEGIN IMMEDIATE;
                PRAGMA application_id = {_APPLICATION_ID};
                PRAGMA user_version = {VERSION};
                CREATE TABLE IF NOT EXISTS replies (
                    request TEXT, slot INTEGER, entry TEXT, PRIMARY KEY (request, slot));
                COMMIT;""")
        owner, version = database.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        header = {"format": "diversekit.cache", "version": version}
        check_format(header if owner == _APPLICATION_ID else None, "cache", VERSION, self.path)
        database.execute("PRAGMA synchronous = NORMAL")
        self._database = database
        return database

    def _close(self) -> None:
        if self._database:
            self._database.close()
        self._database = self._failed_write = None


def _is_version_1(entry: CachedReply) -> bool:
    return entry.seconds is None


def _from_version_1(entries: Mapping[int, CachedReply]) -> dict[int, CachedReply]:
    """Version 1 booked a request's usage on its first choice, and none on those that follow."""
    requests: list[dict[int, CachedReply]] = []
    for slot, entry in sorted(entries.items()):
        if _is_version_1(entry) and entry.usage.calls:
            requests.append({slot: entry})
        elif _is_version_1(entry) and requests:
            requests[-1][slot] = entry
    together, mended = max(map(len, requests), default=1), {}
    for request in requests:
        usage, replies = request[min(request)].usage, [entry.reply for entry in request.values()]
        weight = usage.input_tokens + _USUAL_OUTPUT_PRICE * usage.output_tokens
        prompt_cost = (usage.cost or 0.0) * usage.input_tokens / (weight or 1)
        parts = zip(request, replies, split(usage, prompt_cost, replies), strict=True)
        for slot, reply, own in parts:
            mended[slot] = CachedReply(
                reply=reply, usage=own, prompt_cost=prompt_cost, together=together
            )
    return mended
