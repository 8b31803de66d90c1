"""Replies kept in SQLite, one row per draw."""

import asyncio
import logging
import sqlite3
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from .._types.candidate import Reply
from .._types.record import Record
from .._types.usage import Usage
from .._util.concurrency import Threads
from .._util.storage import StrPath, check_format, file_errors
from ..errors import StorageError

T = TypeVar("T")

VERSION = 1
_APPLICATION_ID = int.from_bytes(b"dvkt")

logger = logging.getLogger("diversekit")


class CachedReply(Record):
    reply: Reply
    usage: Usage
    """What its request cost. Of several choices from one request, the first carries it all."""


class ReplyCache:
    """A cache file, which several processes may share. Prompts are stored only as hashes."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path).absolute()
        self._thread = Threads(1, "cache")
        self._database: sqlite3.Connection | None = None
        self._failed_write: StorageError | None = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.path,)

    async def get(self, request: str, slots: range) -> dict[int, CachedReply]:
        """The replies stored for some slots of a request."""
        if error := self._failed_write:
            raise StorageError(*error.args) from error

        def read(database: sqlite3.Connection) -> dict[int, CachedReply]:
            query = "SELECT slot, entry FROM replies WHERE request = ? AND slot >= ? AND slot < ?"
            rows = database.execute(query, (request, slots.start, slots.stop))
            return {slot: CachedReply.model_validate_json(entry) for slot, entry in rows}

        return await self._run("read the cache", read)

    async def put(self, request: str, entries: Mapping[int, CachedReply]) -> None:
        """Store replies. A failure is raised by the next `get`, so that these are still used."""

        def write(database: sqlite3.Connection) -> None:
            rows = [(request, slot, entry.model_dump_json()) for slot, entry in entries.items()]
            with database:
                database.executemany("INSERT OR REPLACE INTO replies VALUES (?, ?, ?)", rows)

        try:
            await self._run("write the cache", write)
        except StorageError as error:
            logger.warning("%s", error)
            self._failed_write = error

    async def aclose(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._close))

    async def _run(self, action: str, work: Callable[[sqlite3.Connection], T]) -> T:
        def run() -> T:
            with file_errors(self.path, action):
                self._database = self._database or self._open()
                return work(self._database)

        # Shielded, so that a reply that is paid for is written even if its caller is cancelled.
        return await asyncio.shield(asyncio.wrap_future(self._thread.submit(run)))

    def _open(self) -> sqlite3.Connection:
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
        return database

    def _close(self) -> None:
        if self._database:
            self._database.close()
        self._database = self._failed_write = None
