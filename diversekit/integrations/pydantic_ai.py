"""A Pydantic AI model that answers each step with the winner of a vote."""

# ruff: noqa: E402 (the check for the extra comes before its imports)

from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager
from typing import Any, Unpack

from .._util.extras import require
from .host import Vote, VoteOptions

require("pydantic_ai", extra="pydantic-ai")

from pydantic_ai import ModelMessage, ModelResponse, ModelSettings, RunContext
from pydantic_ai.models import (
    CompletedStreamedResponse,
    Model,
    ModelRequestParameters,
    StreamedResponse,
)
from pydantic_ai.models.wrapper import WrapperModel

from .pydantic_ai_step import PydanticAIStep

__all__ = ["VotingModel"]


class VotingModel(WrapperModel):
    """Asks a model up to `n` times, and returns the winning response.

    Its `usage` covers every candidate, and `metadata["diversekit"]` holds the tally.

    Args:
        model: The model to wrap, or its name.
        n: The most candidates for one step.
        **options: `expect` as for a sampler, and `scorer`, `voter`, `stop` and `min_wave` as for
            `BestOfN`.
    """

    def __init__(self, model: Model | str, n: int = 5, **options: Unpack[VoteOptions]) -> None:
        self._vote = Vote(n, options)
        super().__init__(model)

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        return await PydanticAIStep(
            self._vote, self.wrapped, messages, model_settings, model_request_parameters
        ).result()

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
        run_context: RunContext[Any] | None = None,
    ) -> AsyncGenerator[StreamedResponse]:
        winner = await self.request(messages, model_settings, model_request_parameters)
        _, prepared = self.prepare_request(model_settings, model_request_parameters)
        yield CompletedStreamedResponse(
            winner, model_request_parameters=prepared, replay_events=True
        )
