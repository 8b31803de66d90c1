"""Yes or no as the answer."""

import re
from dataclasses import dataclass

from ._parsing.statements import (
    DECLINES,
    REACH,
    conclusion,
    last_sentences,
    plain,
    sentences,
    statements,
)
from ._parsing.topic import own_part
from .format import AnswerFormat

_VERDICTS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
# "No" is a verdict only where no noun follows it: not in "no one knows".
_NOT_A_NOUN = "because|since|as|it|the|they|he|she|you|there"
_VERDICT = rf"(yes\b|(?:no|true|false)(?= ?[^\w\s-]| [-–—]| *\n| *\Z| (?:{_NOT_A_NOUN})\b))"
_BOTH = r"(?!\W*(?:or|and|/)\W*(?:yes|no|true|false)\b)"
_DEGREE = "probably|likely|most likely|definitely|a(?: clear| definite| resounding)?|A:"
_OPENING = re.compile(rf"\W*(?:(?:{_DEGREE}) \W*)?{_VERDICT}{_BOTH}", re.I)
_CLOSING = re.compile(
    rf"(?:\A|[,:] |\b(?:so|is|say|be|therefore|thus) )[^\w\s]*{_VERDICT}{_BOTH}", re.I
)
_POLITE = re.compile(r"Yes, (?:I can help|that['’]s an? \w+ question)")
_DENIAL = re.compile(r"\b(?:not?|never|cannot|unlikely|impossible|unable|neither)\b|n['’]t\b", re.I)
_HEDGE = re.compile(
    r"\?|\b(?:if|whether|or|may|might|depend\w*|unclear|uncertain|unknown|information|evidence"
    r"|while|although|though|but|however|false|myth|doubt\w*|only|improbable|difficult|hard|rarely"
    r"|misconception|some (?:\w+ )?(?:say|think|believe|claim|argue))\b",
    re.I,
)
_TURNS = re.compile(r"\b(?:however|but|although|actually|wait)\b", re.I)
_CONCLUDES = re.compile(r"(?:So|Therefore|Thus|Hence)\b")
_CLAUSE_END = re.compile(r"[,;:] | (?:because|since|as|due to) ")
_FILLER = {"a", "an", "the", "is", "are", "was", "were", "be", "do", "does", "did", "still"}
_FILLER |= {"can", "could", "will", "would", "has", "have", "had", "any", "ever"}


@dataclass(frozen=True)
class YesNoAnswer(AnswerFormat):
    """The string "yes" or "no". "True" and "false" count as those."""

    instruction: str | None = 'End your reply with "The answer is yes" or "The answer is no".'

    def extract(self, reply: str, question: str = "") -> str | None:
        text = own_part(reply, question)
        for statement in statements(text):
            if verdict := _OPENING.match(plain(statement.text)):
                return _VERDICTS[verdict[1].lower()]
            if statement.enclosed or DECLINES.search(statement.text):
                return None
        closing = plain(conclusion(text))
        verdicts = {_VERDICTS[word.lower()] for word in _CLOSING.findall(closing)}
        if DECLINES.search(closing):
            verdicts.clear()
        if (verdict := _OPENING.match(plain(text[:REACH]))) and not _POLITE.match(text):
            verdicts.add(_VERDICTS[verdict[1].lower()])
        if not verdicts:
            return _restated(text, question)
        return verdicts.pop() if len(verdicts) == 1 else None

    def gold_text(self, gold: object) -> str:
        return {"1": "yes", "0": "no"}.get(str(gold), str(gold))


def _restated(text: str, question: str) -> str | None:
    """The verdict of a reply that repeats the question at its end, or else at its start."""
    last, *earlier = last_sentences(plain(text[-2 * REACH :])) or [""]
    if (verdict := _echo(last, question)) or _TURNS.search(last) or DECLINES.search(last):
        return verdict
    if earlier and _CONCLUDES.match(earlier[0]) and (verdict := _echo(earlier[0], question)):
        return verdict
    # Where the question has premises, an opening sentence may only be repeating one.
    if len(text) > REACH or _TURNS.search(text) or len(sentences(question[-REACH:])) > 1:
        return None
    return _echo("".join(sentences(plain(text))[:1]), question)


def _echo(sentence: str, question: str) -> str | None:
    """The verdict of a sentence that repeats the question as a plain statement or denial."""
    asked = [part for part in sentences(question[-REACH:]) if part.endswith("?")]
    if not asked or _DENIAL.search(asked[-1]) or _HEDGE.search(sentence):
        return None
    wanted = _stems(asked[-1])
    for clause in _CLAUSE_END.split(sentence):
        said = iter(_stems(clause))
        if len(wanted) > 1 and all(stem in said for stem in wanted):  # All of them, in order.
            return {0: "yes", 1: "no"}.get(len(_DENIAL.findall(clause)))
    return None


def _stems(text: str) -> list[str]:
    words = re.findall(r"\w+", text.lower())
    return [word.rstrip("s")[:5] for word in words if word not in _FILLER]
