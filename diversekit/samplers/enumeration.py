"""Many responses in one reply."""

import re
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, ClassVar

from .._types.candidate import Candidate, Failure, Reply
from .._util.concurrency import pushed
from .._util.thinking import split_thinking
from ..answers._parsing.refusals import is_refusal
from ..errors import LLMError
from ..llm.transport import STOPPED
from .base import Outcome
from .drawing import DrawRequest
from .model_sampler import ModelSampler, refused, unusable
from .repeats import Memory, fingerprint
from .styles import (
    PAPER_ENUMERATION,
    Ask,
    CompactStyle,
    DefaultListStyle,
    JsonListStyle,
    NumberedListStyle,
    Style,
    VerbalizedStyle,
)
from .styles.list_items import unsure
from .styles.style import Item

MAX_LIST = 30
"""The most responses to ask for in one reply."""
# Once half of a reply's latest items repeat its own earlier ones, the model is going in circles.
_LATEST, _LOOP = 6, 3
_GRACE, _OVERRUN = 32, 6
_NUMBERED = re.compile(r"\s*1[.)]")
# Items close at punctuation: a marker's stop, a separator, a bracket. What follows confirms it.
_MAY_CLOSE = re.compile(r"[^\w\s].", re.S)
_JSON_LIST = re.compile(r'\s*(```json\s*)?\{\s*"responses"')


class EnumerationSampler(ModelSampler):
    """Asks for a list of different responses, and stops the model once it has `n`.

    Without `n`, the model decides how many to give.
    """

    styles: ClassVar[Mapping[str, Style]] = {
        "default": DefaultListStyle(),
        "json": JsonListStyle(),
        "numbered": NumberedListStyle(),
        "compact": CompactStyle(),
        "paper": PAPER_ENUMERATION,
        "verbalized": VerbalizedStyle(),
    }
    default_n = None

    def check(self, params: Mapping[str, Any]) -> None:
        self.refuse(
            params,
            "tools",
            "A list cannot hold tool calls. Use IterativeSampler or ParallelSampler.",
        )
        self.refuse(params, "response_format", "Pass expect=SchemaAnswer(...).")
        self.refuse(params, "logprobs", "They would cover the whole list: use ParallelSampler.")

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        memory = Memory.of(request)
        ask = self.ask(request, request.wanted and min(request.wanted, MAX_LIST), memory)
        key, style = request.take_slots(), self.style
        if (enforced := style.under_schema(ask)) is not style and await self.llm.enforces_schemas():
            style = enforced

        async def read_reply(put: Callable[[Outcome], None]) -> None:
            reader = _ListReader(self, style, ask, request, key.slot, put)
            reply = await self.llm.complete(
                style.render(ask),
                key=key,
                watch=reader.feed,
                live=request.ledger.watched,
                # With one count for all, so that a longer set starts from the cached list.
                cache_as=style.render(replace(ask, count=MAX_LIST + 1)) if ask.count else None,
                **style.params(ask) | request.params,
            )
            reader.finish(reply)

        try:
            async with aclosing(pushed(read_reply)) as outcomes:
                async for outcome in outcomes:
                    yield outcome
        except LLMError as error:
            yield self.failure_of(Failure.from_error(error), memory)


class _ListReader:
    """Picks the items out of a list while it is being written, and says when to stop it."""

    def __init__(
        self,
        sampler: EnumerationSampler,
        style: Style,
        ask: Ask,
        request: DrawRequest,
        slot: int,
        put: Callable[[Outcome], None],
    ) -> None:
        self._style, self._ask, self._request = style, ask, request
        self._memory = Memory.of(request)
        self._slot, self._llm, self._put = slot, sampler.llm, put
        self._repeats = sampler.keeps_repeats(request)
        self._pieces: list[str] = []
        self._size = self._parsed_size = 0
        self._may_have_closed = False
        self._taken: list[Item] = []
        self._kept = 0
        self._circling: deque[bool] = deque(maxlen=_LATEST)
        self._in_this_reply: set[str] = set()

    @property
    def _enough(self) -> bool:
        return self._kept == self._request.wanted or sum(self._circling) >= _LOOP

    def feed(self, piece: str) -> bool:
        """Take the next piece of the reply. True means that the rest is not needed."""
        before = self._pieces[-1][-1:] if self._pieces else ""
        self._may_have_closed |= bool(_MAY_CLOSE.search(before + piece))
        self._pieces.append(piece)
        self._size += len(piece)
        if self._enough:
            # If only closing brackets follow, waiting for them brings the usage too.
            return any(map(str.isalnum, piece)) or self._size - self._parsed_size > _GRACE
        # Parsing again only after proportional growth keeps the total time linear.
        if self._may_have_closed and self._size - self._parsed_size > self._size // 50:
            self._parsed_size, self._may_have_closed = self._size, False
            reasoning, text = split_thinking("".join(self._pieces), growing=True)
            items = self._style.parse(text, self._ask, False)
            is_answer = self._is_answer(text, reasoning)
            # A numbered list may yet prove to be thinking, or one response's steps. Waiting to see
            # costs nothing, unless somebody is watching or the list runs on.
            runs_on = len(items) >= (self._request.wanted or MAX_LIST) + _OVERRUN
            if self._request.ledger.watched or runs_on:
                is_due = is_answer or _opens_with(items, text)
            else:
                is_due = is_answer and not _NUMBERED.match(text)
            if is_due and not self._are_refusals(items):
                self._take(items, reasoning)
        return False

    def finish(self, reply: Reply) -> None:
        """Take the whole reply, whose end closes the last item unless it was cut off."""
        items = self._style.parse(reply.text, self._ask, reply.complete)
        # A list after a refusal offers something else. A provider's filter may end a real one.
        filtered = reply.finish_reason == "refusal" and len(items) > 1
        refuses = is_refusal(reply, self._request.question) and not filtered
        if not self._taken and (refuses or self._are_refusals(items)):
            self._put(refused(reply, self._request, self._slot, {}))
            return
        if list(items[: len(self._taken)]) != self._taken:  # Its end has changed how it reads.
            self._put(unsure(reply.text))
            return
        stopped = reply.finish_reason == STOPPED
        ended = reply.complete or stopped
        if ended or self._is_answer(reply.text, reply.reasoning) or _opens_with(items, reply.text):
            self._take(items, reply.reasoning)
        if not (self._enough or stopped or (reply.complete and self._taken)):
            self._put(unusable(reply))

    def _are_refusals(self, items: Sequence[Item]) -> bool:
        """Under a schema, a model can only refuse inside the list."""
        return bool(items) and all(
            isinstance(item, str) and is_refusal(Reply(text=item), self._request.question)
            for item in items
        )

    def _is_answer(self, text: str, reasoning: str | None) -> bool:
        """Whether an unfinished text is the answer, and not thinking whose end is yet to come."""
        return bool(reasoning or self._llm.marks_thinking or _JSON_LIST.match(text))

    def _take(self, items: Sequence[Item], reasoning: str | None) -> None:
        fields = {"model": self._llm.model, "slot": self._slot, "reasoning": reasoning}
        for item in items[len(self._taken) :]:
            if self._enough:
                return
            self._taken.append(item)
            outcome = Candidate(text=item) if isinstance(item, str) else item
            if isinstance(outcome, Candidate):
                mark = fingerprint(outcome.text)
                self._circling.append(mark in self._in_this_reply and not self._repeats)
                self._in_this_reply.add(mark)
                candidate = outcome.model_copy(update=fields)
                outcome = self._memory.admit(candidate, repeats=self._repeats)
            self._kept += isinstance(outcome, Candidate)
            self._put(outcome)


def _opens_with(items: Sequence[Item], text: str) -> bool:
    """Whether the first item is on a text's first line, with no more than a marker before it."""
    if not items:
        return False
    first = items[0] if isinstance(items[0], str) else items[0].text
    return 0 <= text.lstrip().partition("\n")[0].find(first.partition("\n")[0][:20]) <= 16
