"""From a question to its cluster, with concurrent questions in one batch."""

import asyncio
from dataclasses import dataclass, field
from functools import cached_property

from ..._util.arrays import Vectors, np
from ..._util.concurrency import Threads
from ...embeddings.local import Embedder, unit_rows
from ...errors import ConfigError, PromptTooLongError, RequestRejectedError
from ..router_file import Fit
from .clustering import CentroidIndex, Device

_MAX_BATCH = 1024
# One model gives nearly the same vector on any device and at any precision.
_SAME_EMBEDDER = 0.98


@dataclass
class _Batch:
    questions: list[str] = field(default_factory=list)
    waiting: int = 0
    task: asyncio.Task[list[tuple[int, float]]] = field(init=False)


class Lookup:
    """Batches here rather than in the embedder, so that a user's own gets batches too."""

    def __init__(self, fit: Fit, embedder: Embedder, device: Device) -> None:
        self.fit, self.embedder, self.device = fit, embedder, device
        self._open: dict[asyncio.AbstractEventLoop, _Batch] = {}
        self._thread = Threads(1, "route")  # An index on the GPU serves one thread at a time.
        self._verified = False

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.fit, self.embedder, self.device)

    async def find(self, question: str) -> tuple[int, float]:
        """The nearest cluster, and the cosine with its centroid."""
        loop = asyncio.get_running_loop()
        batch = self._open.get(loop)
        if batch is None or not batch.waiting or len(batch.questions) == _MAX_BATCH:
            batch = self._open[loop] = _Batch()
            batch.task = loop.create_task(self._close_and_run(batch))
        position = len(batch.questions)
        batch.questions.append(question)
        batch.waiting += 1
        try:
            return (await asyncio.shield(batch.task))[position]
        except (PromptTooLongError, RequestRejectedError):
            if len(batch.questions) == 1:
                raise
            return (await self._run([question]))[0]  # Another caller's question may be the cause.
        finally:
            batch.waiting -= 1
            if not batch.waiting:
                batch.task.cancel()

    async def _close_and_run(self, batch: _Batch) -> list[tuple[int, float]]:
        joined = 0
        while joined < len(batch.questions):  # Until a turn of the loop brings nobody new.
            joined = len(batch.questions)
            await asyncio.sleep(0)
        if self._open.get(loop := asyncio.get_running_loop()) is batch:
            del self._open[loop]
        return await self._run(batch.questions)

    async def _run(self, questions: list[str]) -> list[tuple[int, float]]:
        probe = [] if self._verified else self.fit.clusters[0].typical[:1]
        texts = [*probe, *questions]
        vectors = unit_rows(await self.embedder.embed(texts), len(texts))
        if probe:
            self._verify(vectors[0])
        return await asyncio.wrap_future(self._thread.submit(self._search, vectors[len(probe) :]))

    def _verify(self, vector: Vectors) -> None:
        known = self.fit.fingerprint
        if len(vector) != len(known) or ((vector - known) ** 2).sum() > 2 * (1 - _SAME_EMBEDDER):
            raise ConfigError(
                f"The embedder {self.embedder.name!r} does not give the vectors that the router "
                "was fitted on. Use the same model, or fit again."
            )
        self._verified = True

    def _search(self, vectors: Vectors) -> list[tuple[int, float]]:
        labels, cosines = self._index.nearest(vectors)
        return list(zip(labels.tolist(), cosines.tolist(), strict=True))

    @cached_property
    def _index(self) -> CentroidIndex:
        centroids = np.array([cluster.centroid for cluster in self.fit.clusters], np.float32)
        return CentroidIndex(centroids, self.device)
