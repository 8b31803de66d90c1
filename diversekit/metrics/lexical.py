"""The share of a set's n-grams that are distinct."""

import re
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean

from ..errors import check_count
from .texts import Response, texts_of

# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han are written without spaces between words.
_UNSPACED = (
    "\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff"
    "\uff66-\uff9f\U00020000-\U000323af"
)
_TOKEN = re.compile(f"[{_UNSPACED}]|[^ {_UNSPACED}]+")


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
