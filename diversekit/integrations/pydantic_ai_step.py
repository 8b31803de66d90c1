"""One step of a Pydantic AI model: its requests, and its responses as candidates."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    BinaryContent,
    ImageUrl,
    ModelMessage,
    ModelResponse,
    ModelSettings,
    RequestUsage,
    RetryPromptPart,
    SystemPromptPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import Model, ModelRequestParameters

from .._types.candidate import Reply
from .._types.messages import Message
from .._types.usage import Usage
from .host import HostStep, Vote
from .side_effects import refuse_side_effects
from .summary import KEY


class PydanticAIStep(HostStep[ModelResponse]):
    def __init__(
        self,
        vote: Vote,
        model: Model,
        messages: list[ModelMessage],
        settings: ModelSettings | None,
        parameters: ModelRequestParameters,
    ) -> None:
        merged: dict[str, Any] = {**(model.settings or {}), **(settings or {})}
        super().__init__(vote, merged.get("seed"))
        refuse_side_effects(merged | {"tools": [{"type": t.kind} for t in parameters.native_tools]})
        self._model = model
        self._messages = messages
        self._settings = settings
        self._parameters = parameters

    async def result(self) -> ModelResponse:
        """The winner, with the usage of all."""
        winner, summary = await self.decide(tools=bool(self._parameters.tool_defs))
        usage = sum((reply.usage for reply in self.replies.values()), RequestUsage())
        return replace(winner, usage=usage, metadata={**(winner.metadata or {}), KEY: summary})

    async def ask(self, seed: int | None) -> ModelResponse:
        settings = self._settings
        if seed is not None:
            settings = (settings or ModelSettings()) | ModelSettings(seed=seed)
        reply = await self._model.request(list(self._messages), settings, self._parameters)
        if reply.usage.cost is None:
            # Priced together, the candidates could reach the dearer rate for long prompts.
            with suppress(LookupError, ValueError):
                reply.usage.cost = reply.cost().total_price
        return reply

    def prompt(self) -> list[Message]:
        parts = self._parameters.instruction_parts or ()
        instructions = [{"role": "system", "content": part.content} for part in parts]
        return instructions + [each for message in self._messages for each in _as_openai(message)]

    def read(self, reply: ModelResponse) -> tuple[Reply, Usage]:
        spent = reply.usage
        return _as_reply(reply), Usage(
            calls=1,
            input_tokens=spent.input_tokens,
            output_tokens=spent.output_tokens,
            cost=None if spent.cost is None else float(spent.cost),
            unmetered_calls=int(not spent.total_tokens),
        )


def _as_reply(response: ModelResponse) -> Reply:
    calls = [
        {
            "id": call.tool_call_id,
            "type": "function",
            "function": {
                "name": call.tool_name,
                "arguments": call.args if isinstance(call.args, str) else call.args_as_json_str(),
            },
        }
        for call in response.tool_calls
    ]
    reason = (response.finish_reason or "stop") if response.state == "complete" else response.state
    finish_reason = "tool_calls" if reason == "tool_call" else reason
    return Reply(text=response.text or "", tool_calls=calls, finish_reason=finish_reason)


def _as_openai(message: ModelMessage) -> Iterator[Message]:
    """The text, images and tool traffic of a message, for answer formats and scorers."""
    if isinstance(message, ModelResponse):
        yield _as_reply(message).message
        return
    for part in message.parts:
        if isinstance(part, SystemPromptPart):
            yield {"role": "system", "content": part.content}
        elif isinstance(part, UserPromptPart):
            items = [part.content] if isinstance(part.content, str) else part.content
            yield {"role": "user", "content": [*filter(None, map(_as_content, items))]}
        elif isinstance(part, ToolReturnPart):
            yield {"role": "tool", "content": part.model_response_str()}
        elif isinstance(part, RetryPromptPart):
            yield {"role": "tool", "content": part.model_response()}


def _as_content(item: object) -> dict[str, Any] | None:
    if isinstance(item, ImageUrl):
        return {"type": "image_url", "image_url": {"url": item.url}}
    if isinstance(item, BinaryContent) and item.is_image:
        return {"type": "image_url", "image_url": {"url": item.data_uri}}
    text = getattr(item, "content", item)
    return {"type": "text", "text": text} if isinstance(text, str) else None
