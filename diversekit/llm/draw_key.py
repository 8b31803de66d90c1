"""The identity of a draw."""

from dataclasses import dataclass, replace

from .._types.messages import Message
from .._util.digest import digest


@dataclass(frozen=True)
class DrawKey:
    """Tells apart calls that have the same prompt, so that no seed or cache collapses them."""

    seed: int | None = None
    """The user's seed. Without one, no seed is sent."""
    path: str = ""
    """The way through the wrappers to whoever draws, such as `/planner`."""
    slot: int = 0
    """How many draws were made on that path before."""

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
