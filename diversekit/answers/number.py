"""A number as the answer."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from typing import Any

from ._parsing.numerals import Numeral, normalize, numerals
from ._parsing.statements import (
    DECLINES,
    REACH,
    conclusion,
    last_sentences,
    sentences,
    statements,
    visible,
)
from .format import AnswerFormat

_OPERATOR = r"[-+*/×÷^·]|x(?= )|\\times|\\cdot|\\div"
_TERM_BEFORE = re.compile(
    rf"(?:(?:[\d)%]|\b[a-z]) ?- ?|[\w)%}}] ?(?!-)(?:{_OPERATOR}) ?)[({{]?\Z"
    r"|(?:\d[:,]|[\w}]\{|sqrt\(|√|\\frac\{.*)\Z"
)
_TERM_AFTER = re.compile(
    rf"%?\)? ?(?:(?:{_OPERATOR}) ?[$({{]?[\d.\\]|\\sqrt|\\pi|[π√])|[:,./]\d|[²³]|[xyn]\b"
)
_LABEL_OR_DENIAL = re.compile(r"\b(?:step|case|solution|option|part|method|not) #?\Z", re.I)
_ASIDE = re.compile(
    r"(?<=\w) \([^()]*\)(?! ?[-+*/=x×])|,? (?:because|since|which is (?:\w+ ){0,2}than)\b.*"
)
_CONCLUDES = re.compile(r"\W*(?:So|Therefore|Thus|Hence)\b.*\d")
_PLANS = re.compile(r"(?:First|Let['’]s|Let me|To (?:find|solve)|Step 1)\b")
_TWO_UNITS = re.compile(
    r" (?:hours?|minutes?|f(?:oo|ee)t|pounds?|years?|dollars?),? (?:and )?\d+"
    r" (?:minute|second|inch|ounce|month|cent)"
)
_BARE_OPENING = re.compile(r"(?!1\. )[*$]*+-?\$?\d[\d,]*+(?:\.\d++)?%?\**+(?:\.? *+\n|\. )")


@dataclass(frozen=True)
class NumberAnswer(AnswerFormat):
    """A number, as an `int` if it is whole and a `float` if not.

    Currency and units are dropped, and "50%" is 50. A fraction and its rounding to three or more
    places, such as 1/3 and 0.333, are one vote.
    """

    instruction: str | None = 'End your reply with "The answer is" and the number alone.'

    def extract(self, reply: str, question: str = "") -> int | float | None:
        text = visible(reply)
        for statement in statements(text):
            said = statement.text if statement.enclosed else sentences(statement.text)[0]
            if not statement.enclosed and _superseded(said, text):
                break
            said = _prepare(said)
            if found := numerals(said):
                if statement.enclosed or not _only_pronouns(said, found):
                    return _result(_stated(said, found, question, text), question)
            elif statement.enclosed or DECLINES.search(said):
                return None
        return _result(_unmarked(text, question), question)

    def key(self, answer: Any) -> Any:
        if not isinstance(answer, float) or not abs(answer) < 1e9:
            return answer
        answer = float(f"{answer:.14g}")  # Floating-point noise is not a different answer.
        places = len(repr(answer).partition(".")[2])
        if places >= 3 and abs(answer) > 0.01:
            simple = Fraction(answer).limit_denominator(12 if places == 3 else 100)
            if round(float(simple), places) == answer:
                return float(f"{float(simple):.14g}")
        return answer


def _unmarked(text: str, question: str) -> Numeral | None:
    """The number that a reply opens with alone, or the one in its closing sentences."""
    opening = _BARE_OPENING.match(text[:50])
    for skipped, sentence in enumerate([opening[0]] if opening else last_sentences(text)[:3]):
        if DECLINES.search(sentence):
            return None
        sentence = _prepare(sentence)
        found = numerals(sentence)
        if not _only_pronouns(sentence, found):
            number = _conclusion(sentence, found, question, text)
            # Short of the end, a number from the question is the problem being restated.
            restated = skipped and number and "=" not in text and number.value in _given(question)
            return None if restated else number
    return None


def _superseded(said: str, text: str) -> bool:
    """Whether a marked answer only heads a worked solution, or is doubted and then worked again."""
    after = text.rpartition(said)[2]
    if not after.strip():
        return False
    if _PLANS.match(said):
        return True
    if not _CONCLUDES.match(conclusion(after)):
        return False
    if said[0].isupper():
        return True
    # A check mentions the number that it checks.
    return "Wait" in after and not any(digits in after for digits in re.findall(r"\d+", said)[:1])


def _prepare(sentence: str) -> str:
    return _ASIDE.sub("", normalize(sentence)).strip()


def _only_pronouns(sentence: str, found: list[Numeral]) -> bool:
    """Whether every number is the "one" of "no one" or "this one"."""
    pronoun = (
        r"\b(?:no|this|that|which|each|the|any|an?(?: \w+)?) one\b|\bone (?:of|another|more)\b"
    )
    return len(found) <= len(re.findall(pronoun, sentence, re.I))


def _stated(said: str, found: list[Numeral], question: str, text: str) -> Numeral | None:
    """The number that opens a marked answer, unless it opens a sum or a sentence."""
    first = found[0]
    leads_to_result = "=" in re.split(r", | (?:and|when|where|for|if) ", said)[0]
    if not leads_to_result and not re.search(r"\w", said[: first.start]) and _alone(said, first):
        return None if _hedged(said, found[:2]) else first
    return _conclusion(said, found, question, text)


def _conclusion(sentence: str, found: list[Numeral], question: str, text: str) -> Numeral | None:
    """The number that a sentence arrives at."""
    found = [n for n in found if n.start > sentence.rfind("=")]
    if "=" in sentence:
        return found[0] if found and _alone(sentence, found[0]) else None
    found = [n for n in found if _alone(sentence, n)]
    if len(found) > 1:
        if _hedged(sentence, found[:2]):
            return None
        asked = re.findall(r"[Hh]ow many (?:more |fewer )?(\w{3})", question[-REACH:])
        _, equals, result = text[-REACH:].rpartition("=")
        computed = numerals(normalize(result[:30])) if equals else []
        # Each narrows the field, if any number meets it: bold, in digits, new, counting the thing
        # asked for, and the result of the last calculation.
        preferences: list[Callable[[Numeral], object]] = [
            lambda n: sentence.count("**", 0, n.start) % 2,
            lambda n: not n.spelled,
            lambda n: n.value not in _given(question),
            lambda n: asked and asked[-1] in " ".join(sentence[n.end :].split()[:2]),
            lambda n: computed and n.value == computed[0].value,
        ]
        for prefers in preferences:
            found = list(filter(prefers, found)) or found
    return found[0] if found else None


def _alone(sentence: str, number: Numeral) -> bool:
    """Whether a number stands for itself, rather than in an expression, a time or a label."""
    before = sentence[max(number.start - 20, 0) : number.start]
    return not (
        _TERM_AFTER.match(sentence, number.end)
        or _TERM_BEFORE.search(before)
        or _LABEL_OR_DENIAL.search(before)
    )


def _hedged(sentence: str, pair: list[Numeral]) -> bool:
    """Whether two different numbers are offered side by side: "5 or 6", "5 feet 6 inches"."""
    if _TWO_UNITS.match(sentence, pair[0].end):
        return True
    between = sentence[pair[0].end : pair[-1].start].strip(" *%")
    restated = (pair[0].value, pair[0].value * 100)  # As in "0.25 or 25%".
    return between in ("or", "to", "and", ",") and pair[-1].value not in restated


@lru_cache(maxsize=64)
def _given(question: str) -> frozenset[Fraction]:
    return frozenset(n.value for n in numerals(normalize(question[-4 * REACH :])))


def _result(number: Numeral | None, question: str) -> int | float | None:
    if number is None or abs(number.value) > 10**300:
        return None
    value = number.value
    if number.scale > 1 and re.search(r"(?:in|many) (?:dozen|thousand|[mb]illion)", question):
        value /= number.scale
    return int(value) if value.denominator == 1 else float(value)
