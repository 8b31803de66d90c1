"""Numbers as people and LaTeX write them."""

import re
from fractions import Fraction
from typing import NamedTuple

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: value for value, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * value for value, word in enumerate(_TENS.split(), 2)}
_SCALES = {"hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SCALES |= {"trillion": 10**12, "dozen": 12}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
_WORD, _SCALE, _PART = ("|".join(words) for words in (_WORDS, _SCALES, _PARTS))

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<<[^<>]*>>", ""),  # Calculator notes, as in GSM8K.
        (r"\{,\}|,\\! ?|(?<=\d)(?:\\,|\\ |[ \xa0\u2009\u202f])(?=\d{3}(?![\d/]))", ","),
        (
            r"\\[dt]?frac ?(?:\{ ?(-?[\d.,]+) ?\}|(\d)) ?(?:\{ ?([\d.,]+) ?\}|(\d))",
            r" \1\2/\3\4",
        ),
        (r"(?<![\w)] )(?<![\w)])- (?=\d+/)", "-"),
        (r"\\(?:text|math)(?:bf|rm|it)?\s*\{([^{}]*)\}", r" \1"),
        (r"\^\s*\{?\\circ\}?|\\(?=[$%])|\\[()\[\]!]|\\left|\\right", ""),
        (r"(?<=[a-zA-Z]{2})\s*\^\{?[23]\}?|(?<=\bm)\^\{?[23]\}?", ""),  # Square and cubic units.
        (r"\\[,;: ]|\b(?:USD|EUR|GBP|Rs\.?)(?=\d)", " "),
        (r"([$€£][\d.]{1,9})[kK]\b", r"\1 thousand"),
        (r"([$€£][\d.]{1,9})M\b", r"\1 million"),
        (r"([$€£][\d.]{1,9})(?:B|bn)\b", r"\1 billion"),
        (r"\\approx|≈", "="),
    ]
]
_SIGNS = str.maketrans(
    {"−": "-", "–": "-", "⁄": "/", "½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4"}
)
_POWER_OF_TEN = re.compile(r"(?<=10)⁻?[⁰¹²³⁴-⁹]+")
_SUPERSCRIPTS = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
_DIGITS = r"(?:\d{1,3}(?:,\d{2,3})*,\d{3}(?!\d)|\d+)"
_DECIMAL = rf"{_DIGITS}(?:\.\d+)?"
_NUMBER = re.compile(
    rf"""(?<![\w.])
    (?P<sign>(?<![)%-])-|negative\ |(?<!\d\ )minus\ )? (?:[$€£¥₹]\ ?(?P<inner_sign>-)?)?
    (?: (?:(?P<whole>\d+)\ (?:and)?\ ?)? (?P<over>{_DECIMAL})\ ?/\ ?(?P<under>{_DECIMAL})(?![./]?\d)
      | (?P<digits>{_DECIMAL}|\.\d+|\d+\.(?=\\over))
        (?: \.?\\overline\{{(?P<period>\d+)\}} | (?P<dots>\.\.\.|…|\\l?dots)
          | (?:e|\ ?(?:[x×*]|\\times|\\cdot)\ ?10\^[{{(]?)(?P<power>[-+]?\d+)[}})]? )?
        (?:\ +(?P<scale>{_SCALE})\b)?
      | (?P<words>(?:{_WORD}|a(?=\ (?:{_SCALE})))\b
          (?:[ -](?:{_WORD}|{_SCALE})\b|(?<=[dn])(?<!e[ne]),?\ and\ (?:{_WORD})\b)*+)
        (?:(?P<half>\ and\ a\ half)|[ -](?P<part>{_PART})s?\b
          | \ point(?P<places>(?:\ (?:{_WORD})\b)+))?
    )""",
    re.I | re.X,
)


class Numeral(NamedTuple):
    """One number in a text."""

    value: Fraction
    start: int
    end: int
    spelled: bool
    scale: int
    """What a last word such as "million" multiplied it by."""


def normalize(text: str) -> str:
    """Rewrite LaTeX and typographic signs as the plain text that `numerals` reads."""
    if not text.isascii():
        text = _POWER_OF_TEN.sub(lambda power: f"^{power[0].translate(_SUPERSCRIPTS)}", text)
        text = text.translate(_SIGNS)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def numerals(text: str) -> list[Numeral]:
    """The numbers in a normalized text."""
    found = []
    for match in _NUMBER.finditer(text):
        try:
            value = _magnitude(match) * _SCALES.get((match["scale"] or "").lower(), 1)
        except (ArithmeticError, KeyError, ValueError):
            continue
        signed = -value if match["sign"] or match["inner_sign"] else value
        scale = _SCALES.get(match[0].rpartition(" ")[2].lower(), 1)
        found.append(Numeral(signed, match.start(), match.end(), bool(match["words"]), scale))
    return found


def _magnitude(match: re.Match[str]) -> Fraction:
    if match["words"]:
        return _spelled(match)
    if match["over"]:
        over, under = (Fraction(match[name].replace(",", "")) for name in ("over", "under"))
        return int(match["whole"] or 0) + over / under
    whole, _, places = match["digits"].replace(",", "").partition(".")
    value = Fraction(int(whole + places), 10 ** len(places))
    repeat = re.search(r"(\d{1,6}?)\1+\Z", places) if match["dots"] else None
    if period := match["period"] or (repeat and repeat[1]):
        value += Fraction(int(period), (10 ** len(period) - 1) * 10 ** len(places))
    if match["power"]:
        if abs(power := int(match["power"])) > 300:
            raise OverflowError
        value *= Fraction(10) ** power
    return value


def _spelled(match: re.Match[str]) -> Fraction:
    total = group = 0
    for word in re.findall(r"\w+", match["words"].lower()):
        if word in ("hundred", "dozen"):
            group = (group or 1) * _SCALES[word]
        elif word in _SCALES:
            total, group = total + (group or 1) * _SCALES[word], 0
        else:
            group += _WORDS.get(word, 0)
    places = "".join(str(_WORDS[word]) for word in (match["places"] or "").lower().split())
    value = Fraction(f"{total + group}.{places or (5 if match['half'] else 0)}")
    return value / _PARTS[match["part"].lower()] if match["part"] else value
