"""The options that a piece of text mentions, by label or by their words."""

import re
from collections.abc import Mapping
from functools import lru_cache

from .statements import REACH
from .topic import terms
from .words import NOT, RIGHT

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
    | \b([A-Z])\ (?:or(?=\ [A-Z]\b)|is\ (?:the\ |also\ )?(?:correct|right|best|answer))""",
    re.X,
)
_DENIED_BEFORE = re.compile(
    r"(?:not|n't|\bthan|\bunlike|eliminat\w+|rul\w+ out|instead of)(?: be| the| option)* ?\Z",
    re.I,
)
_DENIED_AFTER = re.compile(
    r"(?![^,;]*(?:not|n't) be (?:ruled|exclu))"
    r"[^,;]*?(?:\b(?:not|incorrect|wrong|unlikely|eliminated|ruled out)\b|n't\b)",
    re.I,
)
_REASON = re.compile(r" (?:because|since|as|which|and|but) .*")
_LETTER = re.compile(
    r"""(?<![\w°'’\\^{-]) (?<!\w\.) (?<!\b(?:of|in|at|on)\ ) (?<!itamin\ )
    (?: [B-HJ-Z] | (?<=\w\ |,\ )A
      | [AI] (?!\ (?!(?:or|and|as|is|ist|e[st]|o|ou|oder|und)\b)[a-z_]) )
    (?![\w'’#-]|\.\w|\+\+)""",
    re.X,
)
_EXPLAINS = re.compile(
    r"\b(?:because|since|(?<!well )as(?! well)|which|where|whereas|while|given|due)\b|[:=]"
)
_FOREIGN_DENIAL = re.compile(NOT, re.I)
_FOREIGN_VERDICT = re.compile(RIGHT, re.I)
_LINE = re.compile(r"\W{0,6}(?:Option )?\(?([A-Za-z])(?:[).:]| [-–—]| *\Z)")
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


def offered(sentence: str, options: Mapping[str, str]) -> set[str]:
    """Every letter that a sentence puts forward before it gives its reasons."""
    sentence = _EXPLAINS.split(_without_texts(sentence, options))[0]
    return {
        found[0]
        for found in _LETTER.finditer(sentence)
        if found[0] in options and not _denied(sentence[: found.start()], sentence[found.end() :])
    }


def favoured(parts: list[str], options: Mapping[str, str]) -> set[str]:
    """The letters that sentences in another language do not reject, or those they call right."""
    kept: set[str] = set()
    verdict: set[str] = set()
    subject: set[str] = set()
    endings = []
    for part in parts:
        for clause in re.split(r"[,;] (?![A-Z]\b)", _without_texts(part, options)):
            letters = set(_LETTER.findall(clause)) & options.keys()
            if _FOREIGN_DENIAL.search(clause):
                # A bare "that is wrong" rejects the letter before it. A longer denial is a reason.
                kept -= letters or (subject if len(terms(clause)) < 4 else set())
                continue
            subject = letters or subject
            kept |= letters
            verdict = letters if letters and _FOREIGN_VERDICT.search(clause) else verdict
        if len(subject) == 1 and re.search(r"\w \(?[A-Z]\W*\Z", part):
            endings.append(subject)
    # In any language, a letter that ends a sentence is what something is said to be.
    if not verdict and len(endings) == 1 and len(parts) > 1:
        verdict = endings[0]
    return verdict & kept or kept


def _without_texts(sentence: str, options: Mapping[str, str]) -> str:
    """A sentence without the options' own words, which may hold letters and denials."""
    for text in sorted(options.values(), key=len, reverse=True):
        name = text.rstrip(".")
        if len(name) > 1 and (start := sentence.lower().find(name.lower())) >= 0:
            sentence = sentence.replace(sentence[start : start + len(name)] or name, "_ ")
    return sentence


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


def option_line(line: str, options: Mapping[str, str]) -> str | None:
    """The label of the option that a line holds and nothing else, with or without its text."""
    found = _LINE.match(line)
    if not found or (label := found[1].upper()) not in options:
        return None
    rest = line[found.end() :]
    readings = {_words(rest), _words(re.sub(r" \([^()]{2,80}\)\W*\Z", "", rest[:REACH]))}
    return label if readings & {"  ", _words(options[label])} else None


def _denied(before: str, after: str) -> bool:
    return bool(_DENIED_BEFORE.search(before[-30:]) or _DENIED_AFTER.match(_REASON.sub("", after)))


@lru_cache(maxsize=1024)
def _cached_words(text: str) -> str:
    words = _WORD.findall(_TIGHTEN.sub("", text.casefold().replace("−", "-")))
    return f" {' '.join(words[len(words) > 1 and words[0] in ('a', 'an', 'the') :])} "


def _words(text: str) -> str:
    """Words between single spaces, without case, punctuation or a leading article."""
    return _cached_words(text[:REACH])
