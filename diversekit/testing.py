"""A scripted model, for testing code that uses diversekit without a server or a key."""

import inspect
import itertools
from collections.abc import Awaitable, Callable, Iterable
from typing import Any, TypeAlias

from ._types.candidate import Reply
from ._types.messages import text_of
from .errors import ConfigError
from .llm import LLM, Call, Completion, Transport
from .llm.transport import STOPPED

__all__ = ["ScriptedLLM", "ScriptedTransport"]

Line: TypeAlias = str | Reply | Exception
Script: TypeAlias = str | Iterable[Line] | Callable[[Call], Line | Awaitable[Line]]


class ScriptedTransport(Transport):
    """Answers from a script, and counts a word as a token."""

    def __init__(self, script: Script, *, max_n: int = 128) -> None:
        self.calls: list[Call] = []
        self.max_n = max_n
        lines = itertools.repeat(script) if isinstance(script, str) else script
        self._script = lines if callable(lines) else iter(lines)

    async def send(self, call: Call) -> Completion:
        self.calls.append(call)
        replies = [await self._next_reply(call) for _ in range(call.n)]
        if call.watch:
            replies = [_stream(replies[0], call.watch)]
        read = sum(len(text_of(message).split()) for message in call.messages)
        return Completion(replies, read, sum(len(reply.text.split()) for reply in replies))

    async def _next_reply(self, call: Call) -> Reply:
        line = self._script(call) if callable(self._script) else next(self._script, None)
        if inspect.isawaitable(line):
            line = await line
        if line is None:
            raise ConfigError("The script has run out of replies.")
        if isinstance(line, Exception):
            raise line
        return Reply(text=line) if isinstance(line, str) else line


class ScriptedLLM(LLM):
    """An `LLM` whose replies you write. Its limits, cache, budget and usage are the real ones.

    Args:
        script: The replies in order, one per choice; or one text for all; or a function, sync or
            async, from the `Call` to a reply. A reply is a text, a `Reply` or an error to raise.
        max_n: The most choices in one request.
        **options: As for `LLM`, except that `retries` is 0 by default.
    """

    def __init__(self, script: Script, *, max_n: int = 128, **options: Any) -> None:
        transport = ScriptedTransport(script, max_n=max_n)
        options.setdefault("retries", 0)
        super().__init__(options.pop("model", "scripted"), transport=transport, **options)
        self.calls = transport.calls
        """Every request so far, with its `messages`, `params` and `n`."""


def _stream(reply: Reply, watch: Callable[[str], bool]) -> Reply:
    for end in range(4, len(reply.text) + 4, 4):
        if watch(reply.text[end - 4 : end]):
            return reply.model_copy(update={"text": reply.text[:end], "finish_reason": STOPPED})
    return reply
