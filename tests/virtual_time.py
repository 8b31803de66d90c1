"""An event loop whose clock jumps to the next timer, so that waiting is exact and takes no time."""

import asyncio
import selectors


class _Jumping(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        if timeout is None:  # Only a thread can wake the loop.
            return super().select()
        self.now += timeout
        return []


class _Loop(asyncio.SelectorEventLoop):
    def __init__(self):
        super().__init__(_Jumping())
        self._clock_resolution = 1e-6  # A nanosecond is lost in rounding after half a year.

    def time(self):
        return self._selector.now


def run(coroutine):
    with asyncio.Runner(loop_factory=_Loop) as runner:
        return runner.run(coroutine)


def now():
    return asyncio.get_running_loop().time()
