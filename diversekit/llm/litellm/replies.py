"""Reads LiteLLM's responses."""

import re
from collections.abc import Mapping
from typing import Any

from ..._types.candidate import Reply
from ..transport import REFUSAL, Completion

# LiteLLM reports every ending that it does not know, and many faults, as a normal stop.
_NATURAL_END = re.compile(r"stop|end|eos|complete|finished|done|normal|tool_|function_call", re.I)
_NAMED_FAULTS = ("abort", "repetition")

# What the next request of a conversation has to hand back.
_HANDED_BACK = ("thinking_blocks", "reasoning_items", "reasoning_details")
# These want the thinking that led to a tool call as well. Some others reject the field.
_WANT_REASONING = ("deepseek", "moonshot", "zai", "together_ai", "hosted_vllm", "openai")


def read_response(response: Any) -> Completion:
    provider, cost = map(response._hidden_params.get, ("custom_llm_provider", "response_cost"))
    choices = sorted(response.choices, key=lambda choice: choice.index or 0)
    usage = getattr(response, "usage", None)
    replies = [_reply(choice, provider) for choice in choices]
    return completion(replies, usage.model_dump() if usage else None, cost, response.model)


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
    return Completion(
        replies,
        usage["prompt_tokens"],
        usage.get("completion_tokens") or 0,
        usage.get("cost") if isinstance(usage.get("cost"), float) else cost,
        reasoning_tokens=written.get("reasoning_tokens") or 0,
        cached_tokens=read.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
    )


def ending(mapped: str, native: str | None) -> str:
    """Why a reply ended, from LiteLLM's word for it and the provider's own."""
    if native == REFUSAL:
        return REFUSAL
    if mapped in ("length", "content_filter") or _NATURAL_END.match(native or mapped):
        return mapped
    return native if native in _NAMED_FAULTS else "error"


def field_of(part: Any, name: str) -> Any:
    """A field of a choice or message, wherever LiteLLM has put it."""
    extras = getattr(part, "provider_specific_fields", None) or {}
    return getattr(part, name, None) or extras.get(name)


def reasoning_of(message: Any) -> str | None:
    reasoning = field_of(message, "reasoning_content") or field_of(message, "reasoning")
    return reasoning if isinstance(reasoning, str) else None


def _reply(choice: Any, provider: str | None) -> Reply:
    message = choice.message
    logprobs = getattr(choice, "logprobs", None)
    tokens = (
        logprobs.get("content") if isinstance(logprobs, dict) else logprobs and logprobs.content
    )
    refusal = field_of(message, "refusal")
    native = REFUSAL if refusal else field_of(choice, "native_finish_reason")
    fields = {name: field_of(message, name) for name in _HANDED_BACK}
    if message.tool_calls and provider in _WANT_REASONING:
        fields["reasoning_content"] = reasoning_of(message)
    return Reply(
        text=refusal or message.content or "",
        reasoning=reasoning_of(message),
        tool_calls=[call.model_dump(exclude_none=True) for call in message.tool_calls or ()],
        logprobs=[token["logprob"] for token in tokens] if tokens else None,
        finish_reason=ending(choice.finish_reason, native),
        provider_fields={name: value for name, value in fields.items() if value},
    )
