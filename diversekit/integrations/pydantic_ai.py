"""A Pydantic AI model that answers each step with the winner of a vote."""

# ruff: noqa: E402 (the check for the extra comes before its imports)

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Any, Unpack

from .._types.messages import Message, question_of
from .._types.usage import Usage
from .._util.extras import require
from ..selection.replies import as_candidate
from .host import KEY, HostStep, Vote, VoteOptions, refuse_side_effects

require("pydantic_ai", extra="pydantic-ai")

from pydantic_ai import (
    BinaryContent,
    ImageUrl,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    ModelSettings,
    RequestUsage,
    RetryPromptPart,
    RunContext,
    SystemPromptPart,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestParameters,
    StreamedResponse,
    infer_model,
)
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

__all__ = ["VotingModel"]


class VotingModel(WrapperModel):
    """Asks a model up to `n` times, and returns the winning response.

    Its `usage` covers every candidate, and `metadata["diversekit"]` holds the tally.

    Args:
        model: The model to wrap, or its name.
            A list of models, from the cheapest up, makes a `Cascade`.
        n: The most candidates for one step, by default 5. A cascade takes one for each model, by
            default 2, and 1 for the last.
        **options: `expect` as for a sampler, `agreement` as for `Cascade`, and `scorer`, `voter`,
            `stop`, `min_wave` and `spare` as for `BestOfN`. With `different=True`, the scorer
            chooses among different steps. A `selector` from `tune` sets `n` and all of these.
    """

    def __init__(
        self,
        model: Model | str | Sequence[Model | str],
        n: int | Sequence[int] | None = None,
        **options: Unpack[VoteOptions],
    ) -> None:
        given = [model] if isinstance(model, Model | str) else model
        self._vote = Vote(n, options, len(given))
        self._models = first, *later = [*map(infer_model, given)]
        # To an agent, a cascade is like a fallback: any of its models may answer.
        super().__init__(FallbackModel(first, *later) if later else first)

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        steps, parameters = [], model_request_parameters
        for model in self._models:
            # The agent has prepared them only for a model that it knew would answer.
            own = (
                messages if model is self.wrapped else model.prepare_messages(messages, parameters)
            )
            steps.append(_Step(self._vote, model, own, model_settings, parameters))
        winner, replies, summary = await self._vote.decide(steps)
        usage = sum((reply.usage for reply in replies), RequestUsage())
        return replace(winner, usage=usage, metadata={**(winner.metadata or {}), KEY: summary})

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        winner = await self.request(messages, model_settings, model_request_parameters)
        model = self._models[(winner.metadata or {})[KEY].get("stage", 0)]
        _, prepared = model.prepare_request(model_settings, model_request_parameters)
        yield CompletedStreamedResponse(
            winner, model_request_parameters=prepared, replay_events=True
        )


class _Step(HostStep[ModelResponse]):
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

    async def ask(self, seed: int | None, note: str | None) -> ModelResponse:
        settings, messages = self._settings, list(self._messages)
        if note and isinstance(last := messages[-1], ModelRequest):
            messages[-1] = replace(last, parts=[*last.parts, UserPromptPart(note)])
        if seed is not None:
            settings = (settings or ModelSettings()) | ModelSettings(seed=seed)
        reply = await self._model.request(messages, settings, self._parameters)
        if reply.usage.cost is None:
            # Priced together, the candidates could reach the dearer rate for long prompts.
            with suppress(LookupError, ValueError):
                reply.usage.cost = reply.cost().total_price
        return reply

    def prompt(self) -> list[Message]:
        parts = self._parameters.instruction_parts or ()
        instructions = [{"role": "system", "content": part.content} for part in parts]
        return instructions + [each for message in self._messages for each in _as_openai(message)]

    def question(self) -> str:
        asked = (m for m in reversed(self._messages) if UserPromptPart in map(type, m.parts))
        return next((question_of([*_as_openai(message)]) for message in asked), "")

    def usage(self, reply: ModelResponse) -> Usage:
        spent = reply.usage
        return Usage(
            calls=1,
            input_tokens=spent.input_tokens,
            output_tokens=spent.output_tokens,
            reasoning_tokens=spent.details.get("reasoning_tokens", 0),
            cached_tokens=spent.cache_read_tokens,
            cost=None if spent.cost is None else float(spent.cost),
            unmetered_calls=int(not spent.total_tokens),
        )


def _as_openai(message: ModelMessage) -> Iterator[Message]:
    """The text, images and tool traffic of a message, for the vote."""
    if isinstance(message, ModelResponse):
        yield as_candidate(message).message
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
