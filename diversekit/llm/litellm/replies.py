"""Reads responses in OpenAI's format: LiteLLM's objects, or a server's own JSON."""

import re
from collections.abc import Mapping
from typing import Any

from ..._types.candidate import Reply
from ..transport import REFUSAL, Completion
from .errors import raise_any_error

# LiteLLM reports every ending that it does not know, and many faults, as a normal stop.
_NATURAL_END = re.compile(r"stop|end|eos|complete|finished|done|normal|tool_|function_call", re.I)
_AT_LIMIT = re.compile(r"length|max_tokens|context_window", re.I)
_FILTERED = re.compile(r"content_filter|sensitive|safety|guardrail", re.I)
_USUAL_ENDS = ("stop", "tool_calls", "function_call")
_NAMED_FAULTS = ("abort", "repetition")

# What the next request of a conversation has to hand back.
_HANDED_BACK = ("thinking_blocks", "reasoning_items", "reasoning_details")
# These want the thinking that led to a tool call as well. Some others reject the field.
_WANT_REASONING = ("deepseek", "moonshot", "zai", "together_ai", "hosted_vllm", "openai")


def read_response(response: Any) -> Completion:
    provider, cost = map(response._hidden_params.get, ("custom_llm_provider", "response_cost"))
    return read_body(response.model_dump(warnings=False), provider, cost)


def read_body(body: Any, provider: str | None, cost: float | None = None) -> Completion:
    raise_any_error(body, 422)  # LM Studio answers a wrong path with a 200 and a bare text.
    choices = sorted(body["choices"], key=lambda choice: choice.get("index") or 0)
    replies = [_reply(choice, provider) for choice in choices]
    return completion(replies, body.get("usage"), cost, body.get("model"))


def completion(
    replies: list[Reply], usage: Mapping[str, Any] | None, cost: float | None, model: str | None
) -> Completion:
    """Replies with their usage, which is in OpenAI's format."""
    if not usage or not usage.get("prompt_tokens"):  # LiteLLM fills in zeros for missing usage.
        return Completion(replies)
    read, written = (usage.get(f"{side}_tokens_details") or {} for side in ("prompt", "completion"))
    # A filter that let nothing be written has judged the prompt. Claude has no filter of its own,
    # and LiteLLM reports its refusals under that name.
    if not usage.get("completion_tokens") or "claude" in (model or ""):
        refused = {"finish_reason": REFUSAL}
        replies = [
            reply.model_copy(update=refused) if reply.finish_reason == "content_filter" else reply
            for reply in replies
        ]
    cached = usage.get("prompt_cache_hit_tokens") or usage.get("cache_read_input_tokens")
    return Completion(
        replies,
        int(usage["prompt_tokens"]),
        int(usage.get("completion_tokens") or 0),
        usage.get("cost") if isinstance(usage.get("cost"), float) else cost,
        reasoning_tokens=written.get("reasoning_tokens") or usage.get("reasoning_tokens") or 0,
        cached_tokens=read.get("cached_tokens") or cached or 0,
    )


def ending(choice: Mapping[str, Any], native: str | None = None) -> str:
    """Why a reply ended. If LiteLLM or a gateway has reworded it, the provider's word counts."""
    said = choice.get("finish_reason") or "stop"
    native = field_of(choice, "native_finish_reason") or native or said
    if native == REFUSAL:
        return REFUSAL
    if _AT_LIMIT.search(said):
        return "length"
    if _FILTERED.match(said):
        return "content_filter"
    if _NATURAL_END.match(native):
        return said if said in _USUAL_ENDS else "stop"
    return native if native in _NAMED_FAULTS else "error"


def field_of(part: Mapping[str, Any], name: str) -> Any:
    """A field of a choice or message, wherever LiteLLM has put it."""
    return part.get(name) or (part.get("provider_specific_fields") or {}).get(name)


def reasoning_of(message: Mapping[str, Any]) -> str | None:
    reasoning = field_of(message, "reasoning_content") or field_of(message, "reasoning")
    return reasoning if isinstance(reasoning, str) else None


def _reply(choice: Mapping[str, Any], provider: str | None) -> Reply:
    message = choice["message"]
    tokens = (choice.get("logprobs") or {}).get("content")
    calls, refusal = message.get("tool_calls") or (), field_of(message, "refusal")
    fields = {name: field_of(message, name) for name in _HANDED_BACK}
    if calls and provider in _WANT_REASONING:
        fields["reasoning_content"] = reasoning_of(message)
    return Reply(
        text=refusal or message.get("content") or "",
        reasoning=reasoning_of(message),
        tool_calls=[*map(_without_nulls, calls)],
        logprobs=[token["logprob"] for token in tokens] if tokens else None,
        finish_reason=REFUSAL if refusal else ending(choice),
        provider_fields={name: value for name, value in fields.items() if value},
    )


def _without_nulls(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {name: _without_nulls(item) for name, item in value.items() if item is not None}
