"""A run's folder: its configuration, its questions and a log of results that survives a kill."""

import asyncio
import json
import tempfile
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import aclosing, asynccontextmanager
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from .._types.example import Example
from .._types.usage import Usage
from .._util.export import json_line, plain
from .._util.journal import Journal, whole_lines
from .._util.storage import (
    StrPath,
    beside,
    file_errors,
    read_document,
    write_atomically,
    write_document,
)
from .._util.tracing import logger
from ..errors import ConfigError, StorageError
from ..llm.cache import ReplyCache
from ..llm.dispatch import call_scope
from .experiment import Experiment
from .growth import Plan
from .result import Result

T = TypeVar("T")

_VERSION = 2


class RunFolder:
    """Reads a run at any time. Writing needs `hold`."""

    def __init__(self, path: StrPath, kind: str = "run") -> None:
        self.path = Path(path)
        self.kind = kind
        self.header_path = self.path / f"{kind}.json"
        self.lessons_path = self.path / "lessons.json"
        """What a training has learnt, once it is over."""
        self._replies = self.path / "replies.db"
        self._questions = self.path / "questions.jsonl"
        self._results = self.path / "results.jsonl"
        self._earlier = self.path / "earlier.jsonl"
        self._sorting = beside(self._results, "sorting")
        self._journal = Journal(self._results, lock=self.path / "run.lock")

    def header(self) -> dict[str, Any]:
        return read_document(self.header_path, self.kind, _VERSION)

    def examples(self) -> Iterator[Example]:
        with file_errors(self._questions, "read"), self._questions.open("rb") as file:
            yield from map(Example.model_validate_json, file)

    def results(self) -> Iterator[Result]:
        """Every attempt so far."""
        for number, line in enumerate(_lines(self._results), 1):
            with file_errors(f"line {number} of {self._results}", "read"):
                yield Result.model_validate(line)

    def latest_results(self) -> Iterator[Result]:
        """One result for each pair of strategy and question: the last attempt.

        A judge's or a flow model's request that several strategies share is booked on the first.
        """
        strategies = len(self.header()["config"]["strategies"])
        booked: dict[int, list[set[str]]] = defaultdict(list)
        for result in self._last_attempts():
            earlier, own = booked[result.question], {}
            for field, requests in result.measuring.items():
                new = (u for key, u in requests.items() if not any(key in e for e in earlier))
                own[field] = sum(new, Usage())
            earlier.append({key for requests in result.measuring.values() for key in requests})
            if len(earlier) == strategies:
                del booked[result.question]
            yield result.model_copy(update=own) if own else result

    def _last_attempts(self) -> Iterator[Result]:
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
    async def hold(self, begin: Callable[[], T]) -> AsyncIterator[T]:
        """Hold the folder for this process, and call `begin` in a thread.

        Every reply bought within the block is kept there, and replayed if asked for again.
        """
        async with self._journal:
            begun = await asyncio.to_thread(begin)
            async with aclosing(await asyncio.to_thread(ReplyCache, self._replies)) as replies:
                with call_scope(cache=replies):
                    yield begun

    async def append(self, result: Result) -> None:
        # Unlike pydantic's encoder, this one can write the lone surrogates that models emit.
        line = json.dumps(result.model_dump(exclude_defaults=True)) + "\n"
        await asyncio.wrap_future(self._journal.append(line))

    def stored(self) -> dict[str, Any]:
        """The header, or nothing for a new folder. One that holds other files is refused."""
        if self.header_path.exists():
            return self.header()
        others = [self._results, self._replies, *self.path.glob("report.*"), self._questions]
        for path in filter(Path.exists, [*others, self._earlier]):
            raise StorageError(f"{path} is not part of a run. Choose another folder.")
        return {}

    def write(self, header: dict[str, Any], examples: Iterable[Example]) -> None:
        write_document(self.header_path, self.kind, _VERSION, header)
        write_atomically(self._questions, (json_line(plain(dict(e))) for e in examples))

    def plan(self, experiment: Experiment) -> Plan:
        """Make this the folder of `experiment`, with those of the earlier results that it asks for.

        The others wait in `earlier.jsonl`. All are first copied to one file, which a kill leaves.
        """
        stored = self.stored()
        plan = Plan(experiment, stored, self.examples())
        header = plan.header()
        for change in plan.changes():
            logger.warning("Changed since the last run, for %s", change)
        if stored and stored.get("trials") != header["trials"] and not self._sorting.exists():
            lines = chain(_lines(self._earlier), map(plan.keyed, _lines(self._results)))
            write_atomically(self._sorting, (json.dumps(line) + "\n" for line in lines))
        if self._sorting.exists():
            self._results.unlink(missing_ok=True)
        self.write(header, experiment.examples)
        if self._sorting.exists():
            write_atomically(self._results, self._sorted(plan, wanted=True))
            write_atomically(self._earlier, self._sorted(plan, wanted=False))
            if not self._earlier.stat().st_size:
                self._earlier.unlink()
            self._sorting.unlink()
        return plan

    def _sorted(self, plan: Plan, *, wanted: bool) -> Iterator[str]:
        for line in _lines(self._sorting):
            index = plan.index_of(line.get("key", ""))
            if wanted == (index is not None):
                yield json.dumps(line | {"question": index} if wanted else line) + "\n"


def refuse_run_file(path: StrPath) -> None:
    """Refuse to write a report or an export over a file that a run needs."""
    run = RunFolder((target := Path(path).resolve()).parent)
    own = run.header_path, run._questions, run._results, run._earlier
    if target in own and run.header_path.exists():
        raise ConfigError(f"{path} is part of a run. Choose another name.")


def refuse_others_reports(folder: StrPath, runs: str) -> None:
    """Refuse to report on the `runs`, a pattern within `folder`, over files that predate them."""
    if not any(Path(folder).glob(runs)):
        for path in chain.from_iterable(map(Path(folder).glob, ["report.*", "selector.json"])):
            raise StorageError(f"{path} would be overwritten. Choose another folder.")


@asynccontextmanager
async def scratch_folder() -> AsyncIterator[Path]:
    """A folder for a run that is not to be kept."""
    folder = await asyncio.to_thread(tempfile.TemporaryDirectory, prefix="diversekit-")
    try:
        yield Path(folder.name)
    finally:
        await asyncio.to_thread(folder.cleanup)


def _lines(path: Path) -> Iterator[dict[str, Any]]:
    if path.exists():
        with file_errors(path, "read"), path.open("rb") as file:
            for number, line in enumerate(whole_lines(file), 1):
                with file_errors(f"line {number} of {path}", "read"):
                    yield json.loads(line)
