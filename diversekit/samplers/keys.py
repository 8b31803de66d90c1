"""What is compared of a candidate, to tell whether it is a repeat."""

import logging
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from pydantic_core import to_jsonable_python

from ..answers.format import AnswerFormat
from ..answers.json_values import canonical
from ..candidate import Candidate

logger = logging.getLogger("diversekit")


def key_of(
    candidate: Candidate, key: Callable[[Candidate], Any] | None, expect: AnswerFormat | None
) -> Hashable:
    """A text to compare by meaning, or another value to compare by equality."""
    try:
        if key and (value := key(candidate)) is not None:
            return value if isinstance(value, str) else _exactly(value)
    except Exception:
        logger.warning("key failed on a response, which is compared whole", exc_info=True)
    if candidate.tool_calls:
        return _exactly([call.get("function") for call in candidate.tool_calls])
    if not (expect and expect.json_schema) or candidate.answer is None:
        return candidate.text.strip()
    value = to_jsonable_python(candidate.answer, fallback=repr)
    if isinstance(value, dict):
        ignored = getattr(expect, "ignore", ())
        value = {name: value[name] for name in sorted(value) if name not in ignored}
    # Field names and punctuation are the same in every object, and would make them all look alike.
    values = list(_values(value))
    if any(isinstance(item, str) for item in values):
        return "\n".join(map(str, values))
    return _exactly(value)


def _exactly(value: Any) -> Hashable:
    return frozenset([canonical(value)])  # Wrapped, since `canonical` may give a text.


def _values(value: Any) -> Iterator[Any]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _values(item)
    elif value is not None:
        yield value
