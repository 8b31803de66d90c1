"""A row of the user's data to an example, whatever its columns are called."""

import ast
import json
import re
import string
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, takewhile
from typing import Any, NamedTuple

from ..._types.example import Example
from ..._types.messages import Message, as_messages, question_of, rewrite_question, text_of
from ..._util.export import plain
from ..._util.rows import QUESTION_KEYS, Row, column_key, is_chat, named
from ...errors import ConfigError, StorageError
from .examples import shuffle_key, with_options
from .options import Options, listed_options

_QUESTION = (*QUESTION_KEYS, "message", "conversation")
_SYSTEM = ("system", "systemprompt", "systemmessage")
_GOLD = (
    *("gold", "goldanswer", "finalanswer", "correctanswer", "expectedanswer", "answerkey"),
    *("answer", "groundtruth", "expectedoutput", "expected", "target", "correct", "label"),
    *("solution", "a", "bestanswer", "ideal", "answerindex", "answeridx"),
)
_ALSO_RIGHT = re.compile(r"(?i)(correct|accepted|acceptable)[ _-]?answers|(answer[ _-]?)?aliases")
_WRONG = re.compile(r"(incorrectanswer|wronganswer|distractor)(\d*)")
_RATIONALE = ("rationale", "solution", "explanation", "reasoning")
_CONTEXT = ("context", "passage", "body", "input")
_OPTIONS = ("choice", "option", "ending", "answerchoice")
_NO_VALUE = re.compile(r"(?i)|nan|null|n/a|#[a-z/0]+[!?]|#n/a")
# A text, or the end of an object, with no comma after it; or the wrapping of a NumPy array.
_NUMPY = re.compile(
    r"""('(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|\})(\s++(?=['"{]))?|array(?=\()|,\s*dtype=[^)]*"""
)


class Entry(NamedTuple):
    """An example whose gold is still as the row wrote it, since the other rows help to read it."""

    row: Row
    example: Example
    options: Options | None

    def with_golds(self, golds: list[Any]) -> "Entry":
        update = {"gold": golds[0] if golds else None, "also_right": golds[1:]}
        return self._replace(example=self.example.model_copy(update=update))


@dataclass(frozen=True)
class Columns:
    """The names that the user gave, if any, for the question's and the gold's column."""

    question: str | None = None
    gold: str | None = None

    def is_question(self, title: str) -> bool:
        return column_key(title) in self._question_keys

    @property
    def _question_keys(self) -> tuple[str, ...]:
        return (column_key(self.question),) if self.question else _QUESTION

    def entry(self, row: Row) -> Entry:
        if isinstance(row.fields, Example):
            return Entry(row, row.fields, None)
        columns: dict[str, Any] = plain(named(row.fields, self.question or "question"))
        others = [t for t in columns if t != self.gold and _ALSO_RIGHT.fullmatch(t.strip())]
        also_right = [gold for title in others for gold in _several(columns[title])]
        fields = self._by_key({t: value for t, value in columns.items() if t not in others})
        question, messages, reply = _asked(_take(fields, self._question_keys), row)
        options = _options(fields)
        gold = _take(fields, (column_key(self.gold),) if self.gold else _GOLD)
        rationale = _take(fields, _RATIONALE)
        if gold is None or _NO_VALUE.fullmatch(str(gold)):
            if self.gold:
                raise StorageError(f"no gold answer under {self.gold!r}.")
            gold = also_right[0] if also_right else reply
        if isinstance(gold, str) and "\n#### " in gold:  # GSM8K's layout.
            rationale, _, gold = gold.rpartition("\n#### ")
        if context := _take(fields, _CONTEXT):
            parts = context if isinstance(context, list) else [context]
            question = "\n\n".join(map(str, [*parts, question]))
        if not (options or also_right or gold is None) and (wrong := _wrong_answers(fields)):
            right = str(gold)
            texts = sorted({right, *wrong}, key=lambda text: shuffle_key(text, question))
            options, gold = Options(texts), string.ascii_uppercase[texts.index(right)]
        if options:
            question = with_options(question, options.texts)
        if messages and question != question_of(messages):
            messages = rewrite_question(messages, lambda _: question)
        system = _take(fields, _SYSTEM)
        has_system = any(m["role"] == "system" and text_of(m).strip() == system for m in messages)
        example = Example(
            question=question,
            gold=gold,
            rationale=str(rationale or "") or None,
            also_right=[other for other in dict.fromkeys(also_right) if other != gold],
            system=system if system and isinstance(system, str) and not has_system else None,
            messages=messages,
            row=columns if isinstance(row.fields, dict) else {},
        )
        return Entry(row, example, options)

    def _by_key(self, columns: dict[str, Any]) -> dict[str, Any]:
        """A row's values by `column_key`. Of columns that share one, the user's choice wins."""
        titles: dict[str, list[str]] = {}
        for title in columns:
            titles.setdefault(column_key(title), []).append(title)
        fields = {}
        for key, alike in titles.items():
            first, *others = [t for t in alike if t.strip() in (self.question, self.gold)] or alike
            fields[key] = _Clash(first, others[0]) if others else columns[first]
        return fields


class _Clash(NamedTuple):
    """Two columns under one key, which is an error only if that key is read."""

    title: str
    other: str


def _take(fields: dict[str, Any], keys: tuple[str, ...]) -> Any:
    value = next((fields.pop(key) for key in keys if key in fields), None)
    if isinstance(value, _Clash):
        raise StorageError(
            f"cannot tell whether to read {value.title!r} or {value.other!r}. Rename one, or pass "
            "the right one as question= or gold= (--question-column, --gold-column)."
        )
    return value.strip() if isinstance(value, str) else value


def unpacked(cell: Any) -> Any:
    """The list or object in a text cell, as JSON, Python or NumPy writes it. Or else the cell."""
    if isinstance(cell, str) and cell.startswith(("[", "{")) and cell.endswith(("]", "}")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        if re.match(r"[\[{\s]+['\"]", cell):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                source = _NUMPY.sub(lambda found: (found[1] or "") + "," * bool(found[2]), cell)
                return plain(ast.literal_eval(source))
    return cell


def _asked(value: Any, row: Row) -> tuple[str, list[Message], str | None]:
    """The question; the chat that it ends, if any; and the reply that the chat had to it."""
    messages, reply = [], None
    if is_chat(chat := unpacked(value)):
        try:
            messages = as_messages(chat)
        except ConfigError as error:
            raise StorageError(str(error)) from None
        if messages[-1]["role"] == "assistant":
            reply = text_of(messages.pop()).strip() or None
        value = question_of(messages)
    if not isinstance(value, str) or not value.strip():
        raise StorageError(
            f"no question in {row.fields!r:.120}. It must be text or a chat, under the name "
            "'question' or the one passed as question= (--question-column)."
        )
    return value, messages, reply


def _several(cell: Any) -> list[str]:
    """The answers in a list, or in a text that parts them with semicolons."""
    listed = unpacked(cell)
    answers = listed if isinstance(listed, list) else str("" if cell is None else cell).split(";")
    return [text for answer in answers if (text := str(answer).strip())]


def _wrong_answers(fields: dict[str, Any]) -> list[str]:
    """From a list of wrong answers, or from numbered columns of them."""
    wrong = []
    for found in filter(None, map(_WRONG.fullmatch, list(fields))):
        cell = _take(fields, (found[0],))
        if found[2]:
            wrong.append(cell)
        elif isinstance(listed := unpacked(cell), list):
            wrong += listed
    texts = [text for answer in wrong if answer is not None and (text := str(answer).strip())]
    return texts[: len(string.ascii_uppercase) - 1]


def _options(fields: dict[str, Any]) -> Options | None:
    """From a list, or from columns named A, B, C or Option 1, Option 2, which may start at 0."""
    if (listed := unpacked(_take(fields, _OPTIONS))) and (options := listed_options(listed)).texts:
        return options
    first = 0 if any(f"{prefix}0" in fields for prefix in _OPTIONS) else 1
    names = (
        (letter, f"answer{letter}", *(f"{p}{end}" for p in _OPTIONS for end in (letter, number)))
        for letter, number in zip(string.ascii_lowercase, count(first))
    )
    columns = list(takewhile(lambda keys: fields.keys() & keys, names))
    if len(columns) < 2:
        return None
    cells = ["" if (cell := _take(fields, keys)) is None else str(cell) for keys in columns]
    texts = list(takewhile(bool, cells))
    if any(cells[len(texts) :]):
        letter = string.ascii_uppercase[len(texts)]
        raise StorageError(f"option {letter} is empty, though a later one is not.")
    return Options(texts) if len(texts) > 1 else None
