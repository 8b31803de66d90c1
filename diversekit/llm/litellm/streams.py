"""Reads a streamed reply, and stops it when that saves more than it loses."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from typing import Any

from ..._types.candidate import Reply
from ..transport import MAX_REPLY_CHARACTERS, REFUSAL, STOPPED, Call, Completion
from .errors import ServiceError, raise_any_error
from .replies import completion, ending, field_of, reasoning_of
from .route import Route


class StreamReader:
    """Puts one reply together, and shows it to the call's watcher."""

    def __init__(self, call: Call, route: Route) -> None:
        self._call, self._route = call, route
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._refusal: list[str] = []
        self._usage: dict[str, Any] | None = None
        self._last_chunk: dict[str, Any] = {}
        self._ending: str | None = None
        self._size = self._shown = 0
        self._enough_at: int | None = None

    async def read(self, steps: AsyncGenerator[None, None]) -> Completion:
        """Go through `events` or `chunks`. Closing the stream is left to the caller."""
        try:
            async with aclosing(steps):
                while await self._advance(steps) and not self._should_stop():
                    pass
        except asyncio.CancelledError:
            if self._call.on_cancel and self._route.stops_billing:
                self._call.on_cancel(self._completion())
            raise
        return self._completion()

    def _completion(self) -> Completion:
        unfinished = "error" if self._enough_at is None else STOPPED
        reply = Reply(
            text="".join(self._refusal or self._text),
            reasoning="".join(self._reasoning) or None,
            finish_reason=REFUSAL if self._refusal else self._ending or unfinished,
        )
        usage = self._usage if self._ending or self._route.meters_as_it_goes else None
        return completion(
            [reply], usage, self._route.cost(usage, self._last_chunk), self._route.model
        )

    async def _advance(self, steps: AsyncGenerator[None, None]) -> bool:
        try:
            await anext(steps)
        except StopAsyncIteration:
            return False
        except Exception:
            if not self._ending and self._enough_at is None:
                raise
            return False  # Only the usage was still to come.
        return True

    def _should_stop(self) -> bool:
        call = self._call
        if call.on_start:
            call.on_start()
        if call.watch and self._enough_at is None and len(self._text) > self._shown:
            if not self._shown and self._reasoning:  # The watcher sees thinking inline.
                call.watch(f"<think>{''.join(self._reasoning)}</think>")
            piece, self._shown = "".join(self._text[self._shown :]), len(self._text)
            if call.watch(piece):
                self._enough_at = self._size
        if self._size > MAX_REPLY_CHARACTERS:
            self._ending, self._usage = "length", None
            return True
        if self._enough_at is None or self._ending:
            return False
        # Most routes report usage only at the end, which is worth reading some way for.
        is_metered = self._usage is not None and self._route.meters_as_it_goes
        return is_metered or self._size - self._enough_at > self._route.characters_worth_usage

    def _add(self, delta: dict[str, Any]) -> None:
        for pieces, piece in (
            (self._text, delta.get("content")),
            (self._reasoning, reasoning_of(delta)),
            (self._refusal, field_of(delta, "refusal")),
        ):
            if piece:
                pieces.append(piece)
                self._size += len(piece)

    async def events(self, stream: AsyncIterable[bytes]) -> AsyncGenerator[None, None]:
        """OpenAI's format, a network read at a time, without LiteLLM's costly objects."""
        unfinished: list[bytes] = []
        async for data in stream:
            unfinished.append(data)
            if b"\n" not in data:
                continue
            *lines, rest = b"".join(unfinished).split(b"\n")
            unfinished = [rest]
            try:
                for line in lines:
                    if line.startswith(b"data:") and (event := line[5:].strip()).startswith(b"{"):
                        self._take_event(json.loads(event))
            except ServiceError:
                if not self._text:
                    raise
                self._ending, self._usage = "error", None
                yield
                return
            if self._last_chunk:  # A comment that keeps the line open is no start.
                yield

    def _take_event(self, event: dict[str, Any]) -> None:
        raise_any_error(event)
        self._last_chunk, self._usage = event, event.get("usage") or self._usage
        for choice in event.get("choices") or ():
            self._add(choice.get("delta") or {})
            if choice.get("finish_reason"):
                self._ending = ending(choice)

    async def chunks(self, stream: Any) -> AsyncGenerator[None, None]:
        """Any other format, through LiteLLM's `stream`."""
        async for chunk in stream:
            # If the provider's own chunks had no usage, this one is LiteLLM's guess.
            if _has_usage(chunk) and any(map(_has_usage, stream.chunks)):
                self._usage = chunk.usage.model_dump()
                self._last_chunk = chunk.model_dump(include={"model", "service_tier"})
            for choice in chunk.choices:
                self._add(choice.delta)
                # LiteLLM makes up an ending for a stream that has just broken off.
                sent = stream.received_finish_reason or stream.intermittent_finish_reason
                if choice.finish_reason and (sent or any(map(_has_usage, stream.chunks))):
                    self._ending = ending(choice, sent)
            yield
            await asyncio.sleep(0)  # Reading what is buffered would never let others run.


def _has_usage(chunk: Any) -> bool:
    return bool((usage := getattr(chunk, "usage", None)) and usage.prompt_tokens)
