"""A multiple-choice question's options, and which of them its gold names."""

import re
import string
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

from ...errors import StorageError

GoldAs: TypeAlias = Literal["text", "index0", "index1"]
"""How a number names an option: by its text, or by its place counted from 0 or from 1."""

_LETTERS = string.ascii_uppercase
_MEANINGS = {"text": "an option's text", "index0": "an index from 0", "index1": "an index from 1"}


class Options(NamedTuple):
    texts: list[str]
    labels: Sequence[str] = ()
    """What the data calls each of them, if not by a letter."""

    def letter(self, gold: Any, gold_as: GoldAs) -> str:
        """The letter of the option that `gold` names."""
        if not self.needs_a_reading(gold):
            return self._named(gold)
        if letter := self.numbered(gold, gold_as):
            return letter
        raise StorageError(
            f"the gold {gold!r} is not {_MEANINGS[gold_as]}, for {len(self.texts)} options."
        )

    def needs_a_reading(self, gold: Any) -> bool:
        """Whether a gold is a whole number, and no label says which option has that number."""
        return bool(re.fullmatch(r"\d{1,9}", text := _text(gold))) and text not in self.labels

    def numbered(self, gold: Any, gold_as: GoldAs) -> str | None:
        if gold_as == "text":
            return self._among(self.texts, gold)
        at = int(_text(gold)) - (gold_as == "index1")
        return _LETTERS[at] if 0 <= at < len(self.texts) else None

    def _named(self, gold: Any) -> str:
        by_text, letter = self._among(self.texts, gold), str(gold).strip("().").upper()
        if labelled := self._among(self.labels, gold):
            return labelled
        if letter in [*_LETTERS[: len(self.texts)]]:
            if by_text in (None, letter) or gold == letter:
                return letter
            raise StorageError(
                f"the gold {gold!r} is the letter of option {letter} and the text of option "
                f"{by_text}. Write the right option's letter as a capital."
            )
        if by_text is None:
            raise StorageError(f"the gold {gold!r:.80} is not one option's letter or its text.")
        return by_text

    @staticmethod
    def _among(names: Sequence[str], gold: Any) -> str | None:
        wanted = (str(gold).casefold(), _text(gold).casefold())
        return next((_LETTERS[i] for i, n in enumerate(names) if n.casefold() in wanted), None)


def _text(gold: Any) -> str:
    """pandas writes 2 as 2.0 in a column that has an empty cell."""
    return re.sub(r"\A(\d+)\.0\Z", r"\1", str(gold))


def listed_options(options: Any) -> Options:
    """From a list of texts or of labelled texts, `{"A": "oak"}`, or lists of labels and texts."""
    texts, labels = options, None
    if isinstance(options, Mapping) and "text" in options:
        texts, labels = options["text"], options.get("label")
    elif isinstance(options, Mapping):
        texts, labels = list(options.values()), list(options)
    elif isinstance(options, list) and all(isinstance(o, dict) and "text" in o for o in options):
        texts, labels = [o["text"] for o in options], [o.get("label") for o in options]
    if not isinstance(texts, list) or any(isinstance(text, dict | list) for text in texts):
        raise StorageError(
            f"options must be a list of texts, or columns named A, B, C, not {options!r:.80}."
        )
    if len(texts) > len(_LETTERS):
        raise StorageError(f"{len(texts)} options are more than there are letters for.")
    texts = [str(text).strip() for text in texts]
    labels = [str(x).upper() for x in labels] if isinstance(labels, list) else []
    if sorted(labels) == [*_LETTERS[: len(texts)]]:
        texts, labels = [texts[labels.index(letter)] for letter in sorted(labels)], []
    bare = [re.sub(rf"^\(?{_LETTERS[i]}[).:]\s*", "", text) for i, text in enumerate(texts)]
    return Options(bare if all(map(str.__ne__, bare, texts)) else texts, labels[: len(texts)])


def reading_of(golds: Iterable[tuple[str, Options, Any]]) -> GoldAs:
    """The one reading that fits the most golds that are numbers, each given with its place."""
    numbers = [(at, options, gold) for at, options, gold in golds if options.needs_a_reading(gold)]
    readings: tuple[GoldAs, ...] = get_args(GoldAs)
    letters = {r: [options.numbered(gold, r) for _, options, gold in numbers] for r in readings}
    misses = {reading: found.count(None) for reading, found in letters.items()}
    best = [reading for reading in readings if misses[reading] == min(misses.values())]
    for row, (place, _, gold) in enumerate(numbers):
        if len({letters[reading][row] for reading in best}) > 1:
            raise StorageError(
                f"{place}: the gold {gold!r} could be {' or '.join(_MEANINGS[r] for r in best)}. "
                f"Say which with gold_as= (--gold-as): {' or '.join(best)}. Or write the letter."
            )
    return best[0]
