"""What final answer a reply gives, and which answers are the same."""

from .choice import ChoiceAnswer
from .code import CodeAnswer
from .format import AnswerFormat
from .math import MathAnswer
from .number import NumberAnswer
from .schema import SchemaAnswer
from .tally import Group, Tally
from .text import TextAnswer
from .tool_call import ToolCallAnswer
from .yes_no import YesNoAnswer

__all__ = [
    "AnswerFormat",
    "ChoiceAnswer",
    "CodeAnswer",
    "Group",
    "MathAnswer",
    "NumberAnswer",
    "SchemaAnswer",
    "Tally",
    "TextAnswer",
    "ToolCallAnswer",
    "YesNoAnswer",
]
