"""A question to fit or evaluate on."""

from typing import Any

from pydantic import Field, model_validator

from .._util.digest import digest
from .messages import Message, Prompt, as_messages, question_of, with_system
from .record import Record


class Example(Record):
    """A question and, if it is known, its right answer."""

    question: str = Field(default="", min_length=1, validate_default=True)
    """The whole prompt, including any answer options. For a chat, its last user message."""
    gold: Any = None
    """The right answer, usually as text: the answer format reads it as it reads a reply."""
    rationale: str | None = None
    """A worked solution, for few-shot demonstrations."""
    also_right: list[Any] = Field(default_factory=list)
    """Other answers that count as right, beside `gold`."""
    system: str | None = None
    """A system prompt to send with the question."""
    messages: list[Message] = Field(default_factory=list)
    """A whole chat, to send in place of the bare question."""
    row: dict[str, Any] = Field(default_factory=dict, repr=False)
    """Every column of the row that it was read from, for a grader and for flat results."""

    @model_validator(mode="before")
    @classmethod
    def _question_from_chat(cls, fields: Any) -> Any:
        if isinstance(fields, dict) and fields.get("messages"):
            return {"question": question_of(as_messages(fields["messages"]))} | fields
        return fields

    def __hash__(self) -> int:
        return hash(self.question)

    @property
    def prompt(self) -> Prompt:
        """What the model is sent: the question itself, unless there is a system prompt or chat."""
        prompt = self.messages or self.question
        return with_system(prompt, self.system) if self.system else prompt

    @property
    def golds(self) -> list[Any]:
        """Every right answer."""
        return [] if self.gold is None else [self.gold, *self.also_right]

    @property
    def key(self) -> str:
        """Names the prompt, whatever its place in the data and whatever its gold."""
        return digest(self.prompt)
