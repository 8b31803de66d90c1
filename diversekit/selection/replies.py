"""Reads the messages, choices and responses of other clients, without importing any of them."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from .._types.candidate import Candidate, Reply
from .._util.thinking import split_thinking
from ..errors import ConfigError

_TEXT_PARTS = ("text", "output_text")
_CALL_PARTS = ("tool_use", "tool-call", "tool_call", "function_call")
_METADATA = (
    "response_metadata", "additional_kwargs", "generation_info",  # LangChain
    "provider_details",  # Pydantic AI
    "provider_specific_fields",  # LiteLLM
)  # fmt: skip
# Each provider has its own name for the finish reason, and for a reply that it did not finish.
_REASONS = {
    "finish_reason", "native_finish_reason", "stop_reason", "stopReason", "done_reason", "status",
    "state",
}  # fmt: skip
_UNFINISHED = {
    "length", "max_tokens", "model_length", "model_context_window_exceeded", "incomplete",
    "content_filter", "content_filtered", "guardrail_intervened", "safety", "recitation",
    "blocklist", "spii", "prohibited_content", "malformed_function_call", "repetition", "error",
    "insufficient_system_resource", "failed", "abort", "cancelled", "interrupted", "pause_turn",
    "suspended",
}  # fmt: skip


def as_candidate(reply: Any, slot: int = 0) -> Candidate:
    """A text, or a reply of OpenAI, Anthropic, LiteLLM, LangChain or Pydantic AI, or its dict."""
    if isinstance(reply, Reply):
        return reply if isinstance(reply, Candidate) else Candidate(**dict(reply), slot=slot)
    if isinstance(reply, str):
        reasoning, text = split_thinking(reply)
        return Candidate(text=text, reasoning=reasoning, slot=slot)
    layers = [_fields(reply)]
    if choices := layers[-1].get("choices"):
        if len(choices) > 1:
            raise ConfigError("A response with several choices is not one reply. Pass its choices.")
        layers.append(_fields(choices[0]))
    if layers[-1].get("message"):
        layers.append(_fields(layers[-1]["message"]))
    message = layers[-1]
    if not message.keys() & {"content", "tool_calls", "parts", "output", "refusal"}:
        raise ConfigError(f"A reply is a text, a message or a Candidate, not {reply!r:.80}.")
    parts = _parts(message)
    layers += [_fields(layer[name]) for layer in layers for name in _METADATA if layer.get(name)]

    calls = [*(message.get("tool_calls") or ()), *(message.get("invalid_tool_calls") or ())]
    calls = calls or [part for kind, part in parts if kind in _CALL_PARTS]
    texts = [part.get("text") or part.get("content") for kind, part in parts if kind in _TEXT_PARTS]
    refusals = [r for each in (*layers, *(part for _, part in parts)) if (r := each.get("refusal"))]
    reasons = {str(layer[name]).lower() for layer in layers for name in _REASONS & layer.keys()}
    reasoning, text = split_thinking("\n".join(filter(None, texts) if any(texts) else refusals[:1]))
    finished = min(reasons & _UNFINISHED, default="tool_calls" if calls else "stop")
    return Candidate(
        text=text,
        reasoning=reasoning,
        tool_calls=[_as_call(_fields(call)) for call in calls],
        finish_reason="refusal" if refusals or "refusal" in reasons else finished,
        slot=slot,
    )


def _fields(value: Any) -> Mapping[str, Any]:
    if isinstance(value, BaseModel):
        return vars(value) | (value.model_extra or {})
    return value if isinstance(value, Mapping) else getattr(value, "__dict__", {})


def _parts(message: Mapping[str, Any]) -> list[tuple[Any, Mapping[str, Any]]]:
    """The kind and the fields of each piece of a message's content."""
    content = message.get("content") or message.get("parts") or message.get("output") or ()
    parts: list[tuple[Any, Mapping[str, Any]]] = []
    for item in [content] if isinstance(content, str) else content:
        part = {"type": "text", "text": item} if isinstance(item, str) else _fields(item)
        kind = part.get("type") or part.get("part_kind")
        parts += _parts(part) if kind == "message" else [(kind, part)]
    return parts


def _as_call(call: Mapping[str, Any]) -> dict[str, Any]:
    """A tool call in OpenAI's format. Arguments that are not valid JSON stay as they are."""
    function = _fields(call.get("function") or call)
    given = function.get("arguments") or function.get("args") or function.get("input") or {}
    return {
        "id": call.get("call_id") or call.get("tool_call_id") or call.get("id"),
        "type": "function",
        "function": {
            "name": function.get("name") or function.get("tool_name"),
            "arguments": given if isinstance(given, str) else json.dumps(given, default=str),
        },
    }
