"""Many responses in one reply."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from typing import Any, ClassVar

from ..candidate import Candidate
from ..concurrency import cancel_all
from .list_reader import ListReader
from .memory import Memory
from .model_sampler import ModelSampler
from .request import DrawRequest
from .styles import PAPER_ENUMERATION, CompactStyle, NumberedListStyle, Style, VerbalizedStyle

MAX_LIST = 30
"""The most responses to ask for in one reply."""


class EnumerationSampler(ModelSampler):
    """Asks for a list of different responses, and stops the model once it has `n`.

    Without `n`, the model decides how many to give.
    """

    styles: ClassVar[Mapping[str, Style]] = {
        "default": NumberedListStyle(),
        "compact": CompactStyle(),
        "paper": PAPER_ENUMERATION,
        "verbalized": VerbalizedStyle(),
    }
    default_n = None

    def check(self, params: Mapping[str, Any]) -> None:
        self.refuse(params, "tools", "A list cannot hold tool calls: use ParallelSampler.")
        self.refuse(params, "response_format", "Pass expect=SchemaAnswer(...).")
        self.refuse(params, "logprobs", "They would cover the whole list: use ParallelSampler.")

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        memory = request.memo(Memory).catch_up(request.seen)
        ask = self.ask(request, request.wanted and min(request.wanted, MAX_LIST), memory.recent)
        key = request.take_slots()
        reader = ListReader(self.style, ask, memory, request, model=self.llm.model, slot=key.slot)

        async def read_reply() -> None:
            prompt, params = self.style.render(ask), self.style.params(ask) | request.params
            reader.finish(await self.llm.complete(prompt, key=key, watch=reader.feed, **params))

        reading = asyncio.create_task(read_reply())
        reading.add_done_callback(lambda _: reader.closed.put_nowait(None))
        try:
            while candidate := await reader.closed.get():
                yield candidate
            reading.result()
        finally:
            await cancel_all([reading])
