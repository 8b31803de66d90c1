"""Independent draws."""

from collections.abc import AsyncGenerator, Mapping
from typing import ClassVar

from .base import Outcome
from .drawing import DrawRequest
from .model_sampler import ModelSampler
from .styles import PAPER_PARALLEL, PlainStyle, Style


class ParallelSampler(ModelSampler):
    """Asks the same thing `n` times, in one request where the provider allows it.

    Repeats are kept, since their frequency is what a vote counts. `seen` never enters the prompt.
    """

    styles: ClassVar[Mapping[str, Style]] = {"default": PlainStyle(), "paper": PAPER_PARALLEL}
    independent = True

    async def draws_apart(self) -> bool:
        return self.independent and not await self.llm.takes_n()

    def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        count = request.wanted or 1
        return self.draw_replies(request, self.ask(request), request.take_slots(count), count)
