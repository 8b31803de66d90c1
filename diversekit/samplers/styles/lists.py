"""The default styles for many responses per reply."""

import json
import re
from collections.abc import Sequence
from typing import Any

from ..._types.candidate import Candidate
from ..._types.messages import Message, append_to_question, rewrite_question
from ...llm.transport import schema_format
from .json_items import array_schema, json_items, json_objects
from .list_items import list_items
from .style import Ask, Item, Style

# "Write only the list" makes small models leave out code, or write the numbers alone.
_BARE = "No introduction or closing remarks."
_AS_ASKED = "Each is exactly what is asked for above, in the same language."
_NUMBERED = "as a numbered list"
# Asked for plain numbers, models give the numbered steps of one response as the list. Asked for
# versions, and not for words, they give web addresses in place of search queries.
_LABELLED = (
    'wordings or ideas. Begin each on a new line with its label: "Version 1:", "Version 2:" and so '
    "on. Each is all that is asked for above, in words of the same language."
)
# A model may copy the quotes around that label, or give it a number or a bullet as well.
_DRESSED_LABEL = re.compile(
    r'^(?:(?:\d+[.)]|[-*]) +)?("?)(\**Version \d+ ?[:：])(?:\1|(.*)\1[ \r]*$)', re.M
)
_OBJECTS = 'as JSON: {"responses": [...]}'
# Told less, models make each step of a recipe a string, and squeeze a program onto one line. Shown
# an example, a small model copies its strings.
_STRINGS = (
    "as a JSON list of strings. Each is exactly what is asked for above, whole, with \\n for any "
    "line breaks"
)
_WHOLE = (
    "Each string is one complete response, with all its parts, and with \\n for its line breaks"
)
_ENGLISH = re.compile(
    r"\b(the|of|and|to|for|with|that|is|what|how|write|give|suggest|name an?|one"
    r"|about|tell me|explain|why|which|your?)\b",
    re.I,
)


class JsonListStyle(Style):
    """Asks for a JSON array under a schema, so that no boundary between responses is guessed."""

    def render(self, ask: Ask) -> list[Message]:
        return list_prompt(ask, _OBJECTS if ask.json_schema else _STRINGS)

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[Item]:
        if ask.json_schema:
            return [json.dumps(item, ensure_ascii=False) for item in json_items(reply)]
        return list_items(reply, ask, complete)

    def params(self, ask: Ask) -> dict[str, Any]:
        return {
            "response_format": schema_format(array_schema(ask.json_schema or {"type": "string"}))
        }


class NumberedListStyle(JsonListStyle):
    """Asks for a numbered list, unless the responses themselves are JSON."""

    def render(self, ask: Ask) -> list[Message]:
        return list_prompt(ask, _OBJECTS if ask.json_schema else _NUMBERED)

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[Item]:
        if not _is_english(ask.question):
            reply = _DRESSED_LABEL.sub(r"\2\3", reply)
        return super().parse(reply, ask, complete)

    def params(self, ask: Ask) -> dict[str, Any]:
        return super().params(ask) if ask.json_schema else {}


class DefaultListStyle(NumberedListStyle):
    """JSON for English prose where the route enforces a schema, and otherwise a numbered list."""

    def under_schema(self, ask: Ask) -> Style:
        # Writing JSON, a small model drifts into English, and squeezes a program onto one line.
        return JsonListStyle() if _is_english(ask.question) and not _wants_code(ask) else self


class VerbalizedStyle(Style):
    """Verbalized Sampling (Zhang et al., 2025): responses with the probability stated for each."""

    def render(self, ask: Ask) -> list[Message]:
        return list_prompt(
            ask,
            'as JSON: {"responses": [...]}. Each is an object with the response as "text", and its '
            '"probability", from 0 to 1, among all possible responses',
        )

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[Item]:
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
    """Where it can, the request comes first and the count last, so that top-ups share a prefix."""
    count = max(ask.count, 2) if ask.count else "several"
    parts = [f"Each response follows this rule: {ask.instruction}"] if ask.instruction else []
    if ask.seen:
        parts.append("Already given:\n" + "\n".join(f"- {text}" for text in ask.seen))
    new = "new, different" if ask.seen else "different"
    if _is_english(ask.question):
        parts.append(f"Give {count} {new} responses to this request, {form}. {_BARE}")
        return rewrite_question(ask.messages, lambda q: "\n\n".join([f"Request: {q}", *parts]))
    # Framed in English, a request in another language draws English, or advice on its subject.
    if form == _STRINGS:  # JSON is English too, so only a request that comes last prevails.
        parts.append(
            f"Give {count} {new} responses to the request below, {_OBJECTS}. {_WHOLE}. "
            "Write them in the language of the request."
        )
        return rewrite_question(ask.messages, lambda question: "\n\n".join([*parts, question]))
    is_labelled = form == _NUMBERED and not _wants_code(ask)
    wanted = _LABELLED if is_labelled else f"ones, {form}. {_AS_ASKED}"
    parts.append(f"Give {count} {new} {wanted} {_BARE}")
    return append_to_question(ask.messages, "\n\n".join(parts))


def _wants_code(ask: Ask) -> bool:
    return "code block" in (ask.instruction or "")


def _is_english(question: str) -> bool:
    return bool(_ENGLISH.search(question)) or (question.isascii() and len(question.split()) < 4)
