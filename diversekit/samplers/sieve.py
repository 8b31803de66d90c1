"""The responses of one set so far, and the test of whether another is new."""

from __future__ import annotations

import asyncio
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from ..embedder import Embedder
from ..errors import DiversekitError
from .memory import fingerprint
from .neighbours import Neighbours
from .similarity import Gist, similarity

if TYPE_CHECKING:
    from ..embedder import Vectors


class Sieve:
    """Compares keys: texts by their meaning, and anything else by equality."""

    def __init__(self, question: str, threshold: float, embedder: Embedder) -> None:
        self._question = question
        self._threshold = threshold
        self._embedder = embedder
        self._known: set[Hashable] = set()
        self._gists: list[Gist] = []
        self._neighbours = Neighbours()

    async def embed(self, keys: Sequence[Hashable]) -> dict[str, Vectors]:
        """The vectors that `sift` needs. Word-for-word repeats need none."""
        texts = [
            k for k in dict.fromkeys(keys) if isinstance(k, str) and _mark(k) not in self._known
        ]
        if not texts or self._threshold == 1:
            return {}
        try:
            return dict(zip(texts, await self._embedder.embed(texts), strict=True))
        except DiversekitError:
            raise
        except Exception as error:
            raise DiversekitError(
                f"The embedder {self._embedder.name} failed: {error!r}"
            ) from error

    async def remember(self, keys: Sequence[Hashable]) -> None:
        """Take in keys that are part of the set already, however alike they are."""
        vectors = await self.embed(keys)
        await asyncio.to_thread(lambda: [self._admit(key, vectors, always=True) for key in keys])

    async def sift(
        self, keys: Sequence[Hashable], vectors: dict[str, Vectors], room: int | None
    ) -> list[bool]:
        """Whether each key is new, until `room` of them are. The new ones join the set."""

        def sift() -> list[bool]:
            verdicts, found = [], 0
            for key in keys:
                verdicts.append(self._admit(key, vectors))
                found += verdicts[-1]
                if found == room:
                    break
            return verdicts

        return await asyncio.to_thread(sift)

    def _admit(self, key: Hashable, vectors: dict[str, Vectors], *, always: bool = False) -> bool:
        if _mark(key) in self._known:
            return False
        self._known.add(_mark(key))
        if not isinstance(key, str) or key not in vectors:
            return True
        gist = Gist(key, self._question)
        if not always and any(
            similarity(gist, self._gists[number], cosine) >= self._threshold
            for number, cosine in self._neighbours.nearest(vectors[key])
        ):
            return False
        self._gists.append(gist)
        self._neighbours.add(vectors[key])
        return True


def _mark(key: Hashable) -> Hashable:
    return fingerprint(key) if isinstance(key, str) else key
