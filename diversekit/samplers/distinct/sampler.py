"""Drops repeats in meaning from another sampler's candidates."""

import asyncio
import inspect
import logging
from collections.abc import AsyncGenerator, Callable, Hashable, Iterator, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any

from pydantic_core import to_jsonable_python

from ..._types.candidate import Candidate, Failure
from ...answers._parsing.json_values import canonical
from ...answers.format import AnswerFormat
from ...embeddings.local import EmbedderLike, as_embedder
from ...errors import ConfigError, DiversekitError
from ..base import Sampler
from ..memory import repeat
from ..pace import Pace
from ..request import DrawRequest
from ..slot_order import in_slot_order
from .index import Sieve
from .similarity import DEFAULT_THRESHOLD

logger = logging.getLogger("diversekit")


@dataclass
class _Progress:
    """What lasts from round to round of one set."""

    sieve: Sieve
    pace: Pace
    seen: list[Candidate] = field(default_factory=list)
    """`request.seen`, with what the current round has kept."""
    texts: set[str] = field(default_factory=set)
    caught_up_to: int = 0

    def add(self, candidate: Candidate) -> None:
        self.seen.append(candidate)
        self.texts.add(candidate.text)


class DistinctSampler(Sampler):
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
        if not isinstance(sampler, Sampler):
            raise ConfigError(f"DistinctSampler wraps a sampler, not {sampler!r:.80}.")
        if key is not None and (not callable(key) or inspect.iscoroutinefunction(key)):
            raise ConfigError(f"key must be a plain function of a candidate, not {key!r:.80}.")
        if threshold is None:
            threshold = DEFAULT_THRESHOLD
        if not isinstance(threshold, int | float) or not 0 < threshold <= 1:
            raise ConfigError(f"threshold must be above 0 and at most 1, not {threshold!r}.")
        super().__init__(expect=sampler.expect)
        self.sampler = sampler
        self.key = key
        self.threshold = threshold
        self.embedder = as_embedder(embedder)
        self.default_n = sampler.default_n

    def check(self, params: Mapping[str, Any]) -> None:
        self.sampler.check(params)

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        progress = request.memo(self._begin, request.question)
        await progress.sieve.prepare()
        await self._catch_up(progress, request)
        top_up = request.ledger.top_up
        pace, problems, wanted = progress.pace, request.ledger.problems, request.wanted
        kept = asked = 0
        while not pace.used_up:
            size = wanted and pace.next_batch(wanted - kept)
            if wanted and size and not top_up:
                size = min(size, wanted - asked)
            before, known = (kept, pace.repeats_in_a_row), len(problems)
            inner = request.child("distinct", wanted=size, seen=progress.seen)
            async with aclosing(self._batch(inner, progress, wanted and wanted - kept)) as batch:
                async for candidate in batch:
                    kept += 1
                    yield candidate
            # The last problems explain a short set, so no error may hide behind the repeats.
            problems[known:] = sorted(problems[known:], key=_is_error)
            asked += size or 0
            stuck = before == (kept, pace.repeats_in_a_row)
            failed = any(map(_is_error, problems[known:]))
            if not wanted or kept == wanted or stuck or failed:
                return
            # A fruitless top-up goes on here, since the caller would give up after three.
            if asked >= wanted and (kept or not top_up):
                return
        message = f"The last {pace.repeats_in_a_row} responses were repeats; there may be no more."
        request.fail(Failure(cause="repeat", message=message))

    def _begin(self, question: str) -> _Progress:
        sieve = Sieve(question, self.threshold, self.embedder)
        return _Progress(sieve, Pace(self.sampler.independent))

    async def _catch_up(self, progress: _Progress, request: DrawRequest) -> None:
        """Take in what the user and other samplers have added to `seen`."""
        others = [c for c in request.seen[progress.caught_up_to :] if c.text not in progress.texts]
        typed = [await self._with_answer(candidate, request) for candidate in others]
        await progress.sieve.remember(await self._keys(typed))
        progress.caught_up_to = len(request.seen)
        for candidate in others:
            progress.add(candidate)

    async def _with_answer(self, candidate: Candidate, request: DrawRequest) -> Candidate:
        """A bare text has no answer yet, and a saved object comes back as plain JSON."""
        if not self.expect or not (candidate.answer is None or self.expect.json_schema):
            return candidate
        return candidate.model_copy(update={"answer": await self.read_answer(candidate, request)})

    async def _batch(
        self, request: DrawRequest, progress: _Progress, room: int | None
    ) -> AsyncGenerator[Candidate, None]:
        """Draw once from the wrapped sampler, and yield up to `room` new candidates."""
        first_slot = request.ledger.slots.get(request.path, 0)
        async with aclosing(in_slot_order(self.sampler.attempt(request), first_slot)) as runs:
            async for run in runs:
                if room == 0:  # Cutting the batch short would lose its usage and its cache entry.
                    continue
                keys = await self._keys(run)
                try:
                    vectors = await progress.sieve.vectors(keys)
                except DiversekitError as error:
                    logger.warning("Only word-for-word repeats are dropped. %s", error)
                    request.fail(error)
                    vectors, run = {}, [_unchecked(candidate, error) for candidate in run]
                verdicts = await asyncio.to_thread(progress.sieve.sift, keys, vectors, room)
                for candidate, new in zip(run, verdicts, strict=False):
                    progress.pace.record(new=new)
                    if new:
                        progress.add(candidate)
                        yield candidate
                    else:
                        request.fail(repeat(candidate.text))
                room = room and room - sum(verdicts)

    async def _keys(self, candidates: list[Candidate]) -> list[Hashable]:
        return await asyncio.to_thread(
            lambda: [key_of(c, self.key, self.expect) for c in candidates]
        )


def _is_error(problem: Failure | DiversekitError) -> bool:
    return isinstance(problem, DiversekitError)


def _unchecked(candidate: Candidate, error: DiversekitError) -> Candidate:
    meta = candidate.meta | {"error": Failure.from_error(error).model_dump()}
    return candidate.model_copy(update={"meta": meta})


logger = logging.getLogger("diversekit")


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
