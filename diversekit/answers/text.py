"""A word or short phrase as the answer."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from ._parsing.statements import DECLINES, REACH, conclusion, plain, sentences, statements, visible
from .format import AnswerFormat

_HIGHLIGHT = re.compile(r'(?:\*\*([^*]+)\*\*|"([^"]+)"|“([^“”]+)”|`([^`]+)`|: ([^\s:]+))[.!]?\Z')
_COPULA = re.compile(r"(.+?)(?: is| are| was| were|(?<=[Ii]t)['’]s):? (.+)")
_REMARK = re.compile(r",? (?:because|since) |, (?:not|which) | \(not ")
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
            if statement.enclosed:
                return _trim(statement.text)
            said = _REMARK.split(sentences(statement.text)[0])[0]
            if said.startswith("I") and DECLINES.search(said):
                return None
            return _trim(said)
        closing = conclusion(text)
        if DECLINES.search(closing):
            return None
        if highlight := _HIGHLIGHT.search(closing):
            return _trim(highlight[highlight.lastindex or 0])
        # In "The capital is Paris. It is on the Seine", the last sentence is only a remark.
        first = "".join(sentences(text[:REACH])[:1])
        if closing.startswith("It") and not first.startswith("It"):
            answer = _claimed(first, question)
            if answer and not answer.islower():
                return answer
        if answer := _claimed(closing, question):
            return answer
        return _trim(text) if "\n" not in text and len(text) <= REACH else None

    def key(self, answer: Any) -> str:
        words = unicodedata.normalize("NFKC", str(answer)).casefold().replace("’", "'").split()
        return _ARTICLE.sub("", " ".join(words).rstrip(".!"))

    def gold_text(self, gold: Any) -> str:
        return f"<answer>{gold}</answer>"


def _claimed(sentence: str, question: str) -> str | None:
    """Of "The capital of France is Paris", the side that does not repeat the question."""
    claim = _COPULA.match(_REMARK.split(sentence)[0])
    sides = claim.groups() if claim else ()
    new = [side for side in sides if not _words(side) <= _words(question[-REACH:])]
    return _trim(new[0]) if len(new) == 1 else None


def _trim(text: str) -> str | None:
    return plain(text).lstrip("\"'“‘* ").rstrip("\"'”’*.!。 ") or None


def _words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold())) - {"the", "it"}
