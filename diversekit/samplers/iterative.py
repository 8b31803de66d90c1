"""One response at a time, each in sight of the earlier ones."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import replace
from typing import ClassVar

from .._types.candidate import Candidate, Failure
from .base import Outcome
from .drawing import DrawRequest
from .model_sampler import ModelSampler
from .repeats import Memory
from .styles import PAPER_ITERATIVE, ChatTurnsStyle, Style

# An agent often has only one or two sensible steps, and each call reads its whole history.
_REPEATED_STEPS = 3


class IterativeSampler(ModelSampler):
    """Asks again and again for a response that differs from those so far.

    With `tools`, it asks for different next steps: calls are compared by name and arguments.
    """

    styles: ClassVar[Mapping[str, Style]] = {"default": ChatTurnsStyle(), "paper": PAPER_ITERATIVE}

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        memory = Memory.of(request)
        if tools := bool((self.llm.params | request.params).get("tools")):
            request.ledger.refill.most_repeats = _REPEATED_STEPS
        for left in reversed(range(request.wanted or 1)):
            ask = replace(self.ask(request, memory=memory), tools=tools)
            continued = left > 0 and not tools and isinstance(self.style, ChatTurnsStyle)
            key = replace(request.take_slots(), continued=continued)
            [outcome] = [o async for o in self.draw_replies(request, ask, key)]
            if isinstance(outcome, Candidate):
                outcome = memory.admit(outcome, repeats=self.keeps_repeats(request))
            else:
                outcome = self.failure_of(outcome, memory)
            yield outcome
            if isinstance(outcome, Failure):
                if outcome.cause == "repeat":
                    memory.rotate()
                if outcome.error or request.ledger.top_up:  # The caller decides whether to go on.
                    return
