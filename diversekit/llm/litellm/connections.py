"""Connection pools that belong to one `LLM`, so that closing them disturbs nobody else."""

import asyncio
import os
from collections.abc import AsyncGenerator, Awaitable
from functools import partial
from typing import Any

from ..endpoint import Endpoint
from .route import Route

_CONNECT_SECONDS = 5.0

# The routes known to accept LiteLLM's HTTP handler as `client`. Others use LiteLLM's own pool.
_HANDLER_PROVIDERS = ("hosted_vllm", "anthropic", "gemini", "ollama_chat")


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
