"""What a call holds, and the small interface between `LLM` and whatever generates text."""

import json
import string
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import MappingProxyType
from typing import Any, NamedTuple

from pydantic import BaseModel

from .._types.candidate import Reply
from .._types.messages import Message, text_of
from ..errors import ConfigError, check_count

MAX_REPLY_CHARACTERS = 4_000_000
ATTACHMENT_TOKENS = 1600
"""What an image or a file is taken to need, until a response has shown more."""

STOPPED = "stopped"
"""The finish reason of a streamed reply that its watcher ended."""
REFUSAL = "refusal"
"""The finish reason of a reply that the provider refused to give. Its text says why."""

PAPER_DECODING: Mapping[str, Any] = MappingProxyType(
    {"temperature": 0.6, "top_k": 20, "top_p": 0.95, "repetition_penalty": 1.0}
)
"""The decoding settings of Troshin et al. (2025), for `LLM(model, **PAPER_DECODING)`."""

_PROSE = f"{string.ascii_letters} ".encode()
_MANAGED = {
    "n": "pass n to sample() or select()",
    "stream": "use sampler.stream()",
    "stream_options": "use sampler.stream()",
    "model": "make another LLM",
    "messages": "pass them as the prompt",
    "api_key": "pass it to LLM",
    "api_base": "pass it to LLM",
    "base_url": "pass api_base to LLM",
    "num_retries": "pass retries to LLM",
    "max_retries": "pass retries to LLM",
    "caching": "pass cache to LLM",
}


class Place(NamedTuple):
    """A point in a prompt: after so many characters of one part of one message."""

    message: int
    part: int
    offset: int


@dataclass(frozen=True)
class Call:
    """One request."""

    messages: list[Message]
    params: dict[str, Any]
    n: int = 1
    watch: Callable[[str], bool] | None = None
    """If set, stream: pass it each new piece of text, and stop generating once it returns True."""
    draw: tuple[int | None, str, int] = (None, "", 0)
    """The user's seed, the path and the first slot, which tell apart calls that are equal."""
    live: bool = True
    """Whether the watcher needs the text early. If not, stream only where stopping saves tokens."""
    prefixes: tuple[Place, ...] = ()
    """Where the beginnings end that other calls share, and that are worth a provider's caching."""
    on_start: Callable[[], None] | None = None
    """If set, other calls are waiting for the prompt to be cached. Call it as the reply begins."""
    raced: bool = False
    """Whether it is likely to be cancelled. Most providers stop billing only a stream."""
    on_cancel: Callable[["Completion"], None] | None = None
    """If set and the call is cancelled, pass it what has been generated, where that is known."""

    @property
    def streams(self) -> bool:
        """Whether anyone gains from a stream, which carries only the text of one choice."""
        needs_whole = self.n > 1 or self.params.get("tools") or self.params.get("logprobs")
        return bool(self.watch or self.on_start or self.raced) and not needs_whole

    @property
    def max_tokens(self) -> int | None:
        limit: int | None = self.params.get("max_tokens", self.params.get("max_completion_tokens"))
        return limit

    @cached_property
    def attachments(self) -> int:
        """How many images and files the prompt has."""
        lists = (m["content"] for m in self.messages if isinstance(m.get("content"), list))
        return sum(part.get("type") != "text" for parts in lists for part in parts)

    @cached_property
    def text(self) -> str:
        """All that the model reads apart from attachments, with room for the marks of each turn."""
        texts = [f"{message['role']:16}{text_of(message)}" for message in self.messages]
        others = [message.get("tool_calls") for message in self.messages]
        others += map(self.params.get, ("tools", "response_format"))
        return "".join([*texts, *map(str, filter(None, others))])

    @property
    def estimated_input_tokens(self) -> int:
        return estimate_tokens(self.text) + self.attachments * ATTACHMENT_TOKENS


@dataclass(frozen=True)
class Completion:
    """One response. Its token counts are `None` if the provider did not report them."""

    replies: list[Reply]
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """Dollars, where the provider's figure is more exact than `Transport.price`."""
    reasoning_tokens: int = 0
    cached_tokens: int = 0
    sent_at: float | None = None
    """The event loop's time when the request left, if the transport had work to do before that."""


class Transport(ABC):
    """Makes one attempt at a call. `LLM` adds the limits, retries, cache and metering."""

    max_n: int = 128
    """The most choices to ask for in one request."""
    usd_per_million: tuple[float, float] | None = None
    """The price of a million input and output tokens, if it is known."""
    enforces_schemas: bool = False
    """Whether a reply is sure to follow the JSON schema in `response_format`."""
    rejects: tuple[str, ...] = ()
    """Decoding settings that `check` lets pass, but that a preset had better not send."""
    marks_thinking: bool = False
    """Whether thinking always comes apart from the text, or with its opening tag."""
    max_output_tokens: int | None = None
    """For a model that thinks, the most tokens that one reply can have."""
    min_cached_tokens: int | None = None
    """The shortest prefix that the provider caches, if it has a prompt cache that saves money."""

    @abstractmethod
    async def send(self, call: Call) -> Completion:
        """Answer `call`, or raise the `LLMError` that says why not."""

    async def check(self, params: Mapping[str, Any]) -> None:  # noqa: B027
        """Raise `ConfigError` for a parameter that cannot be sent, before any request is made."""

    async def prepare(self) -> None:  # noqa: B027
        """Do any slow set-up, which the timeout does not cover. Called before every `send`."""

    async def prepare_for(self, call: Call) -> None:
        """Override this in place of `prepare` if only some calls need the set-up."""
        await self.prepare()

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """Dollars for so many tokens, or `None` if the price is unknown."""
        if (prices := self.usd_per_million) is None:
            return None
        return (input_tokens * prices[0] + output_tokens * prices[1]) / 1e6

    async def aclose(self) -> None:  # noqa: B027
        """Release connections and memory. A later call may open them again."""


def estimate_tokens(text: str) -> int:
    """A rough count, for holding limits before the true one is known. Never reported as usage."""
    return len(text.encode(errors="replace")) // 3 + 1


def most_tokens(text: str) -> int:
    """A cautious count: outside words in Latin letters, each byte may be a token of its own."""
    data = text.encode(errors="replace")
    dense = len(data.translate(None, _PROSE))
    return dense + (len(data) - dense) // 3 + 1


def checked_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Refuse parameters that diversekit manages or cannot send."""
    checked = dict(params)
    for name in checked.keys() & _MANAGED.keys():
        raise ConfigError(f"{name!r} is not a generation parameter: {_MANAGED[name]}.")
    for name in ("max_tokens", "max_completion_tokens"):
        if checked.get(name) is not None:
            check_count(name, checked[name])
    if not isinstance(thinking := checked.get("thinking"), bool | Mapping | None):
        raise ConfigError(f"thinking must be True, False or a dict, not {thinking!r}.")
    shape = checked.get("response_format")
    if isinstance(shape, type) and issubclass(shape, BaseModel):
        checked["response_format"] = schema_format(shape.model_json_schema())
    try:
        json.dumps(checked)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"Generation parameters must be plain JSON data: {error}.") from error
    return checked


def schema_format(schema: dict[str, Any]) -> dict[str, Any]:
    """The `response_format` that asks for JSON in a schema."""
    return {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}
