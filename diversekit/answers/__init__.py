"""What final answer a reply gives, and which answers are the same."""

from .format import AnswerFormat

__all__ = ["AnswerFormat"]
