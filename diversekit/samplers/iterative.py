"""One response at a time, each in sight of the earlier ones."""

from collections.abc import AsyncGenerator, Mapping
from typing import Any, ClassVar

from .._types.candidate import Candidate
from ..errors import DiversekitError
from .memory import Memory, repeat
from .model_sampler import ModelSampler
from .request import DrawRequest
from .styles import PAPER_ITERATIVE, ChatTurnsStyle, Style

_MAX_MISSES_IN_A_ROW = 5


class IterativeSampler(ModelSampler):
    """Asks again and again for a response that differs from those so far."""

    styles: ClassVar[Mapping[str, Style]] = {"default": ChatTurnsStyle(), "paper": PAPER_ITERATIVE}

    def check(self, params: Mapping[str, Any]) -> None:
        self.refuse(params, "tools", "Use ParallelSampler.")

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        memory = request.memo(Memory).catch_up(request.seen)
        misses = 0
        for _ in range(request.wanted or 1):
            ask = self.ask(request, seen=memory.recent)
            drawn = [c async for c in self.draw_independently(request, ask, request.take_slots())]
            misses += 1
            if not drawn:
                if isinstance(request.ledger.problems[-1], DiversekitError):
                    return
            elif memory.knows(drawn[0].text) and not self.style.keep_repeats:
                request.fail(repeat(drawn[0].text))
                memory.rotate()
            else:
                misses = 0
                memory.add(drawn[0].text)
                yield drawn[0]
            if misses == _MAX_MISSES_IN_A_ROW:
                return
