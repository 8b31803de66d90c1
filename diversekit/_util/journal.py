"""A JSON Lines file that one process appends to, and that survives a kill."""

import asyncio
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, TypeAlias

from ..errors import StorageError
from .batching import Batcher
from .describe import describe
from .storage import file_errors
from .version_1 import describe_as_version_1

Job: TypeAlias = Callable[[Callable[[Any], Any]], dict[str, Any]]
"""Gives what must not change while a job is resumed, given a way to describe objects."""


class Journal:
    """Holds a file for this process within `async with`, and writes to it off the event loop."""

    def __init__(self, path: Path, lock: Path) -> None:
        self.path, self._lock_path = path, lock
        self._writer: Batcher[str, None] = Batcher(self._write)
        self._size: int | None = None

    async def __aenter__(self) -> Self:
        await asyncio.to_thread(self.acquire)
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await self.flush()
        finally:
            await asyncio.to_thread(self.release)

    def append(self, lines: str) -> Future[Any]:
        """Start writing whole lines, after those before them."""
        return self._writer.enqueue([lines])

    async def flush(self) -> None:
        """Wait for the writes that have been started."""
        await self._writer.submit([])

    def write(self, lines: str) -> None:
        """`append` for a caller that may block, between `acquire` and `release`."""
        self._write([lines])

    def release(self) -> None:
        self._lock.release()

    def acquire(self) -> None:
        from filelock import FileLock, Timeout

        # The system drops this lock when its process dies, so a kill leaves nothing to clean up.
        self._lock = FileLock(self._lock_path, blocking=False, thread_local=False)
        with file_errors(self.path, "write"):
            try:
                self._lock.acquire()
            except Timeout:
                raise StorageError(f"Another process is writing {self.path}. Let it end.") from None

    def _write(self, texts: list[str]) -> list[None]:
        if texts:
            with file_errors(self.path, "write"), self.path.open("a+b") as file:
                if self._size is None:
                    file.seek(0)
                    self._size = sum(map(len, whole_lines(file)))
                file.truncate(self._size)  # Half a line would spoil the next one.
                # In one system call, which a kill can hardly split.
                written = file.write("".join(texts).encode())
            self._size += written
        return [None] * len(texts)


def whole_lines(file: Iterable[bytes]) -> Iterator[bytes]:
    """A journal's lines, without the half of one that a kill or a full disk can leave."""
    return (line for line in file if line.endswith(b"\n"))


def described(job: Job, version: int | None = None) -> Any:
    """A job as a file stores it: in today's form, or in that of format version 1."""
    return json.loads(json.dumps(job(describe_as_version_1 if version == 1 else describe)))


def without_caps(settings: Any) -> Any:
    """Raising `max_tokens` is the cure for replies that were cut off, so it may change."""
    if isinstance(settings, Mapping):
        return {k: without_caps(v) for k, v in settings.items() if k != "max_tokens"}
    return [*map(without_caps, settings)] if isinstance(settings, list) else settings


def first_change(old: Any, new: Any, name: str = "") -> str | None:
    """In words, where two described jobs differ."""
    if all(isinstance(x, list) and len(x) == len(old) and dict in map(type, x) for x in (old, new)):
        old, new = dict(enumerate(old)), dict(enumerate(new))  # Such as a cascade's stages.
    if isinstance(old, dict) and isinstance(new, dict):
        changes = (first_change(old.get(k), new.get(k), f"{name}.{k}") for k in old | new)
        return next(filter(None, changes), None)
    if old == new or repr(old) == repr(new):  # NaN is not equal to itself.
        return None
    return f"{name[1:] or 'the job'} was {old!r:.100} and is now {new!r:.100}"
