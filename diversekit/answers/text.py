"""A word or short phrase as the answer."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Any

from ._parsing.statements import DECLINES, REACH, conclusion, plain, sentences, statements
from ._parsing.topic import CONCLUDES, asked, echo, own_part, terms
from ._parsing.words import IS
from .format import AnswerFormat

_HIGHLIGHT = re.compile(r'(?:\*\*([^*]+)\*\*|"([^"]+)"|“([^“”]+)”|`([^`]+)`|: ([^\s:]+))[.!]?\Z')
_BOLD = re.compile(r"\*\*([^*]*[^*:])\*\*(?!:)")
_COPULA = re.compile(rf"{IS}:?|(?<=[Ii]t)['’]s\b|\bwould be\b|(?<=\w)[은는] ")
_POINTS = re.compile(r"(?:It|That|The \w+)(?: is| was|['’]s| would be) (?:\S+ ){0,3}\S+\Z")
_REMARK = re.compile(r",? (?:because|since) |, (?:not|which|who|where|with) | \(not ")
_ASIDE = re.compile(r", (?=[a-z]+ [^,]*\Z)(?!and |or )| \(| [–—] | (?:in|on|at) \d")
_LEAD_IN = re.compile(
    r"\A(?:[a-z]+ ){0,4}?(?:in|on|at|by|as|from|to|called|named) |\A(?:[a-z]+ )?(?:the|an?) "
)
_UNSURE = re.compile(r"\b(?:not|never|or)\b|n['’]t\b|\?")
_BARE = re.compile(
    r"(?!Sure|O[Kk]|Hm|Well|Cert|Yes|No\b|Step|Hi\b|Hello|Alright|Right|Good|Great|Easy|Abs)"
    r"(?:[A-ZÀ-Ý][\w'’-]+(?:(?: \w+){0,2} [A-ZÀ-Ý][\w'’-]+)?\.?|The \w+\.)"
)
_ARTICLE = re.compile(r"\A(?:the|an?) (?=\w\w)")


@dataclass(frozen=True)
class TextAnswer(AnswerFormat):
    """A name, word or short phrase, as the reply wrote it.

    Case, spacing, quotes, a full stop and a leading article do not split a vote.
    """

    instruction: str | None = 'End your reply with "The answer is" and the answer alone.'

    def extract(self, reply: str, question: str = "") -> str | None:
        text = own_part(reply, question)
        question = question[-REACH:]
        for statement in statements(text):
            said = statement.text
            if not statement.enclosed:
                said = _REMARK.split(sentences(said)[0])[0]
                if said.startswith("I") and DECLINES.search(said):
                    return None
            # What is enclosed stays whole, unless it is a sentence.
            if (statement.enclosed and not said.endswith(".")) or not _restates(said, question):
                return _trim(said)
            return _claimed(said.removeprefix("that "), question)
        closing = conclusion(text)
        if DECLINES.search(closing):
            return None
        if answer := _before_background(text, closing, question):
            return answer
        if highlight := _HIGHLIGHT.search(closing):
            return _trim(highlight[highlight.lastindex or 0])
        if _restates(closing, question, unmarked=True):
            return _claimed(closing, question)
        return _trim(text) if len(text) <= REACH and len(sentences(text)) == 1 else None

    def key(self, answer: Any) -> str:
        words = unicodedata.normalize("NFKC", str(answer)).casefold().replace("’", "'").split()
        return _ARTICLE.sub("", " ".join(words).rstrip(".!"))

    def gold_text(self, gold: Any) -> str:
        return f"<answer>{gold}</answer>"


def _before_background(text: str, closing: str, question: str) -> str | None:
    """The answer of an early sentence that is at least as near the question as the closing one."""
    early = sentences(text[:REACH])[:3] or [""]
    # A task, unlike a question, is worked through to its result.
    is_result = "?" not in question and "**" not in early[0] and _HIGHLIGHT.search(closing)
    if len(early) < 2 or is_result or CONCLUDES.match(closing):
        return None
    if _BARE.fullmatch(early[0]) and not _COPULA.search(early[0]) and not echo(early[0], question):
        return _trim(early[0])
    best = max(early, key=lambda part: echo(part, question))
    if _restates(best, question, unmarked=True) and echo(best, question) >= echo(closing, question):
        answer = _claimed(best, question)
        # In "The capital is often asked about. It is Paris", the answer is still to come.
        pending = answer and answer.islower() and "**" not in best and re.match(r"It\b", closing)
        return None if pending and plain(closing).split()[-1][0].isupper() else answer
    if bold := _BOLD.findall(early[0]):
        heading = early[0].startswith("**") and (_HIGHLIGHT.search(closing) or [""])[0][:1] in (
            "*",
            '"',
        )
        return (
            _trim(bold[0])
            if len(bold) == 1 and not heading and terms(bold[0]) - asked(question)
            else None
        )
    return None


def _restates(sentence: str, question: str, *, unmarked: bool = False) -> bool:
    """Whether a text is a sentence around an answer, rather than a bare one."""
    echoed = echo(sentence, question)
    if _COPULA.search(sentence):
        return echoed > 0 or (bool(_POINTS.match(sentence)) and (unmarked or sentence[0] == "I"))
    if unmarked and sentence.endswith(".") and echoed and sentence.count(" ") > 2:
        return True
    return echoed > 1 and (2 * echoed > len(asked(question)) or sentence.endswith("."))


def _claimed(sentence: str, question: str) -> str | None:
    """What a sentence adds to the question: "Paris", of "The capital of France is Paris"."""
    known = terms(question)
    marked = _BOLD.findall(sentence) or re.findall(r'"([^"]+?),?"', sentence)
    if marked := [phrase for phrase in marked if terms(phrase) - known]:
        return _trim(marked[0]) if len(marked) == 1 else None
    sentence = _REMARK.split(plain(sentence))[0]
    if _UNSURE.search(sentence):
        return None
    # Of the two sides of "is", the subject repeats more of the question.
    sides = [side.strip() for side in _COPULA.split(sentence, maxsplit=1)]
    sides = [side for side in reversed(sides) if terms(side) - known]
    if not sides:
        return None
    side = min(sides, key=lambda side: len(terms(side) & known) / len(terms(side)))
    words = _ASIDE.split(side)[0].split()
    new = [index for index, word in enumerate(words) if terms(word) - known]
    if not new:
        return None
    # Words of the question part the new ones into runs, and a sentence ends with its point.
    echoes = [i for i, word in enumerate(words[: new[-1]]) if terms(word) and i not in new]
    start, end = next(i for i in new if i > max(echoes, default=-1)), new[-1] + 1
    if start > new[0] > 0 and any(words[i][0].isupper() for i in new if i < start):
        return None
    follows_subject = len(_COPULA.findall(sentence)) == 0 and start == 1 + max(echoes, default=-2)
    if follows_subject and end - start > 1 and len(echoes) < 2 and words[end - 1].islower():
        return None  # Its verb cannot be told from its answer.
    # A name keeps the words that it shares with the question: "Pacific Ocean".
    while start > 0 and words[start][0].isupper() and _is_part_of_name(words[start - 1]):
        start -= 1
    while end < len(words) and words[end - 1][0].isupper() and _is_part_of_name(words[end]):
        end += 1
    phrase = _LEAD_IN.sub("", " ".join(words[start:end]))
    phrase = re.sub(r"\A(?:[a-z]+ )++(?=[A-Z])|\A(?:the|an?) ", "", phrase)
    return _trim(re.sub(r"(?:です|입니다)[。.]?\Z", "", phrase))


def _is_part_of_name(word: str) -> bool:
    return word[0].isupper() and bool(terms(word)) and not word.endswith(("'s", "’s", ","))


def _trim(text: str) -> str | None:
    text = plain(re.sub(r"\{\\(?:rm|bf|it|sf|tt) ([^{}]*)\}", r"\1", text))
    if formula := re.fullmatch(r"\$([^$]+)\$\.?", text):
        text = formula[1]
    return text.lstrip("\"'“‘* ").rstrip("\"'”’*.!。 ") or None
