"""The responses of one set so far, and the test of whether another is new."""

import asyncio
import importlib
import importlib.util
import sys
from collections import defaultdict, deque
from collections.abc import Hashable, Sequence
from typing import Any

from ..._util.arrays import Vectors, np
from ...embeddings.local import Embedder, unit_rows
from ...errors import DiversekitError
from ..repeats import fingerprint
from .similarity import Gist, gist_of, same_answer, similarity, words_of

# Hosted embedders refuse a text that is too long, and local ones ignore its end.
_EMBEDDED_CHARACTERS = 4000


class Index:
    """Compares keys: texts by their meaning, and anything else by equality."""

    def __init__(self, question: str, threshold: float, embedder: Embedder) -> None:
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
            self._topic = (await self._embed([self._question]))[0]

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

    def add_new(
        self, keys: Sequence[Hashable], vectors: dict[str, Vectors], room: int | None
    ) -> list[bool]:
        """Whether each key is new, until `room` of them are. The new ones join the set. Blocks."""
        verdicts, found = [], 0
        for key in keys:
            verdicts.append(self._admit(key, vectors))
            found += verdicts[-1]
            if found == room:
                break
        return verdicts

    async def _embed(self, texts: list[str]) -> Vectors:
        try:
            return await self._embedder.embed([t[:_EMBEDDED_CHARACTERS] or " " for t in texts])
        except DiversekitError:
            raise
        except Exception as error:
            message = f"The embedder {self._embedder.name} failed: {error!r}"
            raise DiversekitError(message) from error

    def _admit(self, key: Hashable, vectors: dict[str, Vectors], *, always: bool = False) -> bool:
        if _mark(key) in self._known:
            return False
        self._known.add(_mark(key))
        if not isinstance(key, str) or key not in vectors:
            return True
        gist = gist_of(key, self._asked)
        if not always and self._repeats(gist, vectors[key]):
            return False
        self._gists.append(gist)
        self._neighbours.add(vectors[key])
        if gist.answer:
            self._by_answer[gist.answer].append(gist)
        return True

    def _repeats(self, gist: Gist, vector: Vectors) -> bool:
        if any(same_answer(gist, other) for other in self._by_answer.get(gist.answer, ())):
            return True
        return any(
            similarity(gist, self._gists[number], cosine) >= self._threshold
            for number, cosine in self._neighbours.nearest(vector)
        )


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
