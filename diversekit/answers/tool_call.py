"""An agent's next action as the answer."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic_core import to_json

from .._types.candidate import Reply
from .._types.messages import text_of
from ._parsing.json_values import canonical, json_texts, parse_json
from ._parsing.statements import visible
from .format import AnswerFormat
from .schema import field_names

_CODE = re.compile(r"```.*?```|`[^`\n]+`", re.S)
# A chat template's marker for a call, and then the call: <tool_call>{, [TOOL_CALLS]f, <function=f.
_MARKER = re.compile(
    r"""[<\[] [|｜]? ( (?:tool|function)[_▁]?(?:calls?|use) | python_tag )
        (?: [^\s>\]]{0,20} [>\]] \s* (?: [<\[{] | [\w.-]+ [\n(<\[{] ) | \ name= )
      | <(function)=[\w.-]+>""",
    re.I | re.X,
)
_TOOL_NAME = re.compile(r"[\w.-]+")


@dataclass(frozen=True)
class ToolCallAnswer(AnswerFormat):
    """The tools that a reply calls, as a list of `{"name": ..., "arguments": {...}}`.

    Call ids, the order of parallel calls and the layout of the arguments do not split a vote. A
    reply in words gives `[]`, a vote for calling no tool. One with broken arguments abstains, and
    so does a call that is only written out as text.
    """

    ignore: tuple[str, ...] | list[str] = ()
    """Free-text arguments to leave out: `"reason"` for every tool, or `"search.query"` for one."""
    instruction: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "ignore", field_names(self.ignore))

    def extract(
        self, reply: str | Mapping[str, Any], question: str = ""
    ) -> list[dict[str, Any]] | None:
        """The calls in an assistant message. Text alone calls no tool."""
        message: Mapping[str, Any] = {"content": reply} if isinstance(reply, str) else reply
        if not message.get("tool_calls"):
            text = visible(text_of(message))
            return [] if text and not is_written_call(text, question) else None
        try:
            calls = [self._call(call.get("function", call)) for call in message["tool_calls"]]
        except (AttributeError, KeyError, TypeError, ValueError):
            return None
        return sorted(calls, key=lambda call: call["name"])

    def key(self, answer: Any) -> Hashable:
        return frozenset(Counter(map(canonical, answer)).items())

    async def read(self, reply: Reply, question: str = "") -> Any:
        return self.extract(reply.message, question)

    async def read_gold(self, gold: Any, question: str = "") -> Any:
        """Gold is a call, a list of calls or an assistant message, or any of them as JSON."""
        try:
            gold = parse_json(gold) if isinstance(gold, str) else gold
        except ValueError:
            return None
        if isinstance(gold, Mapping):
            return self.extract(gold if "role" in gold else {"tool_calls": [gold]})
        return gold and self.extract({"tool_calls": gold})

    def _call(self, function: Mapping[str, Any]) -> dict[str, Any]:
        name = function["name"]
        given = function.get("arguments") or function.get("args") or {}  # LangChain has `args`.
        if not isinstance(name, str):
            raise TypeError("A tool's name is a string.")
        arguments = parse_json(given if isinstance(given, str) else to_json(given).decode())
        kept = {
            argument: value
            for argument, value in arguments.items()
            if argument not in self.ignore and f"{name}.{argument}" not in self.ignore
        }
        return {"name": name, "arguments": kept}


def is_written_call(text: str, question: str = "") -> bool:
    """Whether a reply is a tool call that came as text, because no server parsed it.

    It is not one where the question names that form, or where the marker is quoted as code.
    """
    marker = _MARKER.search(_CODE.sub("", text)) if "<" in text or "[" in text else None
    if marker:
        return marker[marker.lastindex or 0] not in question
    if '"name"' not in text:
        return False
    text = text.rstrip("`\n ")
    for ending in filter(text.endswith, map(str.strip, json_texts(text))):
        if text.removesuffix(ending).rstrip(" ")[-1:] in ("", "\n", ":"):
            with suppress(ValueError):
                return _is_call(parse_json(ending), question)
    return False


def _is_call(data: Any, question: str) -> bool:
    """Whether JSON holds a tool's name with an object of arguments, and nothing else."""
    if isinstance(data, list):
        return bool(data) and all(_is_call(item, question) for item in data)
    match data:
        case {"tool_calls": inner} | {"function": dict(inner)}:
            return _is_call(inner, question)
        case {"name": str(name), **rest} if _TOOL_NAME.fullmatch(name):
            keys = [str(key) for key in rest if key not in ("id", "type")]
            if keys in (["arguments"], ["args"]) or (keys == ["parameters"] and name[0].islower()):
                return str(rest[keys[0]]).startswith("{") and keys[0] not in question
    return False
