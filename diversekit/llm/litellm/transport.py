"""One attempt at a call through LiteLLM, over connections that belong to one `LLM`."""

import asyncio
import copy
import inspect
import json
import os
import re
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack, aclosing
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from ..._types.candidate import Reply
from ..._util.concurrency import Threads
from ...errors import DiversekitError
from ..transport import REFUSAL, Call, Completion, Transport
from .connections import CONNECT_SECONDS, Connections, in_turns, take_turn
from .endpoint import Endpoint, Replicas
from .errors import refusal_in, translate
from .replies import read_response
from .route import Route
from .streams import StreamReader

# The dispatcher keeps the real deadline; LiteLLM's own must only not come first.
_NO_TIMEOUT = 7 * 24 * 3600.0

# The routes known to accept LiteLLM's HTTP handler as `client`. Others use LiteLLM's own pool.
_HANDLER_PROVIDERS = ("hosted_vllm", "anthropic", "gemini", "ollama_chat", "openrouter", "deepseek")

# vLLM's options. A stream that we stop has usage too, and a chunk holds up to eight tokens.
_VLLM_STREAM = {
    "stream_options": {"include_usage": True, "continuous_usage_stats": True},
    "stream_interval": 8,
}

_responses: ContextVar[tuple[list[Any], asyncio.Lock]] = ContextVar("diversekit_responses")
"""Where our HTTP client leaves the responses to the running call, and where they take turns."""

setup_thread = Threads(1, "import")


class LiteLLMTransport(Transport):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._setup: Future[None] | None = None
        self._ready = False
        self._replicas = Replicas(endpoint.api_bases)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._endpoint,)

    async def check(self, params: Mapping[str, Any]) -> None:
        await self.prepare()
        if params:
            if not (checking := self._checking(json.dumps(params))).done():
                await asyncio.shield(asyncio.wrap_future(checking))
            checking.result()

    async def prepare(self) -> None:
        if not self._ready:
            self._setup = self._setup or setup_thread.submit(self._set_up)
            await asyncio.shield(asyncio.wrap_future(self._setup))
            self._ready = True

    def _set_up(self) -> None:
        self._route = Route(self._endpoint, self._model_name())
        self.usd_per_million = self._route.usd_per_million
        self.enforces_schemas = self._route.enforces_schemas
        self.marks_thinking = self._route.marks_thinking
        self.rejects = self._route.rejects
        self.max_output_tokens = self._route.max_output_tokens
        self.min_cached_tokens = self._route.min_cached_tokens
        # Once for each set of parameters, and on a thread, since LiteLLM may import or look up.
        self._checking = lru_cache(
            lambda params: setup_thread.submit(self._route.check, json.loads(params))
        )
        self._connections = Connections(partial(asyncio.to_thread, self._new_client))
        if not self._route.takes_n:
            self.max_n = 1

    def _model_name(self) -> str:
        """LiteLLM's `ollama/` route reports a cut-off reply as complete, unlike this one."""
        return re.sub("^ollama/", "ollama_chat/", self._endpoint.model)

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        price = super().price(input_tokens, output_tokens)
        return price and price * self._route.surcharge(input_tokens)

    async def send(self, call: Call) -> Completion:
        arguments = await self._arguments(call)
        with self._replicas.least_busy() as api_base:
            return await self._send(call, arguments | {"api_base": api_base})

    async def _send(self, call: Call, arguments: dict[str, Any]) -> Completion:
        try:
            completion = await self._fetch(call, arguments)
        except DiversekitError:
            raise
        except Exception as error:
            if (text := refusal_in(error, self._endpoint, call.params)) is None:
                # Not chained: a server may have echoed a key into LiteLLM's error.
                raise translate(error, self._endpoint, self._secrets(call, arguments)) from None
            completion = Completion([Reply(text=text, finish_reason=REFUSAL)], 0, 0)
        endings = [reply.finish_reason for reply in completion.replies]
        if endings == [REFUSAL] and not completion.output_tokens:  # The prompt itself was refused.
            return replace(completion, replies=completion.replies * call.n)
        return completion

    def _secrets(self, call: Call, arguments: dict[str, Any]) -> dict[str, Any]:
        """The parameters that may hold something to keep out of an error."""
        return call.params | {"azure_ad_token": arguments.get("azure_ad_token")}

    async def _fetch(self, call: Call, arguments: dict[str, Any]) -> Completion:
        client, turnstile = await self._connections.get()
        responses: list[Any] = []
        async with AsyncExitStack() as stack:
            stack.callback(_responses.reset, _responses.set((responses, turnstile)))
            own = {"client": client} if client else {}
            result = await self._route.litellm.acompletion(**arguments | own)
            if arguments.get("stream"):
                stack.push_async_callback(result.aclose)
                reader = StreamReader(call, self._route)
                if events := next(filter(_is_openai_stream, responses[-1:]), None):
                    stack.push_async_callback(events.aclose)
                    data = aclosing(in_turns(events.aiter_bytes(), turnstile))
                    steps = reader.events(await stack.enter_async_context(data))
                else:
                    steps = reader.chunks(result)
                completion = await reader.read(steps)
            else:
                completion = read_response(result)
        # Before its first request LiteLLM imports modules, which is not the model's time.
        sent_at = responses[-1].request.extensions.get("sent_at") if responses else None
        return replace(completion, sent_at=sent_at)

    async def _arguments(self, call: Call) -> dict[str, Any]:
        call = self._route.adapt(call)
        arguments = call.params | {
            "model": self._route.model,
            "messages": [dict(message) for message in call.messages],  # LiteLLM edits them.
            "api_base": next(iter(self._endpoint.api_bases), None),
            "api_key": self._route.api_key,
            "timeout": _NO_TIMEOUT,
            "max_retries": 0,
            "num_retries": 0,
            "caching": False,
        }
        if call.n > 1:  # Some models reject even n=1.
            arguments["n"] = call.n
        arguments |= await self._fresh_token()
        if call.streams:
            options = _VLLM_STREAM if self._route.meters_as_it_goes else {}
            usage = {"stream": True, "stream_options": {"include_usage": True}}
            arguments = usage | copy.deepcopy(options) | arguments
        return arguments

    async def _fresh_token(self) -> dict[str, Any]:
        if not (get_token := self._endpoint.token_provider):
            return {}
        token = await asyncio.to_thread(get_token)  # LiteLLM would call it on the loop.
        return {"azure_ad_token": await token if inspect.isawaitable(token) else token}

    async def aclose(self) -> None:
        if self._ready:
            await self._connections.aclose()

    def _new_client(self) -> Any:
        """What to pass to LiteLLM as `client`, or `None`. It reads certificates, and so blocks."""
        litellm = self._route.litellm
        from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
        from openai import AsyncOpenAI

        provider, bases = self._route.provider, self._endpoint.api_bases
        hooks = {"request": [_limit_connect_time, _note_time], "response": [_keep]}
        handler = AsyncHTTPHandler(event_hooks=hooks)
        if provider in _HANDLER_PROVIDERS:
            return handler
        key = self._route.api_key or litellm.api_key or os.environ.get("OPENAI_API_KEY")
        if provider != "openai" or len(bases) > 1 or not key:
            return None
        base = bases[0] if bases else litellm.api_base or os.getenv("OPENAI_API_BASE")
        client = AsyncOpenAI(api_key=key, base_url=base, http_client=handler.client, max_retries=0)
        client.chat.completions.with_raw_response  # noqa: B018 (imports them)
        client.diversekit_handler = handler  # type: ignore[attr-defined]  # It closes when dropped.
        return client


async def _limit_connect_time(request: Any) -> None:
    request.extensions["timeout"] = {**request.extensions["timeout"], "connect": CONNECT_SECONDS}


async def _note_time(request: Any) -> None:
    request.extensions["sent_at"] = asyncio.get_running_loop().time()


async def _keep(response: Any) -> None:
    """One response per turn of the loop. LiteLLM takes a millisecond or two over each."""
    if running := _responses.get(None):
        running[0].append(response)
        await take_turn(running[1])


def _is_openai_stream(response: Any) -> bool:
    is_stream = "event-stream" in response.headers.get("content-type", "")
    is_chat = response.url.path.endswith("/chat/completions")
    return is_stream and is_chat and not response.is_stream_consumed
