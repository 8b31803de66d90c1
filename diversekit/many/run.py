"""Works through the prompts a few at a time, reading them only as they are needed."""

import asyncio
import contextvars
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Generic, Never, TypeAlias, TypedDict, TypeVar

from .._cluster import WorkerLostError, on_ray, spread
from .._types.candidate import Candidate, Failure
from .._types.samples import error_behind
from .._types.usage import Meter, Usage, track_usage
from .._util.describe import describe
from .._util.digest import digest
from .._util.export import Columns
from .._util.jobs import JobRunner, ends_all_jobs
from .._util.journal import described, without_caps
from .._util.storage import StrPath
from ..errors import ConfigError, check_count
from .prompts import Input, Inputs, Prompts, RowTemplate
from .results import Results
from .store import FileStore, MemoryStore
from .task import Attempt, Item, Task

T = TypeVar("T")
U = TypeVar("U")

_READ_AHEAD, _READ_SECONDS = 64, 0.05

logger = logging.getLogger("diversekit")

_Waiting: TypeAlias = tuple[int, Item, Input]


@dataclass(frozen=True)
class ManyProgress:
    """How far `sample_many` or `select_many` is, in prompts."""

    done: int
    """Those that have a result, from this call or an earlier one."""
    failed: int
    total: int | None
    """`None` for an iterator, whose length is unknown."""
    usage: Usage
    """What this call has spent."""


class ManyOptions(TypedDict, total=False):
    """The options of `sample_many` and `select_many`."""

    template: RowTemplate | None
    """Makes each row's prompt: a text or a chat with `{column}` in it, or a function of the row."""
    system: str | None
    """A system message for every prompt."""
    out: StrPath | None
    """A JSON Lines file that gets each row as it comes. Calling again resumes it."""
    seed: int | None
    """Makes the draws repeatable. Each prompt's follow from its text, and not from its position."""
    seen: Iterable[Candidate | str]
    """Responses that every prompt's should differ from."""
    top_up: bool
    params: Mapping[str, Any] | None
    concurrency: int
    """How many prompts are under way at once. By default 64."""
    on_progress: Callable[[ManyProgress], object] | None
    """Called after each prompt."""
    ray: str | None
    """Spread the prompts over the Ray cluster at this address, or at `"auto"`."""
    encoding: str
    """That of a file of prompts."""
    settings: Mapping[str, Any] | None
    """What must be unchanged to resume, in place of the whole configuration."""


async def run_many(
    task: Task[T],
    method: object,
    prompts: Prompts,
    *,
    template: RowTemplate | None = None,
    system: str | None = None,
    out: StrPath | None = None,
    concurrency: int = 64,
    on_progress: Callable[[ManyProgress], object] | None = None,
    ray: str | None = None,
    encoding: str = "utf-8",
    settings: Mapping[str, Any] | None = None,
    **unknown: Never,
) -> Results[T]:
    """Do `task`, which is the work of the sampler or selector `method`, for each prompt."""
    if unknown:
        raise ConfigError(f"Unknown option. If it is for the model, pass params={unknown!r:.80}.")
    check_count("concurrency", concurrency)
    if out is not None and Path(out).suffix.lower() in (".csv", ".tsv", ".parquet"):
        raise ConfigError(f"out is written as JSON Lines. For {out}, call export on the results.")
    async with AsyncExitStack() as stack:
        await stack.enter_async_context(on_ray(ray))
        inputs = await asyncio.to_thread(Inputs, prompts, template, system, encoding)
        store: MemoryStore[T] | FileStore[T] = MemoryStore()
        if out is not None:
            wording = {"template": template, "system": system}
            job = await asyncio.to_thread(_described, settings or method, task, **wording)
            await stack.enter_async_context((store := FileStore(out, task, job)).opened())
        # One thread reads all the rows, since a user's iterator may be tied to its thread.
        reader = ThreadPoolExecutor(1, "diversekit-prompts")
        stack.callback(reader.shutdown, wait=False)
        run = _Run(task, store, inputs, reader, on_progress)
        with track_usage(run.meter):
            await run.work_through(concurrency)
        return await run.finish()


def _described(settings: object, task: Task[Any], **wording: Any) -> Any:
    """What must not change while a file is resumed."""
    hashed = {name: digest(describe(text, show_text=True))[:12] for name, text in wording.items()}
    return described(lambda _: without_caps(describe({"settings": settings} | task.job())) | hashed)


class _Run(Generic[T]):
    def __init__(
        self,
        task: Task[T],
        store: MemoryStore[T] | FileStore[T],
        inputs: Inputs,
        reader: ThreadPoolExecutor,
        on_progress: Callable[[ManyProgress], object] | None,
    ) -> None:
        self.meter = Meter()
        self._task, self._store, self._reader = task, store, reader
        self._total, self._on_progress = inputs.total, on_progress
        self._unread: Iterator[tuple[int, Input]] | None = enumerate(inputs)
        self._waiting: deque[_Waiting] = deque()
        self._reading = asyncio.Lock()
        self._jobs = JobRunner[Failure]()
        self._broken_input: Failure | None = None
        self._blank: Columns = {}
        self._done_before = self._done = self._failed = 0

    async def work_through(self, concurrency: int) -> None:
        if not await self._has_more():
            return self._show()
        self._show()
        async with spread(self._task.run, concurrency) as run:
            turns = iter(lambda: bool(self._waiting or self._unread), False)
            return await self._jobs.run(partial(self._turn, run), turns, concurrency)

    async def _turn(self, run: Callable[..., Awaitable[Attempt[T]]], _: object) -> None:
        if not await self._has_more() or self._jobs.stopped_by:
            return
        position, item, given = self._waiting.popleft()
        if given.problem:
            attempt = self._task.not_run(item, given.problem)
        elif run == self._task.run:
            attempt = await run(item, partial(self._store.keep, item, given))
        else:
            attempt = await self._on_worker(run, item, given)
        self._store.put(position, item, given, attempt)
        failure = attempt.failure
        # Those that always fail must not keep a resumed job from reaching the rest.
        if not failure or ends_all_jobs(failure) or not (given.problem or item.earlier):
            self._jobs.note(failure)
        await self._store.written()
        self._done, self._failed = self._done + (not failure), self._failed + bool(failure)
        self._show()

    async def _on_worker(
        self, run: Callable[..., Awaitable[Attempt[T]]], item: Item, given: Input
    ) -> Attempt[T]:
        """A worker cannot reach the file, so its rows come all together."""
        try:
            attempt = await run(item)
        except WorkerLostError as lost:
            return self._task.not_run(item, Failure.from_error(lost))
        if self._task.rows_add_up:
            had = sum("text" in data for data in item.earlier)
            for data in self._task.stored(attempt)[had:]:
                if "text" in data:
                    self._store.keep(item, given, data)
        return attempt

    async def _has_more(self) -> bool:
        if not self._waiting:
            async with self._reading:
                while self._unread and not self._waiting:
                    await self._on_reader(self._read_ahead)
                    self._show()
        return bool(self._waiting)

    async def _on_reader(self, function: Callable[[], U]) -> U:
        in_context = contextvars.copy_context().run
        return await asyncio.wrap_future(self._reader.submit(in_context, function))

    def _read_ahead(self) -> None:
        deadline = time.monotonic() + _READ_SECONDS  # A slow source must not hold up the first.
        for _ in range(_READ_AHEAD):
            try:
                position, given = next(self._unread or iter(()))
            except Exception as error:
                if not isinstance(error, StopIteration):
                    self._broken_input = Failure.from_error(error)
                self._unread = None
                return
            self._blank |= dict.fromkeys(given.columns)
            item = self._store.admit(position, given)
            if not given.problem and self._task.is_done(item.earlier):
                self._done_before += 1
            else:
                self._waiting.append((position, item, given))
            if time.monotonic() > deadline:
                return

    def _show(self) -> None:
        if self._on_progress:
            done = self._done_before + self._done
            self._on_progress(ManyProgress(done, self._failed, self._total, self.meter.usage))

    async def finish(self) -> Results[T]:
        """Account for the prompts that a stop left out. An iterator may be endless, so it stays."""
        stop = self._jobs.stopped_by
        while stop and (self._waiting or (self._total is not None and await self._has_more())):
            position, item, given = self._waiting.popleft()
            attempt = self._task.not_run(item, given.problem or stop)
            self._store.put(position, item, given, attempt)
        await self._store.written()
        return await self._on_reader(self._results)

    def _results(self) -> Results[T]:
        stop, entries = self._jobs.stopped_by or self._broken_input, self._store.finish(self._blank)
        stopped = self._jobs.why_stopped or (stop.message if stop else None)
        results = Results(self._task, entries, self._blank, stopped)
        alike: dict[tuple[str, str], Failure] = {}  # A stop fails all the rest in the same way.
        has_rows = False
        for position, entry in enumerate(entries):
            usage, failures = self._task.account(entry.outcome)
            results.usage += usage
            has_rows = has_rows or bool(self._task.responses(entry.outcome))
            if failures:
                last = failures[-1]
                results.failures[position] = alike.setdefault((last.cause, last.message), last)
        if not has_rows and (cause := stop or next(reversed(alike.values()), None)):
            raise error_behind(cause)
        if stop and (stop.scope == "job" or stop is self._broken_input):
            if isinstance(self._store, FileStore):  # Otherwise an error would lose the results.
                raise error_behind(stop)
            logger.warning("Stopped before the last prompt: %s", stop.message)
        return results
