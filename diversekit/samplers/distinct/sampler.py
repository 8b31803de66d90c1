"""Drops repeats in meaning from another sampler's candidates."""

import asyncio
import heapq
import inspect
import itertools
import logging
from collections.abc import AsyncGenerator, Callable, Hashable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from ..._types.candidate import Candidate
from ..._util.concurrency import in_batches
from ...answers._parsing.json_values import canonical
from ...answers.format import AnswerFormat
from ...embeddings.local import EmbedderLike, as_embedder
from ...errors import ConfigError, DiversekitError
from ..base import Outcome, Sampler, Wrapper, unfinished
from ..drawing import DrawRequest
from ..repeats import repeat
from .index import Index
from .similarity import DEFAULT_THRESHOLD

logger = logging.getLogger("diversekit")


@dataclass
class _Kept:
    """What lasts from round to round of one set."""

    index: Index
    texts: set[str] = field(default_factory=set)
    caught_up_to: int = 0


class DistinctSampler(Wrapper):
    """Wraps a sampler, drops what repeats an earlier response in meaning, and draws more.

    Of two that are alike, the one drawn first stays, whichever arrives first. When only repeats
    come any more, it stops and says so in `failures`. It erases frequencies, so it cannot vote.

    Args:
        sampler: Where the candidates come from.
        key: What to compare of a candidate. Text is compared by meaning, and any other value by
            equality. By default it is the text, or the values of a `SchemaAnswer`'s object.
        threshold: The similarity, above 0 and up to 1, from which a response is a repeat. Higher
            keeps more. At 1 only word-for-word repeats go, and no embedder is needed.
        embedder: An `Embedder`, a sentence-transformers model's name, or a function from texts to
            vectors. The default is all-MiniLM-L6-v2, which needs the `local` extra.
    """

    keeps_frequencies = False

    def __init__(
        self,
        sampler: Sampler,
        *,
        key: Callable[[Candidate], Any] | None = None,
        threshold: float | None = None,
        embedder: EmbedderLike | None = None,
    ) -> None:
        super().__init__(sampler)
        if key is not None and (not callable(key) or inspect.iscoroutinefunction(key)):
            raise ConfigError(f"key must be a plain function of a candidate, not {key!r:.80}.")
        if threshold is None:
            threshold = DEFAULT_THRESHOLD
        if not isinstance(threshold, int | float) or not 0 < threshold <= 1:
            raise ConfigError(f"threshold must be above 0 and at most 1, not {threshold!r}.")
        self.key = key
        self.threshold = threshold
        self.embedder = as_embedder(embedder)

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        kept = request.memo(self._begin, request.question)
        await kept.index.prepare()
        await self._catch_up(kept, request)
        room = count = request.wanted
        if room and request.ledger.top_up and not self.exact_shares:
            count = request.ledger.refill.enough_for(room)

        async def sift(batch: list[Candidate]) -> list[Outcome]:
            nonlocal room
            if room == 0:  # Cutting the round short would lose its usage and its cache entry.
                return []
            keys = await self._keys(batch)
            try:
                vectors = await kept.index.vectors(keys)
            except DiversekitError as error:
                logger.warning("Only word-for-word repeats are dropped. %s", error)
                vectors, batch = {}, [unfinished(each, error, request) for each in batch]
            verdicts = await asyncio.to_thread(kept.index.add_new, keys, vectors, room)
            room = room and room - sum(verdicts)
            kept.texts.update(each.text for each in itertools.compress(batch, verdicts))
            return [c if new else repeat(c.text) for c, new in zip(batch, verdicts, strict=False)]

        inner = request.child("distinct", wanted=count)
        drawn = _in_slot_order(self.sampler.attempt(inner), inner.ledger.slots.get(inner.path, 0))
        async with aclosing(in_batches(drawn, sift)) as outcomes:
            async for outcome in outcomes:
                yield outcome

    def _begin(self, question: str) -> _Kept:
        return _Kept(Index(question, self.threshold, self.embedder))

    async def _catch_up(self, kept: _Kept, request: DrawRequest) -> None:
        """Take in what the user and other samplers have added to `seen`."""
        if others := [c for c in request.seen[kept.caught_up_to :] if c.text not in kept.texts]:
            typed = [await self.with_answer(candidate, request) for candidate in others]
            await kept.index.remember(await self._keys(typed))
        kept.caught_up_to = len(request.seen)

    async def _keys(self, candidates: list[Candidate]) -> list[Hashable]:
        return await asyncio.to_thread(
            lambda: [key_of(c, self.key, self.expect) for c in candidates]
        )


async def _in_slot_order(
    source: AsyncGenerator[Candidate, None], due: int
) -> AsyncGenerator[Candidate, None]:
    """Each candidate once no earlier slot is outstanding, or once the source has ended."""
    waiting: list[tuple[int, int, Candidate]] = []
    arrival, cancelled = itertools.count(), None
    try:
        async with aclosing(source):
            async for candidate in source:
                heapq.heappush(waiting, (candidate.slot, next(arrival), candidate))
                while waiting and waiting[0][0] <= due:
                    due = max(due, waiting[0][0] + 1)
                    yield heapq.heappop(waiting)[2]
    except asyncio.CancelledError as error:
        cancelled = error
    for _, _, candidate in sorted(waiting):
        yield candidate
    if cancelled:
        raise cancelled


def key_of(
    candidate: Candidate, key: Callable[[Candidate], Any] | None, expect: AnswerFormat | None
) -> Hashable:
    """A text to compare by meaning, or another value to compare by equality."""
    try:
        if key and (value := key(candidate)) is not None:
            return value if isinstance(value, str) else _exactly(value)
    except Exception:
        logger.warning("key failed on a response, which is compared whole", exc_info=True)
    if candidate.tool_calls:
        return _exactly([call.get("function") for call in candidate.tool_calls])
    if not (expect and expect.json_schema) or candidate.answer is None:
        return candidate.text.strip()
    value = to_jsonable_python(candidate.answer, fallback=repr)
    if isinstance(value, dict):
        ignored = getattr(expect, "ignore", ())
        value = {name: value[name] for name in sorted(value) if name not in ignored}
    # Field names and punctuation are the same in every object, and would make them all look alike.
    values = list(_values(value))
    if any(isinstance(item, str) for item in values):
        return "\n".join(map(str, values))
    return _exactly(value)


def _exactly(value: Any) -> Hashable:
    return frozenset([canonical(value)])  # Wrapped, since `canonical` may give a text.


def _values(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield value
