"""Finds the long beginnings that prompts share, so that a provider's prompt cache serves them.

Writing to such a cache costs extra, so only what is sent more than once is marked. An entry exists
once the first response has begun, so one request goes first and the others wait for that moment.
"""

import asyncio
import re
import threading
import time
from collections import OrderedDict, defaultdict
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from .._types.messages import Message
from .transport import ATTACHMENT_TOKENS, Call, Place, estimate_tokens

KEPT_SECONDS = 300.0
"""How long providers keep an entry that is not read."""
MAX_WAIT_SECONDS = 30.0

_BURST_SECONDS = 0.02
_MOST_KEPT = 100_000
_MOST_MARKS = 3  # Providers take four, and OpenAI sets one itself.
_MARK_NAMES = ("cache_control", "prompt_cache_breakpoint", "prompt_cache_options")
_PARAGRAPH_END = re.compile(r"(?<!\s)(?=(?:[^\S\n]*+\n){2}\s*+\S)")


@dataclass
class _Prefix:
    uses: int = 0
    last_use: float = 0.0
    written: Future[None] | None = None
    """Set by the request that goes first, and done once its response has begun."""


class SharedPrefixes:
    """The beginnings of one `LLM`'s recent prompts, as hashes."""

    def __init__(self) -> None:
        self._recent: OrderedDict[int, _Prefix] = OrderedDict()
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), ()

    @asynccontextmanager
    async def share(
        self, call: Call, least_tokens: int | None, continued: bool
    ) -> AsyncIterator[Call]:
        """Wait for the request that is caching this prompt's beginning, or become that request.

        Args:
            call: The call, which comes back with its `prefixes`.
            least_tokens: The shortest prefix that the provider caches, if it has a cache.
            continued: Whether later calls are known to begin with this whole prompt.
        """
        if not (path := self.note(call, least_tokens)):
            yield call
            return
        if path[-1][1].uses == 1:
            await asyncio.sleep(_BURST_SECONDS)  # Calls that were made together are noted by then.
        # Fewer prompts go on from these places than came to them.
        steps = pairwise([*path, (path[-1][0], _Prefix(uses=0 if continued else 1))])
        forks = {place: prefix for (place, prefix), (_, on) in steps if prefix.uses > on.uses}
        mine: Future[None] = Future()
        mine.set_running_or_notify_cancel()  # A waiter that is cancelled must not cancel it.

        def release() -> None:
            if not mine.done():
                mine.set_result(None)

        try:
            leads = False
            for prefix in [*forks.values()][-_MOST_MARKS:]:
                if prefix.written is None:
                    prefix.written, leads = mine, leads or prefix.uses > 1
                elif not prefix.written.done():
                    with suppress(TimeoutError):
                        await asyncio.wait_for(
                            asyncio.wrap_future(prefix.written), MAX_WAIT_SECONDS
                        )
            yield replace(call, prefixes=tuple(forks), on_start=release if leads else None)
        finally:
            release()

    def note(self, call: Call, least_tokens: int | None) -> list[tuple[Place, _Prefix]]:
        """Count a use of each beginning of a prompt that is long enough."""
        if not least_tokens:
            return []
        now, path = time.monotonic(), []
        with self._lock:
            while self._recent and (
                len(self._recent) > _MOST_KEPT
                or next(iter(self._recent.values())).last_use < now - KEPT_SECONDS
            ):
                self._recent.popitem(last=False)
            for place, name, tokens in _beginnings(call):
                if tokens >= least_tokens:
                    prefix = self._recent.setdefault(name, _Prefix())
                    self._recent.move_to_end(name)
                    prefix.uses, prefix.last_use = prefix.uses + 1, now
                    path.append((place, prefix))
        return path


def _beginnings(call: Call) -> Iterator[tuple[Place, int, int]]:
    """Each end of a paragraph or part, with a hash and the size of everything before it."""
    # Providers put these before the messages.
    head = "".join(str(call.params.get(key) or "") for key in ("tools", "response_format"))
    name, tokens = hash(head), estimate_tokens(head)
    for at, message in enumerate(call.messages):
        name = hash((name, str({k: v for k, v in message.items() if k != "content"})))
        for number, part in enumerate(_parts(message)):
            text, end = part.get("text"), 0
            for piece in [str(part)] if text is None else _PARAGRAPH_END.split(text):
                name, end = hash((name, piece)), end + len(piece)
                tokens += ATTACHMENT_TOKENS if text is None else estimate_tokens(piece)
                if message["role"] != "assistant" and piece.strip():  # OpenAI takes no mark there.
                    yield Place(at, number, end), name, tokens


def has_own_marks(call: Call) -> bool:
    """Whether the user has said what to cache. A text that only speaks of marks has none."""
    parts = [part for message in call.messages for part in _parts(message)]
    extra, tools = call.params.get("extra_body") or {}, call.params.get("tools") or ()
    holders = [call.params, extra, *tools, *call.messages, *parts]
    return any(key.startswith(_MARK_NAMES) for holder in holders for key in holder)


def marked(
    messages: Sequence[Message], places: Sequence[Place], mark: Mapping[str, Any]
) -> list[Message]:
    """The messages with their texts cut at `places`, and `mark` on the last few of those parts."""
    ends = defaultdict(list)
    for place in places:
        ends[place.message, place.part].append(place.offset)
    marks, result = set(places[-_MOST_MARKS:]), list(messages)
    for at in {place.message for place in places}:
        content = []
        for number, part in enumerate(_parts(messages[at])):
            text = part.get("text")
            last = len(str(part) if text is None else text)
            for start, end in pairwise([0, *sorted({*ends[at, number], last})]):
                piece = part if text is None else {**part, "text": text[start:end]}
                content.append({**piece, **mark} if (at, number, end) in marks else piece)
        result[at] = {**messages[at], "content": content}
    return result


def _parts(message: Message) -> list[dict[str, Any]]:
    content = message.get("content") or []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content
