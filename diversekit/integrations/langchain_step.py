"""One step of a LangChain chat model: its requests, and its messages as candidates."""

import asyncio
import contextvars
import functools
import json
from concurrent.futures import Executor
from typing import Any, cast

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    convert_to_openai_messages,
)
from langchain_core.messages.ai import add_usage
from langchain_core.messages.tool import tool_call_chunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from .._types.candidate import Reply
from .._types.messages import Message
from .._types.usage import Usage
from .host import HostStep, Vote
from .side_effects import refuse_side_effects
from .summary import KEY

# Each provider has its own name for the finish reason, and for a reply that it cut off.
_REASON_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")
_CUT_OFF = ("length", "max_tokens", "content_filter", "safety", "incomplete", "pause_turn")


class LangChainStep(HostStep[AIMessage]):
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
        self._kwargs.pop("stream", None)
        self._threads = threads

    async def result(self) -> ChatResult:
        """The winner, with the usage of all."""
        winner, summary = await self.decide(tools=bool(self._kwargs.get("tools")))
        usages = [reply.usage_metadata for reply in self.replies.values() if reply.usage_metadata]
        if usages:
            winner.usage_metadata = functools.reduce(add_usage, usages)
        winner.response_metadata[KEY] = summary
        return ChatResult(generations=[ChatGeneration(message=winner)])

    async def ask(self, seed: int | None) -> AIMessage:
        settings: dict[str, Any] = {"cache": False}
        kwargs = dict(self._kwargs)
        if seed is not None:
            # Not every model takes a seed per call, so it goes where the user put theirs.
            as_field = "seed" not in kwargs and getattr(self._model, "seed", None) is not None
            (settings if as_field else kwargs)["seed"] = seed
        model, messages = self._model.model_copy(update=settings), list(self._messages)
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

    def read(self, reply: AIMessage) -> tuple[Reply, Usage]:
        reasons = {str(reply.response_metadata.get(name)).lower() for name in _REASON_FIELDS}
        calls = [
            {"id": c["id"], "type": "function", "function": {"name": c["name"], "arguments": args}}
            for c, args in _calls(reply)
        ]
        finish_reason = min(reasons.intersection(_CUT_OFF), default="stop")
        tokens = reply.usage_metadata
        usage = Usage(
            calls=1,
            input_tokens=tokens["input_tokens"] if tokens else 0,
            output_tokens=tokens["output_tokens"] if tokens else 0,
            cost=None,
            unmetered_calls=int(not tokens),
        )
        return Reply(text=str(reply.text), tool_calls=calls, finish_reason=finish_reason), usage


def as_chunk(result: ChatResult) -> ChatGenerationChunk:
    """A whole message as the only chunk of a stream."""
    message = cast(AIMessage, result.generations[0].message)
    fields = {name: value for name, value in message if name != "type"}
    chunks = [
        tool_call_chunk(name=call["name"], args=args, id=call["id"], index=index)
        for index, (call, args) in enumerate(_calls(message))
    ]
    fields |= {"tool_call_chunks": chunks, "chunk_position": "last"}
    return ChatGenerationChunk(message=AIMessageChunk(**fields))


def _calls(message: AIMessage) -> list[tuple[Any, str | None]]:
    """Each tool call with its arguments as text, including those that are not valid JSON."""
    valid = [(call, json.dumps(call["args"], default=str)) for call in message.tool_calls]
    return [*valid, *((call, call["args"]) for call in message.invalid_tool_calls)]
