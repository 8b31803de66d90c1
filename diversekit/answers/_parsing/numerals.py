"""Numbers as people and LaTeX write them."""

import re
from fractions import Fraction
from typing import NamedTuple

from .words import IS, is_english, spaced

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

_OTHER_SCALES = {
    10**2: "百(?!分)",
    10**3: r"千(?![克米瓦卡焦帕])|천"
    r"|(?:tausend|grand(?! total)|thousands?|ribu|nghìn|duizend|mil|mila|mille|тыс\w*)\b",
    10**4: "[万萬만]",
    10**5: r"(?:lakh|lac)s?\b|लाख",
    10**6: r"百[万萬]|백만|(?:million(?:s|en|es)?|mill[oó]n(?:es)?|milh(?:ão|ões)|milion\w*|miljoen"
    r"|mio|mn|juta|triệu|milyon|млн|миллион\w*)\b",
    10**7: r"千[万萬]|천만|crores?\b|करोड़",
    10**8: "[亿億억]",
    10**9: r"(?:mill?[ij]ard\w*|mil millones|bilh(?:ão|ões)|billions|mrd|bn|млрд|миллиард\w*)\b",
    10**12: r"万亿|兆|(?:billionen|billón|billones|трлн)\b",
}
_OTHER_SCALE = re.compile(
    " *+(?:{})".format("|".join(f"({words})" for words in reversed(_OTHER_SCALES.values()))),
    re.I,
)
_ASKS_IN_SCALE = re.compile(
    r"(?:in|many) (?:dozen|thousand|[mb]illion|lakh|crore)|(?:多少|几|何|몇) ?[万萬亿億만억]"
    r"|(?:viele|en|de|cuántos) mill[io]",
    re.I,
)
_SUFFIXES = {"K": " thousand", "M": " million", "B": " billion"}
_SUFFIX = re.compile(r"[KMB](?<=\d.)\b")
_SUFFIX_IS_UNIT = re.compile(r"(?i:kelvin|temperature|molar|concentration|byte)|\b[KMB]\b")
_CHINESE = re.compile(
    r"(?:\A|(?<=[是为有共は]))(?!一[^十百千万])[零一二两三四五六七八九十][零一二两三四五六七八九十百千万亿]*+"
    r"(?![分点半])(?=\w{0,3}\W*\Z)"
)
_COMMA_LANGUAGE = re.compile(
    r"[¿À-ÖØ-öø-žА-я]|\b(?:wie|ist|combien|quel\w*|quant[oiae]s?|hoeveel)\b", re.I
)
_THREE_PLACES = re.compile(r"(?<![\d.,])([1-9]\d{0,2})([.,])(\d{3})(?![.,]?\d)")
_DECIMAL_MARK = re.compile(r"\d([.,])\d\d?(?![.,]?\d)|\b0([.,])\d")

_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"<<[^<>]*>>", ""),  # Calculator notes, as in GSM8K.
        (r"\\(?:text|math)(?:bf|rm|it)?\s*\{([^{}]*)\}", r" \1"),
        # A minus with nothing to subtract from is a sign, however far it stands from its number.
        (
            rf"(\A[\s*$]*+|[=:({{\[] *+|(?<!\S)\$ *+|{IS} ++\**+)"
            rf"\{{?-\}}?(?:[\s~]|\\[,;:! ])*+(?=[$€£\d\\])",
            r"\1-",
        ),
        (r"\A-\(([\d.]+)\)\Z", r"-\1"),
        (r"(?<=\d)['’_](?=\d{3}(?!\d))", ","),
        (r"\{,\}|,\\! ?|(?<=\d)(?:\\,|\\ |[ \xa0\u2009\u202f])(?=\d{3}(?![\d/]))", ","),
        (
            r"\\[dt]?frac ?(?:\{ ?(-?[\d.,]+) ?\}|(\d)) ?(?:\{ ?([\d.,]+) ?\}|(\d))",
            r" \1\2/\3\4",
        ),
        (r"(?<![\w)] )(?<![\w)])- (?=\d+/)", "-"),
        (r"\^\s*\{?\\circ\}?|\\(?=[$%])|\\[()\[\]!]|\\left|\\right", ""),
        (r"(?<=[a-zA-Z]{2})\s*\^\{?[23]\}?|(?<=\bm)\^\{?[23]\}?", ""),  # Square and cubic units.
        (r"\\[,;: ]|\b(?:USD|EUR|GBP|Rs\.?)(?=\d)", " "),
        (r"(?<=\d)k\b", " thousand"),
        (r"\\approx|≈|\bequals\b", "="),
    ]
]
_GROUPED = re.compile(r"(?<![\d.,])\d++(?:[.,]\d++)++")
_SIGNS = str.maketrans(
    dict.fromkeys("−–‐‑‒﹣负", "-")
    | {"⁄": "/", "½": " 1/2", "⅓": " 1/3", "⅔": " 2/3", "¼": " 1/4", "¾": " 3/4"}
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


def localize(reply: str, question: str) -> str:
    """Settle what only the question can: "120K", and "1.250" where the comma may be decimal."""
    if _SUFFIX.search(reply) and not _SUFFIX_IS_UNIT.search(question):
        reply = _SUFFIX.sub(lambda suffix: _SUFFIXES[suffix[0]], reply)
    if is_english(question) or not _THREE_PLACES.search(reply):
        return reply
    marks = {"".join(mark) for mark in _DECIMAL_MARK.findall(f"{question} {reply}")}
    if "," not in marks and not _COMMA_LANGUAGE.search(question):
        return reply

    def settle(number: re.Match[str]) -> str:
        whole, mark, places = number.groups()
        if len(marks) == 1 and mark in marks and not places.endswith("00"):
            return f"{whole}.{places}"
        if len(marks) == 1 or places.endswith("0"):  # Decimals seldom end in a zero.
            return whole + places
        return f"{whole}.{places} or {whole}{places}"

    return _THREE_PLACES.sub(settle, reply)


def asks_in_scale(question: str) -> bool:
    """Whether a question wants its answer in millions or the like."""
    return _ASKS_IN_SCALE.search(question) is not None


def normalize(text: str) -> str:
    """Rewrite LaTeX and other conventions as the plain text that `numerals` reads."""
    if not text.isascii():
        text = _POWER_OF_TEN.sub(lambda power: f"^{power[0].translate(_SUPERSCRIPTS)}", text)
        text = spaced(text).translate(_SIGNS)
        if not re.search(r"\d", text):
            text = _CHINESE.sub(_from_chinese, text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return _GROUPED.sub(_with_decimal_point, text)


def _with_decimal_point(number: re.Match[str]) -> str:
    """Rewrite "3,5", "0,125", "1.234,5" and "1.500.000", which English could not mean."""
    digits = number[0]
    if re.fullmatch(r"\d{1,3}(?:\.\d{3}){2,}", digits):
        return digits.replace(".", "")
    whole, _, places = digits.rpartition(",")
    before = number.string[number.start() - 1 : number.start()]
    if before in ("(", "[", "{") or not places.isdigit():  # A pair, or an English decimal.
        return digits
    grouped = re.fullmatch(r"\d{1,3}(?:([.,])\d{3})*|\d+", whole)
    if grouped and (len(places) != 3 or whole == "0" or grouped[1] == "."):
        return f"{re.sub(r'[.,]', '', whole)}.{places}"
    return digits


def _from_chinese(numeral: re.Match[str]) -> str:
    total = group = digit = 0
    for sign in numeral[0].replace("两", "二"):
        if sign in "十百千":
            group, digit = group + (digit or 1) * 10 ** ("十百千".index(sign) + 1), 0
        elif sign in "万亿":
            total, group, digit = total + (group + digit) * (10**4 if sign == "万" else 10**8), 0, 0
        else:
            digit = 10 * digit % 10**9 + "零一二三四五六七八九".index(sign)
    return f" {total + group + digit} "


def numerals(text: str) -> list[Numeral]:
    """The numbers in a normalized text."""
    found: list[Numeral] = []
    for match in _NUMBER.finditer(text):
        try:
            value = _magnitude(match) * _SCALES.get((match["scale"] or "").lower(), 1)
        except (ArithmeticError, KeyError, ValueError):
            continue
        start, end = match.span()
        scale = _SCALES.get(match[0].rpartition(" ")[2].lower(), 1)
        if scale <= 100 and (other := _OTHER_SCALE.match(text, end)):
            scale, end = list(_OTHER_SCALES)[-(other.lastindex or 0)], other.end()
            value *= scale
        value = -value if match["sign"] or match["inner_sign"] else value
        # "2 crore 50 lakh" is one number.
        if found and 0 < value < found[-1].scale and not text[found[-1].end : start].strip():
            larger = found.pop()
            if value < 10 and scale == 1 and not text[larger.end - 1].isascii():
                value *= larger.scale // 10  # "3万5" is 35,000.
            value, start = larger.value + (value if larger.value > 0 else -value), larger.start
        found.append(Numeral(value, start, end, bool(match["words"]), scale))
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
