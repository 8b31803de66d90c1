"""Dropping repeats from, and picking among, texts that the user has already."""

import asyncio
from collections.abc import AsyncGenerator, Iterable, Mapping
from typing import TypedDict, TypeVar, Unpack

from ..._types.candidate import Candidate, as_candidates
from ..._util.arrays import Vectors, np
from ..._util.sync import run_sync
from ...embeddings.local import MULTILINGUAL_EMBEDDER, EmbedderLike, as_embedder
from ...errors import ConfigError, check_count
from ..base import Sampler
from ..drawing import DrawRequest, Ledger, Refill
from ..repeats import fingerprint, said
from .index import EMBEDDED_CHARACTERS, Similarity
from .judge import JudgeLike
from .sampler import DistinctSampler, key_of

Item = TypeVar("Item", str, Candidate)


class DedupeOptions(TypedDict, total=False):
    """As for `DistinctSampler`."""

    threshold: float | None
    embedder: EmbedderLike | None
    similarity: Similarity | None
    judge: JudgeLike | None


class _Given(Sampler):
    def __init__(self, candidates: list[Candidate]) -> None:
        self._candidates = candidates

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        for slot, candidate in enumerate(self._candidates):
            yield candidate.model_copy(update={"slot": slot})


async def dedupe(
    texts: Iterable[Item], *, question: str = "", **options: Unpack[DedupeOptions]
) -> list[Item]:
    """The texts or candidates that repeat no earlier one in meaning, in their order.

    Args:
        texts: What to compare.
        question: What they all answer, if anything. Its words then count for less.
        **options: `threshold`, `embedder`, `similarity` and `judge`, as for `DistinctSampler`.
    """
    items, candidates = _listed(texts)
    sampler = DistinctSampler(_Given(candidates), **options)
    ledger = Ledger(None, {}, Refill(independent=False), top_up=False)
    request = DrawRequest([{"role": "user", "content": question}], None, (), {}, "", ledger)
    kept = [items[candidate.slot] async for candidate in sampler.attempt(request)] if items else []
    # Half a check must not pass for a whole one.
    if error := next((failure.error for failure in ledger.failures if failure.error), None):
        raise error
    return kept


async def most_diverse(
    texts: Iterable[Item], k: int, *, embedder: EmbedderLike | None = None
) -> list[Item]:
    """`k` texts or candidates that lie far apart in meaning, or all different ones if fewer.

    The first is the most typical, and each next one is the farthest from those before it. So every
    prefix of the result is diverse too.
    """
    check_count("k", k)
    items, candidates = _listed(texts)
    plain = [key if isinstance(key := key_of(c, None, None), str) else said(c) for c in candidates]
    firsts: dict[str, int] = {}
    for place, text in enumerate(plain):
        firsts.setdefault(fingerprint(text), place)
    if not (places := list(firsts.values())):
        return []
    model = as_embedder(embedder or MULTILINGUAL_EMBEDDER)
    vectors = await model.embed([plain[place][:EMBEDDED_CHARACTERS] or " " for place in places])
    return [items[places[row]] for row in await asyncio.to_thread(_farthest_first, vectors, k)]


def dedupe_sync(
    texts: Iterable[Item], *, question: str = "", **options: Unpack[DedupeOptions]
) -> list[Item]:
    """`dedupe` for scripts and notebooks."""
    return run_sync(dedupe(texts, question=question, **options))


def most_diverse_sync(
    texts: Iterable[Item], k: int, *, embedder: EmbedderLike | None = None
) -> list[Item]:
    """`most_diverse` for scripts and notebooks."""
    return run_sync(most_diverse(texts, k, embedder=embedder))


def _listed(texts: Iterable[Item]) -> tuple[list[Item], list[Candidate]]:
    # A table would give the names of its columns.
    if isinstance(texts, str | Mapping) or hasattr(texts, "columns"):
        raise ConfigError(f"texts must be a list or a column of texts, not {type(texts).__name__}.")
    items = list(texts)
    for place, item in enumerate(items):
        if not isinstance(item, str | Candidate):
            raise ConfigError(f"Item {place} is neither a text nor a candidate: {item!r:.80}.")
    return items, as_candidates(items)


def _farthest_first(vectors: Vectors, count: int) -> list[int]:
    chosen = [int((vectors @ vectors.mean(axis=0)).argmax())]
    nearest = np.full(len(vectors), -np.inf)
    while len(chosen) < min(count, len(vectors)):
        nearest = np.maximum(nearest, vectors @ vectors[chosen[-1]])
        nearest[chosen[-1]] = np.inf
        chosen.append(int(nearest.argmin()))
    return chosen
