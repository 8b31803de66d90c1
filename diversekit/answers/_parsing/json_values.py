"""JSON inside a reply, and a form of it in which equal values are equal."""

import re
from collections import deque
from collections.abc import Hashable, Iterator
from typing import Any

from pydantic_core import from_json

from .fences import fenced_blocks

_OPENING = re.compile(r"[{\[]")
_DEPTH = {"{": 1, "[": 1, "}": -1, "]": -1}
_TOKEN = re.compile(r'"(?:\\.|[^"\\\n])*+"?|[{}\[\]]')


def json_texts(text: str) -> Iterator[str]:
    """What may be the JSON of a reply: all of it, then its last blocks and bracketed spans."""
    yield text
    yield from (block.body for block in reversed(fenced_blocks(text)[-5:]))
    spans: deque[str] = deque(maxlen=10)
    position = 0
    while opening := _OPENING.search(text, position):
        position = _end_of(text, opening.start())
        spans.append(text[opening.start() : position])
    yield from reversed(spans)


def _end_of(text: str, start: int) -> int:
    """Where the bracket at `start` is closed."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        depth += _DEPTH.get(token[0], 0)
        if not depth:
            return token.end()
    return len(text)


def parse_json(text: str) -> Any:
    """Strict JSON, to a bounded depth. Raises `ValueError` for anything else."""
    return from_json(text.encode(), allow_inf_nan=False)


def canonical(value: Any) -> Hashable:
    """A hashable form that ignores key order and equates 1 with 1.0, but not with `true`."""
    if isinstance(value, dict):
        return frozenset((key, canonical(item)) for key, item in value.items())
    if isinstance(value, set | frozenset):
        return frozenset(map(canonical, value))
    if isinstance(value, list | tuple):
        return tuple(map(canonical, value))
    if isinstance(value, bool):
        return (bool, value)
    return value if isinstance(value, Hashable) else repr(value)
