"""The user's rows to examples, with the checks that need all the rows."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

from ..._util.rows import Row
from ...answers import ChoiceAnswer, MathAnswer, NumberAnswer, TextAnswer, YesNoAnswer
from ...answers.format import AnswerFormatLike
from ...errors import StorageError
from .columns import Columns, Entry, unpacked
from .examples import common_kind, kind_of
from .options import GoldAs, reading_of

T = TypeVar("T", Row, Entry)

_OF_ONE_VALUE = (NumberAnswer, TextAnswer, MathAnswer, ChoiceAnswer, YesNoAnswer)
_COMMA_NUMBER = re.compile(r"-?(\d{1,3}([.\s]\d{3})+|\d+)(,\d+)?")
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,(\d{1,2}|\d{4,})")
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


@dataclass(frozen=True)
class Interpreter:
    """A fault of one row goes to `on_bad`. A doubt about the whole file is always raised."""

    columns: Columns
    expect: AnswerFormatLike | None
    gold_as: GoldAs | None
    on_bad: Callable[[StorageError], None]

    def entries(self, rows: Iterable[Row]) -> list[Entry]:
        entries = self._each(rows, self.columns.entry)
        entries[-1:] = self._each(entries[-1:], _unless_a_total)
        entries = self._with_every_gold(entries)
        if any(entry.example.golds for entry in entries):
            entries = self._each(entries, _with_a_gold)
        entries = self._with_letters(entries)
        if isinstance(self.expect, NumberAnswer | None):
            entries = self._with_decimal_points(entries)
        kind = None if self.expect else common_kind(entry.example for entry in entries)
        if kind in (None, "text", "math"):
            return entries
        return self._each(entries, lambda entry: _of_kind(entry, kind))

    def _each(self, items: Iterable[T], step: Callable[[T], Entry]) -> list[Entry]:
        kept = []
        for item in items:
            try:
                kept.append(step(item))
            except (StorageError, UnicodeError) as error:
                place = item.place if isinstance(item, Row) else item.row.place
                self.on_bad(StorageError(f"{place}: {error}"))
        return kept

    def _with_every_gold(self, entries: list[Entry]) -> list[Entry]:
        """A list of texts, or an answer with its aliases, gives answers that are all right."""
        if not (self.expect is None or isinstance(self.expect, _OF_ONE_VALUE)):
            return entries
        # A table's cell is taken for such a list only if all are, since [2, 5] may be an answer.
        cells = [e.example.gold for e in entries if e.row.separator is not None and e.example.golds]
        packed = bool(cells) and all(_are_texts(_listed(unpacked(cell))) for cell in cells)

        def spread(entry: Entry) -> Entry:
            gold = unpacked(entry.example.gold) if packed else entry.example.gold
            if not isinstance(gold, list | dict):
                return entry
            golds = _listed(gold)
            if _are_texts(golds) or (golds and (len(golds) == 1 or self.expect == NumberAnswer())):
                return entry.with_golds([*dict.fromkeys([*golds, *entry.example.also_right])])
            if self.expect:
                return entry
            raise StorageError(
                f"the gold {gold!r:.80} is not one answer, nor a list of texts that are each "
                "right. Give one, or say how answers are read with expect=."
            )

        return self._each(entries, spread)

    def _with_letters(self, entries: list[Entry]) -> list[Entry]:
        gold_as = self.gold_as or reading_of(
            (entry.row.place, entry.options, gold)
            for entry in entries
            if entry.options
            for gold in entry.example.golds
        )

        def lettered(entry: Entry) -> Entry:
            if not entry.options:
                return entry
            letters = {entry.options.letter(gold, gold_as) for gold in entry.example.golds}
            if len(letters) > 1:
                raise StorageError("the gold names several options, and a reply gives only one.")
            return entry.with_golds([*letters])

        return self._each(entries, lettered)

    def _with_decimal_points(self, entries: list[Entry]) -> list[Entry]:
        """Spreadsheets separate cells with semicolons where numbers are written 1.234,5."""
        golds = [(entry.row.place, str(entry.example.gold)) for entry in entries]
        commas = [(place, gold) for place, gold in golds if _DECIMAL_COMMA.fullmatch(gold)]
        numbers = [(place, gold) for place, gold in golds if _COMMA_NUMBER.fullmatch(gold)]
        numeric = [gold for _, gold in golds if re.fullmatch(r"[-\d.,\s]+", gold)]
        if len(numeric) < 0.75 * len(golds) or not golds:
            return entries
        if len(numbers) < len(numeric) or not (
            entries[0].row.separator == ";" or (commas and self.expect)
        ):
            if commas and not self.expect:
                raise StorageError(
                    "{}: the gold {} could be a decimal or a list. Say which with expect= "
                    "(--expect number or --expect text).".format(*commas[0])
                )
            return entries
        marked = [(place, gold) for place, gold in numbers if re.search("[.,]", gold)]
        if marked and all(_AMBIGUOUS_NUMBER.fullmatch(gold) for _, gold in marked):
            raise StorageError(
                "{}: the mark in {} could set off thousands or decimals. Write thousands without "
                "a mark, or add a zero to the decimals.".format(*marked[0])
            )
        return [entry.with_golds([*map(_pointed, entry.example.golds)]) for entry in entries]


def _listed(gold: Any) -> list[Any]:
    """The plain values in a list, in TriviaQA's kind of object or in SQuAD's."""
    match gold:
        case {"value": first, "aliases": list(aliases)}:
            return _listed([first, *aliases])
        case {"text": list(golds)} | list(golds):
            return [] if any(isinstance(each, list | dict) for each in golds) else golds
    return []


def _are_texts(golds: list[Any]) -> bool:
    return bool(golds) and all(isinstance(gold, str) for gold in golds)


def _pointed(gold: Any) -> Any:
    if _COMMA_NUMBER.fullmatch(str(gold)):
        return re.sub(r"[.\s]", "", str(gold)).replace(",", ".")
    return gold


def _unless_a_total(entry: Entry) -> Entry:
    in_table = entry.row.separator is not None
    if in_table and re.fullmatch(r"(?i)(grand )?total:?|sum", entry.example.question):
        raise StorageError("this is a total, not a question. Delete the row.")
    return entry


def _with_a_gold(entry: Entry) -> Entry:
    if not entry.example.golds:
        raise StorageError("no gold answer, though other rows have one.")
    return entry


def _of_kind(entry: Entry, kind: str) -> Entry:
    if kind_of(gold := entry.example.gold) != kind:
        raise StorageError(
            f"the gold {gold!r:.80} is not of the kind {kind!r}, as the others are. Correct it, "
            "or say how answers are read with expect= (--expect)."
        )
    return entry
