"""Lists in JSON: their schema, and their finished items in a reply that may be unfinished."""

import json
import re
from collections.abc import Callable
from typing import Any

_decode = json.JSONDecoder(strict=False).raw_decode
_BETWEEN = re.compile(r"[\s,]*")
_AFTER_ITEM = re.compile(r"[ \t]*[,\]\r\n]")
_ARRAY_START = re.compile(r'^\s*(?:\{\s*"[^"\n]{1,40}"\s*:\s*)?\[', re.M)
_MAX_FAILED_STARTS = 32
"""Each failed start can scan the whole reply, so their number is bounded."""


def array_schema(
    schema: dict[str, Any], wrap: Callable[[dict[str, Any]], dict[str, Any]] = dict
) -> dict[str, Any]:
    """The schema of `{"responses": [...]}`. Definitions move to the root, where `$ref` looks."""
    shared: dict[str, Any] = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    item = {key: value for key, value in schema.items() if key not in (*shared, "$schema")}
    responses = {"type": "array", "items": wrap(item), "minItems": 1}
    return {
        "type": "object",
        "properties": {"responses": responses},
        "required": ["responses"],
        **shared,
    }


def json_items(reply: str) -> list[Any]:
    """The finished elements of the reply's array or, if it has none, its objects."""
    return json_list(reply)[0]


def json_list(reply: str) -> tuple[list[Any], bool]:
    """The items, and whether they are all: an array may break off, or be malformed."""
    start = _ARRAY_START.search(reply, 0, 2000)
    opening = reply.find("{")
    wrapper = start and "{" in start[0]
    if start is None or (wrapper and '"responses"' not in start[0]) or 0 <= opening < start.start():
        return json_objects(reply), reply.count("{") <= reply.count("}")
    items: list[Any] = []
    position = start.end()
    while between := _BETWEEN.match(reply, position):
        try:
            item, position = _decode(reply, between.end())
        except (ValueError, RecursionError):
            break
        if not (isinstance(item, dict | list) or _AFTER_ITEM.match(reply, position)):
            return items, False  # A number may go on, and so may a text with a quote in it.
        items.append(item)
    return items, reply[position:].lstrip(", \t\r\n").startswith("]")


def json_objects(reply: str, key: str | None = None) -> list[dict[str, Any]]:
    """The finished objects in a reply: those with `key` at any depth, or else the outermost."""
    found: list[dict[str, Any]] = []
    position = failures = 0
    while (position := reply.find("{", position)) >= 0 and failures < _MAX_FAILED_STARTS:
        try:
            value, end = _decode(reply, position)
        except (ValueError, RecursionError):
            if key is None:  # What lies inside an unfinished object is not a response.
                break
            position, failures = position + 1, failures + 1
            continue
        if key is None or key in value:
            found.append(value)
            position = end
        else:
            position, failures = position + 1, failures + 1
    return found
