"""A mathematical expression as the answer."""

import re
from dataclasses import dataclass
from decimal import Decimal
from importlib.util import find_spec
from typing import Any

from .._util.extras import require
from ..errors import ConfigError
from ._parsing.math_process import equivalent
from ._parsing.numerals import normalize, numerals
from ._parsing.statements import DECLINES, conclusion, plain, sentences, statements
from ._parsing.topic import own_part
from ._parsing.words import IS, UNSPACED
from .format import AnswerFormat
from .number import NumberAnswer

_FORMULA = re.compile(r"(?<!\\)\$\$?((?:\\.|[^$\\])++)\$|\\\((.+?)\\\)|\\\[(.+?)\\\]")
_WORD = re.compile(
    rf"[{UNSPACED}А-я]|" r"[a-zA-Z]{4}|\b[A-Z][a-z]+\b|\b(?:[a-z]{3}|is) (?![-+=*/])"
)
_COMMAND = re.compile(
    r"\\text\s*\{[^{}]*\}|\\(?:begin|end)\{\w+\}|\\[a-zA-Z]+|sqrt|sin|cos|tan|log"
)
_PLAIN_NUMBER = re.compile(r"-?\d{1,300}(?:\.\d{1,350}|/[1-9]\d{0,350})?")
_PLAIN_ROOT = re.compile(r"(?:(?<!\\)sqrt|√) ?(?:\(([^()]*)\)|(\d+|[a-z]))")
_LAYOUT = re.compile(r"\s+|\\left|\\right|\\[,!;]|(?<=\\)[dt](?=frac)")
_SUBJECT = re.compile(rf" ?(?:{IS}|(?:has|have|must|can|will|should|would)\b)")
_SYMBOL = re.compile(
    r"(?:\\(?!pi|infty)[a-zA-Z]+[ {]*)?\|?[A-Za-z]*[}|]?(?:_\{?\w+\}?)?(?:\(\w+\))?"
)
_CONDITION = re.compile(r",? (?:when|if|where|for|at|with|which|since|because) \Z")
_BASE = re.compile(r"(?<=[\dA-F}])(?:_\{?\(?|[ (]+(?:in )?base[ -])(\d+)\W*\Z")
_UNITS = {
    "m": "met(?:er|re)",
    "g": "gram",
    "l": "lit(?:er|re)",
    "s": "sec(?:ond)?",
    "min": "minute",
    "h": "hour|hr",
    "in": "inch(?:e(?=s))?",
    "ft": "f(?:oo|ee)t",
    "yd": "yard",
    "mi": "mile",
    "lb": "pound|lb",
    "oz": "ounce",
    "k": "kilo",
    "c": "centi",
}
_UNIT = re.compile(
    r"(?<=[\d}]) ?((?:(?:kilo|centi|milli|[kcdmµn])?(?:met(?:er|re)|gram|lit(?:er|re)"
    r"|sec(?:ond)?|[mgsL])|ml|min(?:ute)?|h(?:ou)?r?|inch(?:es)?|in|f(?:oo|ee)?t|yard|yd"
    r"|mile|mi|mph|pound|lb|ounce|oz|day|week|month|year|dollar|cent|euro|degree|radian|ton"
    r"|[kMG]?(?:Hz|[JWVNB]|Pa))s?(?:/[a-z]+)?(?:\^\{?\d\}?)?)\Z"
)
_NUMBER = NumberAnswer()


@dataclass(frozen=True)
class MathAnswer(AnswerFormat):
    """A mathematical expression, as LaTeX. Expressions that math-verify finds equal are one vote.

    Needs the `math` extra.
    """

    instruction: str | None = r"Put your final answer in \boxed{}."
    timeout: float = 3.0
    """Seconds for one comparison. An expression that needs longer equals only its own text."""
    slow = True

    def __post_init__(self) -> None:
        if not isinstance(self.timeout, int | float) or not 0 < self.timeout <= 3600:
            raise ConfigError(f"timeout must be above 0 and at most 3600, not {self.timeout!r}.")
        if find_spec("math_verify") is None:  # Only the worker needs to import it.
            require("math_verify", extra="math")

    def extract(self, reply: str, question: str = "") -> str | None:
        text = own_part(reply, question)
        for statement in statements(text):
            said = statement.text if statement.enclosed else sentences(statement.text)[0]
            if DECLINES.search(said):
                return None
            if expression := _expression(said, question, marked=True):
                return expression
            if statement.enclosed:
                return said or None
        closing = conclusion(text)
        return None if DECLINES.search(closing) else _expression(closing, question)

    def same(self, reference: Any, other: Any) -> bool:
        reference, other = str(reference), str(other)
        if _LAYOUT.sub("", reference) == _LAYOUT.sub("", other):
            return True
        # math-verify drops units and bases. One that only one side names is taken as meant by both.
        if any(
            a and b and a != b for a, b in zip(_measure(reference), _measure(other), strict=True)
        ):
            return False
        reference, other = _written_out(reference), _written_out(other)
        # math-verify rounds to six places, which would make 0.0000001 equal 0.0000002.
        if _PLAIN_NUMBER.fullmatch(reference) and _PLAIN_NUMBER.fullmatch(other):
            return _NUMBER.same(_NUMBER.extract(reference), _NUMBER.extract(other))
        return equivalent(reference, other, self.timeout)

    def gold_text(self, gold: Any) -> str:
        if isinstance(gold, float):
            gold = format(Decimal(repr(gold)), "f")
        return str(gold) if r"\boxed" in str(gold) else rf"\boxed{{{gold}}}"


def _expression(said: str, question: str, *, marked: bool = False) -> str | None:
    """The formula that a sentence is or ends with, or else its number."""
    said = said.strip("* ").removesuffix(".").strip("* ")
    if not _is_prose(said):
        return _latex(re.sub(r"(?<!\\)(?:\$|\\[()\[\]])", "", said))
    formulas = list(_FORMULA.finditer(said))
    # "The least $k$ is 7" is about k, and "3 when $x = 1$" gives a condition.
    values = [formula for formula in formulas if not _is_topic(formula, question)]
    main = [f for f in values if not _CONDITION.search(said, max(f.start() - 10, 0), f.start())]
    words = _FORMULA.sub("it", said) if formulas else said
    number = None if re.search(r"sqrt|[√π^\\]|\bpi\b", words) else _NUMBER.extract(words, question)
    if values := main or (values if number is None else []):
        formula = values[0 if marked and values[0].start() == 0 else -1]
        if not _is_prose(latex := "".join(formula.groups(""))):
            return _latex(latex)
        number = _NUMBER.extract(latex, question)
    if number is None:
        return None
    digits, unit = format(Decimal(repr(number)), "f"), _UNIT.search(said)
    if unit and said[: unit.start()].replace(",", "").endswith(digits):
        return rf"{digits}\text{{ {unit[1]}}}"
    base = _BASE.search(said)
    return f"{digits}_{{{base[1]}}}" if base and int(base[1]) != number else digits


def _is_topic(formula: re.Match[str], question: str) -> bool:
    """Whether a formula names what a sentence is about, rather than giving its value."""
    said, latex = formula.string, "".join(formula.groups("")).strip()
    if re.search(rf"(?:{IS}|\b(?:be|to|get|gives|obtain)|:) ?\Z", said[: formula.start()]):
        return False
    rest = said[formula.end() :]
    if formula.start() and re.search(r"\d", _FORMULA.sub("", rest)):
        return True
    if _SUBJECT.match(rest) and not re.search("answer|solution", rest):
        return "=" not in latex and not latex.isdigit()
    return bool(_SYMBOL.fullmatch(latex))


def _measure(latex: str) -> tuple[str, str]:
    """The unit and the base that an expression names, if any."""
    text = " ".join(plain(latex).split())
    unit, base = _UNIT.search(text), _BASE.search(text)
    symbol = re.sub(r"(?<=[a-z]{2})s\b|[{}]", "", unit[1].lower() if unit else "")
    for short, name in _UNITS.items():
        symbol = re.sub(name, short, symbol)
    return symbol.replace("milli", "m"), base[1] if base else ""


def _written_out(latex: str) -> str:
    """A number in plain digits, if it has a power of ten, a scale word or a decimal comma."""
    if not re.search(r"\de-?\+?\d|10\^|\{,\}|\A-?0,\d{3}|[a-z]{4}|[^\x00-\x7f]", latex):
        return latex
    text = normalize(latex).strip()
    found = numerals(text)
    if (
        len(found) != 1
        or found[0].start
        or not re.fullmatch(r"(?: +[a-zA-Z]{2,})*", text[found[0].end :])
    ):
        return latex
    value = found[0].value
    return f"{value.numerator}/{value.denominator}" if value.denominator > 1 else str(value)


def _is_prose(text: str) -> bool:
    return _WORD.search(_COMMAND.sub("", text)) is not None


def _latex(formula: str) -> str | None:
    """Rewrite the plain-text habits that a LaTeX parser would misread."""
    formula = _PLAIN_ROOT.sub(r"\\sqrt{\1\2}", formula)
    formula = re.sub(r"π|(?<![a-zA-Z\\])pi\b", r"\\pi ", formula).strip()
    return formula if any(map(str.isalnum, formula)) else None
