"""Grading an answer against an example."""

from typing import Any

from .._types.example import Example
from .format import AnswerFormat


async def is_right(answer: Any, example: Example, expect: AnswerFormat) -> bool:
    """Whether an extracted answer is one of the example's golds."""
    for gold in example.golds:
        if await expect.is_correct(answer, gold, example.question):
            return True
    return False
