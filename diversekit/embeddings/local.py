"""Texts to vectors."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, Protocol, TypeAlias, runtime_checkable

from .._util.arrays import Vectors, np
from .._util.batching import Batcher
from .._util.concurrency import call_user
from .._util.extras import loading_model, require
from ..errors import ConfigError

DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_EMBEDDER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


@runtime_checkable
class Embedder(Protocol):
    """Anything with a name and an `embed` method."""

    name: str

    async def embed(self, texts: Sequence[str]) -> Vectors:
        """One row of length 1 for each text, so that a dot product is a cosine."""
        ...


EmbedderLike: TypeAlias = Embedder | str | Callable[[list[str]], Any]
"""An embedder, a sentence-transformers model's name, or a function from texts to vectors."""


class LocalEmbedder:
    """A sentence-transformers model, on the GPU if there is one. Concurrent calls share a batch."""

    def __init__(self, name: str = DEFAULT_EMBEDDER, *, device: str | None = None) -> None:
        self.name = name
        self.device = device
        self._batcher: Batcher[str, Any] = Batcher(self._encode)

    def __reduce__(self) -> tuple[object, ...]:
        return _shared_embedder, (self.name, self.device)

    async def embed(self, texts: Sequence[str]) -> Vectors:
        vectors: Any = await self._batcher.submit(texts)
        return unit_rows(vectors, len(texts))

    def _encode(self, texts: list[str]) -> Any:
        return self._model.encode(texts, show_progress_bar=False)

    @cached_property
    def _model(self) -> Any:
        library = require("sentence_transformers", extra="local")
        with loading_model(self.name):
            return library.SentenceTransformer(self.name, device=self.device)


class _FunctionEmbedder:
    def __init__(self, function: Callable[[list[str]], Any]) -> None:
        self.name: str = getattr(function, "__name__", type(function).__name__)
        self.function = function

    async def embed(self, texts: Sequence[str]) -> Vectors:
        return unit_rows(await call_user(self.function, list(texts)), len(texts))


def as_embedder(embedder: EmbedderLike | None, *, on_cpu: bool = False) -> Embedder:
    """Accept an embedder in any of its forms; `None` is the default model."""
    if embedder is None or isinstance(embedder, str):
        return _shared_embedder(embedder or DEFAULT_EMBEDDER, "cpu" if on_cpu else None)
    return embedder if isinstance(embedder, Embedder) else _FunctionEmbedder(embedder)


@cache
def _shared_embedder(name: str, device: str | None) -> LocalEmbedder:
    return LocalEmbedder(name, device=device)


def unit_rows(vectors: Any, count: int) -> Vectors:
    """Check that an embedder gave `count` finite vectors, and scale them to length 1."""
    rows = np.asarray(vectors, dtype=np.float32)
    if count == 0:
        return rows.reshape(0, 0)
    if rows.ndim != 2 or len(rows) != count or not np.isfinite(rows).all():
        raise ConfigError(
            f"An embedder must give one vector of finite numbers per text. For {count} texts "
            f"it gave an array of shape {rows.shape}."
        )
    unit: Vectors = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
    return unit
