"""Posts plain requests straight to a server of the user's own.

LiteLLM would send them unchanged and has no price for them, yet it takes seconds to import and
several times the CPU for each. Whatever it would change, or has been set up for, still goes to it.
"""

import asyncio
import json
import re
import sys
from collections.abc import Set
from contextlib import aclosing, suppress
from typing import Any
from urllib.parse import urlsplit

from ..._types.messages import Message
from ..transport import Call, Completion
from .connections import CONNECT_SECONDS, Connections, in_turns
from .errors import ServiceError
from .replies import read_body
from .route import PLAIN_PARAMETERS, load_litellm
from .streams import StreamReader
from .transport import LiteLLMTransport, setup_thread

_BODY = PLAIN_PARAMETERS | {"messages", "n", "stream", "stream_options", "stream_interval"}
_FOR_LITELLM = {"model", "api_base", "api_key", "timeout", "max_retries", "num_retries", "caching"}
# LiteLLM merges these into `extra_body`, over what that says, and the rest under it.
_OVER_EXTRA_BODY = ("top_k", "min_p", "repetition_penalty", "chat_template_kwargs")
_HOOKS = (
    *("headers", "callbacks", "input_callback", "success_callback", "failure_callback"),
    *("_async_input_callback", "_async_success_callback", "_async_failure_callback"),
)
# vLLM closes a connection that is idle for five, and a request that meets this moment is lost.
_IDLE_SECONDS = 4


class DirectTransport(LiteLLMTransport):
    def _set_up(self) -> None:
        super()._set_up()
        route, bases = self._route, self._endpoint.api_bases
        self._is_direct = bool(route.api_key and route.is_plain and all(map(_is_plain_url, bases)))
        if self._is_direct:
            import aiohttp  # noqa: F401 (here, off the event loop)

        self._sessions = Connections(_new_session)

    async def prepare_for(self, call: Call) -> None:
        await self.prepare()
        is_loaded = load_litellm.cache_info().currsize
        if not (is_loaded or self._goes_direct(call.messages, call.params.keys() - {"thinking"})):
            await asyncio.wrap_future(setup_thread.submit(load_litellm))

    def _goes_direct(self, messages: list[Message], names: Set[str]) -> bool:
        is_plain = self._is_direct and names <= _BODY and all(map(_is_plain_message, messages))
        return is_plain and not _has_hooks()

    async def _fetch(self, call: Call, arguments: dict[str, Any]) -> Completion:
        body = {name: value for name, value in arguments.items() if name not in _FOR_LITELLM}
        if not self._goes_direct(body["messages"], body.keys()):
            return await super()._fetch(call, arguments)
        kept = {name: body[name] for name in _OVER_EXTRA_BODY if name in body}
        body |= body.pop("extra_body", {}) | kept | {"model": self._route.name}
        session, turnstile = await self._sessions.get()
        url = arguments["api_base"].rstrip("/").removesuffix("/chat/completions")
        key = {"Authorization": f"Bearer {arguments['api_key']}"}
        async with session.post(f"{url}/chat/completions", json=body, headers=key) as response:
            # Some servers never stream, and some call their stream JSON.
            is_whole = "json" in response.content_type and response.content_length
            if is_whole or not (response.ok and body.get("stream")):
                return self._read_whole(response, await response.read())
            reader = StreamReader(call, self._route)
            async with aclosing(in_turns(response.content.iter_any(), turnstile)) as data:
                return await reader.read(reader.events(data))

    def _read_whole(self, response: Any, data: bytes) -> Completion:
        if not response.ok:
            message = text = data.decode(errors="replace")
            with suppress(ValueError, LookupError, TypeError):
                message = json.loads(text)["error"]["message"]
            wait = response.headers.get("retry-after", "")
            raise ServiceError(response.status, message or f"HTTP {response.status}", wait, text)
        cost = None
        with suppress(KeyError, ValueError):  # The server may be a LiteLLM proxy, with prices.
            cost = float(response.headers["x-litellm-response-cost"])
        try:
            return read_body(json.loads(data), self._route.provider, cost)
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            text = data.decode(errors="replace")
            raise ServiceError(500, f"The response is no chat completion: {text}") from error

    async def aclose(self) -> None:
        if self._ready:
            await self._sessions.aclose()
        await super().aclose()


async def _new_session() -> Any:
    import aiohttp

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
        timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


def _is_plain_url(url: str) -> bool:
    """LiteLLM has the settings for certificates and proxies."""
    from urllib.request import getproxies, proxy_bypass

    is_proxied = getproxies().keys() & {"http", "all"} and not proxy_bypass(urlsplit(url).netloc)
    return bool(re.fullmatch("http://[^@?#]+", url)) and not is_proxied


def _is_plain_message(message: Message) -> bool:
    is_turn = message["role"] in ("system", "user", "assistant")
    return is_turn and len(message) == 2 and isinstance(message.get("content"), str)


def _has_hooks() -> bool:
    """Whether the program has given LiteLLM callbacks, which should see every call, or headers."""
    settings = getattr(sys.modules.get("litellm"), "__dict__", {})
    # LiteLLM adds "cache" itself on a first call to Gemini, and no request of ours uses that.
    return any(hook != "cache" for name in _HOOKS for hook in settings.get(name) or ())
