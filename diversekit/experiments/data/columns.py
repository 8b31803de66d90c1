"""Rows of a user's file to examples, whatever the columns are called."""

import json
import re
import string
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...errors import StorageError
from ...example import Example
from .examples import with_options
from .rows import Row

_QUESTION = ("question", "prompt", "problem", "instruction", "query", "input", "q", "text")
_GOLD = (
    *("gold", "goldanswer", "finalanswer", "correctanswer", "expectedanswer", "answerkey"),
    *("answer", "groundtruth", "expectedoutput", "expected", "target", "correct", "label"),
    "solution",
)
_RATIONALE = ("rationale", "solution", "explanation", "reasoning")
_CONTEXT = ("context", "passage", "body", "input")
_OPTIONS = ("choice", "option")
_NO_VALUE = re.compile(r"(?i)|nan|null|n/a|#[a-z/0]+[!?]|#n/a")


@dataclass(frozen=True)
class Columns:
    """The names that the user gave, if any, for the question's and the gold's column."""

    question: str | None = None
    gold: str | None = None

    def is_question(self, title: str) -> bool:
        return _key(title) in self._question_keys

    @property
    def _question_keys(self) -> tuple[str, ...]:
        return (_key(self.question),) if self.question else _QUESTION

    def example(self, row: Row) -> Example:
        named = row.fields if isinstance(row.fields, dict) else {"question": row.fields}
        fields = {_key(title): value for title, value in named.items()}
        question = _take(fields, self._question_keys)
        if not isinstance(question, str) or not question:
            raise StorageError(
                f"{row.place}: no question in {row.fields!r:.120}. It must be text, under the "
                "name 'question' or the one passed as question= (--question-column)."
            )
        gold = _take(fields, (_key(self.gold),) if self.gold else _GOLD)
        rationale = _take(fields, _RATIONALE)
        if gold is not None and _NO_VALUE.fullmatch(str(gold)):
            gold = None
        if self.gold and gold is None:
            raise StorageError(f"{row.place}: no gold answer under {self.gold!r}.")
        if isinstance(gold, str) and "\n#### " in gold:  # GSM8K's layout.
            rationale, _, gold = gold.rpartition("\n#### ")
        if context := _take(fields, _CONTEXT):
            question = f"{context}\n\n{question}"
        if options := _options(fields, row.place):
            question = with_options(question, options)
            gold = None if gold is None else _letter(str(gold), options, row.place)
        return Example(question=question, gold=gold, rationale=str(rationale or "") or None)


def _key(title: str) -> str:
    """A column's name without case, spacing, a note in brackets or a plural ending."""
    plain = re.sub(r"\(.*\)|[\W_]", "", unicodedata.normalize("NFKC", title).casefold())
    return plain.removesuffix("s")


def _take(fields: dict[str, Any], keys: tuple[str, ...]) -> Any:
    value = next((fields.pop(key) for key in keys if key in fields), None)
    return value.strip() if isinstance(value, str) else value


def _options(fields: dict[str, Any], place: str) -> list[str]:
    """Options from a list, or from columns named A, B, C and so on."""
    options = _take(fields, _OPTIONS)
    if not options:
        options = []
        for letter in string.ascii_lowercase:
            option = _take(fields, (letter, *(prefix + letter for prefix in _OPTIONS)))
            if option in (None, ""):
                break
            options.append(option)
        return list(map(str, options)) if len(options) > 1 else []
    if isinstance(options, str) and options.startswith('["'):
        options = json.loads(options)
    if isinstance(options, Mapping):
        options = options.get("text", list(options.values()))
    if not isinstance(options, list) or any(isinstance(o, dict | list) for o in options):
        raise StorageError(
            f"{place}: options must be a list of texts, or columns named A, B, C, not "
            f"{options!r:.80}."
        )
    texts = [str(option).strip() for option in options]
    bare = [re.sub(rf"^\(?{chr(65 + i)}[).:]\s*", "", text) for i, text in enumerate(texts)]
    return bare if all(map(str.__ne__, bare, texts)) else texts


def _letter(gold: str, options: list[str], place: str) -> str:
    letters = list(string.ascii_uppercase[: len(options)])
    texts = [option.casefold() for option in options]
    if (letter := gold.strip("().").upper()) in letters:
        return letter
    if gold.casefold() in texts[: len(letters)]:
        return letters[texts.index(gold.casefold())]
    raise StorageError(
        f"{place}: the gold {gold!r:.80} is neither an option's letter nor its text. An index "
        "could count from 0 or from 1, so write the letter."
    )
