"""Replies kept in SQLite, one row per draw."""

import asyncio
import logging
import sqlite3
import weakref
from collections.abc import Mapping
from pathlib import Path

from .._types.candidate import Reply
from .._types.record import Record
from .._types.usage import Usage, oldest_format
from .._util.concurrency import Threads
from .._util.storage import StrPath, check_format, file_errors
from ..errors import StorageError

VERSION = 2
_APPLICATION_ID = int.from_bytes(b"dvkt")

# One for all caches, so that a read sees every earlier write. Python finishes its work on exit.
_thread = Threads(1, "cache")

logger = logging.getLogger("diversekit")


class CachedReply(Record):
    reply: Reply
    usage: Usage
    """What its request cost. Of several choices from one request, the first carries it all."""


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
        rows, needed = [], 1
        for slot, entry in entries.items():
            version, lacking = oldest_format(entry.usage)
            rows.append((request, slot, entry.model_dump_json(exclude={"usage": lacking})))
            needed = max(needed, version)
        _thread.submit(self._write, rows, needed)

    async def aclose(self) -> None:
        """Finish the writes, and close the file."""
        await asyncio.wrap_future(_thread.submit(self._close))

    def _read(self, request: str, slots: range) -> dict[int, CachedReply]:
        if error := self._failed_write:
            raise StorageError(*error.args) from error
        query = "SELECT slot, entry FROM replies WHERE request = ? AND slot >= ? AND slot < ?"
        with file_errors(self.path, "read the cache"):
            rows = self._open().execute(query, (request, slots.start, slots.stop))
            return {slot: CachedReply.model_validate_json(entry) for slot, entry in rows}

    def _write(self, rows: list[tuple[str, int, str]], version: int) -> None:
        try:
            with file_errors(self.path, "write the cache"), self._open() as database:
                database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", rows)
                if version > database.execute("PRAGMA user_version").fetchone()[0]:
                    database.execute(f"PRAGMA user_version = {version}")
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
                PRAGMA user_version = 1;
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
