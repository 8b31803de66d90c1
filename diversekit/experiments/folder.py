"""A run's folder: its configuration, its questions and a log of results that survives a kill."""

import asyncio
import json
import sqlite3
import tempfile
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import aclosing, asynccontextmanager, closing
from pathlib import Path
from typing import Any

from .._types.example import Example
from .._util.journal import Job, Journal, described, first_change, whole_lines
from .._util.storage import StrPath, file_errors, read_document, write_atomically, write_document
from ..errors import ConfigError, StorageError
from ..llm.cache import ReplyCache
from ..llm.dispatch import call_scope
from .result import Result

_VERSION = 2


class RunFolder:
    """Reads a run at any time. Writing needs `claim`."""

    def __init__(self, path: StrPath, kind: str = "run") -> None:
        self.path = Path(path)
        self.kind = kind
        self.header_path = self.path / f"{kind}.json"
        self.lessons_path = self.path / "lessons.json"
        """What a training has learnt, once it is over."""
        self._replies = self.path / "replies.db"
        self._questions = self.path / "questions.jsonl"
        self._results = self.path / "results.jsonl"
        self._journal = Journal(self._results, lock=self.path / "run.lock")

    def header(self) -> dict[str, Any]:
        return read_document(self.header_path, self.kind, _VERSION)

    def examples(self) -> Iterator[Example]:
        with file_errors(self._questions, "read"), self._questions.open("rb") as file:
            yield from map(Example.model_validate_json, file)

    def results(self) -> Iterator[Result]:
        """Every attempt so far."""
        if not self._results.exists():
            return
        with file_errors(self._results, "read"), self._results.open("rb") as file:
            for number, line in enumerate(whole_lines(file), 1):
                with file_errors(f"line {number} of {self._results}", "read"):
                    yield Result.model_validate(json.loads(line))

    def latest_results(self) -> Iterator[Result]:
        """One result for each pair of strategy and question: the last attempt."""
        # Only a result with an error is ever tried again, so only those need remembering.
        unsettled: dict[tuple[str, int], Result] = {}
        for result in self.results():
            unsettled.pop((result.strategy, result.question), None)
            if result.error:
                unsettled[result.strategy, result.question] = result
            else:
                yield result
        yield from unsettled.values()

    @asynccontextmanager
    async def claim(
        self, config: Job, examples: Sequence[Example], **labels: Any
    ) -> AsyncIterator[None]:
        """Hold the folder for one process, and for the one `config` that it was started with.

        Every reply bought within the block is kept there, and replayed if asked for again.
        """
        async with self._journal:
            await asyncio.to_thread(self._begin, config, examples, labels)
            async with aclosing(await asyncio.to_thread(ReplyCache, self._replies)) as replies:
                with call_scope(cache=replies):
                    yield

    async def append(self, result: Result) -> None:
        # Unlike pydantic's encoder, this one can write the lone surrogates that models emit.
        line = json.dumps(result.model_dump(exclude_defaults=True)) + "\n"
        await asyncio.wrap_future(self._journal.append(line))

    def _begin(self, config: Job, examples: Sequence[Example], labels: Any) -> None:
        now = described(config)
        if not self.header_path.exists():
            self._start(examples)
        elif self._is_blank():  # As after a mistyped model name, which must be mendable.
            write_atomically(self._results, "")
            write_atomically(self._questions, _as_lines(examples))
        else:
            stored = self.header()
            version = stored["version"]
            then = now if version == _VERSION else described(config, version)
            if change := first_change(stored.get("config"), then):
                raise ConfigError(
                    f"{self.path} holds a run with another configuration: {change}. Restore the "
                    "setting to resume it, or choose a new folder."
                )
        write_document(self.header_path, self.kind, _VERSION, {"config": now, **labels})

    def _is_blank(self) -> bool:
        """Whether nothing has been scored, learnt or bought here."""
        self.header()  # Refuses a file that is not ours.
        if self.lessons_path.exists() or any(result.metrics for result in self.results()):
            return False
        if not self._replies.exists():
            return True
        with file_errors(self._replies, "read"), closing(sqlite3.connect(self._replies)) as replies:
            # A kill can leave the file without its table.
            tables = replies.execute("SELECT 1 FROM sqlite_master").fetchone()
            return not (tables and replies.execute("SELECT 1 FROM replies").fetchone())

    def _start(self, examples: Sequence[Example]) -> None:
        lines = _as_lines(examples)
        others = [self._results, self._replies, *self.path.glob("report.*"), self._questions]
        for path in filter(Path.exists, others):
            # A kill can leave our own questions without a header.
            if path != self._questions or path.read_bytes() != lines.encode():
                raise StorageError(f"{path} is not part of a run. Choose another folder.")
        write_atomically(self._questions, lines)


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    """A folder for a run that is not to be kept."""
    folder = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="diversekit-")
    try:
        yield Path(folder.name)
    finally:
        await asyncio.to_thread(folder.cleanup)


def _as_lines(examples: Sequence[Example]) -> str:
    return "".join(f"{example.model_dump_json()}\n" for example in examples)
