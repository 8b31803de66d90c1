"""A number as the answer."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from math import inf
from typing import Any

from ._parsing.numerals import Numeral, asks_in_scale, localize, normalize, numerals
from ._parsing.statements import DECLINES, REACH, conclusion, last_sentences, sentences, statements
from ._parsing.topic import CONCLUDES, asked, echo, own_part
from ._parsing.words import DIGRESSION, IS
from .format import AnswerFormat

_OPERATOR = r"[-+*/×÷^·]|x(?= )|\\times|\\cdot|\\div"
_TERM_BEFORE = re.compile(
    rf"(?:(?:[\d)%]|\b[a-z]) ?- ?|[\w)%}}] ?(?!-)(?:{_OPERATOR}) ?)[({{]?\Z"
    r"|(?:\d[:,]|[\w}]\{|sqrt\(|√|\\frac\{.*)\Z"
)
_TERM_AFTER = re.compile(
    rf"%?\)? ?(?:(?:{_OPERATOR}) ?[$({{]?[\d.\\]|\\sqrt|\\pi|[π√])|[:,./]\d|[²³]|[xyn]\b| 分之"
)
_LABEL_OR_DENIAL = re.compile(
    r"\b(?:step|case|solution|option|part|method|not) #?\Z|(?:第|分之) \Z", re.I
)
_ASIDE = re.compile(
    r"(?<=\w) \([^()]*\)(?! ?[-+*/=x×])|,? (?:because|since|which is (?:\w+ ){0,2}than)\b.*"
)
_DIGRESSES = re.compile(DIGRESSION, re.I)
_PREDICATE = re.compile(
    rf"(?:{IS}|\b(?:be|gives|leaves|get|yields|produces"
    r"|(?:equal|comes|amounts|up) to))(?: about)?[ *$]*\Z"
)
_CIRCUMSTANCE = re.compile(r"\b(?:when|if|where|while|after|whose|that|which|who|given)\b")
_ADVERBIAL = re.compile(
    r"\b(?:in|for|over|at|after|on|by|from|with|than|per|out of)(?: \w+)? \W?\Z"
)
_CLAUSE = re.compile(r", (?:and|so|whose) |; ")
_POINTS = re.compile(r"(?:It|That)(?: is|['’]s| was) (?:about )?\W*\d")
_HOW_MANY = re.compile(r"[Hh]ow many (?:more |fewer )?(\w{3})")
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
        question = question[-4 * REACH :]
        text = localize(own_part(reply, question), question)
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

    def gold_text(self, gold: Any) -> str:
        # A gold has a decimal point, whatever the language of its question.
        return re.sub(r"\A(-?[1-9]\d*)(?:,(\d{3})|(\.\d{3}))\Z", _unmistakable, str(gold))


def _unmistakable(gold: re.Match[str]) -> str:
    return gold[1] + (gold[2] or f"{gold[3]}0")


def _unmarked(text: str, question: str) -> Numeral | None:
    """The number that a reply opens with, or the one in its closing sentences."""
    if opening := _BARE_OPENING.match(text[:50]):
        return _closing([opening[0]], text, question)
    closing = last_sentences(text)[:3]
    last = _closing(closing, text, question)
    final = "".join(closing[:1])
    if last and CONCLUDES.match(final) and echo(final, question) > 1 and "**" not in text[:200]:
        return last
    if len(parts := sentences(text[-REACH:])) < 2 or DECLINES.search(final):
        return last
    return _before_check(parts, text, question, last) or _before_background(text, question, last)


def _before_check(
    parts: list[str], text: str, question: str, last: Numeral | None
) -> Numeral | None:
    """The result that a reply goes on to check, unless it concludes again afterwards."""
    for index, part in enumerate(parts[1:], 1):
        if not (cue := _DIGRESSES.search(part)) or cue[0].lower() in question.lower():
            continue
        result = parts[index - 1]
        concludes = any(map(CONCLUDES.match, parts[index:])) or (
            part is not parts[-1] and echo(parts[-1], question) > echo(result, question)
        )
        # A check arrives back at a number of the question.
        if concludes and last and last.value not in _given(question):
            continue
        number = _closing([result], text[: text.rfind(part)], question)
        if number and (number.value not in _given(question) or re.search(f"=|{IS}", result)):
            return number
    return None


def _before_background(text: str, question: str, last: Numeral | None) -> Numeral | None:
    """The number of an early sentence that answers outright, or else `last`."""
    given = _given(question)
    concludes = CONCLUDES.match(conclusion(text))
    head = text[:REACH].partition("\n\n")[0]
    # A worked solution ends with its answer, unless a bold one leads.
    if "**" not in text[:200] and concludes:
        return last
    before_last_paragraph = last_sentences(text.rpartition("\n\n")[0])[:1]
    stated = [
        (part, number)
        for part in dict.fromkeys(sentences(text[:REACH])[:3] + before_last_paragraph)
        if (number := _closing([part], part, question)) and number.value not in given
    ]
    if not stated:
        return last

    def nearness(sentence: str) -> float:
        return inf if _POINTS.match(sentence) and sentence in head else echo(sentence, question)

    part, first = max(stated, key=lambda pair: nearness(pair[0]))
    after = text.partition(part)[2]
    endings = [s for s in map(_prepare, last_sentences(after)) if numerals(s)]
    if not endings or (last and last.value == first.value):
        return last
    later = [number.value for ending in reversed(endings) for number in numerals(ending)]
    lead = nearness(part) - echo(endings[0], question)
    bold = _is_bold(_prepare(part), first) and "**" not in endings[0]
    set_apart = bold or after.startswith("\n\n")
    if last and last.value in given and first.value in later and set_apart and not concludes:
        return first if lead >= 0 and "=" not in part else last  # It works backwards.
    counted = _HOW_MANY.findall(question)[-1:]
    if any(word in endings[0] and word not in part for word in counted):
        return last
    uses_given = bool(given.intersection(later))
    if bold and (lead > 0 or not (concludes or "=" in after or uses_given)):
        return first
    carries_on = concludes or uses_given or first.value in later
    if set_apart and lead > 0 and not carries_on and "=" not in after:
        return first
    works_on = (
        carries_on
        or "=" in text
        or len(given) > 1
        or (
            last and len(numerals(endings[0])) == 1 and _is_one_step(last.value, first.value, later)
        )
    )
    if works_on or lead < 0 or not asked(question):
        return last
    return first if nearness(part) or len(part.split()) < 5 else None


def _is_one_step(result: Fraction, first: Fraction, later: list[Fraction]) -> bool:
    """Whether one step of arithmetic leads from the numbers of a reply to its last."""
    others = later[:-1]
    steps = ((first + n, abs(first - n), first * n, n and first / n) for n in others)
    return result == first + sum(others) or any(result in step for step in steps)


def _closing(closing: list[str], text: str, question: str) -> Numeral | None:
    """The number in the first of these sentences, latest first, that has any."""
    for skipped, sentence in enumerate(closing):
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
    if not (CONCLUDES.match(closing := conclusion(after)) and re.search(r"\d", closing)):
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
    start = sentence.rfind("=") + 1
    calculates = start > 0
    if len(found) > 1 and (joints := list(_CLAUSE.finditer(sentence, start))):
        clause = joints[-1].end()
        nearer = echo(sentence[clause:], question) > echo(sentence[:clause], question)
        if nearer and found[-1].start >= clause:
            start, calculates = clause, False
    found = [n for n in found if n.start >= start]
    if calculates and not (len(found) > 1 and _is_predicate(sentence, found[-2:])):
        is_result = found and _alone(sentence, found[0]) and not _hedged(sentence, found[:2])
        return found[0] if is_result else None
    found = [n for n in found if _alone(sentence, n)]
    if len(found) < 2:
        return found[0] if found else None
    result = _arrived_at(sentence, found, question, text)
    if _hedged(sentence, found[:2]) and result not in found[2:]:
        return None
    counted = _HOW_MANY.findall(question[-REACH:])
    _, equals, outcome = text[-REACH:].rpartition("=")
    computed = numerals(normalize(outcome[:30])) if equals else []
    # Each narrows the field, if any number meets it: bold, in digits, arrived at, new, counting the
    # thing asked for, and the result of the last calculation.
    preferences: list[Callable[[Numeral], object]] = [
        lambda n: _is_bold(sentence, n),
        lambda n: not n.spelled,
        lambda n: n is result,
        lambda n: n.value not in _given(question),
        lambda n: counted and counted[-1] in " ".join(sentence[n.end :].split()[:2]),
        lambda n: computed and n.value == computed[0].value,
    ]
    for prefers in preferences:
        found = list(filter(prefers, found)) or found
    return found[0]


def _arrived_at(sentence: str, found: list[Numeral], question: str, text: str) -> Numeral | None:
    """The number that a sentence gets by working on known ones: "the last digit of 243 is 3"."""
    first, last = found[0], found[-1]
    is_predicate = _is_predicate(sentence, found)
    if not is_predicate and _follows_words(_PREDICATE, sentence, first):
        return None
    fresh = [n for n in found if n.value not in _given(question) and not n.spelled]
    if is_predicate or len(fresh) > 1:
        mentions = Counter(n.value for n in numerals(normalize(text[-REACH:])))
        fresh = [n for n in fresh if mentions[n.value] < 2]
    if is_predicate:
        return last if last in fresh or not fresh else None
    if len(fresh) != 1 or _follows_words(_ADVERBIAL, sentence, fresh[0]):
        return None
    return fresh[0] if first.start == 0 or len(sentence[fresh[0].end :].split()) < 2 else None


def _follows_words(words: re.Pattern[str], sentence: str, number: Numeral) -> bool:
    return words.search(sentence, max(number.start - 30, 0), number.start) is not None


def _is_bold(sentence: str, number: Numeral) -> bool:
    return sentence.count("**", 0, number.start) % 2 == 1


def _is_predicate(sentence: str, found: list[Numeral]) -> bool:
    """Whether the last number alone is what the main clause says that something is."""
    *others, last = found
    return (
        _follows_words(_PREDICATE, sentence, last)
        and not _CIRCUMSTANCE.search(sentence, others[-1].end, last.start)
        and not any(_follows_words(_PREDICATE, sentence, n) for n in others)
    )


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
    return (
        between in ("or", "to", "and", ",", "oder", "ou", "o", "или", "或")
        and pair[-1].value not in restated
    )


@lru_cache(maxsize=64)
def _given(question: str) -> frozenset[Fraction]:
    return frozenset(n.value for n in numerals(normalize(question)))


def _result(number: Numeral | None, question: str) -> int | float | None:
    if number is None or abs(number.value) > 10**300:
        return None
    value = number.value
    if number.scale > 1 and asks_in_scale(question):
        value /= number.scale
    return int(value) if value.denominator == 1 else float(value)
