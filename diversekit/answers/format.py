"""The interface of an answer format, and users' functions and objects in that role."""

import inspect
import logging
import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Protocol, TypeAlias

from pydantic import BaseModel

from .._types.candidate import Reply
from .._util.concurrency import call_user
from .._util.sync import run_sync
from ..errors import ConfigError, DiversekitError

logger = logging.getLogger("diversekit")

_LONG = 10_000
"""Characters past which even a fast format would hold up the event loop."""


class AnswerFormat(ABC):
    """Reads the final answer from a reply. A subclass needs only `extract`."""

    instruction: str | None = None
    """A sentence that samplers add to the question, asking for an answer in this form."""
    json_schema: dict[str, Any] | None = None
    """A schema that replies must follow. Samplers send it, and replace replies that break it."""
    slow: ClassVar[bool] = False
    """Whether `extract` and `same` can take milliseconds, and so must run off the event loop."""

    @abstractmethod
    def extract(self, reply: str, question: str = "") -> Any:
        """The final answer that `reply` gives, or `None` if it is unreadable."""

    def key(self, answer: Any) -> Any:
        """What equal answers have in common. Hashable keys are grouped in linear time."""
        return answer

    def same(self, reference: Any, other: Any) -> bool:
        """Whether `other` is the same answer as `reference`: by default, their keys are equal."""
        return bool(self.key(reference) == self.key(other))

    async def read(self, reply: Reply, question: str = "") -> Any:
        """`extract` for a whole reply, without blocking the event loop."""
        if self.slow or len(reply.text) + len(question) > _LONG:
            return await call_user(self.extract, reply.text, question)
        return self.extract(reply.text, question)

    async def read_or_abstain(self, reply: Reply, question: str = "") -> Any:
        """`read`, except that a reader which raises on one reply loses none: it is logged."""
        try:
            return await self.read(reply, question)
        except DiversekitError:
            raise
        except Exception:
            logger.warning("%r failed on a reply, which abstains", self, exc_info=True)
            return None

    async def read_gold(self, gold: Any, question: str = "") -> Any:
        """A known right answer, such as `Example.gold`, in the form that `extract` gives.

        Text is read as a reply is. Returns `None` if `gold` is missing or unreadable.
        """
        if gold is None:
            return None
        answer = await self.read(Reply(text=self.gold_text(gold)), question)
        return None if await self._is_placeholder(answer, gold, question) else answer

    async def _is_placeholder(self, answer: Any, gold: Any, question: str) -> bool:
        """Whether a gold was read as "N/A" or the like, which any unreadable reply would match."""
        said, written = str(answer).casefold(), str(gold).casefold().strip()
        # A reader's default, such as "no", may be what the gold really says.
        if answer is None or said in (written, *re.findall(r"[\w-]+", written)):
            return False
        if said in ("false", "0", "0.0") and written in ("no", "false", "0", "0.0"):
            return False
        try:
            return bool(answer == await self.read(Reply(text="…"), question))
        except DiversekitError:
            raise
        except Exception:  # A reader that raises on a reply with no answer has no placeholder.
            return False

    def gold_text(self, gold: Any) -> str:
        """A reply that gives `gold` as its answer."""
        return str(gold)

    async def is_correct(self, answer: Any, gold: Any, question: str = "") -> bool:
        """Whether an extracted `answer` is the `gold` one. An abstention never is."""
        reference = None if answer is None else await self.read_gold(gold, question)
        if reference is None:
            return False
        if self.slow:
            return bool(await call_user(self.same, reference, answer))
        return self.same(reference, answer)


class _Reader(Protocol):
    @property
    def extract(self) -> Callable[..., Any]: ...


AnswerFormatLike: TypeAlias = AnswerFormat | _Reader | Callable[..., Any]
"""An answer format, an object with `extract`, or a function, sync or async, of a reply's text."""


def as_format(expect: AnswerFormatLike) -> AnswerFormat:
    """Accept an answer format in any of its forms."""
    if isinstance(expect, AnswerFormat):
        return expect
    if isinstance(expect, type) and issubclass(expect, BaseModel):
        raise ConfigError(f"expect needs a format: write SchemaAnswer({expect.__name__}).")
    if hasattr(expect, "extract"):
        if isinstance(expect, type):
            raise ConfigError(f"expect needs an instance: write {expect.__name__}().")
        return _ComparingObjectAnswer(expect) if hasattr(expect, "same") else _ObjectAnswer(expect)
    if callable(expect):
        return _FunctionAnswer(expect)
    raise ConfigError(
        f"expect must be a format such as NumberAnswer(), or a function, not {expect!r:.80}."
    )


class _FunctionAnswer(AnswerFormat):
    """Reads with a function, sync or async, of the text or of the text and the question."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self._arity = _arity(function)

    def __repr__(self) -> str:
        return f"as_format({getattr(self.function, '__qualname__', self.function)})"

    def extract(self, reply: str, question: str = "") -> Any:
        answer = self.function(*(reply, question)[: self._arity])
        return run_sync(answer) if inspect.iscoroutine(answer) else answer

    async def read(self, reply: Reply, question: str = "") -> Any:
        return await call_user(self.function, *(reply.text, question)[: self._arity])

    async def read_gold(self, gold: Any, question: str = "") -> Any:
        # A function written for whole replies may not read a bare answer.
        if not isinstance(gold, str):
            return gold
        try:
            answer = await super().read_gold(gold, question)
        except (AttributeError, LookupError, TypeError, ValueError):
            return gold
        return gold if answer is None else answer

    async def is_correct(self, answer: Any, gold: Any, question: str = "") -> bool:
        if answer is not None and gold is not None and str(answer) == str(gold):
            return True
        return await super().is_correct(answer, gold, question)


class _ObjectAnswer(_FunctionAnswer):
    """Reads with an object that has `extract`, and perhaps `instruction` and `json_schema`."""

    def __init__(self, reader: Any) -> None:
        super().__init__(reader.extract)
        self.reader = reader
        self.instruction = getattr(reader, "instruction", None)
        self.json_schema = getattr(reader, "json_schema", None)


class _ComparingObjectAnswer(_ObjectAnswer):
    """The same, for an object with its own `same`, which may take any time."""

    slow = True

    def same(self, reference: Any, other: Any) -> bool:
        verdict = self.reader.same(reference, other)
        return bool(run_sync(verdict) if inspect.iscoroutine(verdict) else verdict)


def _arity(function: Callable[..., Any]) -> int:
    """2 if the function wants the question. An optional second parameter must be named so."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # Built-ins such as `int` have no signature.
        return 1
    for arity in (2, 1) if list(signature.parameters)[1:2] == ["question"] else (1, 2):
        try:
            signature.bind(*[""] * arity)
        except TypeError:
            continue
        return arity
    raise ConfigError(f"expect must take (text) or (text, question), not {signature}.")
