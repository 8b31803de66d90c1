"""Repeats a call without streaming or a schema where the provider refuses them."""

import json
import logging
import re
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

from .._types.messages import append_to_question, text_of
from .._util.digest import digest
from ..errors import RequestRejectedError
from .transport import Call

T = TypeVar("T")

_NAMES_STREAM = re.compile(r"(?<![a-z])stream", re.I)
_NAMES_FORMAT = re.compile(
    r"schema|(response|output|text).?format|json.?(object|mode)|structured|grammar|guided", re.I
)
_FAULTS_ONE_SCHEMA = re.compile(r"invalid.{0,12}schema|too (complex|many states)", re.I)

logger = logging.getLogger("diversekit")


class Fallbacks:
    """What one provider has refused. A refusal is believed once the call has worked without it."""

    def __init__(self) -> None:
        self._refused: set[str] = set()
        self._takes_schemas = False

    async def send(self, call: Call, send: Callable[[Call], Awaitable[T]]) -> T:
        suspects: set[str] = set()
        while True:
            plainer = _without(call, self._refused | suspects)
            try:
                result = await send(plainer)
            except RequestRejectedError as error:
                if not (more := self._suspects(plainer, str(error)) - suspects):
                    raise
                logger.debug("Repeating a call without %s: %s", " or ".join(sorted(more)), error)
                suspects |= more
            else:
                self._refused |= suspects
                self._takes_schemas |= format_of(plainer).get("type") == "json_schema"
                return result

    def _suspects(self, call: Call, complaint: str) -> set[str]:
        """The features of a call that may have had it rejected."""
        if call.streams and _NAMES_STREAM.search(complaint):
            return {"stream"}
        shape, named = format_of(call), _NAMES_FORMAT.search(complaint)
        if shape.get("type") == "json_object" and named:
            return {"json_object"}
        if shape.get("type") != "json_schema":
            return set()
        if not named:  # A gateway may not say why. With several choices, `n` is tried first.
            return set() if self._takes_schemas or call.n > 1 else {"json_schema"}
        only_this = self._takes_schemas or _FAULTS_ONE_SCHEMA.search(complaint)
        return {digest(shape) if only_this else "json_schema"}


def _without(call: Call, refused: set[str]) -> Call:
    if "stream" in refused:
        call = replace(call, watch=None, on_start=None, raced=False)
    if refused and (shape := format_of(call)) and refused & {"json_schema", digest(shape)}:
        call = without_schema(call)
    if "json_object" in refused and format_of(call).get("type") == "json_object":
        call = with_format(call, None)
    return call


def without_schema(call: Call) -> Call:
    """The call in JSON mode if that can give its shape, and with its schema in words if need be."""
    if (spec := format_of(call).get("json_schema")) is None:
        return call
    schema = spec.get("schema") or {}
    # JSON mode is refused unless the prompt has the word, and no model can guess the shape.
    if not any("json" in text_of(message).lower() for message in call.messages):
        wish = f"Reply with JSON that follows this schema: {json.dumps(schema)}"
        call = replace(call, messages=append_to_question(call.messages, wish))
    return with_format(call, {"type": "json_object"} if schema.get("type") == "object" else None)


def format_of(call: Call) -> dict[str, Any]:
    shape = call.params.get("response_format")
    return shape if isinstance(shape, dict) else {}


def with_format(call: Call, shape: dict[str, Any] | None) -> Call:
    rest = {name: value for name, value in call.params.items() if name != "response_format"}
    return replace(call, params=rest | ({"response_format": shape} if shape else {}))
