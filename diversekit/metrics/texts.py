"""The forms in which a metric takes a set of responses."""

from collections.abc import Iterable
from typing import TypeAlias

from .._types.candidate import Reply
from .._util.thinking import split_thinking
from ..errors import ConfigError

Response: TypeAlias = str | Reply


def texts_of(responses: Iterable[Response]) -> list[str]:
    """The responses' texts, without their thinking."""
    if isinstance(responses, str):
        raise ConfigError("A metric takes a set of responses, not one string.")
    return [r.text if isinstance(r, Reply) else split_thinking(r)[1] for r in responses]
