"""A list of examples that knows its name and its kind of answer, and can be split."""

import hashlib
import re
import string
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from ..._types.example import Example
from ...answers.format import AnswerFormatLike, as_format
from ...answers.registry import FORMATS
from ...ddprompt.fit.fitting import identity
from ...errors import ConfigError, MissingExtraError, check_count

_GOLD_PATTERNS = {
    "number": r"[-+−]?[$€£]?((\d{1,3}(,\d{3})+|\d+)(\.\d+)?|\.\d+)(/\d+|[eE][-+]?\d+)?%?\.?",
    "yesno": r"(?i)(yes|no|true|false)\.?",
    "choice": r"\(?[A-Ja-j][).]?",
    "math": r"(?s).*(\\([dt]?frac|sqrt|pi|infty|text|left|begin|boxed|cdot|times|pm|cup|l[eo]g?)"
    r"(?![a-z])|[\w)}]\^[-\w{(\\]|sqrt\(|√|\dπ).*",
}


class Examples(list[Example]):
    """What `load_examples` returns: a list of `Example`.

    Attributes:
        name: The benchmark's or the file's name.
        expect: The answer format that suits the golds, or `None` without golds.
        places: The file and line of each question, for error messages.
        skipped: Where each row that `skip_bad` left out was, and what was wrong with it.
    """

    def __init__(
        self,
        examples: Iterable[Example] = (),
        *,
        name: str = "questions",
        expect: AnswerFormatLike | None = None,
        places: Mapping[str, str] | None = None,
        skipped: Sequence[str] = (),
    ) -> None:
        super().__init__(examples)
        self.name = name
        if expect is None and (kind := common_kind(self)):
            try:
                expect = FORMATS[kind]()
            except MissingExtraError as error:
                raise MissingExtraError(
                    f"The golds are formulas. {error}. Or compare them as text, with "
                    "expect=TextAnswer() (--expect text)."
                ) from error
        self.expect = None if expect is None else as_format(expect)
        self.places = places or {}
        self.skipped = list(skipped)

    def sample(self, count: int, *, seed: int = 0) -> "Examples":
        """At most `count` examples at random, in their order. A larger sample holds a smaller."""
        check_count("The number of questions", count)
        ranked = sorted(range(len(self)), key=lambda i: shuffle_key(self[i].prompt, seed))
        return self.like(self[i] for i in sorted(ranked[:count]))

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
            self.like(example for example in self if identity(example) in training),
            self.like(example for example in self if identity(example) not in training),
        )

    def with_system(self, system: str | None) -> "Examples":
        """The same questions under this system message, if one is given, in place of their own."""
        return self.like(e.model_copy(update={"system": system}) for e in self) if system else self

    def fingerprint(self) -> dict[str, object]:
        """Changes whenever an example does."""
        contents = hashlib.sha256()
        for example in self:
            parts = (example.prompt, example.gold, example.rationale, *example.also_right)
            contents.update(ascii(parts).encode())
        return {"count": len(self), "sha256": contents.hexdigest()}

    def like(
        self, examples: Iterable[Example], expect: AnswerFormatLike | None = None
    ) -> "Examples":
        """Other examples under the same name and, unless one is given, answer format."""
        expect = expect or self.expect
        return Examples(
            examples, name=self.name, expect=expect, places=self.places, skipped=self.skipped
        )


def shuffle_key(text: object, seed: object) -> bytes:
    """Sorting by this shuffles alike on every machine and Python version."""
    return hashlib.sha256(ascii((seed, text)).encode()).digest()


def kind_of(gold: object) -> str:
    """The name of the answer format that a gold looks made for."""
    text = str(gold).strip()
    return next((k for k, form in _GOLD_PATTERNS.items() if re.fullmatch(form, text)), "text")


def common_kind(examples: Iterable[Example]) -> str | None:
    """The kind of nearly all the golds, so that one mistyped gold does not change it."""
    kinds = Counter(kind_of(e.gold) for e in examples if e.gold is not None)
    if not kinds:
        return None
    # Where some answers are formulas, others are numbers, and the rest such as "(1, 2)" or "x+1".
    if kinds["math"] and kinds["math"] + kinds["number"] >= 0.5 * kinds.total():
        return "math"
    kind, count = kinds.most_common(1)[0]
    return kind if count >= 0.75 * kinds.total() else "text"


def with_options(question: str, options: Sequence[str]) -> str:
    """A multiple-choice question with its options lettered, one a line."""
    lines = (f"({letter}) {o}" for letter, o in zip(string.ascii_uppercase, options, strict=False))
    return "\n".join([question.strip(), "Answer Choices:", *lines])
