"""A scripted model, for testing code that uses diversekit without a server or a key."""

import inspect
import itertools
import json
import re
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

_WORDS = re.findall(
    r"\w+",
    "amber basil cedar delta ember fjord grove harbor iris juniper kelp lagoon meadow nectar "
    "onyx pebble quartz river saffron tundra umber violet willow xenon yarrow zephyr",
)
_LIST_LENGTH, _LONGEST_LIST = 5, 1000
_numbers = itertools.count(1)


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


def made_up_reply(call: Call, ending: str) -> Reply:
    """A reply in the form that a call asks for, whose responses all differ and all end alike."""
    prompt = text_of(call.messages[-1])
    stated = re.findall(r"Give (\d{1,9}) ", prompt)
    count = min(int(stated[-1]), _LONGEST_LIST) if stated else _LIST_LENGTH
    responses = (f"{_phrase()}. {ending}" if ending else _phrase() for _ in range(count or 1))
    if schema := call.params.get("response_format", {}).get("json_schema", {}).get("schema"):
        text = json.dumps(_instance(schema, schema.get("$defs", {}), count))
    elif "<Solution 1>" in prompt and "<New Solution>" not in prompt:
        text = "\n".join(f"<Solution {i}> {r} </Solution {i}>" for i, r in enumerate(responses, 1))
    elif tag := re.search("<((?:New )?Solution)>", prompt):
        text = f"<{tag[1]}> {next(responses)} </{tag[1]}>"
    elif call.watch or re.search("numbered list|separated by commas", prompt):
        text = "\n".join(f"{i}. {response}" for i, response in enumerate(responses, 1))
    else:
        text = next(responses)
    return Reply(text=text, logprobs=[-0.5] if call.params.get("logprobs") else None)


def _phrase() -> str:
    """Four words that no recent phrase had, and no number that could pass for an answer."""
    number = next(_numbers) * 282_421  # Coprime with 26, so all phrases come before any repeats.
    return " ".join(_WORDS[number // 26**place % 26] for place in range(4))


def _instance(schema: dict[str, Any], definitions: dict[str, Any], count: int) -> Any:
    """Some value that follows a JSON schema of the usual kind, with `count` items in a list."""
    schema = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    match schema:
        case {"enum": [first, *_]} | {"const": first}:
            return first
        case {"anyOf": [*_, last]}:
            return _instance(last, definitions, count)
        case {"type": "object"}:
            fields, names = schema.get("properties", {}), schema.get("required", ())
            return {name: _instance(fields.get(name, {}), definitions, count) for name in names}
        case {"type": "array"}:
            size = min(max(count, schema.get("minItems", 0)), schema.get("maxItems", _LONGEST_LIST))
            return [_instance(schema.get("items", {}), definitions, 1) for _ in range(size)]
        case {"type": "integer" | "number"}:
            return schema.get("minimum", 1)
        case {"type": "boolean" | "null" as kind}:
            return True if kind == "boolean" else None
    return _phrase()
