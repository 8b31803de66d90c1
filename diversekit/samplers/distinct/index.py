"""The responses of one set so far, and the test of whether another is new."""

import asyncio
import importlib
import importlib.util
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..._util.arrays import Vectors, np
from ...embeddings.local import Embedder, unit_rows
from ...errors import DiversekitError
from ..repeats import fingerprint
from .similarity import Gist, contrasted, gist_of, same_answer, similarity, words_of

# Hosted embedders refuse a text that is too long, and local ones ignore its end.
EMBEDDED_CHARACTERS = 4000
# A judge is asked about scores this close to the threshold, for the few likeliest twins.
_DOUBT, _MOST_SUSPECTS = 0.15, 2

Similarity: TypeAlias = Callable[[str, str, float], float]
"""From two texts, and the cosine of their embeddings, to how alike they are."""


@dataclass(frozen=True)
class Finding:
    """What the index makes of a key."""

    new: bool
    suspects: Sequence[str] = ()
    """The earlier texts that a judge should compare it with, where `new` is only a guess."""


class Index:
    """Compares keys: texts by their meaning, and anything else by equality."""

    def __init__(
        self,
        question: str,
        threshold: float,
        embedder: Embedder,
        measure: Similarity | None = None,
        *,
        judged: bool = False,
    ) -> None:
        self._measure = measure
        self._doubt = _DOUBT if judged else 0
        self._question = question
        self._threshold = threshold
        self._embedder = embedder
        self._asked: frozenset[str] = frozenset()
        self._topic: Vectors | None = None
        self._known: set[Hashable] = set()
        self._gists: list[Gist] = []
        self._neighbours = Neighbours()
        self._by_answer: defaultdict[frozenset[str], deque[Gist]] = defaultdict(
            lambda: deque(maxlen=NEAREST)
        )

    async def prepare(self) -> None:
        """Read the question. An embedder that cannot work fails here, before any call is paid."""
        if self._topic is None and self._threshold < 1:
            self._asked = frozenset(await asyncio.to_thread(words_of, self._question))
            self._topic = (await self._embed([self._question]))[0] * bool(self._question)

    async def vectors(self, keys: Sequence[Hashable]) -> dict[str, Vectors]:
        """The vectors that `add_new` needs. Word-for-word repeats need none."""
        unknown = (key for key in dict.fromkeys(keys) if _mark(key) not in self._known)
        texts = [key for key in unknown if isinstance(key, str)]
        if not texts or self._topic is None:
            return {}
        vectors = await self._embed(texts)
        # All responses share the question's topic, so only the rest can tell them apart. A trace
        # is left in, or a response that only repeats the question would have no direction.
        rest = vectors - 0.999 * (vectors @ self._topic)[:, None] * self._topic
        return dict(zip(texts, unit_rows(rest, len(texts)), strict=True))

    async def remember(self, keys: Sequence[Hashable]) -> None:
        """Take in keys that are part of the set already, however alike they are."""
        vectors = await self.vectors(keys)
        await asyncio.to_thread(lambda: [self._admit(key, vectors, always=True) for key in keys])

    def add_new(self, keys: Sequence[Hashable], vectors: dict[str, Vectors]) -> list[Finding]:
        """Whether each key is new. Those that are, or may be, join the set. Blocks."""
        return [self._admit(key, vectors) for key in keys]

    async def _embed(self, texts: list[str]) -> Vectors:
        try:
            return await self._embedder.embed([t[:EMBEDDED_CHARACTERS] or " " for t in texts])
        except DiversekitError:
            raise
        except Exception as error:
            message = f"The embedder {self._embedder.name} failed: {error!r}"
            raise DiversekitError(message) from error

    def _admit(
        self, key: Hashable, vectors: dict[str, Vectors], *, always: bool = False
    ) -> Finding:
        if _mark(key) in self._known:
            return Finding(new=False)
        self._known.add(_mark(key))
        if not isinstance(key, str) or key not in vectors:
            return Finding(new=True)
        gist = gist_of(key, self._asked)
        finding = Finding(new=True) if always else self._compare(gist, vectors[key])
        if finding.new or finding.suspects:
            self._gists.append(gist)
            self._neighbours.add(vectors[key])
            if gist.answer or not gist.opening:
                self._by_answer[gist.answer].append(gist)
        return finding

    def _compare(self, gist: Gist, vector: Vectors) -> Finding:
        alike = () if self._measure else self._by_answer.get(gist.answer, ())
        if any(same_answer(gist, other) for other in alike):
            return Finding(new=False)
        new, suspects = True, []
        for number, cosine in self._neighbours.nearest(vector):
            other = self._gists[number]
            if self._measure:
                margin = self._measure(other.text, gist.text, cosine) - self._threshold
            else:
                margin = similarity(gist, other, cosine) - self._threshold
            if margin >= 0 and (self._measure or not contrasted(gist, other)):
                if margin >= self._doubt:
                    return Finding(new=False)
                new = False
            if self._doubt and margin >= -self._doubt:
                suspects.append((-margin, other.text))
        return Finding(new, [text for _, text in sorted(suspects)[:_MOST_SUSPECTS]])


def _mark(key: Hashable) -> Hashable:
    return fingerprint(key) if isinstance(key, str) else key


NEAREST = 16
"""How many neighbours a search gives."""

# Up to this size, looking at every vector is as quick as walking a graph.
_GRAPH_FROM = 8192
_GRAPH_LINKS, _GRAPH_BREADTH = 16, 48


class Neighbours:
    """Searches exactly while the set is small, then in a FAISS graph where FAISS is installed."""

    def __init__(self) -> None:
        self._rows: Any = None
        self._count = 0
        self._graph: Any = None

    def add(self, vector: Vectors) -> None:
        """Add one vector. One at a time, FAISS builds the same graph on every run."""
        if self._graph is not None:
            self._graph.add(vector[None])
            return
        if self._rows is None or self._count == len(self._rows):
            self._rows = np.resize(
                self._rows if self._count else vector, (2 * self._count or 1, len(vector))
            )
        self._rows[self._count] = vector
        self._count += 1
        if self._count == _GRAPH_FROM and _has_faiss():
            faiss = importlib.import_module("faiss")
            self._graph = faiss.IndexHNSWFlat(len(vector), _GRAPH_LINKS, faiss.METRIC_INNER_PRODUCT)
            self._graph.hnsw.efSearch = _GRAPH_BREADTH
            for row in self._rows[: self._count]:
                self.add(row)
            self._rows = None

    def nearest(self, vector: Vectors) -> list[tuple[int, float]]:
        """The number and the cosine of the few nearest vectors, nearest first."""
        if self._graph is not None:
            (cosines,), (numbers,) = self._graph.search(vector[None], NEAREST)
            return [(int(n), float(c)) for n, c in zip(numbers, cosines, strict=True) if n >= 0]
        if not self._count:
            return []
        cosines = self._rows[: self._count] @ vector
        numbers = (-cosines).argpartition(min(NEAREST, self._count - 1))[:NEAREST]
        return sorted(((int(n), float(cosines[n])) for n in numbers), key=lambda hit: -hit[1])


def _has_faiss() -> bool:
    # On macOS, FAISS and torch each bring an OpenMP runtime and can crash together.
    return sys.platform != "darwin" and importlib.util.find_spec("faiss") is not None
