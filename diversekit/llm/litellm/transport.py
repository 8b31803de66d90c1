"""One attempt at a call through LiteLLM, over connections that belong to one `LLM`."""

import asyncio
import json
import os
from collections.abc import AsyncGenerator, Awaitable, Mapping
from concurrent.futures import Future
from functools import lru_cache, partial
from typing import Any

from ..._util.concurrency import Threads
from ...errors import DiversekitError
from ..transport import Call, Completion, Transport
from .endpoint import Endpoint
from .errors import translate
from .replies import read_response, read_stream
from .route import Route

# The dispatcher keeps the real deadline; LiteLLM's own must only not come first.
_NO_TIMEOUT = 7 * 24 * 3600.0
_CONNECT_SECONDS = 5.0

# The routes known to accept LiteLLM's HTTP handler as `client`. Others use LiteLLM's own pool.
_HANDLER_PROVIDERS = ("hosted_vllm", "anthropic", "gemini", "ollama_chat")

_setup_thread = Threads(1, "import")


class LiteLLMTransport(Transport):
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._setup: Future[None] | None = None
        self._ready = False
        self._router: Any = None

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
            self._setup = self._setup or _setup_thread.submit(self._set_up)
            await asyncio.shield(asyncio.wrap_future(self._setup))
            self._ready = True

    def _set_up(self) -> None:
        self._route = Route(self._endpoint)
        self.usd_per_million = self._route.usd_per_million
        # Once for each set of parameters, and on a thread, since LiteLLM may import or look up.
        self._checking = lru_cache(
            lambda params: _setup_thread.submit(self._route.check, json.loads(params))
        )
        self._connections = Connections(self._endpoint, self._route)
        if not self._route.takes_n:
            self.max_n = 1
        if len(self._endpoint.api_bases) > 1:
            self._router = self._new_router()

    def _new_router(self) -> Any:
        model, key = self._endpoint.model, self._route.api_key
        replicas = [
            {"model_name": model, "litellm_params": {"model": model, "api_base": b, "api_key": key}}
            for b in self._endpoint.api_bases
        ]
        # One failure benches a replica, so that our retry goes to another.
        return self._route.litellm.Router(
            model_list=replicas, num_retries=0, allowed_fails=0, cooldown_time=2
        )

    async def send(self, call: Call) -> Completion:
        arguments = await self._arguments(call)
        try:
            response = await (self._router or self._route.litellm).acompletion(**arguments)
            return (
                await read_stream(response, call.watch) if call.watch else read_response(response)
            )
        except DiversekitError:
            raise
        except Exception as error:
            # Not chained: a server may have echoed the key into LiteLLM's error.
            raise translate(error, self._endpoint, call.params) from None

    async def _arguments(self, call: Call) -> dict[str, Any]:
        arguments = call.params | {
            "model": self._endpoint.model,
            "messages": [dict(message) for message in call.messages],  # LiteLLM edits them.
            "timeout": _NO_TIMEOUT,
            "max_retries": 0,
            "num_retries": 0,
            "caching": False,
        }
        if self._route.provider.startswith("ollama") and "repetition_penalty" in arguments:
            arguments["repeat_penalty"] = arguments.pop("repetition_penalty")
        if client := await self._connections.client():
            arguments["client"] = client
        if not self._router:
            base = next(iter(self._endpoint.api_bases), None)
            arguments |= {"api_base": base, "api_key": self._route.api_key}
        if call.n > 1:  # Some models reject even n=1.
            arguments["n"] = call.n
        if call.watch:
            options = {"include_usage": True}
            if self._route.provider == "hosted_vllm":  # So that a stream we stop has usage too.
                options["continuous_usage_stats"] = True
            arguments |= {"stream": True, "stream_options": options}
        return arguments

    async def aclose(self) -> None:
        if self._ready:
            await self._connections.aclose()
        if self._router:
            (getattr(self._router, "retire", None) or self._router.discard)()  # Renamed in LiteLLM.
            self._router, self._setup, self._ready = None, None, False


class Connections:
    """One HTTP client per event loop, closed by `aclose` or else when its loop shuts down."""

    def __init__(self, endpoint: Endpoint, route: Route) -> None:
        self._endpoint = endpoint
        self._route = route
        self._open: dict[asyncio.AbstractEventLoop, tuple[AsyncGenerator[None, None], Any]] = {}

    async def client(self) -> Any:
        """What to pass to LiteLLM as `client` on the running loop, or `None`."""
        loop = asyncio.get_running_loop()
        if loop not in self._open:
            # Making one reads certificates and imports modules, so a thread does it.
            making = loop.run_in_executor(None, self._new_client)
            self._open = {k: v for k, v in list(self._open.items()) if not k.is_closed()}
            self._open[loop] = (keeper := _close_at_end(making)), making
            await anext(keeper)
        return await asyncio.shield(self._open[loop][1])

    async def aclose(self) -> None:
        if entry := self._open.pop(asyncio.get_running_loop(), None):
            await entry[0].aclose()

    def _new_client(self) -> Any:
        from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
        from openai import AsyncOpenAI

        provider, bases = self._route.provider, self._endpoint.api_bases
        hooks = {"request": [_limit_connect_time], "response": [partial(_in_turn, asyncio.Lock())]}
        handler = AsyncHTTPHandler(event_hooks=hooks)
        if provider in _HANDLER_PROVIDERS:
            return handler
        key = self._route.api_key or self._route.litellm.api_key or os.environ.get("OPENAI_API_KEY")
        if provider != "openai" or len(bases) > 1 or not key:
            return None
        base = bases[0] if bases else self._route.litellm.api_base or os.getenv("OPENAI_API_BASE")
        client = AsyncOpenAI(api_key=key, base_url=base, http_client=handler.client, max_retries=0)
        client.chat.completions.with_raw_response  # noqa: B018 (imports them)
        client.diversekit_handler = handler  # type: ignore[attr-defined]  # It closes when dropped.
        return client


async def _close_at_end(making: Awaitable[Any]) -> AsyncGenerator[None, None]:
    """A loop finalises its unfinished async generators, which is asyncio's only shutdown hook."""
    try:
        yield
    finally:
        if (client := await making) is not None:
            await client.close()


async def _limit_connect_time(request: Any) -> None:
    request.extensions["timeout"] = {**request.extensions["timeout"], "connect": _CONNECT_SECONDS}


async def _in_turn(turnstile: asyncio.Lock, response: Any) -> None:
    """One response per turn of the loop. LiteLLM takes a millisecond or two over each."""
    async with turnstile:
        await asyncio.sleep(0)
