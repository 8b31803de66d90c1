"""The small interface between `LLM` and whatever generates text."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._types.candidate import Reply
from .._types.messages import Message, text_of

MAX_REPLY_CHARACTERS = 4_000_000

STOPPED = "stopped"
"""The finish reason of a streamed reply that its watcher ended."""


@dataclass(frozen=True)
class Call:
    """One request."""

    messages: list[Message]
    params: dict[str, Any]
    n: int = 1
    watch: Callable[[str], bool] | None = None
    """If set, stream: pass it each new piece of text, and stop generating once it returns True."""

    @property
    def max_tokens(self) -> int | None:
        limit: int | None = self.params.get("max_tokens", self.params.get("max_completion_tokens"))
        return limit

    @property
    def estimated_input_tokens(self) -> int:
        characters = sum(len(text_of(message)) + 16 for message in self.messages)
        return estimate_tokens(characters + len(str(self.params.get("tools", ""))))


@dataclass(frozen=True)
class Completion:
    """One response. Its token counts are `None` if the provider did not report them."""

    replies: list[Reply]
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None
    """Dollars, where the provider's figure is more exact than `Transport.price`."""


class Transport(ABC):
    """Makes one attempt at a call. `LLM` adds the limits, retries, cache and metering."""

    max_n: int = 128
    """The most choices to ask for in one request. `LLM` lowers it when the provider gives fewer."""
    usd_per_million: tuple[float, float] | None = None
    """The price of a million input and output tokens, if it is known."""

    @abstractmethod
    async def send(self, call: Call) -> Completion:
        """Answer `call`, or raise the `LLMError` that says why not."""

    async def prepare(self) -> None:  # noqa: B027
        """Do any slow set-up, which the timeout does not cover. Called before every `send`."""

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """Dollars for so many tokens, or `None` if the price is unknown."""
        if (prices := self.usd_per_million) is None:
            return None
        return (input_tokens * prices[0] + output_tokens * prices[1]) / 1e6

    async def aclose(self) -> None:  # noqa: B027
        """Release connections and memory. A later call may open them again."""


def estimate_tokens(characters: int) -> int:
    """A rough count, for holding limits before the true one is known. Never reported as usage."""
    return characters // 3 + 1
