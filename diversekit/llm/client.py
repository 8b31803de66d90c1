"""`LLM`: a model with limits, retries, a cache, a budget and a meter."""

import os
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

from .._types.candidate import Reply
from .._types.messages import Prompt, as_messages
from .._types.usage import Usage
from .._util.describe import describe
from .._util.storage import StrPath
from ..errors import ConfigError, check_count
from .budget import Budget
from .cache import ReplyCache
from .choices import ChoiceFetcher, Outcome
from .dispatch import Dispatcher
from .draw_key import DrawKey
from .endpoint import Endpoint
from .exchange import Exchange
from .limits import Limits
from .litellm.transport import LiteLLMTransport
from .local.transport import LocalTransport
from .params import checked_params
from .scope import current_scope
from .transport import Transport


class LLM:
    """A language model. Share one between samplers, so that they share its limits.

    Args:
        model: Any LiteLLM model name, or `local/` and a Hugging Face id or folder.
        api_base: The server's URL, or a list of replicas.
        api_key: The key. By default it comes from the provider's environment variable, which is
            never sent to an `api_base` of your own.
        rpm: The most requests in any minute.
        tpm: The most tokens per minute, input and output together.
        max_concurrency: The most requests in flight.
        timeout: Seconds for one attempt, or `None` for no limit. A local model has none.
        retries: Further attempts after a rate limit, timeout or server fault.
        cache: A SQLite file in which to keep replies. Off by default.
        budget: A cap on dollars, tokens or calls.
        usd_per_million: The price of a million input and output tokens, in place of LiteLLM's.
        transport: What generates the text, in place of LiteLLM or the local model.
        **params: Sent with every call, such as `temperature`. Nothing else is.
    """

    def __init__(
        self,
        model: str,
        *,
        api_base: str | Sequence[str] | None = None,
        api_key: str | None = None,
        rpm: int | None = None,
        tpm: int | None = None,
        max_concurrency: int = 64,
        timeout: float | None = 600,
        retries: int = 4,
        cache: StrPath | None = None,
        budget: Budget | None = None,
        usd_per_million: tuple[float, float] | None = None,
        transport: Transport | None = None,
        **params: Any,
    ) -> None:
        endpoint = Endpoint.checked(model, api_base, api_key)
        check_count("retries", retries, least=0)
        if timeout is not None and not timeout > 0:
            raise ConfigError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        if not isinstance(budget, Budget | None):
            raise ConfigError(f"budget must be like Budget(usd=5), not {budget!r}.")
        if not isinstance(cache or None, str | os.PathLike | None):
            raise ConfigError(f'cache must name a file, such as "replies.db", not {cache!r}.')
        if transport is None and endpoint.is_local:
            transport, timeout = LocalTransport(model.removeprefix("local/")), None
        transport = transport or LiteLLMTransport(endpoint, usd_per_million)
        transport.usd_per_million = usd_per_million or transport.usd_per_million
        self.model = model
        self.budget = budget
        self.params = checked_params(params)
        self.cache_identity = repr(endpoint)
        """Keeps this model's cached replies apart from those of other models and servers."""
        given = repr((api_base, params))
        self._has_secret = bool(api_key) or endpoint.redact(given) != given
        limits = Limits(rpm=rpm, tpm=tpm, max_concurrency=max_concurrency)
        self._dispatcher = Dispatcher(model, transport, limits, timeout, retries, budget)
        self._choices = ChoiceFetcher(transport)
        self._cache = ReplyCache(cache) if cache else None

    @property
    def usage(self) -> Usage:
        """Everything that this object has spent."""
        return self._dispatcher.usage

    async def complete(
        self,
        prompt: Prompt,
        *,
        key: DrawKey | None = None,
        watch: Callable[[str], bool] | None = None,
        **params: Any,
    ) -> Reply:
        """One reply.

        Args:
            prompt: A string or chat messages.
            key: Which draw this is. With a cache or a seed, equal keys give equal replies.
            watch: Streams the reply. It gets each new piece of text, and returns True to stop
                generating. A cached reply comes back whole, without it.
            **params: Override the `LLM`'s own.
        """
        exchange = self._exchange(prompt, key or DrawKey(), params)
        slots = range(exchange.key.slot, exchange.key.slot + 1)
        if cached := await exchange.cached(slots):
            return cached[slots.start]
        return (await exchange.request(slots, watch))[0]

    async def generate(
        self, prompt: Prompt, count: int, *, key: DrawKey | None = None, **params: Any
    ) -> AsyncGenerator[Outcome, None]:
        """Independent replies for `count` slots from `key.slot` on, in the fewest requests.

        Yields `(slot, reply)` on arrival, or `(slot, error)` for a call that failed for good.
        """
        exchange = self._exchange(prompt, key or DrawKey(), params)
        slots = range(exchange.key.slot, exchange.key.slot + count)
        cached = await exchange.cached(slots)
        for pair in cached.items():
            yield pair
        gaps = [range(a + 1, b) for a, b in pairwise([slots.start - 1, *cached, slots.stop])]
        if not any(gaps):
            return
        await exchange.dispatcher.transport.prepare()
        async with aclosing(self._choices.fetch(gaps, exchange.request)) as outcomes:
            async for outcome in outcomes:
                yield outcome

    def _exchange(self, prompt: Prompt, key: DrawKey, params: Mapping[str, Any]) -> Exchange:
        merged = self.params | checked_params(params)
        merged = {name: value for name, value in merged.items() if value is not None}
        # A seed sent as it stands would make every draw the same one.
        if (seed := merged.pop("seed", None)) is not None and key.seed is None:
            key = replace(key, seed=seed)
        scope, dispatcher, caches = current_scope.get(), self._dispatcher, []
        if scope.transport:
            unlimited = Limits(rpm=None, tpm=None, max_concurrency=1)
            dispatcher = Dispatcher(self.model, scope.transport, unlimited)
        else:
            if scope.cache:
                caches.append((scope.cache, f"{scope.namespace} {self.model}"))
            if self._cache:
                caches.append((self._cache, self.cache_identity))
        return Exchange(dispatcher, caches, as_messages(prompt), merged, key)

    def settings(self) -> dict[str, Any]:
        """What decides the replies, for a record of a run."""
        return {"model": self.model, "params": self.params}

    async def aclose(self) -> None:
        """Close connections and the cache, and unload a local model."""
        await self._dispatcher.transport.aclose()
        if self._cache:
            await self._cache.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.aclose()

    def __copy__(self) -> Self:
        """The same model, under the same limits, budget and meter."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: object) -> Self:
        return self.__copy__()

    def __getstate__(self) -> dict[str, Any]:
        """A pickled `LLM` has limits and a budget of its own. One that holds a key is refused."""
        if self._has_secret or _names_a_secret(self.params):
            raise ConfigError(
                f"{self!r} holds a key, and a pickle may end up on disk. Leave the key in the "
                "provider's environment variable, or make the LLM in the other process."
            )
        return vars(self)

    def __repr__(self) -> str:
        params = "".join(f", {name}={value!r}" for name, value in describe(self.params).items())
        return f"{type(self).__name__}({self.model!r}{params})"


def _names_a_secret(params: Mapping[str, Any]) -> bool:
    nested = (value for value in params.values() if isinstance(value, Mapping))
    return len(describe(params)) < len(params) or any(map(_names_a_secret, nested))


def as_llm(llm: LLM | str) -> LLM:
    """Accept a model or its name alike."""
    return llm if isinstance(llm, LLM) else LLM(llm)
