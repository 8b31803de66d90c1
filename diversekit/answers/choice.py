"""One of several lettered options as the answer."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase

from ..errors import ConfigError
from .format import AnswerFormat
from .options import options_in
from .statements import DECLINES, REACH, last_sentences, plain, sentences, statements, visible

_OPENING = re.compile(
    r"""\W*? (?i:(?:option|choice|letter)\W+)?
    (?: ([A-Za-z]) (?=[)\]]|[.:](?!\w)|\W*\Z)
      | ([B-HJ-Z]) (?=[\s,;"'*])
      | ([AI]) (?=[,;"*]|\ [-–—(]|\ (?:is|because|since|as|or|and)\b) )""",
    re.X,
)
_LETTER = re.compile(
    r"""(?<![\w)])\(([A-Za-z])\) | (?<![^\s"'])([A-Z])\) | \b(?i:option|choice|letter)\ ([A-Z])\b
    | \b(?:is|be|choose|pick|select|with|or|So|so):?\ ([A-Z])(?=[.,:](?!\w)|\Z)
    | \b([A-Z])\ is\ (?:the\ )?(?:correct|right|best|answer)""",
    re.X,
)
_SECOND = re.compile(r"[)\]]?(?:,? (?:or|and|&) |, ?|/)\(?[A-Z]\b(?! [a-z]{3})")
_REJECTS = re.compile(r"\b(?:not|incorrect|wrong|eliminat\w+|rule[sd]? out)\b|n't\b", re.I)


@dataclass(frozen=True)
class ChoiceAnswer(AnswerFormat):
    """The capital letter of an option, which a reply may give by its letter or by its text."""

    options: Mapping[str, str] | Sequence[str] | None = None
    """The options' texts, in order or by letter. By default they are read from the question."""
    instruction: str | None = 'End your reply with "The answer is (X)", where X is your choice.'

    def __post_init__(self) -> None:
        if self.options is None:
            return
        given = self.options
        pairs = given.items() if isinstance(given, Mapping) else zip(ascii_uppercase, given)  # noqa: B905
        options = {str(letter).upper(): str(text) for letter, text in pairs}
        if isinstance(given, str) or not 2 <= len(given) == len(options.keys() & ascii_uppercase):
            raise ConfigError(
                f"options must be 2 to 26 texts, in a list or by letter, not {given!r:.80}."
            )
        object.__setattr__(self, "options", options)

    def extract(self, reply: str, question: str = "") -> str | None:
        options = self.options if isinstance(self.options, Mapping) else options_in(question)
        chosen = _chosen(visible(reply), options)
        if len(chosen) != 1 or (options and not chosen <= options.keys()):
            return None
        return chosen.pop()


def _chosen(text: str, options: Mapping[str, str]) -> set[str]:
    """The letters that a reply settles on."""
    for statement in statements(text):
        said = plain(statement.text)
        if chosen := _opening(said, options):
            return chosen
        said = "".join(sentences(said)[:1])
        if DECLINES.search(said):
            return _named(said, options)
        if not _REJECTS.search(said) and (chosen := _lettered(said) or _named(said, options)):
            return chosen
        if statement.enclosed:
            return set()
    return _unmarked(text, options)


def _unmarked(text: str, options: Mapping[str, str]) -> set[str]:
    head = plain(text[:REACH])
    lines = [line for line in head.splitlines() if line.strip()]
    listed = sum(bool(_OPENING.match(line)) for line in lines) > 1
    if lines and not listed and (chosen := _opening(lines[0], options)):
        return set() if _rejected(lines[0], chosen, options) else chosen
    closing = [plain(sentence) for sentence in last_sentences(text, 1)]
    for sentence in closing + sentences(head)[:1]:
        chosen = _lettered(sentence) or _named(sentence, options)
        if DECLINES.search(sentence):
            return set()
        if len(chosen) == 1 and not _rejected(sentence, chosen, options):
            return set() if listed and _OPENING.match(sentence) else chosen
    return set()


def _opening(said: str, options: Mapping[str, str]) -> set[str]:
    """The option that a text opens with, or is."""
    opening = _OPENING.match(said)
    letter = opening[opening.lastindex or 0].upper() if opening else ""
    if opening and letter in options and not any(map(str.isalnum, said[opening.end() :])):
        return {letter}
    words = _words(said)
    if exact := {letter for letter, text in options.items() if _words(text) == words}:
        return {letter} if letter in exact else exact
    if opening is None:
        return set()
    return {letter, "another"} if _SECOND.match(said, opening.end()) else {letter}


def _lettered(sentence: str) -> set[str]:
    return {match[match.lastindex or 0].upper() for match in _LETTER.finditer(sentence)}


def _named(sentence: str, options: Mapping[str, str]) -> set[str]:
    """The options whose text a sentence holds, other than inside a longer option's."""
    words, named = _words(sentence), set()
    for letter, text in sorted(options.items(), key=lambda option: -len(option[1])):
        if (name := _words(text)).strip() and name in words:
            named.add(letter)
            words = words.replace(name, " | ")
    return named


def _rejected(sentence: str, chosen: set[str], options: Mapping[str, str]) -> bool:
    """Whether a sentence holds a denial that is not part of the option's own text."""
    own = " ".join(options.get(letter, "") for letter in chosen)
    return len(_REJECTS.findall(sentence)) > len(_REJECTS.findall(own))


def _words(text: str) -> str:
    words = re.findall(r"-?\d+(?:[.,/:]\d+)*|\w+|[+<>=^√π/]", text[:REACH].casefold())
    return f" {' '.join(words[len(words) > 1 and words[0] in ('a', 'an', 'the') :])} "
