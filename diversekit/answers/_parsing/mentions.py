"""The options that a piece of text mentions, by label or by their words."""

import re
from collections.abc import Mapping
from functools import lru_cache

from .statements import REACH

# "A" and "I" are words too, so they need more evidence than the other letters.
_OPENING = re.compile(
    r"""\W{0,9}? (?i:(?:option|choice|letter)\W{1,3})?
    (?: ([A-Za-z1-9]) (?=[)\]]|[.:](?!\w)|\W*+\Z)
      | ([B-HJ-Z]) (?=[\s,;"*/])
      | ([AI]) (?=[,;"*/\n]|\ [-–—(]|\ (?:is|because|since|as|or|and)\b) )""",
    re.X,
)
_ANOTHER = re.compile(
    r"""[)\]"]? (?:,\ ?|/|\ &\ |,?\ (?:or|and)\ ) ["(]? ([A-Z])\b (?!\)?\ is\b|\ [a-z]|')
    | [^.;\n]{0,80}? \ (?:or|and)\ \(([A-Z])\) (?!\ (?:is|are)\b)""",
    re.X,
)
_LABEL = re.compile(
    r"""(?<![\w)])\(([A-Za-z])\) | (?<![^\s"'])([A-Z])\) | \b(?i:option|choice|letter):?\ ([A-Z])\b
    | \b(?:is|be|it's|It's|choose|pick|select|say|with|or|So|so):?\ "?([A-Z])
        (?=[.,:"](?!\w)|\Z|\ (?:because|since)\b)
    | \b([A-Z])\ (?:or(?=\ [A-Z]\b)|is\ (?:the\ )?(?:correct|right|best|answer))""",
    re.X,
)
_DENIED_BEFORE = re.compile(
    r"(?:not|n't|\bthan|\bunlike|eliminat\w+|rul\w+ out|instead of)(?: be| the| option)* ?\Z",
    re.I,
)
_DENIED_AFTER = re.compile(
    r"[^,;]*?(?:\b(?:not|incorrect|wrong|unlikely|eliminated|ruled out)\b|n't\b)", re.I
)
_REASON = re.compile(r" (?:because|since|as|which|and|but) .*")
_TIGHTEN = re.compile(r"(?<=\d),(?=\d{3}\b)|(?<=\S -) (?=\d)|(?<=\d)\.0++(?!\d)")
_WORD = re.compile(r"-?\d+(?:[./:]\d+)*|\w+|[+#<>=^√/]")


def opening(text: str, options: Mapping[str, str]) -> set[str]:
    """The options that a text opens with, or the one whose words it is."""
    found = _OPENING.match(text)
    label = found[found.lastindex or 0].upper() if found else ""
    if found and label in options and not text[found.end() :].strip(')].:*"$ '):
        return {label}
    words = _words(text)
    if exact := {name for name, option in options.items() if _words(option) == words != "  "}:
        return exact
    if found is None or (label.isdigit() and label not in options):
        return set()
    if label in options and _words(text[found.end() :]).startswith(_words(options[label])):
        text = text.replace(options[label].rstrip("."), "", 1)  # It may be "Both (A) and (B)".
    another = _ANOTHER.match(text, found.end())
    return {label, another[1] or another[2]} if another else {label}


def labelled(sentence: str, options: Mapping[str, str]) -> set[str]:
    """The labels that a sentence mentions and does not reject."""
    labels = set()
    for found in _LABEL.finditer(sentence):
        label = found[found.lastindex or 0].upper()
        rest = sentence[found.end() :].replace(options.get(label, "").rstrip("."), "", 1)
        if (label in options or not options) and not _denied(sentence[: found.start()], rest):
            labels.add(label)
    return labels


def named(sentence: str, options: Mapping[str, str]) -> set[str]:
    """The options whose words a sentence holds and does not reject, longer options first."""
    labels = set()
    for clause in re.split(r"[,;] ", sentence):
        words = _words(clause.replace("n't", " not"))
        for label, option in sorted(options.items(), key=lambda pair: -len(pair[1])):
            name = _words(option.replace("n't", " not"))
            before, found, after = words.partition(name)
            if found and name.strip():
                words = f"{before} | {after}"
                if not _denied(before, after):
                    labels.add(label)
    return labels or {k for k, v in options.items() if ", " in v and _words(v) in _words(sentence)}


def _denied(before: str, after: str) -> bool:
    return bool(_DENIED_BEFORE.search(before[-30:]) or _DENIED_AFTER.match(_REASON.sub("", after)))


@lru_cache(maxsize=1024)
def _cached_words(text: str) -> str:
    words = _WORD.findall(_TIGHTEN.sub("", text.casefold().replace("−", "-")))
    return f" {' '.join(words[len(words) > 1 and words[0] in ('a', 'an', 'the') :])} "


def _words(text: str) -> str:
    """Words between single spaces, without case, punctuation or a leading article."""
    return _cached_words(text[:REACH])
