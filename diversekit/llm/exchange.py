"""One prompt with its parameters, from the cache or from the model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from .._types.candidate import Reply
from .._types.messages import Message
from .._types.usage import Usage, record_usage
from .._util.digest import digest
from .._util.thinking import split_thinking
from .cache import CachedReply, ReplyCache
from .dispatch import Dispatcher
from .draw_key import DrawKey
from .transport import MAX_REPLY_CHARACTERS, STOPPED, Call


@dataclass
class Exchange:
    """Looks up, requests and stores the replies for slots of one prompt."""

    dispatcher: Dispatcher
    caches: list[tuple[ReplyCache, str]]
    """Each cache in use, with the prefix that keeps other endpoints and jobs apart in it."""
    messages: list[Message]
    params: dict[str, Any]
    key: DrawKey

    async def cached(self, slots: range) -> dict[int, Reply]:
        """The replies that were bought before."""
        found: dict[int, CachedReply] = {}
        for cache, prefix in self.caches:
            found = await cache.get(digest(prefix, self._identity), slots) | found
        if found:
            hits = Usage(cache_hits=len(found))
            self.dispatcher.usage += hits
            record_usage(hits, replayed=sum((entry.usage for entry in found.values()), Usage()))
        return {slot: found[slot].reply for slot in sorted(found)}

    async def request(
        self, slots: range, watch: Callable[[str], bool] | None = None
    ) -> list[Reply]:
        """Send one request, for as many of `slots` as the provider will answer."""
        params = self.params
        if self.key.seed is not None:
            params = params | {"seed": self.key.at(slots.start).request_seed(self.messages)}
        replies, usage = await self.dispatcher.send(Call(self.messages, params, len(slots), watch))
        replies = [self._tidy(reply) for reply in replies[: len(slots)]]
        for cache, prefix in self.caches:
            entries = {
                slot: CachedReply(reply=reply, usage=usage if slot == slots.start else Usage())
                for slot, reply in zip(slots, replies, strict=False)
                if reply.complete or reply.finish_reason in ("length", STOPPED)
            }
            await cache.put(digest(prefix, self._identity), entries)
        return replies

    @cached_property
    def _identity(self) -> str:
        return digest(self.messages, self.params, self.key.seed, self.key.path)

    def _tidy(self, reply: Reply) -> Reply:
        # Half a surrogate pair is valid in a provider's JSON, but not in a file or a terminal.
        text = reply.text[:MAX_REPLY_CHARACTERS].encode(errors="replace").decode()
        thinking, text = split_thinking(text)
        text = text.lstrip("\n") if reply.reasoning else text  # What followed its closing tag.
        update = {"text": text, "reasoning": reply.reasoning or thinking}
        if len(reply.text) > MAX_REPLY_CHARACTERS:
            update["finish_reason"] = "length"
        return reply.model_copy(update=update | {"model": self.dispatcher.model})
