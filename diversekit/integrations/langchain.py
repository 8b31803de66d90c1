"""A LangChain chat model that answers each step with the winner of a vote."""

# ruff: noqa: E402 (the check for the extra comes before its imports)

from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Unpack

from .._util.extras import require
from .._util.sync import run_sync
from ..errors import ConfigError
from .host import Vote, VoteOptions

require("langchain_core", extra="langchain")

from langchain_core.language_models import BaseChatModel, LangSmithParams
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableParallel,
    RunnableSequence,
)

from .langchain_step import LangChainStep, as_chunk

__all__ = ["VotingChatModel"]

# These belong to the step as a whole, so the wrapper takes them over from the model.
_TAKEN_OVER = ("cache", "callbacks", "tags", "metadata", "verbose", "profile")


class VotingChatModel(BaseChatModel):
    """Asks a chat model up to `n` times, and returns the winning message.

    Its `usage_metadata` covers every candidate, and `response_metadata["diversekit"]` holds the
    tally. Callbacks, streams and caches see only the winner.

    Args:
        model: The chat model to wrap, before any `bind_tools` or `with_structured_output`.
        n: The most candidates for one step.
        **options: `expect` as for a sampler, and `scorer`, `voter`, `stop` and `min_wave` as for
            `BestOfN`.
    """

    wrapped: BaseChatModel
    vote: Vote

    def __init__(self, model: BaseChatModel, n: int = 5, **options: Unpack[VoteOptions]) -> None:
        if not isinstance(model, BaseChatModel):
            raise ConfigError(
                f"VotingChatModel wraps a chat model, not a {type(model).__name__}. Wrap the model "
                "itself, and call bind_tools or with_structured_output on the wrapper."
            )
        fields: dict[str, Any] = {name: getattr(model, name) for name in _TAKEN_OVER}
        fields.update(wrapped=model, vote=Vote(n, options))
        super().__init__(**fields)

    @property
    def model_name(self) -> str | None:
        """The wrapped model's name, by which agents choose how to ask for structured output."""
        return getattr(self.wrapped, "model_name", None) or getattr(self.wrapped, "model", None)

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, Any]:
        """Bind tools as the wrapped model does."""
        return self._voting(self.wrapped.bind_tools(tools, **kwargs))

    def with_structured_output(self, *args: Any, **kwargs: Any) -> Runnable[Any, Any]:
        """Ask for structured output as the wrapped model does, and parse only the winner."""
        return self._voting(self.wrapped.with_structured_output(*args, **kwargs))

    def get_num_tokens(self, text: str) -> int:
        return self.wrapped.get_num_tokens(text)

    def get_num_tokens_from_messages(self, *args: Any, **kwargs: Any) -> int:
        return self.wrapped.get_num_tokens_from_messages(*args, **kwargs)

    def _voting(self, chain: Runnable[Any, Any]) -> Runnable[Any, Any]:
        """A chain that the wrapped model built around itself, with the vote in its place."""
        if isinstance(chain, BaseChatModel):
            return self.model_copy(update={"wrapped": chain})
        if isinstance(chain, RunnableBinding):
            return chain.model_copy(update={"bound": self._voting(chain.bound)})
        if isinstance(chain, RunnableSequence):
            return RunnableSequence(self._voting(chain.first), *chain.steps[1:])
        if isinstance(chain, RunnableParallel):
            return RunnableParallel({k: self._voting(step) for k, step in chain.steps__.items()})
        raise ConfigError(f"Cannot find the model in the {type(chain).__name__} that it made.")

    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> ChatResult:
        return await LangChainStep(self.vote, self.wrapped, messages, stop, kwargs).result()

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> ChatResult:
        # The model's async client may be missing, or tied to another event loop.
        threads = ThreadPoolExecutor(self.vote.n, thread_name_prefix="diversekit-step")
        try:
            step = LangChainStep(self.vote, self.wrapped, messages, stop, kwargs, threads)
            return run_sync(step.result())
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        yield as_chunk(await self._agenerate(*args, **kwargs))

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        yield as_chunk(self._generate(*args, **kwargs))

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        return self.wrapped._get_ls_params(stop, **kwargs)

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        """The cache key, which keeps a vote apart from a single reply and from other votes."""
        return f"{self.vote.identity} {self.wrapped._get_llm_string(stop, **kwargs)}"

    @property
    def _llm_type(self) -> str:
        return self.wrapped._llm_type
