"""Small asyncio tools that leave no task behind."""

import asyncio
import contextvars
import inspect
import os
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing
from typing import Any, Generic, TypeVar

T = TypeVar("T")
U = TypeVar("U")

_MOST_WAITING = 1024
_GRACE_SECONDS = 2


class Threads:
    """A thread pool that also works in a forked child, which inherits no threads."""

    def __init__(self, count: int, name: str) -> None:
        self._count, self._name = count, f"diversekit-{name}"
        self._pools = {os.getpid(): ThreadPoolExecutor(count, self._name)}

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        if (pid := os.getpid()) not in self._pools:
            self._pools.setdefault(pid, ThreadPoolExecutor(self._count, self._name))
        return self._pools[pid].submit(function, *args)


class PerLoop(Generic[T]):
    """A value for each event loop, since asyncio's locks and connections belong to one."""

    def __init__(self) -> None:
        self._values: dict[asyncio.AbstractEventLoop, T] = {}

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), ()

    def get(self) -> T | None:
        return self._values.get(asyncio.get_running_loop())

    def set(self, value: T) -> T:
        for loop in [loop for loop in list(self._values) if loop.is_closed()]:
            self._values.pop(loop, None)
        self._values[asyncio.get_running_loop()] = value
        return value

    def pop(self) -> T | None:
        return self._values.pop(asyncio.get_running_loop(), None)


# Not the loop's own threads: LiteLLM needs one of those for every call, and a scorer may be slow.
_user_threads = Threads(32, "user")


async def call_user(function: Callable[..., Any], *args: Any) -> Any:
    """Call a user's function: await it if it is async, and keep it off the loop if it is not."""
    if inspect.iscoroutinefunction(function):
        return await function(*args)
    in_context = contextvars.copy_context().run
    result = await asyncio.wrap_future(_user_threads.submit(in_context, function, *args))
    return await result if inspect.isawaitable(result) else result


async def cancel_all(tasks: Iterable["asyncio.Future[Any]"]) -> None:
    """Cancel tasks and wait until they have closed their requests."""
    # Cancelling a task that has ended only keeps its error from being logged.
    if running := [task for task in tasks if task.cancel()]:
        await asyncio.gather(*running, return_exceptions=True)


async def gather(awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first error cancels the rest."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await cancel_all(tasks)
        raise


async def pushed(
    produce: Callable[[Callable[[T], None]], Coroutine[Any, Any, object]],
) -> AsyncGenerator[T, None]:
    """Run `produce(put)` in a task, and yield what it puts. It never waits for the consumer.

    A cancellation is raised only after all that was put has been yielded, since it is paid for.
    """
    items: deque[T] = deque()
    changed = asyncio.Event()

    def put(item: T) -> None:
        items.append(item)
        changed.set()

    producing = asyncio.create_task(produce(put))
    producing.add_done_callback(lambda _: changed.set())
    try:
        while items or not producing.done():
            await changed.wait()
            changed.clear()
            while items:
                yield items.popleft()
        producing.result()
    except asyncio.CancelledError:
        await cancel_all([producing])
        while items:
            yield items.popleft()
        raise
    finally:
        await cancel_all([producing])


def merge(
    sources: Iterable[AsyncGenerator[T, None]] | AsyncGenerator[AsyncGenerator[T, None], None],
) -> AsyncGenerator[T, None]:
    """Run generators at once and yield their items on arrival. Closing this closes them all."""

    async def produce(put: Callable[[T], None]) -> None:
        running: set[asyncio.Task[None]] = set()
        finished: asyncio.Queue[asyncio.Task[None]] = asyncio.Queue()
        ended = False

        def start(source: AsyncGenerator[Any, None], handle: Callable[[Any], None] = put) -> None:
            if not ended:  # A cancelled source of sources still gives those that it holds.
                running.add(task := asyncio.create_task(_drain(source, handle)))
                task.add_done_callback(finished.put_nowait)

        try:
            if isinstance(sources, AsyncGenerator):
                start(sources, start)
            else:
                for source in sources:
                    start(source)
            while running:
                running.remove(task := await finished.get())
                task.result()
        finally:
            ended = True
            await cancel_all(running)

    return pushed(produce)


def in_batches(
    source: AsyncGenerator[T, None],
    work: Callable[[list[T]], Awaitable[Iterable[U]]],
    *,
    most: int = _MOST_WAITING,
    keep_rest: bool = False,
) -> AsyncGenerator[T | U, None]:
    """Yield what `work` makes of the items that are waiting, while `source` keeps running.

    However the source ends, the items that it gave are still worked through. A cancellation
    allows that only briefly, and with `keep_rest` then yields what is left as it came.
    """

    async def produce(put: Callable[[T | U], None]) -> None:
        waiting: list[T] = []
        worker: asyncio.Future[None] = asyncio.Future()
        worker.set_result(None)

        async def work_through() -> None:
            while batch := waiting[:most]:
                for result in await work(batch):
                    put(result)
                del waiting[: len(batch)]

        try:
            try:
                async with aclosing(source):
                    async for item in source:
                        waiting.append(item)
                        if worker.done():
                            worker.result()
                            worker = asyncio.create_task(work_through())
                        if len(waiting) > _MOST_WAITING:
                            await asyncio.shield(worker)
            except Exception:
                await asyncio.shield(worker)
                raise
            await asyncio.shield(worker)
        except asyncio.CancelledError:
            try:
                await asyncio.wait([worker], timeout=_GRACE_SECONDS)
            finally:
                await cancel_all([worker])
            for item in waiting if keep_rest else ():
                put(item)
            raise

    return pushed(produce)


async def in_turn(
    source: AsyncGenerator[T, None], work: Callable[[T], Awaitable[U]]
) -> AsyncGenerator[T | U, None]:
    """For `work` that seldom waits, and so is not worth the tasks of `in_batches`.

    A cancellation that strikes `work` leaves that item as it came, and is passed on to `source`,
    which then gives the items that it holds.
    """
    postponed = False
    async with aclosing(source):
        async for item in source:
            result: T | U = item
            try:
                result = await work(item)
            except asyncio.CancelledError:
                task = asyncio.current_task()
                assert task
                task.uncancel()
                postponed = task.cancel()
            yield result
        if postponed:
            await asyncio.sleep(0)  # The source ended without waiting, so it strikes here.


async def _drain(source: AsyncGenerator[T, None], handle: Callable[[T], None]) -> None:
    async with aclosing(source):
        async for item in source:
            handle(item)
