"""Yes or no as the answer."""

import re
from dataclasses import dataclass

from .format import AnswerFormat
from .statements import DECLINES, REACH, last_sentences, plain, statements, visible

_VERDICTS = {"yes": "yes", "true": "yes", "no": "no", "false": "no"}
# "No" is a verdict only where no noun follows it: not in "no one knows".
_VERDICT = (
    r"(yes\b|(?:no|true|false)(?= ?[^\w\s-]| [-–—]| *\n| *\Z| (?:because|since|as|it|the)\b))"
)
_BOTH = r"(?!\W*(?:or|and|/)\W*(?:yes|no|true|false)\b)"
_OPENING = re.compile(rf"\W*(?:(?:probably|likely|most likely|a|A:) \W*)?{_VERDICT}{_BOTH}", re.I)
_CLOSING = re.compile(
    rf"(?:\A|[,:] |\b(?:so|is|say|be|therefore|thus) )[^\w\s]*{_VERDICT}{_BOTH}", re.I
)


@dataclass(frozen=True)
class YesNoAnswer(AnswerFormat):
    """The string "yes" or "no". "True" and "false" count as those."""

    instruction: str | None = 'End your reply with "The answer is yes" or "The answer is no".'

    def extract(self, reply: str, question: str = "") -> str | None:
        text = visible(reply)
        for statement in statements(text):
            if verdict := _OPENING.match(plain(statement.text)):
                return _VERDICTS[verdict[1].lower()]
            if statement.enclosed or DECLINES.search(statement.text):
                return None
        closing = plain("".join(last_sentences(text, 1)))
        verdicts = {_VERDICTS[word.lower()] for word in _CLOSING.findall(closing)}
        if DECLINES.search(closing):
            verdicts.clear()
        if verdict := _OPENING.match(plain(text[:REACH])):
            verdicts.add(_VERDICTS[verdict[1].lower()])
        return verdicts.pop() if len(verdicts) == 1 else None

    def gold_text(self, gold: object) -> str:
        return {"1": "yes", "0": "no"}.get(str(gold), str(gold))
