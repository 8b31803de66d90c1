"""Many responses in one reply."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Mapping
from typing import Any, ClassVar

from .._types.candidate import Candidate, Reply
from .._util.concurrency import cancel_all
from .._util.thinking import may_be_thinking, split_thinking
from ..llm.transport import STOPPED
from .memory import Memory, fingerprint, repeat
from .model_sampler import ModelSampler, unusable
from .request import DrawRequest
from .styles import PAPER_ENUMERATION, Ask, CompactStyle, NumberedListStyle, Style, VerbalizedStyle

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
            options = {"key": key, "watch": reader.feed, "cache_as": prompt, **params}
            reader.finish(await self.llm.complete(prompt, **options))

        reading = asyncio.create_task(read_reply())
        reading.add_done_callback(lambda _: reader.closed.put_nowait(None))
        try:
            while candidate := await reader.closed.get():
                yield candidate
            reading.result()
        finally:
            await cancel_all([reading])


# Once half of a reply's latest items repeat its own earlier ones, the model is going in circles.
_LATEST, _LOOP = 6, 3
_GRACE = 32


class ListReader:
    """Puts each new item in `closed`, and says when to stop generating."""

    def __init__(
        self, style: Style, ask: Ask, memory: Memory, request: DrawRequest, **fields: Any
    ) -> None:
        self.closed: asyncio.Queue[Candidate | None] = asyncio.Queue()
        self._style, self._ask, self._memory, self._request = style, ask, memory, request
        self._fields = fields
        self._pieces: list[str] = []
        self._size = self._parsed_size = 0
        self._handled = self._kept = 0
        self._circling: deque[bool] = deque(maxlen=_LATEST)
        self._in_this_reply: set[str] = set()

    @property
    def _enough(self) -> bool:
        return self._kept == self._request.wanted or sum(self._circling) >= _LOOP

    def feed(self, piece: str) -> bool:
        """Take the next piece of the reply. True means that the rest is not needed."""
        self._pieces.append(piece)
        self._size += len(piece)
        if self._enough:
            # If only closing brackets follow, waiting for them brings the usage too.
            return any(map(str.isalnum, piece)) or self._size - self._parsed_size > _GRACE
        # Parsing again only after proportional growth keeps the total time linear.
        if self._size - self._parsed_size > self._size // 200:
            self._parsed_size = self._size
            reasoning, text = split_thinking("".join(self._pieces))
            if reasoning or not may_be_thinking(text):
                self._take(text, reasoning, complete=False)
        return False

    def finish(self, reply: Reply) -> None:
        """Take the whole reply, whose end closes the last item unless it was cut off."""
        if reply.complete or reply.reasoning or not may_be_thinking(reply.text):
            self._take(reply.text, reply.reasoning, complete=reply.complete)
        cut_off = not reply.complete and reply.finish_reason != STOPPED
        if not self._enough and (cut_off or not self._handled):
            self._request.fail(unusable(reply))

    def _take(self, text: str, reasoning: str | None, *, complete: bool) -> None:
        for item in self._style.parse(text, self._ask, complete)[self._handled :]:
            if self._enough:
                return
            self._handled += 1
            candidate = Candidate(text=item) if isinstance(item, str) else item
            if not self._style.keep_repeats:
                mark = fingerprint(candidate.text)
                self._circling.append(mark in self._in_this_reply)
                self._in_this_reply.add(mark)
                if self._memory.knows(candidate.text):
                    self._request.fail(repeat(candidate.text))
                    continue
            self._memory.add(candidate.text)
            self._kept += 1
            fields = self._fields | {"reasoning": reasoning}
            self.closed.put_nowait(candidate.model_copy(update=fields))
