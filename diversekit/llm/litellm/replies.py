"""Reads LiteLLM's responses and streams."""

from collections.abc import Callable
from typing import Any

from ..._types.candidate import Reply
from ..transport import MAX_REPLY_CHARACTERS, STOPPED, Completion

# LiteLLM reports these as "stop".
_BROKEN_OFF = ("abort", "error", "repetition")


def read_response(response: Any) -> Completion:
    choices = sorted(response.choices, key=lambda choice: choice.index or 0)
    cost = response._hidden_params.get("response_cost")
    return Completion([_reply(choice) for choice in choices], *_tokens(response), cost)


async def read_stream(stream: Any, watch: Callable[[str], bool]) -> Completion:
    text: list[str] = []
    reasoning: list[str] = []
    size, finish_reason = 0, "error"
    tokens: tuple[int | None, int | None] = (None, None)
    try:
        async for chunk in stream:
            # If the provider's own chunks had no usage, this one is LiteLLM's guess.
            if getattr(chunk, "usage", None) and any(_tokens(c)[0] for c in stream.chunks):
                tokens = _tokens(chunk)
            for choice in chunk.choices:
                reasoning.append(_reasoning(choice.delta) or "")
                piece = choice.delta.content or ""
                size += len(piece) + len(reasoning[-1])
                if piece and not text and any(reasoning):  # The watcher sees thinking inline.
                    watch(f"<think>{''.join(reasoning)}</think>")
                text += filter(None, [piece])
                if choice.finish_reason:
                    finish_reason = _finish_reason(choice)
                if piece and watch(piece):
                    finish_reason = STOPPED
            if size > MAX_REPLY_CHARACTERS:
                finish_reason = "length"
                break
            if finish_reason == STOPPED:
                tokens = _tokens(stream.chunks[-1])
                break
    finally:
        await stream.aclose()
    if finish_reason == "stop":
        sent = stream.received_finish_reason or stream.intermittent_finish_reason
        if sent in _BROKEN_OFF or not (sent or tokens[0]):
            finish_reason = sent or "error"
    reply = Reply(
        text="".join(text), reasoning="".join(reasoning) or None, finish_reason=finish_reason
    )
    return Completion([reply], *tokens)


def _reply(choice: Any) -> Reply:
    message = choice.message
    logprobs = getattr(choice, "logprobs", None)
    tokens = (
        logprobs.get("content") if isinstance(logprobs, dict) else logprobs and logprobs.content
    )
    blocks = getattr(message, "thinking_blocks", None)
    return Reply(
        text=message.content or "",
        reasoning=_reasoning(message),
        tool_calls=[call.model_dump(exclude_none=True) for call in message.tool_calls or ()],
        logprobs=[token["logprob"] for token in tokens] if tokens else None,
        finish_reason=_finish_reason(choice),
        provider_fields={"thinking_blocks": blocks} if blocks else {},
    )


def _reasoning(message: Any) -> str | None:
    return getattr(message, "reasoning_content", None) or _extras(message).get("reasoning")


def _finish_reason(choice: Any) -> str:
    native = _extras(choice).get("native_finish_reason")
    return str(native if native in _BROKEN_OFF else choice.finish_reason)


def _extras(part: Any) -> dict[str, Any]:
    return getattr(part, "provider_specific_fields", None) or {}


def _tokens(response: Any) -> tuple[int | None, int | None]:
    usage = getattr(response, "usage", None)
    if not usage or not usage.prompt_tokens:  # LiteLLM fills in zeros for missing usage.
        return None, None
    return usage.prompt_tokens, usage.completion_tokens
