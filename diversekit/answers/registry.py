"""The built-in formats by name, and as JSON."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from ..errors import ConfigError
from .choice import ChoiceAnswer
from .code import CodeAnswer
from .format import AnswerFormat
from .math import MathAnswer
from .number import NumberAnswer
from .schema import SchemaAnswer
from .text import TextAnswer
from .tool_call import ToolCallAnswer
from .yes_no import YesNoAnswer

FORMATS: dict[str, Callable[..., AnswerFormat]] = {
    "number": NumberAnswer,
    "choice": ChoiceAnswer,
    "yesno": YesNoAnswer,
    "text": TextAnswer,
    "math": MathAnswer,
    "code": CodeAnswer,
}
"""The formats that a name alone can stand for."""

_DESCRIBABLE = FORMATS | {"schema": SchemaAnswer, "tool_call": ToolCallAnswer}


def describe_format(expect: AnswerFormat) -> dict[str, Any] | None:
    """A built-in format as JSON, or `None` for one that holds a user's code or class."""
    name = next((name for name, kind in _DESCRIBABLE.items() if type(expect) is kind), None)
    if name is None or not dataclasses.is_dataclass(expect):
        return None
    if isinstance(expect, SchemaAnswer) and not isinstance(expect.schema, dict):
        return None
    return {"name": name, **to_jsonable_python(dataclasses.asdict(expect))}


def restore_format(description: Mapping[str, Any]) -> AnswerFormat:
    """The format that `describe_format` described."""
    try:
        settings = dict(description)
        return _DESCRIBABLE[settings.pop("name")](**settings)
    except (KeyError, TypeError, ValueError) as error:
        raise ConfigError(f"{description!r:.200} does not describe an answer format.") from error
