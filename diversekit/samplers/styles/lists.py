"""The default styles for many responses per reply."""

import json
from collections.abc import Sequence
from typing import Any

from ..._types.candidate import Candidate
from ..._types.messages import Message, rewrite_question
from ...llm.transport import schema_format
from .json_items import array_schema, json_items, json_objects
from .numbered_items import numbered_items
from .style import Ask, Style

# "Write only the list" makes small models leave out code, or write the numbers alone.
_BARE = "No introduction or closing remarks."


class NumberedListStyle(Style):
    """States the count and asks for a numbered list, or for a JSON array if there is a schema."""

    def render(self, ask: Ask) -> list[Message]:
        form = 'as JSON: {"responses": [...]}' if ask.json_schema else "as a numbered list"
        return list_prompt(ask, form)

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[str | Candidate]:
        if ask.json_schema:
            return [json.dumps(item, ensure_ascii=False) for item in json_items(reply)]
        return numbered_items(reply, complete)

    def params(self, ask: Ask) -> dict[str, Any]:
        if not ask.json_schema:
            return {}
        return {"response_format": schema_format(array_schema(ask.json_schema))}


class VerbalizedStyle(Style):
    """Verbalized Sampling (Zhang et al., 2025): responses with the probability stated for each."""

    def render(self, ask: Ask) -> list[Message]:
        return list_prompt(
            ask,
            'as JSON: {"responses": [...]}. Each is an object with the response as "text", and its '
            '"probability", from 0 to 1, among all possible responses',
        )

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[str | Candidate]:
        candidates = []
        for item in json_objects(reply, "text"):
            text, stated = item["text"], item.get("probability")
            if ask.json_schema or not isinstance(text, str):
                text = json.dumps(text, ensure_ascii=False)
            probability = stated if isinstance(stated, int | float) and 0 <= stated <= 1 else None
            if text.strip():
                candidates.append(Candidate(text=text.strip(), meta={"probability": probability}))
        return candidates

    def params(self, ask: Ask) -> dict[str, Any]:
        def with_probability(response: dict[str, Any]) -> dict[str, Any]:
            fields = {"text": response, "probability": {"type": "number"}}
            return {"type": "object", "properties": fields, "required": list(fields)}

        schema = array_schema(ask.json_schema or {"type": "string"}, with_probability)
        return {"response_format": schema_format(schema)}


def list_prompt(ask: Ask, form: str) -> list[Message]:
    """The request comes first and the count last, so that top-ups share a prefix."""
    count = max(ask.count, 2) if ask.count else "several"
    parts = [f"Each response follows this rule: {ask.instruction}"] if ask.instruction else []
    if ask.seen:
        parts.append("Already given:\n" + "\n".join(f"- {text}" for text in ask.seen))
    new = "new, different" if ask.seen else "different"
    parts.append(f"Give {count} {new} responses to this request, {form}. {_BARE}")
    return rewrite_question(ask.messages, lambda q: "\n\n".join([f"Request: {q}", *parts]))
