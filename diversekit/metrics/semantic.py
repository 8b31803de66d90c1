"""How many different meanings a set holds."""

from collections.abc import Iterable

from .._util.concurrency import call_user
from ..embeddings.local import EmbedderLike, as_embedder
from .texts import Response, texts_of


async def semantic_diversity(
    responses: Iterable[Response], embedder: EmbedderLike | None = None
) -> float:
    """The Vendi score (Friedman and Dieng, 2023) of the responses' embeddings.

    It is an effective count: 1 if all say the same, and n if n responses are unrelated.

    Args:
        responses: Texts, or `Samples`.
        embedder: By default all-MiniLM-L6-v2, from the `local` extra.
    """
    texts = texts_of(responses)
    if len(texts) < 2:
        return float(len(texts))
    return float(await call_user(_vendi, await as_embedder(embedder).embed(texts)))


def _vendi(vectors: object) -> float:
    import numpy as np

    # The squared singular values are the eigenvalues of the matrix of cosines, which for a large
    # set would be far bigger than the vectors.
    weights = np.linalg.svd(np.asarray(vectors, dtype=np.float64), compute_uv=False) ** 2
    weights = weights[weights > 1e-12]
    shares = weights / weights.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))
