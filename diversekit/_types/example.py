"""A question to fit or evaluate on."""

from typing import Any

from pydantic import Field

from .record import Record


class Example(Record):
    """A question and, if it is known, its right answer."""

    question: str = Field(min_length=1)
    """The whole prompt, including any answer options."""
    gold: Any = None
    """The right answer, usually as text: the answer format reads it as it reads a reply."""
    rationale: str | None = None
    """A worked solution, for few-shot demonstrations."""
