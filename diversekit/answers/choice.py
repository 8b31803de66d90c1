"""One of several lettered options as the answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from ..errors import ConfigError
from ._parsing.mentions import favoured, labelled, named, offered, opening, option_line
from ._parsing.options import options_in
from ._parsing.statements import DECLINES, REACH, conclusion, plain, sentences, statements
from ._parsing.topic import own_part
from ._parsing.words import NOT, is_english, spaced
from .format import AnswerFormat
from .yes_no import YesNoAnswer

_ITEM = re.compile(r"^[-* ]*+(?:Option )?\(?([A-Z])[).:] .*", re.M)
_TICK = re.compile(r"(?:[-–—:(] ?|\bis (?:the )?)correct\b|[✓✔✅]", re.I)
_REJECTS = re.compile(r"\bis (?:not|incorrect|wrong)\b")
_CONCLUDES = re.compile(
    r"\b(?:therefore|thus|hence|so,|conclu\w+|based on|in summary|best|correct|choose|pick)", re.I
)
_FAVOURS = re.compile(rf"{_CONCLUDES.pattern}|\b(?:right|closest|most\b|leaves us)", re.I)
_ADDS = re.compile(
    r"\W*Or\b|.*\b(?:(?:also|equally) (?:be|correct|right|possible|plausible|valid)"
    r"|(?:possible|correct|right),? (?:too|as well)|(?:may|might|could) be [A-Z]\b)"
)
_LETTER_ENDS = re.compile(r"(?<=\b[A-Z]\.) (?=[A-Z](?:[a-z]| is))")
_DISMISSES = re.compile(
    r"\b(?:eliminat|rul\w+ out|exclud|wrong|incorrect|(?:start|begin) with)", re.I
)
_DISMISSED = re.compile(r"\W*(?:(?:This|That|It)\b.{0,12})?\b(?:[Ii]ncorrect|[Ww]rong|No\b|is not)")
_FOREIGN_DENIAL = re.compile(NOT, re.I)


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
        chosen = _chosen(own_part(reply, question), options) or _by_verdict(
            reply, question, options
        )
        valid = set(options)
        if not options or "1" in options:  # Numbered lines may not be the options at all.
            valid |= set(ascii_uppercase) - {"X"}  # The instruction's placeholder.
        return chosen.pop() if len(chosen) == 1 and chosen <= valid else None


def _chosen(text: str, options: Mapping[str, str]) -> set[str]:
    """The labels that a reply settles on."""
    for statement in statements(text):
        said = plain(spaced(statement.text))
        first = "".join(sentences(said)[:1])
        if chosen := opening(said, options) or labelled(first, options):
            return _with_rivals(chosen, said, statement.after, options)
        chosen = offered(first, options) if not is_english(first) else set()
        chosen = chosen or named(first, options)
        if chosen or statement.enclosed or DECLINES.search(first):
            return chosen
    return _unmarked(text, options)


def _with_rivals(chosen: set[str], said: str, after: str, options: Mapping[str, str]) -> set[str]:
    """A choice, and any other that comes with it as a hedge or as one of several."""
    if len(said) < 4 and not after:
        return chosen
    first, *rest = sentences(_LETTER_ENDS.sub("\n", _as_labels(said, options))) or [""]
    rivals = offered(first, options)
    if alternative := re.search(r" or (?:maybe|perhaps|possibly|else) .*", first):
        rivals |= named(alternative[0], options)
    for sentence in [*rest, *sentences(plain(after))][:1]:
        if _ADDS.match(sentence):
            rivals |= offered(sentence, options)
    if label := option_line(plain("".join(after.split("\n")[1:2])), options):
        rivals.add(label)
    return chosen | rivals if len(rivals) > 1 else chosen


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
    text = plain(spaced(text))
    if (chosen := _in_another_language(text, options)) is not None:
        return chosen
    prose = _without_review(text)
    parts = sentences(prose)
    if not parts:
        return set()
    mentions = [(part, labels) for part in parts if (labels := labelled(part, options))]
    chosen = set() if _REJECTS.search(parts[0]) else opening(prose.partition("\n")[0], options)
    if chosen:
        chosen = _with_rivals(chosen, prose.partition("\n")[0], "", options)
    chosen = chosen or _set_apart(prose, options)
    # Only a plain verdict overrules the opening: "A is the closest distractor" does not.
    cue = _CONCLUDES if chosen else _FAVOURS
    if verdicts := [(part, labels) for part, labels in mentions if cue.search(part)]:
        part, labels = verdicts[-1]
        if " or " in part or _ADDS.match(part):
            labels |= offered(part, options)
        return labels.union(*(earlier for _, earlier in verdicts)) if _ADDS.match(part) else labels
    if chosen:
        return chosen
    closing = conclusion(prose)
    if DECLINES.search(closing):
        return named(closing, options) if len(parts) == 1 else set()
    if mentions:
        return set().union(*(labels | offered(part, options) for part, labels in mentions))
    if len(parts) > 1 and not text.endswith((".", "!", '"', "*")):  # Cut off in mid-thought.
        return opening(parts[-1], options)
    if chosen := opening(closing, options):
        return chosen
    first, last = named(parts[0], options), named(closing, options)
    # "Jupiter is the largest. It could hold a thousand Earths" does not settle on the Earth.
    if len(first) == 1 and not _FAVOURS.search(closing):
        return opening(parts[0], options) or first | last
    return last or first


def _in_another_language(text: str, options: Mapping[str, str]) -> set[str] | None:
    """What a reply with no English in it settles on, or `None` if the usual rules should tell."""
    if is_english(text):
        return None
    parts = sentences(_as_labels(text, options))
    if chosen := favoured(parts, options):
        first = option_line(parts[0], options)
        return {first} if first in chosen and first and len(parts) > 2 * len(chosen) - 2 else chosen
    if not _FOREIGN_DENIAL.search(text) or option_line(text, options) or text in options.values():
        return None
    for label, option in options.items():  # It may reject and choose by the options' words.
        text = text.replace(option, f" ({label}) ") if len(option) > 1 else text
    return favoured(sentences(text), options)


def _as_labels(text: str, options: Mapping[str, str]) -> str:
    """Write "B. Jupiter" as "B) Jupiter", in which nothing seems to end a sentence."""
    for label, option in options.items():
        text = text.replace(f"{label}. {option}", f"{label}) {option}")
    return text


def _set_apart(text: str, options: Mapping[str, str]) -> set[str]:
    """The one option that has a line to itself, unless the reply goes on to dismiss it."""
    lines = ["", *filter(str.strip, text.split("\n")), ""]
    found = [(i, label) for i, line in enumerate(lines) if (label := option_line(line, options))]
    if len(found) != 1:
        return set()
    index, label = found[0]
    dismissed = _DISMISSES.search(lines[index - 1][-60:]) or _DISMISSED.match(lines[index + 1])
    return set() if dismissed else {label}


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
