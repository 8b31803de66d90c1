"""A LangChain chat model that answers each step with the winner of a vote."""

# ruff: noqa: E402 (the check for the extra comes before its imports)

import asyncio
import contextvars
import functools
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, Unpack, cast

from .._types.messages import Message
from .._types.usage import Usage
from .._util.extras import require
from .._util.sync import run_sync
from ..errors import ConfigError
from ..selection.replies import as_candidate
from .host import KEY, MAX_N, HostStep, Vote, VoteOptions, refuse_side_effects

require("langchain_core", extra="langchain")

from langchain_core.language_models import BaseChatModel, LangSmithParams
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    convert_to_openai_messages,
)
from langchain_core.messages.ai import add_usage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.runnables import (
    Runnable,
    RunnableBinding,
    RunnableParallel,
    RunnableSequence,
)

__all__ = ["VotingChatModel"]

# These belong to the step as a whole, so the wrapper takes them over from the model.
_TAKEN_OVER = ("cache", "callbacks", "tags", "metadata", "verbose", "profile")


class VotingChatModel(BaseChatModel):
    """Asks a chat model up to `n` times, and returns the winning message.

    Its `usage_metadata` covers every candidate, and `response_metadata["diversekit"]` holds the
    tally. Callbacks, streams and caches see only the winner.

    Args:
        model: The chat model to wrap, before any `bind_tools` or `with_structured_output`.
            A list of models, from the cheapest up, makes a `Cascade`.
        n: The most candidates for one step, by default 5. A cascade takes one for each model, by
            default 2, and 1 for the last.
        **options: `expect` as for a sampler, `agreement` as for `Cascade`, and `scorer`, `voter`,
            `stop`, `min_wave` and `spare` as for `BestOfN`. With `different=True`, the scorer
            chooses among different steps. A `selector` from `tune` sets `n` and all of these.
    """

    wrapped: BaseChatModel
    vote: Vote
    stages: list[Runnable[Any, Any]]
    """A cascade's models, each with the tools bound in its own way. Otherwise it is empty."""

    def __init__(
        self,
        model: BaseChatModel | Sequence[BaseChatModel],
        n: int | Sequence[int] | None = None,
        **options: Unpack[VoteOptions],
    ) -> None:
        models = list(model) if isinstance(model, list | tuple) and model else [model]
        for each in models:
            if not isinstance(each, BaseChatModel):
                raise ConfigError(
                    f"VotingChatModel wraps a chat model, not a {type(each).__name__}. Wrap the "
                    "model itself, and call bind_tools or with_structured_output on the wrapper."
                )
        fields: dict[str, Any] = {name: getattr(models[0], name) for name in _TAKEN_OVER}
        fields.update(wrapped=models[0], vote=Vote(n, options, len(models)), stages=[])
        if len(models) > 1:  # An agent must not count on what only the first model can do.
            fields.update(stages=models, profile=None)
        super().__init__(**fields)

    @property
    def model_name(self) -> str | None:
        """The wrapped model's name, by which agents choose how to ask for structured output."""
        name = getattr(self.wrapped, "model_name", None) or getattr(self.wrapped, "model", None)
        return None if self.stages else name

    def bind_tools(self, tools: Sequence[Any], **kwargs: Any) -> Runnable[Any, Any]:
        """Bind tools as the wrapped model does."""
        if not self.stages:
            return self._voting(self.wrapped.bind_tools(tools, **kwargs))
        stages = [model.bind_tools(tools, **kwargs) for model, _ in self._models({})]
        return self.model_copy(update={"stages": stages})

    def with_structured_output(self, *args: Any, **kwargs: Any) -> Runnable[Any, Any]:
        """Ask for structured output as the wrapped model does, and parse only the winner.

        A cascade asks for a tool call, which one parser can read from any of its models.
        """
        if self.stages:
            return super().with_structured_output(*args, **kwargs)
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
        return await self._decide(messages, stop, kwargs)

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: object = None,
        **kwargs: Any,
    ) -> ChatResult:
        # The model's async client may be missing, or tied to another event loop.
        threads = ThreadPoolExecutor(2 * MAX_N, thread_name_prefix="diversekit-step")
        try:
            return run_sync(self._decide(messages, stop, kwargs, threads))
        finally:
            threads.shutdown(wait=False, cancel_futures=True)

    async def _decide(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None,
        kwargs: dict[str, Any],
        threads: Executor | None = None,
    ) -> ChatResult:
        """The winner, with the usage of all."""
        models = self._models(kwargs)
        steps = [_Step(self.vote, model, messages, stop, own, threads) for model, own in models]
        winner, replies, summary = await self.vote.decide(steps)
        if usages := [reply.usage_metadata for reply in replies if reply.usage_metadata]:
            winner.usage_metadata = functools.reduce(add_usage, usages)
        winner.response_metadata[KEY] = summary
        return ChatResult(generations=[ChatGeneration(message=winner)])

    def _models(self, kwargs: dict[str, Any]) -> list[tuple[Any, dict[str, Any]]]:
        """Each chat model, with the arguments of its call."""
        return [
            (each.bound, {**each.kwargs, **kwargs})
            if isinstance(each, RunnableBinding)
            else (each, kwargs)
            for each in self.stages or [self.wrapped]
        ]

    async def _astream(self, *args: Any, **kwargs: Any) -> AsyncIterator[ChatGenerationChunk]:
        yield _as_chunk(await self._agenerate(*args, **kwargs))

    def _stream(self, *args: Any, **kwargs: Any) -> Iterator[ChatGenerationChunk]:
        yield _as_chunk(self._generate(*args, **kwargs))

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> LangSmithParams:
        return self.wrapped._get_ls_params(stop, **kwargs)

    def _get_llm_string(self, stop: list[str] | None = None, **kwargs: Any) -> str:
        """The cache key, which keeps a vote apart from a single reply and from other votes."""
        models = (model._get_llm_string(stop, **own) for model, own in self._models(kwargs))
        return " ".join([self.vote.identity, *models])

    @property
    def _llm_type(self) -> str:
        return self.wrapped._llm_type


class _Step(HostStep[AIMessage]):
    """With `threads`, it calls the model's synchronous side in them."""

    def __init__(
        self,
        vote: Vote,
        model: BaseChatModel,
        messages: list[BaseMessage],
        stop: list[str] | None,
        kwargs: dict[str, Any],
        threads: Executor | None = None,
    ) -> None:
        settings = vars(model) | (getattr(model, "model_kwargs", None) or {}) | kwargs
        super().__init__(vote, settings.get("seed"))
        refuse_side_effects(settings)
        self._model = model
        self._messages = messages
        self._kwargs: dict[str, Any] = kwargs | {"stop": stop, "run_manager": None}
        for name in ("stream", "ls_structured_output_format"):  # These are for the wrapper.
            self._kwargs.pop(name, None)
        self._threads = threads

    async def ask(self, seed: int | None, note: str | None) -> AIMessage:
        settings: dict[str, Any] = {"cache": False}
        kwargs = dict(self._kwargs)
        if seed is not None:
            # Not every model takes a seed per call, so it goes where the user put theirs.
            as_field = "seed" not in kwargs and getattr(self._model, "seed", None) is not None
            (settings if as_field else kwargs)["seed"] = seed
        model, messages = self._model.model_copy(update=settings), list(self._messages)
        if note:
            messages.append(HumanMessage(note))
        # These two are `invoke` without the callbacks, which would stream and count every loser.
        if self._threads is None:
            result = await model._agenerate_with_cache(messages, **kwargs)
        else:
            call = functools.partial(model._generate_with_cache, messages, **kwargs)
            result = await asyncio.get_running_loop().run_in_executor(
                self._threads, contextvars.copy_context().run, call
            )
        return cast(AIMessage, result.generations[0].message).model_copy(deep=True)

    def prompt(self) -> list[Message]:
        return convert_to_openai_messages(self._messages, pass_through_unknown_blocks=True)

    def question(self) -> str:
        return next((str(m.text) for m in reversed(self._messages) if m.type == "human"), "")

    def usage(self, reply: AIMessage) -> Usage:
        if not (tokens := reply.usage_metadata):
            return Usage(calls=1, unmetered_calls=1, cost=None)
        return Usage(
            calls=1,
            input_tokens=tokens["input_tokens"],
            output_tokens=tokens["output_tokens"],
            reasoning_tokens=tokens.get("output_token_details", {}).get("reasoning") or 0,
            cached_tokens=tokens.get("input_token_details", {}).get("cache_read") or 0,
            cost=None,
        )


def _as_chunk(result: ChatResult) -> ChatGenerationChunk:
    """A whole message as the only chunk of a stream."""
    message = cast(AIMessage, result.generations[0].message)
    fields = {name: value for name, value in message if name != "type"}
    calls = [(call["id"], call["function"]) for call in as_candidate(message).tool_calls]
    chunks = [
        tool_call_chunk(name=function["name"], args=function["arguments"], id=id_, index=index)
        for index, (id_, function) in enumerate(calls)
    ]
    fields |= {"tool_call_chunks": chunks, "chunk_position": "last"}
    return ChatGenerationChunk(message=AIMessageChunk(**fields))
