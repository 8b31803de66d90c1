"""A list of examples that knows its name and its kind of answer, and can be split."""

import hashlib
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Literal, TypeAlias

from ... import answers
from ...answers import AnswerFormat
from ...errors import ConfigError, check_count
from ...example import Example

Kind: TypeAlias = Literal["number", "choice", "yes_no", "text"]

_GOLD_PATTERNS: dict[Kind, str] = {
    "number": r"[-+−]?[$€£]?(\d{1,3}(,\d{3})+|\d*)\.?\d+(/\d+|[eE][-+]?\d+)?%?\.?|\d{1,3}(,\d{3})+",
    "yes_no": r"(?i)(yes|no|true|false)\.?",
    "choice": r"\(?[A-Ja-j][).]?",
}


class Examples(list[Example]):
    """What `load_examples` returns: a list of `Example`.

    Attributes:
        name: The benchmark's or the file's name.
        kind: The kind of answer that the golds hold, or `None` without golds.
    """

    def __init__(
        self, examples: Iterable[Example] = (), *, name: str = "", kind: Kind | None = None
    ) -> None:
        super().__init__(examples)
        self.name = name
        self.kind = kind or common_kind([example.gold for example in self])

    @property
    def expect(self) -> AnswerFormat | None:
        """The answer format that suits the golds."""
        formats: dict[Kind, type[AnswerFormat]] = {
            "number": answers.NumberAnswer,
            "choice": answers.ChoiceAnswer,
            "yes_no": answers.YesNoAnswer,
            "text": answers.TextAnswer,
        }
        return formats[self.kind]() if self.kind else None

    def sample(self, count: int, *, seed: int = 0) -> "Examples":
        """At most `count` examples at random, in their order. A larger sample holds a smaller."""
        check_count("The number of questions", count)
        ranked = sorted(range(len(self)), key=lambda i: shuffle_key(self[i].question, seed))
        return self._like(self[i] for i in sorted(ranked[:count]))

    def split(self, *, share: float = 0.3, seed: int = 0) -> tuple["Examples", "Examples"]:
        """A training part with `share` of the questions, and a test part with the rest.

        Every copy of a repeated question falls on the same side.
        """
        questions = {identity(example) for example in self}
        count = round(share * len(questions))
        if not 0 < count < len(questions):
            raise ConfigError(
                f"Cannot set {share:.0%} of {len(questions)} different questions aside for "
                "training: one of the parts would be empty."
            )
        training = set(sorted(questions, key=lambda q: shuffle_key(q, f"split {seed}"))[:count])
        return (
            self._like(example for example in self if identity(example) in training),
            self._like(example for example in self if identity(example) not in training),
        )

    def _like(self, examples: Iterable[Example]) -> "Examples":
        return Examples(examples, name=self.name, kind=self.kind)


def identity(example: Example) -> str:
    """What two copies of one question share."""
    return "".join(example.question.casefold().split())


def shuffle_key(text: str, seed: object) -> bytes:
    """Sorting by this shuffles alike on every machine and Python version."""
    return hashlib.sha256(ascii((seed, text)).encode()).digest()


def kind_of(gold: object) -> Kind:
    text = str(gold).strip()
    return next((k for k, form in _GOLD_PATTERNS.items() if re.fullmatch(form, text)), "text")


def common_kind(golds: Sequence[object]) -> Kind | None:
    """The kind of nearly all the golds, so that one mistyped gold does not change it."""
    kinds = Counter(kind_of(gold) for gold in golds if gold is not None)
    if not kinds:
        return None
    kind, count = kinds.most_common(1)[0]
    return kind if count >= 0.75 * kinds.total() else "text"


def with_options(question: str, options: Sequence[str]) -> str:
    """A multiple-choice question with its options lettered, one a line."""
    lines = (f"({letter}) {o}" for letter, o in zip(string.ascii_uppercase, options, strict=False))
    return "\n".join([question.strip(), "Answer Choices:", *lines])
