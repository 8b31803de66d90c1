"""Many responses in one reply."""

from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar

from .._types.candidate import Candidate, Reply
from .._util.concurrency import pushed
from .._util.thinking import may_be_thinking, split_thinking
from ..answers._parsing.refusals import is_refusal
from ..llm.transport import STOPPED
from .base import Outcome
from .drawing import DrawRequest
from .model_sampler import ModelSampler, refused, unusable
from .repeats import Memory, fingerprint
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

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        memory = Memory.of(request)
        ask = self.ask(request, request.wanted and min(request.wanted, MAX_LIST), memory)
        key = request.take_slots()

        async def read_reply(put: Callable[[Outcome], None]) -> None:
            reader = _ListReader(self, ask, memory, request, key.slot, put)
            reply = await self.llm.complete(
                self.style.render(ask),
                key=key,
                watch=reader.feed,
                # With one count for all, so that a longer set starts from the cached list.
                cache_as=self.style.render(replace(ask, count=ask.count and MAX_LIST + 1)),
                **self.style.params(ask) | request.params,
            )
            reader.finish(reply)

        async with aclosing(pushed(read_reply)) as outcomes:
            async for outcome in outcomes:
                yield outcome


# Once half of a reply's latest items repeat its own earlier ones, the model is going in circles.
_LATEST, _LOOP = 6, 3
_GRACE = 32


class _ListReader:
    """Picks the items out of a list while it is being written, and says when to stop it."""

    def __init__(
        self,
        sampler: EnumerationSampler,
        ask: Ask,
        memory: Memory,
        request: DrawRequest,
        slot: int,
        put: Callable[[Outcome], None],
    ) -> None:
        self._style, self._ask, self._memory, self._request = sampler.style, ask, memory, request
        self._slot, self._model, self._put = slot, sampler.llm.model, put
        self._repeats = sampler.keeps_repeats(request)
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
        if not self._handled and is_refusal(reply, self._request.question):
            self._put(refused(reply, self._request, self._slot, {}))
            return
        if reply.complete or reply.reasoning or not may_be_thinking(reply.text):
            self._take(reply.text, reply.reasoning, complete=reply.complete)
        stopped = reply.finish_reason == STOPPED
        if not (self._enough or stopped or (reply.complete and self._handled)):
            self._put(unusable(reply))

    def _take(self, text: str, reasoning: str | None, *, complete: bool) -> None:
        fields = {"model": self._model, "slot": self._slot, "reasoning": reasoning}
        for item in self._style.parse(text, self._ask, complete)[self._handled :]:
            if self._enough:
                return
            self._handled += 1
            candidate = Candidate(text=item) if isinstance(item, str) else item
            mark = fingerprint(candidate.text)
            self._circling.append(mark in self._in_this_reply and not self._repeats)
            self._in_this_reply.add(mark)
            outcome = self._memory.admit(candidate.model_copy(update=fields), repeats=self._repeats)
            self._kept += isinstance(outcome, Candidate)
            self._put(outcome)
