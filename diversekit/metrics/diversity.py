"""How much a set of responses differs, in wording and in meaning."""

import re
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import TypeAlias

from .._types.candidate import Reply
from .._util.arrays import np
from .._util.concurrency import call_user
from .._util.thinking import split_thinking
from ..embeddings.local import EmbedderLike, as_embedder
from ..errors import ConfigError, check_count

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han are written without spaces between words.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U000323af"
)
_TOKEN = re.compile(f"[{_UNSPACED}]|[^ {_UNSPACED}]+")

Response: TypeAlias = str | Reply


def paper_tokens(text: str) -> list[str]:
    """Delete periods and newlines and split on spaces, keeping case, as the paper's code does.

    In scripts that are written without spaces, each character is a token.
    """
    return _TOKEN.findall(re.sub("[.。\n]", "", text))


def lexical_diversity(
    responses: Iterable[Response],
    *,
    tokenize: Callable[[str], Sequence[object]] = paper_tokens,
    max_n: int = 5,
) -> float:
    """Distinct n-grams over all n-grams in a set, averaged over n from 1 to `max_n`.

    N-grams are formed within each response. As in the paper's code, fewer than two responses
    score 0, and so does a length that no response reaches: lower `max_n` for one-word responses.

    Args:
        responses: Texts, or `Samples`.
        tokenize: Splits a text into hashable tokens.
        max_n: The longest n-gram.
    """
    check_count("max_n", max_n)
    tokenized = [tokenize(text) for text in texts_of(responses) if text.strip()]
    return fmean(distinct_share(tokenized, n) for n in range(1, max_n + 1))


def distinct_share(sequences: Sequence[Sequence[object]], n: int) -> float:
    """Distinct n-grams over all n-grams, or 0 for fewer than two sequences."""
    grams = [tuple(s[i : i + n]) for s in sequences for i in range(len(s) - n + 1)]
    return len(set(grams)) / len(grams) if grams and len(sequences) > 1 else 0.0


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
    # The squared singular values are the eigenvalues of the matrix of cosines, which for a large
    # set would be far bigger than the vectors.
    weights = np.linalg.svd(np.asarray(vectors, dtype=np.float64), compute_uv=False) ** 2
    weights = weights[weights > 1e-12]
    shares = weights / weights.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))


def texts_of(responses: Iterable[Response]) -> list[str]:
    """The responses' texts, without their thinking."""
    if isinstance(responses, str):
        raise ConfigError("A metric takes a set of responses, not one string.")
    return [r.text if isinstance(r, Reply) else split_thinking(r)[1] for r in responses]
