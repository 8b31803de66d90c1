"""`LLM`: a model with limits, retries, a cache, a budget and a meter."""

import os
import sys
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Self

from .._types.candidate import Reply
from .._types.messages import Message, Prompt, as_messages
from .._types.usage import Usage
from .._util.describe import describe, secrets_in
from .._util.digest import digest
from .._util.storage import StrPath
from .._util.thinking import split_thinking
from .._util.waiting import announce_long_wait
from ..errors import ConfigError, check_count
from .batch.transport import BatchTransport, discounted, warn_of_small_batches
from .budget import Budget
from .cache import ReplyCache
from .choices import ChoiceCap, Outcome, fetch_choices
from .dispatch import Dispatcher, current_scope
from .fallbacks import Fallbacks
from .limits import Limits
from .litellm.direct import DirectTransport
from .litellm.endpoint import TOKEN_PROVIDER, Endpoint
from .local.transport import LocalTransport
from .prefixes import SharedPrefixes
from .shelf import Shelf
from .templates import template_options
from .transport import MAX_REPLY_CHARACTERS, Call, Transport, checked_params


@dataclass(frozen=True)
class DrawKey:
    """Tells apart calls that have the same prompt, so that no seed or cache collapses them."""

    seed: int | None = None
    """The user's seed. Without one, no seed is sent."""
    path: str = ""
    """The way through the wrappers to whoever draws, such as `/planner`."""
    slot: int = 0
    """How many draws were made on that path before."""
    continued: bool = False
    """Whether later calls will begin with this call's prompt, which is then worth caching."""

    def at(self, slot: int) -> "DrawKey":
        return replace(self, slot=slot)

    def under(self, name: str) -> "DrawKey":
        return replace(self, path=f"{self.path}/{name}")

    def request_seed(self, messages: list[Message]) -> int:
        """The seed to send.

        vLLM gives choice i the seed `seed + i`. Adding the slot to a hash makes a slot's seed the
        same in one request or in waves, while the user's seeds 0 and 1 share no draw.
        """
        return int(digest(self.seed, self.path, messages)[:8], 16) % 2**30 + self.slot


class LLM:
    """A language model. Share one between samplers, so that they share its limits.

    Args:
        model: Any LiteLLM model name, or `local/` and a Hugging Face id or folder.
        api_base: The server's URL, or a list of replicas.
        api_key: The key. By default it comes from the provider's environment variable, which is
            never sent to an `api_base` of your own.
        thinking: `False` or `True` switches thinking off or on, in whatever way the route needs.
            A dict goes to LiteLLM as it is. By default the model does what it usually does.
        rpm: The most requests in any minute.
        tpm: The most tokens per minute, input and output together.
        max_concurrency: The most requests in flight.
        timeout: Seconds for one attempt, or `None` for no limit. A local model has none.
        retries: Further attempts after a rate limit, timeout or server fault.
        cache: A SQLite file in which to keep replies. Off by default.
        budget: A cap on dollars, tokens or calls.
        usd_per_million: The price of a million input and output tokens, in place of LiteLLM's.
        batch: Send the calls through OpenAI's, Azure's or Anthropic's batch service, at half the
            price and within a day. `rpm`, `tpm`, `max_concurrency` and `timeout` then do nothing.
        transport: What generates the text, in place of LiteLLM or the local model.
        **params: Sent with every call, such as `temperature`. Nothing else is. A `local/` model
            also takes the `device` and the `dtype` with which to load it.
    """

    def __init__(
        self,
        model: str,
        *,
        api_base: str | Sequence[str] | None = None,
        api_key: str | None = None,
        thinking: bool | Mapping[str, Any] | None = None,
        rpm: int | None = None,
        tpm: int | None = None,
        max_concurrency: int = 64,
        timeout: float | None = 600,
        retries: int = 4,
        cache: StrPath | None = None,
        budget: Budget | None = None,
        usd_per_million: tuple[float, float] | None = None,
        batch: bool = False,
        transport: Transport | None = None,
        **params: Any,
    ) -> None:
        endpoint = Endpoint.checked(model, api_base, api_key, params)
        params.pop(TOKEN_PROVIDER, None)
        check_count("retries", retries, least=0)
        if timeout is not None and not timeout > 0:
            raise ConfigError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        if not isinstance(budget, Budget | None):
            raise ConfigError(f"budget must be like Budget(usd=5), not {budget!r}.")
        if not isinstance(cache or None, str | os.PathLike | None):
            raise ConfigError(f'cache must name a file, such as "replies.db", not {cache!r}.')
        route = {"api_base": api_base, "usd_per_million": usd_per_million, "batch": bool(batch)}
        self.route: dict[str, Any] = {name: value for name, value in route.items() if value}
        """The arguments that say where the calls go and at what price, to save a selector."""
        has_secret_address = endpoint.redact(repr(api_base)) != repr(api_base)
        if transport or has_secret_address:
            self.route["transport" if transport else "api_base"] = ...  # It cannot be saved.
        if batch:
            if transport:
                raise ConfigError("batch=True is a transport itself. Leave one of the two out.")
            transport, usd_per_million = BatchTransport(endpoint), discounted(usd_per_million)
            rpm, tpm, timeout, max_concurrency = None, None, None, sys.maxsize
        precision = f" in {params['dtype']}" if endpoint.is_local and params.get("dtype") else ""
        if transport is None and endpoint.is_local:
            loading = params.pop("device", None), params.pop("dtype", None)
            transport, timeout = LocalTransport(model.removeprefix("local/"), *loading), None
        transport = transport or DirectTransport(endpoint)
        self.model = model
        self.budget = budget
        self.batch = bool(batch)
        self.params = checked_params(params | ({} if thinking is None else {"thinking": thinking}))
        self.cache_identity = endpoint.identity + precision
        """Keeps this model's cached replies apart from those of other models and servers."""
        has_secret_param = endpoint.without_known_keys(repr(params)) != repr(params)
        self._has_secret = bool(api_key) or has_secret_address or has_secret_param
        limits = Limits(rpm=rpm, tpm=tpm, max_concurrency=max_concurrency)
        self._dispatcher = Dispatcher(
            model, transport, limits, timeout, retries, usd_per_million, budget
        )
        self._habits = _Habits()
        self._cache = ReplyCache(cache) if cache else None

    @property
    def usage(self) -> Usage:
        """Everything that this object has spent."""
        return self._dispatcher.usage

    @property
    def marks_thinking(self) -> bool:
        """Whether a reply that streams in without an opening tag is sure not to be thinking.

        Some chat templates put that tag in the prompt, so a server has to show it first.
        """
        if self._habits.marks_thinking is not None:
            return self._habits.marks_thinking
        options = template_options(self.params)
        is_off = options.get("enable_thinking", options.get("thinking")) is False
        return is_off or self._dispatcher.transport.marks_thinking

    async def enforces_schemas(self) -> bool:
        """Whether this route holds replies to a JSON schema. It depends only on the settings."""
        await self._dispatcher.transport.check({})
        return self._dispatcher.transport.enforces_schemas

    async def takes_n(self) -> bool:
        """Whether this route may give several choices for one request."""
        await self._dispatcher.transport.check({})
        return self._dispatcher.transport.max_n > 1

    async def takes(self, name: str, value: object) -> bool:
        """Whether the model is expected to accept a parameter beside its own. Nothing is sent."""
        transport = self._dispatcher.transport
        params = {k: v for k, v in self.params.items() if v is not None}
        await transport.check(params)
        try:
            await transport.check(params | {name: value})
        except ConfigError:
            return False
        return name not in transport.rejects

    async def will_share(self, messages: list[Message]) -> bool:
        """Announce calls that begin with `messages`. Gives whether the provider will cache them."""
        await (transport := self._dispatcher.transport).check({})
        call = Call(messages, self.params)
        return bool(self._habits.prefixes.note(call, transport.min_cached_tokens))

    async def complete(
        self,
        prompt: Prompt,
        *,
        key: DrawKey | None = None,
        watch: Callable[[str], bool] | None = None,
        live: bool = True,
        cache_as: Prompt | None = None,
        **params: Any,
    ) -> Reply:
        """One reply.

        Args:
            prompt: A string or chat messages.
            key: Which draw this is. With a cache or a seed, equal keys give equal replies.
            watch: Streams the reply. It gets each new piece of text, and returns True to stop
                generating. It is not called for a whole reply from the cache, or where streaming
                is refused. A cached reply that was stopped is shown to it as one piece, and is
                bought again unless it stops there too.
            live: Pass `False` if `watch` is only there to stop the model. The reply is then not
                streamed where stopping would save nothing.
            cache_as: A second prompt under which the reply is cached, and looked up if `prompt`
                is not there. With it, a cached reply that was stopped comes back as it is.
            **params: Override the `LLM`'s own.
        """

        def stops_too(reply: Reply) -> bool:
            thinking = f"<think>{reply.reasoning}</think>" if reply.reasoning else ""
            return cache_as is not None or (watch is not None and watch(thinking + reply.text))

        exchange = self._exchange(prompt, key or DrawKey(), params, cache_as)
        slots = range(exchange.key.slot, exchange.key.slot + 1)
        with exchange.shelf:
            if cached := await exchange.shelf.get(slots, stops_too):
                return cached[slots.start]
            await exchange.prepare()
            replies, _ = await exchange.request(slots, watch, live)
        return replies[0]

    async def generate(
        self, prompt: Prompt, count: int, *, key: DrawKey | None = None, **params: Any
    ) -> AsyncGenerator[Outcome, None]:
        """Independent replies for `count` slots from `key.slot` on, in the fewest requests.

        Yields `(slot, reply)` on arrival, or `(slot, error)` for a call that failed for good.
        """
        exchange = self._exchange(prompt, key or DrawKey(), params)
        slots = range(exchange.key.slot, exchange.key.slot + count)
        with exchange.shelf:
            cached = await exchange.shelf.get(slots, lambda stopped: False)
            for pair in cached.items():
                yield pair
            edges = pairwise([slots.start - 1, *cached, slots.stop])
            if gaps := [range(a + 1, b) for a, b in edges if b > a + 1]:
                await exchange.prepare()
                outcomes = fetch_choices(
                    gaps, exchange.request, exchange.habits.cap, exchange.dispatcher
                )
                async with aclosing(outcomes):
                    async for outcome in outcomes:
                        yield outcome

    def _exchange(
        self, prompt: Prompt, key: DrawKey, own: Mapping[str, Any], cache_as: Prompt | None = None
    ) -> "_Exchange":
        params = {k: v for k, v in (self.params | checked_params(own)).items() if v is not None}
        # A seed sent as it stands would make every draw the same one.
        if (seed := params.pop("seed", None)) is not None and key.seed is None:
            key = replace(key, seed=seed)
        scope, messages = current_scope.get(), as_messages(prompt)
        if self.batch:
            announce_long_wait()
            if (self.budget or scope.budgets) and not Call(messages, params).max_tokens:
                warn_of_small_batches(self.model)
        if scope.transport:
            transport = scope.transport(self._dispatcher)
            stand_in = Dispatcher(self.model, transport, Limits(max_concurrency=1))
            shelf = Shelf(stand_in, {}, [messages], params, (key.seed, key.path))
            return _Exchange(stand_in, _Habits(), shelf, messages, params, key)
        caches = {f"{scope.namespace} {self.model}": scope.cache, self.cache_identity: self._cache}
        prompts = [messages] if cache_as is None else [messages, as_messages(cache_as)]
        shelf = Shelf(self._dispatcher, caches, prompts, params, (key.seed, key.path))
        return _Exchange(self._dispatcher, self._habits, shelf, messages, params, key)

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
        if self._has_secret or any(secrets_in(self.params)):
            raise ConfigError(
                f"{self!r} holds a key, and a pickle may end up on disk. Leave the key in the "
                "provider's environment variable, or make the LLM in the other process."
            )
        return vars(self)

    def __repr__(self) -> str:
        params = "".join(f", {name}={value!r}" for name, value in describe(self.params).items())
        return f"{type(self).__name__}({self.model!r}{params})"


@dataclass
class _Habits:
    """What has been learnt about a provider from its requests and answers."""

    cap: ChoiceCap = field(default_factory=ChoiceCap)
    fallbacks: Fallbacks = field(default_factory=Fallbacks)
    prefixes: SharedPrefixes = field(default_factory=SharedPrefixes)
    marks_thinking: bool | None = None

    def observe(self, reply: Reply, params: Mapping[str, Any]) -> None:
        thinking, rest = split_thinking(reply.text)
        if rest != reply.text and reply.text.lstrip().startswith((thinking or "</")[:20]):
            self.marks_thinking = False  # It had only the closing tag.
        elif self.marks_thinking is None and reply.complete and reply.text:
            # An enforced schema may have left the model no room to think.
            self.marks_thinking = None if "response_format" in params else True


@dataclass
class _Exchange:
    """Looks up, requests and stores the replies to one prompt."""

    dispatcher: Dispatcher
    habits: _Habits
    shelf: Shelf
    messages: list[Message]
    params: dict[str, Any]
    key: DrawKey

    async def prepare(self) -> None:
        """Refuse a parameter once, before any request has been counted."""
        seed = {} if self.key.seed is None else {"seed": 0}
        await self.dispatcher.transport.check(self.params | seed)
        await self.dispatcher.transport.prepare()

    async def request(
        self, slots: range, watch: Callable[[str], bool] | None = None, live: bool = True
    ) -> tuple[list[Reply], int]:
        """Send one request. Gives the replies, and how many the budget let it ask for."""
        params = self.params
        if self.key.seed is not None:
            params = params | {"seed": self.key.at(slots.start).request_seed(self.messages)}
        draw = self.key.seed, self.key.path, slots.start
        call = Call(
            self.messages, params, len(slots), watch, draw, live, raced=current_scope.get().raced
        )
        least = self.dispatcher.transport.min_cached_tokens
        async with self.habits.prefixes.share(call, least, self.key.continued) as call:
            replies, bill = await self.habits.fallbacks.send(call, self.dispatcher.send)
        # Nothing is awaited from here on, so a cancel cannot come between a reply and its caller.
        for reply in replies:
            self.habits.observe(reply, params)
        replies = [_tidy(reply, self.dispatcher.model) for reply in replies]
        self.shelf.put(slots, replies, bill, self.habits.cap.most(self.dispatcher.transport.max_n))
        return replies, bill.n


def _tidy(reply: Reply, model: str) -> Reply:
    # Half a surrogate pair is valid in a provider's JSON, but not in a file or a terminal.
    text = reply.text[:MAX_REPLY_CHARACTERS].encode(errors="replace").decode()
    thinking, text = split_thinking(text)
    text = text.lstrip("\n") if reply.reasoning else text  # What followed its closing tag.
    update = {"text": text, "reasoning": reply.reasoning or thinking}
    if len(reply.text) > MAX_REPLY_CHARACTERS:
        update["finish_reason"] = "length"
    return reply.model_copy(update=update | {"model": model})


def as_llm(llm: LLM | str) -> LLM:
    """Accept a model or its name alike."""
    return llm if isinstance(llm, LLM) else LLM(llm)
