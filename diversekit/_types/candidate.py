"""What a model said, and what a sampler made of it."""

from collections.abc import Iterable
from typing import Any

from pydantic import Field

from ..errors import DiversekitError, Scope
from .messages import Message
from .record import Record


class Reply(Record):
    """One choice that a model returned."""

    text: str = ""
    """The response, without any thinking."""
    reasoning: str | None = None
    """The model's thinking, if it showed any."""
    tool_calls: list[dict[str, Any]] = Field(default_factory=list)
    """Tool calls in OpenAI's format."""
    logprobs: list[float] | None = None
    """The log-probability of each generated token, if the call asked for `logprobs`."""
    finish_reason: str = "stop"
    model: str | None = None
    provider_fields: dict[str, Any] = Field(default_factory=dict)
    """What the provider needs back in the next turn, such as signed thinking blocks."""

    @property
    def complete(self) -> bool:
        """Whether the model ended the reply itself, rather than a limit, filter or fault."""
        return self.finish_reason in ("stop", "tool_calls", "function_call")

    @property
    def message(self) -> Message:
        """The reply as an assistant message, ready to append to a conversation."""
        message: Message = {"role": "assistant", "content": self.text, **self.provider_fields}
        if self.tool_calls:
            message |= {"content": self.text or None, "tool_calls": self.tool_calls}
        return message


class Candidate(Reply):
    """One response in a set."""

    answer: Any = None
    """The final answer as the sampler's `expect` read it; `None` without one, or if unreadable."""
    slot: int = 0
    """Its place in draw order, which does not depend on the order in which replies arrive."""
    meta: dict[str, Any] = Field(default_factory=dict)
    """What its sampler noted: `trigger`, `cluster`, `direction`, `probability` and the like."""


def as_candidates(items: Iterable[Candidate | str]) -> list[Candidate]:
    return [Candidate(text=item) if isinstance(item, str) else item for item in items]


class Failure(Record):
    """Why one requested candidate is missing."""

    cause: str
    """An error's name, or `cut_off`, `filtered`, `refused`, `empty`, `unreadable`, `repeat`,
    `rejected` or `short`."""
    message: str
    text: str = ""
    """Whatever the model wrote, such as the start of a reply that was cut off."""
    scope: Scope = "draw"
    """What it ends: this `draw`, this `prompt`, this `model`, or the whole `job`."""

    _error: Exception | None = None

    @classmethod
    def from_error(cls, error: Exception) -> "Failure":
        """The failure that an exception stands for. One that is not ours ends only its draw."""
        scope = error.scope if isinstance(error, DiversekitError) else "draw"
        failure = cls(cause=type(error).__name__, message=str(error), scope=scope)
        failure._error = error
        return failure

    @property
    def error(self) -> Exception | None:
        """The exception behind it, if there was one. It is not stored in files."""
        return self._error

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Failure) and vars(self) == vars(other)
