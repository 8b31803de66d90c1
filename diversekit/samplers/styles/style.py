"""The interface of a style."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ..._types.candidate import Candidate, Failure
from ..._types.messages import Message, question_of
from ...llm.transport import schema_format

Item: TypeAlias = str | Candidate | Failure
"""A response in a reply, or the failure for a part that cannot be read for sure."""


@dataclass(frozen=True)
class Ask:
    """What a prompt has to say."""

    messages: list[Message]
    """The user's prompt."""
    count: int | None = 1
    """How many responses the reply should hold; `None` lets the model decide."""
    seen: Sequence[str] = ()
    """Recent responses that the new ones should differ from."""
    instruction: str | None = None
    """The answer format's instruction."""
    json_schema: dict[str, Any] | None = None
    """The schema that each response must follow."""
    tools: bool = False
    """Whether the model is offered tools, so that `seen` may hold calls, as `name({...})`."""

    @property
    def question(self) -> str:
        """The text of the last user message."""
        return question_of(self.messages)


class Style(ABC):
    """Words a prompt and reads its replies."""

    keep_repeats: bool = False
    """Whether enumeration and iteration keep word-for-word repeats."""

    shows_all_seen: bool = False
    """Whether its prompt holds every earlier response in full, and not only the latest ones."""

    @abstractmethod
    def render(self, ask: Ask) -> list[Message]:
        """The messages to send."""

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[Item]:
        """The responses in a reply. By default, the reply is one response.

        Unless `complete`, the reply is still being written or was cut off: leave out whatever
        could yet grow, so that the result for a longer reply starts with this one.
        """
        return [reply.strip("\n").rstrip()] if complete and reply.strip() else []

    def params(self, ask: Ask) -> dict[str, Any]:
        """Generation parameters that the prompt needs."""
        return {"response_format": schema_format(ask.json_schema)} if ask.json_schema else {}

    def under_schema(self, ask: Ask) -> "Style":
        """The style that a list uses in its place on a route that enforces JSON schemas."""
        return self
