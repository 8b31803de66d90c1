"""Where the replies to one prompt are looked up, stored and accounted for."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from itertools import chain
from typing import Any

from .._types.candidate import Reply
from .._types.messages import Message
from .._types.usage import Usage, record_usage
from .._util.digest import digest
from .._util.tracing import logger
from .budget import Bill
from .cache import CachedReply, ReplyCache
from .dispatch import Dispatcher
from .receipts import Receipt, current_account, requests_for, split, usage_of
from .transport import REFUSAL, STOPPED

_buying: dict[tuple[int, str], list["Shelf"]] = {}
"""Who is getting replies under each name in a cache, so that no other account buys them too."""


class Shelf:
    """Serves one `complete` or `generate`, within `with`.

    Args:
        dispatcher: The model.
        caches: The caches in the order of looking, by what sets this model's replies apart in each.
        prompts: The prompt, and any other under which its replies are known.
        params: The generation parameters.
        draw: The seed and the path of the draws.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        caches: Mapping[str, ReplyCache | None],
        prompts: Sequence[list[Message]],
        params: Mapping[str, Any],
        draw: tuple[int | None, str],
    ) -> None:
        self._dispatcher, self._caches = dispatcher, caches
        self._prompts, self._params, self._draw = prompts, params, draw
        self._places = self._places_for(prompts, params)
        self._account = current_account.get()
        self._began = self._account.seconds if self._account else None
        self._replayed: list[CachedReply] = []
        self._bought: list[CachedReply] = []
        self._requests = 0
        self._claim: tuple[tuple[int, str], range, Future[None]] | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        if self._claim:
            name, _, ended = self._claim
            _buying[name].remove(self)
            if not _buying[name]:
                del _buying[name]
            ended.set_result(None)
        if self._replayed:
            # Without a cache, they would have come in the same requests as those bought now.
            more = max(0, requests_for(self._replayed + self._bought) - self._requests)
            record_usage(Usage(), replayed=usage_of(self._replayed, more))

    async def get(self, slots: range, takes_stopped: Callable[[Reply], bool]) -> dict[int, Reply]:
        """The replies that were bought before, or that another account is buying now."""
        if self._account and self._places:
            await self._wait_for_others(slots)
        found: dict[int, CachedReply] = {}
        stand_ins = self._account.stand_ins(self._prompts[0], self._params) if self._account else ()
        for prompt, params in chain([(self._prompts[0], self._params)], stand_ins):
            is_own = prompt is self._prompts[0] and params is self._params
            more: dict[int, CachedReply] = {}
            for cache, name in self._places if is_own else self._places_for([prompt], params):
                more = await cache.get(name, slots) | more
            more = {
                slot: self._repriced(entry)
                for slot, entry in sorted(more.items())
                if slot not in found
                and (entry.reply.finish_reason != "length" or params is self._params)
                and (entry.reply.finish_reason != STOPPED or takes_stopped(entry.reply))
            }
            self._note(prompt, more)
            if len(found := found | more) == len(slots):
                break
        if found:
            logger.debug("%s: %d from the cache", self._dispatcher.model, len(found))
            self._dispatcher.count(hits := Usage(cache_hits=len(found)))
            record_usage(hits)
            self._replayed += found.values()
        return {slot: found[slot].reply for slot in sorted(found)}

    def put(self, slots: range, replies: list[Reply], bill: Bill, together: int) -> None:
        """Keep the replies of one request. The provider takes `together` choices in one."""
        if not (replies and (self._places or self._account)):
            return
        usage = bill.usage or Usage()
        listed = bill.priced(usage.input_tokens, usage.output_tokens).usd
        # A discount or a provider's own figure is spread over the prompt and the replies alike.
        part = bill.priced(usage.input_tokens, 0).usd / listed if listed else 0.0
        prompt_cost = part * (usage.cost or 0.0)
        shares = split(usage, prompt_cost, replies)
        longest = max(1, *(own.output_tokens for own in shares))
        entries = {
            slot: CachedReply(
                reply=reply,
                usage=own,
                prompt_cost=prompt_cost,
                together=len(replies) if len(replies) < bill.n else max(together, bill.n),
                seconds=bill.seconds and bill.seconds * max(1, own.output_tokens) / longest,
            )
            for slot, reply, own in zip(slots, replies, shares, strict=False)
        }
        self._bought += entries.values()
        self._requests += 1
        self._note(self._prompts[0], entries)
        lasting = {
            slot: entry
            for slot, entry in entries.items()
            if entry.reply.complete or entry.reply.finish_reason in ("length", STOPPED, REFUSAL)
        }
        # In a comparison, a list of three must not be served by another strategy's list of ten.
        own_prompt = len(self._places) // len(self._prompts)
        for cache, name in self._places[: own_prompt if self._account else None]:
            cache.put(name, lasting)

    def _repriced(self, entry: CachedReply) -> CachedReply:
        """A price that the user has given holds for replies from before it too."""
        usage, price = entry.usage, self._dispatcher.price
        if not self._dispatcher.usd_per_million or usage.unmetered_calls:
            return entry
        usage = usage.model_copy(update={"cost": price(usage.input_tokens, usage.output_tokens)})
        return entry.model_copy(
            update={"usage": usage, "prompt_cost": price(usage.input_tokens, 0)}
        )

    def _places_for(
        self, prompts: Sequence[list[Message]], params: Mapping[str, Any]
    ) -> list[tuple[ReplyCache, str]]:
        return [
            (cache, digest(prefix, digest(prompt, params, *self._draw)))
            for prompt in prompts
            for prefix, cache in self._caches.items()
            if cache
        ]

    async def _wait_for_others(self, slots: range) -> None:
        def rivals() -> Iterator[Future[None]]:
            for other in _buying.get(name, ()):
                if other._claim and other._account is not self._account:
                    _, theirs, ended = other._claim
                    if theirs.start < slots.stop and slots.start < theirs.stop:
                        yield ended

        name = id(self._places[0][0]), self._places[0][1]
        while rival := next(rivals(), None):
            await asyncio.wrap_future(rival)
        # Not asyncio's future, since a user's function may make its calls from another loop.
        self._claim = name, slots, Future()
        self._claim[2].set_running_or_notify_cancel()  # A waiter's cancel must not end it.
        _buying.setdefault(name, []).append(self)

    def _note(self, prompt: list[Message], entries: Mapping[int, CachedReply]) -> None:
        if not (entries and (account := self._account)):
            return
        place = account.place_of(prompt)
        for slot, entry in entries.items():
            cost = dict(entry)
            account.replies.append(reply := cost.pop("reply"))
            account.receipts.append(
                Receipt(
                    **cost,
                    model=self._dispatcher.model,
                    prompt=place,
                    path=self._draw[1],
                    slot=slot,
                    finish_reason=reply.finish_reason,
                )
            )
            if account.seconds is None or self._began is None or entry.seconds is None:
                account.seconds = None
            else:
                account.seconds = max(account.seconds, self._began + entry.seconds)
