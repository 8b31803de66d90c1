"""What a log and a span say of one call, in OpenTelemetry's conventions for generative AI."""

from collections.abc import Sequence
from typing import Any

from .._types.candidate import Reply
from .._types.messages import Message, text_of
from .._types.usage import Usage
from .._util.describe import describe
from .._util.tracing import Trace
from .transport import Call

_PROVIDERS = {
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "vertex_ai": "gcp.vertex_ai",
    "xai": "x_ai",
}
_NUMBERS = ("temperature", "top_p", "top_k", "seed", "frequency_penalty", "presence_penalty")


def name_and_provider(model: str) -> tuple[str, str]:
    route, slash, name = model.partition("/")
    return (name, _PROVIDERS.get(route, route)) if slash else (model, "_OTHER")


def show_request(trace: Trace, call: Call, attempt: int) -> None:
    params = describe(call.params)
    # A list or a mapping, such as a tool or a predicted output, may hold the user's text.
    brief = {k: "..." if isinstance(v, list | dict) else v for k, v in params.items()}
    size = sum(len(text_of(message)) for message in call.messages)
    facts = [
        f"{len(call.messages)} message(s) of {size:,} characters",
        f"n={call.n}",
        *(f"{name}={value}" for name, value in brief.items()),
        *([f"retry {attempt}"] if attempt else []),
    ]
    trace.note(
        f"sending {', '.join(facts)}",
        {f"gen_ai.request.{name}": brief.get(name) for name in _NUMBERS}
        | {
            "gen_ai.request.max_tokens": call.max_tokens,
            "gen_ai.request.choice.count": call.n if call.n > 1 else None,
            "diversekit.retry": attempt or None,
        },
    )
    if trace.wants_content:
        trace.content("diversekit.parameters", params)
        trace.content("gen_ai.input.messages", [*map(_with_parts, call.messages)])


def show_response(trace: Trace, replies: Sequence[Reply], usage: Usage) -> None:
    endings = [reply.finish_reason for reply in replies]
    kinds = ", ".join(dict.fromkeys(endings))
    tokens = {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.reasoning.output_tokens": usage.reasoning_tokens or None,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
    }
    trace.note(
        f"got {len(replies)} ({kinds}) in {trace.seconds:.2f} s; {usage}",
        {"gen_ai.response.finish_reasons": endings, "diversekit.cost_usd": usage.cost}
        | ({} if usage.unmetered_calls else tokens),
    )
    if trace.wants_content:
        messages = [
            _with_parts(reply.message, reply.reasoning) | {"finish_reason": reply.finish_reason}
            for reply in replies
        ]
        trace.content("gen_ai.output.messages", messages)


def _with_parts(message: Message, reasoning: str | None = None) -> dict[str, Any]:
    """A chat message in the conventions' form. Of an image or a file, only its kind is shown."""
    parts: list[dict[str, Any]] = [{"type": "reasoning", "content": reasoning}] if reasoning else []
    if message.get("role") == "tool":
        answer = {"id": message.get("tool_call_id"), "response": text_of(message)}
        parts.append({"type": "tool_call_response", **answer})
    elif text := text_of(message):
        parts.append({"type": "text", "content": text})
    if isinstance(content := message.get("content"), list):
        kinds = (part.get("type") for part in content if isinstance(part, dict))
        parts += [{"type": kind} for kind in kinds if kind != "text"]
    for call in message.get("tool_calls") or ():
        parts.append({"type": "tool_call", "id": call.get("id"), **call.get("function", {})})
    return {"role": message.get("role"), "parts": parts}
