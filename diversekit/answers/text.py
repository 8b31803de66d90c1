"""A word or short phrase as the answer."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from .format import AnswerFormat
from .statements import DECLINES, REACH, conclusion, plain, sentences, statements, visible

_HIGHLIGHT = re.compile(r'(?:\*\*([^*]+)\*\*|"([^"]+)"|“([^“”]+)”|`([^`]+)`|: ([^\s:]+))[.!]?\Z')
_COPULA = re.compile(r"(.+?) (?:is|are|was|were):? (.+)")
_ARTICLE = re.compile(r"\A(?:the|an?) (?=\w\w)")


@dataclass(frozen=True)
class TextAnswer(AnswerFormat):
    """A name, word or short phrase, as the reply wrote it.

    Case, spacing, quotes, a full stop and a leading article do not split a vote.
    """

    instruction: str | None = 'End your reply with "The answer is" and the answer alone.'

    def extract(self, reply: str, question: str = "") -> str | None:
        text = visible(reply)
        for statement in statements(text):
            said = statement.text
            if not statement.enclosed:
                said = "".join(sentences(said)[:1])
                said = re.split(r",? (?:because|since) ", said)[0]
            return _trim(said)
        closing = conclusion(text)
        if DECLINES.search(closing):
            return None
        if highlight := _HIGHLIGHT.search(closing):
            return _trim(highlight[highlight.lastindex or 0])
        if claim := _COPULA.match(closing):
            # "The capital of France is Paris": one side repeats the question, the other answers it.
            new = [side for side in claim.groups() if not _words(side) <= _words(question[-REACH:])]
            if len(new) == 1:
                return _trim(new[0])
        return _trim(text) if "\n" not in text and len(text) <= REACH else None

    def key(self, answer: Any) -> str:
        words = unicodedata.normalize("NFKC", str(answer)).casefold().replace("’", "'").split()
        return _ARTICLE.sub("", " ".join(words).rstrip(".!"))

    def gold_text(self, gold: Any) -> str:
        return f"<answer>{gold}</answer>"


def _trim(text: str) -> str | None:
    return plain(text).lstrip("\"'“‘* ").rstrip("\"'”’*.!。 ") or None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold())) - {"the", "it"}
