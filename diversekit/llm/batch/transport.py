"""One attempt at a call, as one request in a batch."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._util.digest import digest
from ...errors import ConfigError, DiversekitError, FatalError, TransientError
from ..dispatch import current_scope
from ..litellm.endpoint import Endpoint
from ..litellm.errors import translate
from ..litellm.replies import read_response
from ..litellm.transport import LiteLLMTransport
from ..transport import Call, Completion
from .queue import Queue, on_records_thread
from .records import Claim, Records, records_for
from .services import SERVICES, BatchCancelledError, Line, ServiceError
from .wire import ACCESS, Wire

DISCOUNT = 0.5
"""The share of the ordinary price that all three providers charge."""


class BatchTransport(LiteLLMTransport):
    """Words a call as `LiteLLMTransport` does, and lets it wait for a batch."""

    def __init__(self, endpoint: Endpoint) -> None:
        if endpoint.model.partition("/")[0] not in (*SERVICES, endpoint.model):
            raise _no_service(endpoint)
        if len(endpoint.api_bases) > 1:
            raise ConfigError("batch=True takes one api_base, since a batch stays where it went.")
        super().__init__(endpoint)
        self._queues: dict[tuple[asyncio.AbstractEventLoop, str], Queue] = {}

    def _set_up(self) -> None:
        super()._set_up()
        if self._route.provider not in SERVICES:
            raise _no_service(self._endpoint)
        listed = self._route.litellm.model_cost.get(self._endpoint.model.rpartition("/")[2], {})
        if "/responses/" in self._endpoint.model or listed.get("mode") == "responses":
            raise ConfigError(
                f"batch=True sends chat completions, and {self._endpoint.model} takes only the "
                "Responses API. Choose another model, or leave batch out."
            )
        self.usd_per_million = discounted(self.usd_per_million)
        self.min_cached_tokens = None  # No request in a batch can wait for another to begin.

    async def send(self, call: Call) -> Completion:
        arguments = await self._arguments(replace(call, watch=None))
        result = None
        try:
            wire, line, claim, records = await on_records_thread(
                self._encode, call, arguments, current_scope.get().namespace
            )
            result = await self._queue(arguments, records).result(claim, line)
            if isinstance(result, ServiceError):
                raise ServiceError(result.status_code, result)
            completion = read_response(await on_records_thread(wire.response, result))
        except DiversekitError:
            raise
        except Exception as cause:
            if isinstance(result, BatchCancelledError):
                raise FatalError(f"{result} Run the job again to send the rest.") from None
            error = translate(cause, self._endpoint, call.params)
            if result is not None and isinstance(error, TransientError):
                error.retry_after = 0  # So that all that failed go into one new batch.
            raise error from None
        return replace(completion, cost=completion.cost and completion.cost * DISCOUNT)

    def _encode(
        self, call: Call, arguments: Mapping[str, Any], namespace: str
    ) -> tuple[Wire, Line, Claim, Records]:
        body, betas = (wire := Wire(arguments)).request()
        seed, path, slot = call.draw
        # The seed that is sent depends on the slot, and a resumed set goes on with new slots.
        params = {k: v for k, v in call.params.items() if k != "seed" and k not in ACCESS}
        request = digest(call.messages, params, call.n, seed, path)
        claim = Claim(request[:24], digest(namespace, slot)[:12])
        records = records_for(digest(repr(self._endpoint))[:16])
        return wire, Line(json.dumps(body).encode(), betas), claim, records

    def _queue(self, arguments: Mapping[str, Any], records: Records) -> Queue:
        access = {k: v for k, v in arguments.items() if k in ACCESS and v is not None}
        if (key := (asyncio.get_running_loop(), repr(access))) not in self._queues:
            self._queues = {k: v for k, v in list(self._queues.items()) if not k[0].is_closed()}
            service = SERVICES[self._route.provider](self._route.provider, access)
            self._queues[key] = Queue(self._endpoint.model, service, records)
        return self._queues[key]

    async def aclose(self) -> None:
        for key in [key for key in self._queues if key[0] is asyncio.get_running_loop()]:
            await self._queues.pop(key).aclose()
        await super().aclose()


def discounted(prices: tuple[float, float] | None) -> tuple[float, float] | None:
    return prices and (prices[0] * DISCOUNT, prices[1] * DISCOUNT)


def _no_service(endpoint: Endpoint) -> ConfigError:
    return ConfigError(
        f"batch=True works with openai/, azure/ and anthropic/ models, not {endpoint.model}. "
        "Leave it out."
    )
