"""One of several lettered options as the answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from ..errors import ConfigError
from ._parsing.mentions import labelled, named, opening
from ._parsing.options import options_in
from ._parsing.statements import DECLINES, REACH, conclusion, plain, sentences, statements, visible
from .format import AnswerFormat
from .yes_no import YesNoAnswer

_ITEM = re.compile(r"^[-* ]*+(?:Option )?\(?([A-Z])[).:] .*", re.M)
_TICK = re.compile(r"(?:[-–—:(] ?|\bis (?:the )?)correct\b|[✓✔✅]", re.I)
_REJECTS = re.compile(r"\bis (?:not|incorrect|wrong)\b")
_CONCLUDES = re.compile(
    r"\b(?:therefore|thus|hence|so,|conclu\w+|based on|in summary|best|correct|choose|pick)", re.I
)
_FAVOURS = re.compile(rf"{_CONCLUDES.pattern}|\b(?:right|closest|most\b|leaves us)", re.I)


@dataclass(frozen=True)
class ChoiceAnswer(AnswerFormat):
    """The capital letter of an option, which a reply may give by its letter or by its text.

    Where the question numbers its options instead, the answer is that digit, as a string.
    """

    options: Mapping[str, str] | Sequence[str] | None = None
    """The options' texts, in order or by letter. By default they are read from the question."""
    instruction: str | None = 'End your reply with "The answer is (X)", where X is your choice.'

    def __post_init__(self) -> None:
        if self.options is None:
            return
        given = self.options
        pairs = (
            given.items()
            if isinstance(given, Mapping)
            else zip(ascii_uppercase, given, strict=False)
        )
        options = {str(letter).upper(): str(text) for letter, text in pairs}
        if isinstance(given, str) or not 2 <= len(given) == len(options.keys() & ascii_uppercase):
            raise ConfigError(
                f"options must be 2 to 26 texts, in a list or by letter, not {given!r:.80}."
            )
        object.__setattr__(self, "options", options)

    def extract(self, reply: str, question: str = "") -> str | None:
        options = self.options if isinstance(self.options, Mapping) else options_in(question)
        chosen = _chosen(visible(reply), options) or _by_verdict(reply, question, options)
        valid = set(options)
        if not options or "1" in options:  # Numbered lines may not be the options at all.
            valid |= set(ascii_uppercase) - {"X"}  # The instruction's placeholder.
        return chosen.pop() if len(chosen) == 1 and chosen <= valid else None


def _chosen(text: str, options: Mapping[str, str]) -> set[str]:
    """The labels that a reply settles on."""
    for statement in statements(text):
        said = plain(statement.text)
        if chosen := opening(said, options):
            return chosen
        said = "".join(sentences(said)[:1])
        chosen = labelled(said, options) or named(said, options)
        if chosen or statement.enclosed or DECLINES.search(said):
            return chosen
    return _unmarked(text, options)


def _by_verdict(reply: str, question: str, options: Mapping[str, str]) -> set[str]:
    """Between the options "True" and "False", a reply may simply say yes or no."""
    read = YesNoAnswer().extract
    if len(options) != 2 or any(" " in text for text in options.values()):
        return set()
    verdict = read(reply, question)
    return {label for label, text in options.items() if verdict and read(text) == verdict}


def _unmarked(text: str, options: Mapping[str, str]) -> set[str]:
    """The option in the reply's verdict, or its only one, or the one that it ends or opens with."""
    if len(text) > 4 * REACH:
        text = f"{text[:REACH]}\n{text[-3 * REACH :]}"
    prose = _without_review(plain(text))
    parts = sentences(prose)
    if not parts:
        return set()
    mentions = [(part, labels) for part in parts if (labels := labelled(part, options))]
    chosen = set() if _REJECTS.search(parts[0]) else opening(prose.partition("\n")[0], options)
    # Only a plain verdict overrules the opening: "A is the closest distractor" does not.
    cue = _CONCLUDES if chosen else _FAVOURS
    if verdicts := [labels for part, labels in mentions if cue.search(part)]:
        return verdicts[-1]
    if chosen:
        return chosen
    closing = conclusion(prose)
    if DECLINES.search(closing):
        return named(closing, options) if len(parts) == 1 else set()
    if mentions:
        return set().union(*(labels for _, labels in mentions))
    if len(parts) > 1 and not text.endswith((".", "!", '"', "*")):  # Cut off in mid-thought.
        return opening(parts[-1], options)
    if chosen := opening(closing, options):
        return chosen
    first, last = named(parts[0], options), named(closing, options)
    # "Jupiter is the largest. It could hold a thousand Earths" does not settle on the Earth.
    if len(first) == 1 and not _FAVOURS.search(closing):
        return opening(parts[0], options) or first | last
    return last or first


def _without_review(text: str) -> str:
    """A reply without the list in which it goes through the options one by one."""
    items = list(_ITEM.finditer(text))
    if len(items) < 2:
        return text
    # A last item after "The best fit is:", or out of order, is the verdict.
    last = items[-1]
    introduced = last[1] <= items[-2][1] or text[: last.start()].rstrip().endswith(":")
    ticked = [last] if introduced else [item for item in items if _TICK.search(item[0])]
    verdict = f"Therefore ({ticked[0][1]})\n" if len(ticked) == 1 else ""
    prose = _ITEM.sub("", text).strip()
    return f"{prose}\n{verdict}" if introduced else verdict + prose
