"""A mathematical expression as the answer."""

import re
from dataclasses import dataclass
from decimal import Decimal
from importlib.util import find_spec
from itertools import islice
from typing import Any

from .._util.extras import require
from ..errors import ConfigError
from ._parsing.math_process import equivalent
from ._parsing.statements import DECLINES, REACH, conclusion, sentences, statements, visible
from .format import AnswerFormat
from .number import NumberAnswer

_FORMULA = re.compile(r"(?<!\\)\$\$?((?:\\.|[^$\\])++)\$|\\\((.+?)\\\)|\\\[(.+?)\\\]")
_WORD = re.compile(r"[a-zA-Z]{4}|\b[A-Z][a-z]+\b|\b(?:[a-z]{3}|is) (?![-+=*/])")
_COMMAND = re.compile(
    r"\\text\s*\{[^{}]*\}|\\(?:begin|end)\{\w+\}|\\[a-zA-Z]+|sqrt|sin|cos|tan|log"
)
_PLAIN_NUMBER = re.compile(r"-?\d{1,50}(?:\.\d{1,50}|/[1-9]\d{0,50})?")
_PLAIN_ROOT = re.compile(r"(?:(?<!\\)sqrt|√) ?(?:\(([^()]*)\)|(\d+|[a-z]))")
_LAYOUT = re.compile(r"\s+|\\left|\\right|\\[,!;]|(?<=\\)[dt](?=frac)")
_ANOTHER_BOX = re.compile(r"\}[$\\) ]*+(?:,? ?(?:and|or) |, ?)[$\\( ]*?(?:\w ?= ?)?\\boxed")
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
        text = visible(reply)
        marked = list(islice(statements(text), 10))
        listed = len(_ANOTHER_BOX.findall(text[-REACH:].rpartition("\n")[2]))
        if listed and all(box.enclosed and box.text for box in marked[: listed + 1]):
            return ", ".join(dict.fromkeys(box.text for box in marked[listed::-1])) or None
        for statement in marked:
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
    if formulas := _FORMULA.findall(said):
        opens_with_it = _FORMULA.match(said) and marked
        formula = "".join(formulas[0 if opens_with_it else -1])
        if not _is_prose(formula):
            return _latex(formula)
    if re.search(r"sqrt|[√π^\\]|\bpi\b", said):
        return None
    number = _NUMBER.extract(said, question)
    return None if number is None else format(Decimal(repr(number)), "f")


def _is_prose(text: str) -> bool:
    return _WORD.search(_COMMAND.sub("", text)) is not None


def _latex(formula: str) -> str | None:
    """Rewrite the plain-text habits that a LaTeX parser would misread."""
    formula = _PLAIN_ROOT.sub(r"\\sqrt{\1\2}", formula)
    formula = re.sub(r"π|(?<![a-zA-Z\\])pi\b", r"\\pi ", formula).strip()
    return formula if any(map(str.isalnum, formula)) else None
