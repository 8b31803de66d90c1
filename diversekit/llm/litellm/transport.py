"""Hosted APIs and servers, through LiteLLM."""

import asyncio
from concurrent.futures import Future
from dataclasses import replace
from typing import Any

from ..._util.concurrency import Threads
from ..._util.describe import secrets_in
from ...errors import DiversekitError
from ..endpoint import Endpoint
from ..transport import Call, Completion, Transport
from .connections import Connections
from .errors import translate
from .replies import read_response, read_stream
from .route import Route

# The dispatcher keeps the real deadline; LiteLLM's own must only not come first.
_NO_TIMEOUT = 7 * 24 * 3600.0

_setup_thread = Threads(1, "import")


class LiteLLMTransport(Transport):
    def __init__(self, endpoint: Endpoint, usd_per_million: tuple[float, float] | None) -> None:
        self._endpoint = endpoint
        self._own_price = usd_per_million
        self._setup: Future[None] | None = None
        self._ready = False
        self._router: Any = None

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self._endpoint, self._own_price)

    async def prepare(self) -> None:
        if not self._ready:
            self._setup = self._setup or _setup_thread.submit(self._set_up)
            await asyncio.shield(asyncio.wrap_future(self._setup))
            self._ready = True

    def _set_up(self) -> None:
        self._route = Route(self._endpoint, self._own_price)
        self.usd_per_million = self._route.usd_per_million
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
        arguments = self._route.arguments(call.params) | await self._call_arguments(call)
        try:
            response = await (self._router or self._route.litellm).acompletion(**arguments)
            if call.watch:
                return await read_stream(response, call.watch)
            completion = read_response(response)
        except DiversekitError:
            raise
        except Exception as error:
            # Not chained: a server may have echoed the key into LiteLLM's error.
            endpoint = replace(self._endpoint, other_secrets=(*secrets_in(call.params),))
            raise translate(error, endpoint) from None
        return replace(completion, cost=None) if self._own_price else completion

    async def _call_arguments(self, call: Call) -> dict[str, Any]:
        arguments = {
            "model": self._endpoint.model,
            "messages": [dict(message) for message in call.messages],  # LiteLLM edits them.
            "timeout": _NO_TIMEOUT,
            "max_retries": 0,
            "num_retries": 0,
            "caching": False,
        }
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
