"""Drops repeats in meaning from another sampler's candidates."""

import asyncio
import inspect
import logging
from collections.abc import AsyncGenerator, Callable, Hashable, Iterator
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from pydantic_core import to_jsonable_python

from ..._types.candidate import Candidate
from ..._util.concurrency import gather
from ..._util.user_code import arguments_of
from ...answers._parsing.json_values import canonical
from ...answers.format import AnswerFormat
from ...embeddings.local import MULTILINGUAL_EMBEDDER, EmbedderLike, as_embedder
from ...errors import ConfigError, DiversekitError
from ..base import Outcome, Sampler, Wrapper, unfinished
from ..drawing import DrawRequest
from ..filtered import draw_accepted
from ..repeats import repeat, said
from .index import Finding, Index, Similarity
from .judge import JudgeLike, as_judge, same_by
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
            vectors. The default is multilingual, and needs the `local` extra.
        similarity: Replaces the built-in rules: a function of an earlier text, a new text and the
            cosine of their embeddings. It is asked about each text's nearest neighbours.
        judge: Settles the doubtful pairs: a model or its name, or a function, sync or async, that
            says whether two texts are the same.
    """

    keeps_frequencies = False

    def __init__(
        self,
        sampler: Sampler,
        *,
        key: Callable[[Candidate], Any] | None = None,
        threshold: float | None = None,
        embedder: EmbedderLike | None = None,
        similarity: Similarity | None = None,
        judge: JudgeLike | None = None,
    ) -> None:
        super().__init__(sampler)
        for name, function in ("key", key), ("similarity", similarity):
            if function is not None and (
                not callable(function) or inspect.iscoroutinefunction(function)
            ):
                raise ConfigError(f"{name} must be a plain function, not {function!r:.80}.")
        if similarity:
            arguments_of("similarity", similarity, ["earlier", "new", "cosine"])
        if threshold is None:
            threshold = DEFAULT_THRESHOLD
        if not isinstance(threshold, int | float) or not 0 < threshold <= 1:
            raise ConfigError(f"threshold must be above 0 and at most 1, not {threshold!r}.")
        if threshold == 1 and (similarity or judge):
            raise ConfigError(
                "At threshold=1 texts are compared word for word, without any judge or similarity."
            )
        self.key = key
        self.threshold = threshold
        self.embedder = as_embedder(embedder or MULTILINGUAL_EMBEDDER)
        self.similarity = similarity
        self.judge = as_judge(judge)
        self._default_embedder = not embedder

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        kept = request.memo(self._begin, request.question)
        await kept.index.prepare()
        await self._catch_up(kept, request)
        sift = partial(self._sift, kept, request)
        outcomes = draw_accepted(self, request, "distinct", sift, order_matters=True)
        async with aclosing(outcomes):
            async for outcome in outcomes:
                yield outcome

    def _begin(self, question: str) -> _Kept:
        judged = self.judge is not None
        return _Kept(Index(question, self.threshold, self.embedder, self.similarity, judged=judged))

    async def _sift(
        self, kept: _Kept, request: DrawRequest, batch: list[Candidate]
    ) -> list[Outcome]:
        keys = await self._keys(batch)
        try:
            vectors = await kept.index.vectors(keys)
        except DiversekitError as error:
            logger.warning("Only word-for-word repeats are dropped. %s", error)
            vectors, batch = {}, [unfinished(each, error, request) for each in batch]
        findings = await asyncio.to_thread(kept.index.add_new, keys, vectors)
        verdicts = [*zip(batch, keys, findings, strict=True)]
        settled = (self._settle(request, *verdict) for verdict in verdicts)
        outcomes = await gather(settled) if self.judge else [await each for each in settled]
        kept.texts.update(said(each) for each in outcomes if isinstance(each, Candidate))
        return outcomes

    async def _settle(
        self, request: DrawRequest, candidate: Candidate, key: Hashable, finding: Finding
    ) -> Outcome:
        new = finding.new
        if self.judge and finding.suspects:
            try:
                same = await same_by(self.judge, request, finding.suspects, str(key))
                new = new if same is None else not same
            except DiversekitError as error:
                logger.warning("The judge failed, so the built-in rules decide. %s", error)
                candidate = unfinished(candidate, error, request)
        return candidate if new else repeat(said(candidate))

    async def _catch_up(self, kept: _Kept, request: DrawRequest) -> None:
        """Take in what the user and other samplers have added to `seen`."""
        if others := [c for c in request.seen[kept.caught_up_to :] if said(c) not in kept.texts]:
            typed = [await self.with_answer(candidate, request) for candidate in others]
            await kept.index.remember(await self._keys(typed))
        kept.caught_up_to = len(request.seen)

    async def _keys(self, candidates: list[Candidate]) -> list[Hashable]:
        return await asyncio.to_thread(
            lambda: [key_of(c, self.key, self.expect) for c in candidates]
        )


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
        return _exactly(said(candidate, expect))
    value = to_jsonable_python(candidate.answer, fallback=repr)
    # Candidates that the user has already come without their format.
    if value is None or not (expect.json_schema if expect else isinstance(value, dict)):
        return candidate.text.strip()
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
