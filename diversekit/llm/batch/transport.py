"""One attempt at a call, as one request in a batch."""

import asyncio
import functools
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ..._util.concurrency import PerLoop
from ..._util.digest import digest
from ..._util.tracing import logger
from ...errors import ConfigError, FatalError
from ..dispatch import current_scope
from ..litellm.endpoint import Endpoint
from ..litellm.errors import ServiceError
from ..litellm.replies import read_response
from ..litellm.transport import LiteLLMTransport
from ..transport import Call, Completion
from .queue import Queue, on_records_thread
from .records import Claim, Records, records_for
from .services import SERVICES, BatchCancelledError, Line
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
        self._queues = PerLoop[dict[str, Queue]]()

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

    async def send(self, call: Call) -> Completion:
        if call.on_start:  # No request in a batch can wait for another to begin.
            call.on_start()
        return await super().send(replace(call, watch=None, on_start=None, raced=False))

    async def _fetch(self, call: Call, arguments: dict[str, Any]) -> Completion:
        wire, line, claim, records = await on_records_thread(
            self._encode, call, arguments, current_scope.get().namespace
        )
        result = await self._queue(arguments, records).result(claim, line, wire.response)
        if isinstance(result, BatchCancelledError):
            raise FatalError(f"{result} Run the job again to send the rest.")
        if isinstance(result, ServiceError):
            # Without a pause before their retries, all that failed go into one new batch.
            raise ServiceError(result.status_code, result, retry_after=0)
        completion = read_response(result)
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
        loop = asyncio.get_running_loop()
        access = {k: v for k, v in arguments.items() if k in ACCESS and v is not None}
        if self._endpoint.token_provider:  # A token does not last as long as a batch may.
            del access["azure_ad_token"]

        def current_access() -> dict[str, Any]:
            if not self._endpoint.token_provider:
                return access
            return access | asyncio.run_coroutine_threadsafe(self._fresh_token(), loop).result(60)

        queues = self._queues.get() or self._queues.set({})
        if (key := repr(access)) not in queues:
            service = SERVICES[self._route.provider](self._route.provider, current_access)
            queues[key] = Queue(self._endpoint.model, service, records)
        return queues[key]

    async def aclose(self) -> None:
        for queue in (self._queues.pop() or {}).values():
            await queue.aclose()
        await super().aclose()


def discounted(prices: tuple[float, float] | None) -> tuple[float, float] | None:
    return prices and (prices[0] * DISCOUNT, prices[1] * DISCOUNT)


@functools.cache
def warn_of_small_batches(model: str) -> None:
    logger.warning(
        "A budget admits only what it could pay for if each reply of %s had its greatest length, "
        "which can take many batches in a row. Set max_tokens.",
        model,
    )


def _no_service(endpoint: Endpoint) -> ConfigError:
    return ConfigError(
        f"batch=True works with openai/, azure/ and anthropic/ models, not {endpoint.model}. "
        "Leave it out."
    )
