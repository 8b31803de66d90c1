"""Takes the place of every model in a dry run."""

import json
import re
import uuid
from typing import Any

from .._types.candidate import Reply
from .._types.messages import question_of
from ..llm import Call, Completion, Transport
from ..samplers.enumeration import MAX_LIST

_LIST_LENGTH = 5


class StandIn(Transport):
    """Gives different replies that all end alike, in the form that the call asks for."""

    def __init__(self, ending: str) -> None:
        self.ending = ending
        self.calls = 0

    async def send(self, call: Call) -> Completion:
        self.calls += 1
        return Completion([Reply(text=self._text(call)) for _ in range(call.n)], 0, 0)

    def _text(self, call: Call) -> str:
        if schema := call.params.get("response_format", {}).get("json_schema", {}).get("schema"):
            return json.dumps(_instance(schema, schema.get("$defs", {})))
        if call.watch is None:
            return self._response()
        prompt = question_of(call.messages)
        stated = re.search(r"Give (\d+) (?:new, )?different", prompt)
        numbers = range(1, min(int(stated[1]), MAX_LIST) + 1 if stated else _LIST_LENGTH + 1)
        if "<Solution 1>" in prompt:
            return "\n".join(f"<Solution {i}> {self._response()} </Solution {i}>" for i in numbers)
        return "\n".join(f"{i}. {self._response()}" for i in numbers)

    def _response(self) -> str:
        return f"{_word()}. {self.ending}"


def _word() -> str:
    return uuid.uuid4().hex.translate(str.maketrans("0123456789", "ghijklmnop"))


def _instance(schema: dict[str, Any], definitions: dict[str, Any]) -> Any:
    """Some value that follows a JSON schema of the usual kind."""
    schema = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    if "enum" in schema or "anyOf" in schema:
        return (
            schema["enum"][0] if "enum" in schema else _instance(schema["anyOf"][-1], definitions)
        )
    match schema.get("type"):
        case "object":
            fields = schema.get("properties", {})
            return {
                name: _instance(fields[name], definitions) for name in schema.get("required", ())
            }
        case "array":
            count = schema.get("minItems", schema.get("maxItems", _LIST_LENGTH))
            return [_instance(schema.get("items", {}), definitions) for _ in range(count)]
        case "integer" | "number":
            return schema.get("minimum", 1)
        case "boolean":
            return True
        case "null":
            return None
    return _word()
