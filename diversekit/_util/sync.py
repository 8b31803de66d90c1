"""The bridge from synchronous code to the async interface."""

import asyncio
import atexit
import functools
import os
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from ..errors import ConfigError

T = TypeVar("T")

_starting = threading.Lock()


def run_sync(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end from any thread, even one whose own loop is running.

    All such calls share one background loop, and with it their connections and rate limits.
    """
    with _starting:
        loop, thread = _background_loop(os.getpid())
    if threading.current_thread() is thread:
        coroutine.close()
        raise ConfigError("A _sync method was called from async code inside another. Await it.")
    future = asyncio.run_coroutine_threadsafe(coroutine, loop)
    try:
        return future.result()
    finally:
        future.cancel()  # After Ctrl-C, this closes the requests.


@functools.cache
def _background_loop(pid: int) -> tuple[asyncio.AbstractEventLoop, threading.Thread]:
    """One loop per process id, since a forked child does not inherit the thread."""
    runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
    loop = runner.get_loop()

    def serve() -> None:
        loop.run_forever()
        runner.close()

    def stop() -> None:
        loop.call_soon_threadsafe(loop.stop)
        thread.join(timeout=2)

    thread = threading.Thread(target=serve, name="diversekit", daemon=True)
    thread.start()
    atexit.register(stop)
    return loop, thread
