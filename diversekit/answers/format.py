"""The interface of an answer format."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, TypeAlias

from ..candidate import Reply
from ..concurrency import call_user
from ..errors import ConfigError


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

    def same(self, reference: Any, other: Any) -> bool:
        """Whether `other` is the same answer as `reference`."""
        return bool(reference == other)

    async def read(self, reply: Reply, question: str = "") -> Any:
        """`extract` for a whole reply, without blocking the event loop."""
        if self.slow:
            return await call_user(self.extract, reply.text, question)
        return self.extract(reply.text, question)


AnswerFormatLike: TypeAlias = AnswerFormat | Callable[[str], Any]
"""An answer format, or a function, sync or async, from a reply's text to its answer."""


def as_format(expect: AnswerFormatLike) -> AnswerFormat:
    """Accept an answer format in any of its forms."""
    if isinstance(expect, AnswerFormat):
        return expect
    raise ConfigError(f"expect must be an answer format or a function, not {expect!r}.")
