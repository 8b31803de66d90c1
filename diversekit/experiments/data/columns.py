"""Rows of a user's file to examples, whatever the columns are called."""

import json
import math
import re
import string
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from ..._types.example import Example
from ..._util.export import plain
from ..._util.rows import QUESTION_KEYS, Row, column_key
from ...errors import StorageError
from .examples import with_options

_GOLD = (
    *("gold", "goldanswer", "finalanswer", "correctanswer", "expectedanswer", "answerkey"),
    *("answer", "groundtruth", "expectedoutput", "expected", "target", "correct", "label"),
    *("solution", "a"),
)
_RATIONALE = ("rationale", "solution", "explanation", "reasoning")
_CONTEXT = ("context", "passage", "body", "input")
_OPTIONS = ("choice", "option")
_OPTION_COLUMNS = [
    (letter, *(f"{prefix}{end}" for prefix in _OPTIONS for end in (letter, number)))
    for number, letter in enumerate(string.ascii_lowercase, 1)
]
_NO_VALUE = re.compile(r"(?i)|nan|null|n/a|#[a-z/0]+[!?]|#n/a")


@dataclass(frozen=True)
class Columns:
    """The names that the user gave, if any, for the question's and the gold's column."""

    question: str | None = None
    gold: str | None = None

    def is_question(self, title: str) -> bool:
        return column_key(title) in self._question_keys

    @property
    def _question_keys(self) -> tuple[str, ...]:
        return (column_key(self.question),) if self.question else QUESTION_KEYS

    def example(self, row: Row) -> Example:
        fields = self._fields(row)
        question = _take(fields, self._question_keys)
        if not isinstance(question, str) or not question:
            raise StorageError(
                f"{row.place}: no question in {row.fields!r:.120}. It must be text, under the "
                "name 'question' or the one passed as question= (--question-column)."
            )
        options = _options(fields, row.place)
        gold = _take(fields, (column_key(self.gold),) if self.gold else _GOLD)
        rationale = _take(fields, _RATIONALE)
        if gold is not None and _NO_VALUE.fullmatch(str(gold)):
            gold = None
        if self.gold and gold is None:
            raise StorageError(f"{row.place}: no gold answer under {self.gold!r}.")
        if isinstance(gold, str) and "\n#### " in gold:  # GSM8K's layout.
            rationale, _, gold = gold.rpartition("\n#### ")
        if context := _take(fields, _CONTEXT):
            parts = context if isinstance(context, list) else [context]
            question = "\n\n".join(map(str, [*parts, question]))
        if options:
            question = with_options(question, options)
            gold = None if gold is None else gold_letter(gold, options, row.place)
        whole = plain(row.fields) if isinstance(row.fields, dict) else {}
        return Example(
            question=question, gold=gold, rationale=str(rationale or "") or None, row=whole
        )

    def _fields(self, row: Row) -> dict[str, Any]:
        """A row's values by `column_key`. Of columns that share one, the user's choice wins."""
        named = row.fields if isinstance(row.fields, dict) else {"question": row.fields}
        titles: dict[str, list[str]] = {}
        for title in named:
            titles.setdefault(column_key(title), []).append(title)
        fields = {}
        for key, alike in titles.items():
            first, *others = [t for t in alike if t.strip() in (self.question, self.gold)] or alike
            fields[key] = _Clash(row.place, first, others[0]) if others else named[first]
        return fields


class _Clash:
    """Two columns under one key, which is an error only if that key is read."""

    def __init__(self, place: str, title: str, other: str) -> None:
        self.message = (
            f"{place}: cannot tell whether to read {title!r} or {other!r}. Rename one, or pass "
            "the right one as question= or gold= (--question-column, --gold-column)."
        )


def _take(fields: dict[str, Any], keys: tuple[str, ...]) -> Any:
    value = next((fields.pop(key) for key in keys if key in fields), None)
    if isinstance(value, _Clash):
        raise StorageError(value.message)
    if isinstance(value, float) and math.isnan(value):  # An empty cell, as pandas writes it.
        return None
    return value.strip() if isinstance(value, str) else value


def _options(fields: dict[str, Any], place: str) -> list[str]:
    """Options from a list, or from columns named A, B, C or Option 1, Option 2."""
    if listed := _take(fields, _OPTIONS):
        return listed_options(listed, place)
    names = [keys for keys in _OPTION_COLUMNS if fields.keys() & keys]
    if names[:2] != _OPTION_COLUMNS[:2]:
        return []
    columns = takewhile(names.__contains__, _OPTION_COLUMNS)
    cells = ["" if (cell := _take(fields, keys)) is None else str(cell) for keys in columns]
    options = list(takewhile(bool, cells))
    if any(cells[len(options) :]):
        letter = string.ascii_uppercase[len(options)]
        raise StorageError(f"{place}: option {letter} is empty, though a later one is not.")
    return options if len(options) > 1 else []


def listed_options(options: Any, place: str) -> list[str]:
    """The texts of options that one field holds, in the order of their letters."""
    if isinstance(options, str):
        with suppress(ValueError):
            options = json.loads(options)
    if isinstance(options, Mapping):
        options = _in_order(options)
    if not isinstance(options, list) or any(isinstance(o, dict | list) for o in options):
        raise StorageError(
            f"{place}: options must be a JSON list of texts, or columns named A, B, C, not "
            f"{options!r:.80}."
        )
    texts = [str(option).strip() for option in options]
    bare = [re.sub(rf"^\(?{chr(65 + i)}[).:]\s*", "", text) for i, text in enumerate(texts)]
    return bare if all(map(str.__ne__, bare, texts)) else texts


def _in_order(options: Mapping[str, Any]) -> Any:
    """From `{"A": "oak"}`, or from `{"label": ["A"], "text": ["oak"]}`."""
    texts = options.get("text", list(options.values()))
    labels = options.get("label") if "text" in options else list(options)
    if isinstance(texts, list) and isinstance(labels, list):
        letters = [str(label).upper() for label in labels]
        if sorted(letters) == list(string.ascii_uppercase[: len(texts)]):
            return [texts[letters.index(letter)] for letter in sorted(letters)]
    return texts


def gold_letter(gold: object, options: list[str], place: str) -> str:
    """The letter of the option that `gold` names, by its letter or by its text."""
    letters = list(string.ascii_uppercase[: len(options)])
    texts = [option.casefold() for option in options[: len(letters)]]
    text = str(gold).casefold()
    by_text = letters[texts.index(text)] if text in texts else None
    if (letter := text.strip("().").upper()) in letters:
        if by_text in (None, letter) or gold == letter:
            return letter
        raise StorageError(
            f"{place}: the gold {gold!r} is the letter of option {letter} and the text of option "
            f"{by_text}. Write the right option's letter as a capital."
        )
    if by_text and not (type(gold) is int and 0 <= gold <= len(options)):
        return by_text
    raise StorageError(
        f"{place}: the gold {gold!r:.80} is not clearly an option's letter or its text. An index "
        "could count from 0 or from 1, so write the letter."
    )
