"""A growing set of vectors, searched for those nearest to a new one."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..embedder import Vectors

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
        import numpy as np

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
