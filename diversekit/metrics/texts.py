"""The forms in which a metric takes a set of responses."""

from collections.abc import Iterable
from typing import TypeAlias

from ..candidate import Reply
from ..errors import ConfigError

Response: TypeAlias = str | Reply


def texts_of(responses: Iterable[Response]) -> list[str]:
    """The responses' texts, without their thinking."""
    if isinstance(responses, str):
        raise ConfigError("A metric takes a set of responses, not one string.")
    return [r.text if isinstance(r, Reply) else _without_thinking(r) for r in responses]


def _without_thinking(text: str) -> str:
    _, end, response = text.rpartition("</think>")
    return response.lstrip() if end else text
