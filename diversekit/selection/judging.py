"""What all judges share: how material is shown to them, and how they are asked."""

import json
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, TypeVar

from .._types.candidate import Reply
from .._types.messages import Message, text_of
from .._util.digest import digest
from ..answers._parsing.json_values import json_texts, parse_json
from ..errors import ConfigError
from ..llm import LLM, DrawKey

T = TypeVar("T")

DEFAULT_RUBRIC = "The response is correct, complete, and does what was asked."


class Grade(float):
    """A score or a weight, with the reason that its judge gave."""

    reason = ""

    def because(self, reason: str) -> "Grade":
        self.reason = reason
        return self


def checked_rubric(rubric: str) -> str:
    if not isinstance(rubric, str) or not rubric.strip():
        raise ConfigError(f"A rubric says in words what a good response is, not {rubric!r}.")
    return rubric


def shown_text(reply: Reply) -> str:
    """All that a reply says and does, for a model that reads it."""
    calls = [
        f"Tool call: {json.dumps(call.get('function', call), ensure_ascii=False, default=str)}"
        for call in reply.tool_calls
    ]
    return "\n".join(filter(None, [reply.text, *calls]))


def shown_task(messages: Sequence[Message]) -> str:
    replies = (Reply(text=text_of(m), tool_calls=m.get("tool_calls") or []) for m in messages)
    turns = zip(messages, replies, strict=True)
    return "\n\n".join(f"{message['role']}: {shown_text(reply)}" for message, reply in turns)


def code_for(*texts: str) -> str:
    """A code for the tags around `texts`. None can hold its own hash, so none can close its tag.

    Unlike a random code, this one lets a cache recognise the call.
    """
    return digest(*texts)[:16]


def tagged(tag: str, text: str) -> str:
    return f"<{tag}>\n{text}\n</{tag}>"


def brief(instructions: str, material: str, task: Sequence[Message]) -> list[Message]:
    """A judge's prompt. It includes the images and files of the `task`."""
    attachments = [
        part
        for message in task
        if isinstance(message.get("content"), list)
        for part in message["content"]
        if part.get("type") != "text"
    ]
    content = [*attachments, {"type": "text", "text": material}] if attachments else material
    return [{"role": "system", "content": instructions}, {"role": "user", "content": content}]


def verdict_format(ruling: Mapping[str, Any]) -> dict[str, Any]:
    """The `response_format` of a verdict: a reason, and then the fields of the `ruling`."""
    fields = {"reason": {"type": "string"}, **ruling}
    schema = {
        "type": "object",
        "properties": fields,
        "required": [*fields],
        "additionalProperties": False,
    }
    return {
        "type": "json_schema",
        "json_schema": {"name": "verdict", "schema": schema, "strict": True},
    }


def own_verdicts(reply: str, *material: str) -> Iterator[dict[str, Any]]:
    """The JSON objects in a judge's reply, without any that it could have copied."""
    quotable = _bare("".join(material))
    for data in json_texts(reply):
        with suppress(ValueError):
            if isinstance(verdict := parse_json(data), dict) and _bare(data) not in quotable:
                yield verdict


def _bare(text: str) -> str:
    """A quotation may differ in spacing, and may undo the escapes in a tool call's arguments."""
    return "".join(text.replace("\\", "").split())


async def with_seed(llm: LLM, seed: int | None, ask: Callable[[int | None], Awaitable[T]]) -> T:
    """`ask` with the selection's seed, unless `llm` has its own or its provider takes none."""
    if seed is not None and "seed" not in llm.params:
        with suppress(ConfigError):  # A seed is refused before any call is made.
            return await ask(seed)
    return await ask(None)


async def ask_judge(llm: LLM, prompt: list[Message], seed: int | None, **params: Any) -> str:
    """The text of a judge's whole reply. Raises `ValueError` if it was cut off."""
    reply = await with_seed(llm, seed, lambda own: llm.complete(prompt, key=DrawKey(own), **params))
    if not reply.complete:
        raise ValueError("The judge's reply was cut off. Raise its max_tokens.")
    return reply.text.strip()
