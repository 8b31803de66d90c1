"""Candidates, each as soon as it is complete."""

from typing import Self

from .._types.candidate import Candidate
from .._types.samples import Samples
from .._types.usage import track_usage
from .drawing import Drawing


class SampleStream:
    """Use with `async with` and `async for`. Leaving the block closes the open requests."""

    def __init__(self, drawing: Drawing, count: int | None) -> None:
        self.drawing = drawing
        self._arrivals = drawing.arrivals(count)

    @property
    def samples(self) -> Samples:
        """What has come so far, with its usage and cursor."""
        return self.drawing.so_far()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Candidate:
        with track_usage(self.drawing.meter):
            candidate = await anext(self._arrivals, None)
        if candidate is None:
            self.drawing.result()
            raise StopAsyncIteration
        return candidate

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        with track_usage(self.drawing.meter):
            await self._arrivals.aclose()
