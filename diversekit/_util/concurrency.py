"""Small asyncio tools that leave no task behind."""

import asyncio
import contextvars
import inspect
import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import aclosing
from typing import Any, TypeVar

T = TypeVar("T")


class Threads:
    """A thread pool that also works in a forked child, which inherits no threads."""

    def __init__(self, count: int, name: str) -> None:
        self._count, self._name = count, f"diversekit-{name}"
        self._pools = {os.getpid(): ThreadPoolExecutor(count, self._name)}

    def submit(self, function: Callable[..., T], *args: Any) -> Future[T]:
        if (pid := os.getpid()) not in self._pools:
            self._pools.setdefault(pid, ThreadPoolExecutor(self._count, self._name))
        return self._pools[pid].submit(function, *args)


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
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def gather(awaitables: Iterable[Awaitable[T]]) -> list[T]:
    """Like `asyncio.gather`, but the first error cancels the rest."""
    tasks = [asyncio.ensure_future(awaitable) for awaitable in awaitables]
    try:
        return await asyncio.gather(*tasks)
    except BaseException:
        await cancel_all(tasks)
        raise


async def merge(
    sources: Iterable[AsyncGenerator[T, None]] | AsyncGenerator[AsyncGenerator[T, None], None],
) -> AsyncGenerator[T, None]:
    """Run generators at once and yield their items on arrival. Closing this closes them all."""
    arrivals: asyncio.Queue[tuple[T] | asyncio.Task[None]] = asyncio.Queue()
    running: set[asyncio.Task[None]] = set()

    def start(source: AsyncGenerator[Any, None], handle: Callable[[Any], None]) -> None:
        async def drain() -> None:
            async with aclosing(source):
                async for item in source:
                    handle(item)

        running.add(task := asyncio.create_task(drain()))
        task.add_done_callback(arrivals.put_nowait)

    def start_source(source: AsyncGenerator[T, None]) -> None:
        start(source, lambda item: arrivals.put_nowait((item,)))

    if isinstance(sources, AsyncGenerator):
        start(sources, start_source)
    else:
        for source in sources:
            start_source(source)
    try:
        while running:
            arrival = await arrivals.get()
            if isinstance(arrival, tuple):
                yield arrival[0]
            else:
                running.remove(arrival)
                arrival.result()
    finally:
        await cancel_all(running)
