"""Short answers on one line, which costs about half the tokens of a numbered list."""

import re
from collections.abc import Mapping, Sequence

from ..._types.messages import Message, rewrite_question
from ...errors import ConfigError
from .numbered_items import numbered_items
from .style import Ask, Style
from .tidy import tidy

_ASK = "Request: {}\n\nGive {} different answers on one line, separated by commas."
_COLORS = {"Name a color.": ("Red", "Teal", "Ochre", "Violet")}
_ITEM = re.compile(r'(?:"[^"\n]{0,200}"|\([^()\n]{0,200}\)|,(?=\d{3}\b)|[^,;\n，、])+')
_LISTED = re.compile(r"^\s*(\d+[.)]|[-*•]) ", re.M)
_PREAMBLE = re.compile(
    r"\A\s*([^:\n]{0,200}:(?=\s*\n)|([^:\n]{0,30}\b[Hh]ere (are|is)|Sure)[^:\n]*:)"
)
_MAY_BE_PREAMBLE = re.compile(r"\s*(Sure|Certainly|Of course|Okay|Here|I\b)[^:\n]*\Z")
_REFUSAL = re.compile(r"\s*(I'm sorry|I am sorry|Sorry,|I can(not|'t)|As an AI)")
_SIGN_OFF = re.compile(r"\n\n|\. (?=Let me|I hope|Feel free|Would you|These )")


class CompactStyle(Style):
    """For answers of a few words that hold no comma.

    Told to use commas, small models number their lists anyway. Shown an example, they do not.
    """

    def __init__(self, examples: Mapping[str, Sequence[str]] = _COLORS) -> None:
        self._examples: list[Message] = []
        for request, answers in examples.items():
            self._examples.append({"role": "user", "content": _ASK.format(request, len(answers))})
            self._examples.append({"role": "assistant", "content": ", ".join(answers)})

    def render(self, ask: Ask) -> list[Message]:
        if ask.json_schema:
            raise ConfigError("The compact style cannot carry JSON. Use the default style.")
        count = ask.count or "several"
        messages = rewrite_question(ask.messages, lambda question: _ASK.format(question, count))
        if ask.seen:
            messages.append({"role": "assistant", "content": ", ".join(ask.seen)})
            messages.append({"role": "user", "content": f"Give {count} more. Repeat none."})
        start = next(
            at for at, m in enumerate(messages) if m["role"] not in ("system", "developer")
        )
        return [*messages[:start], *self._examples, *messages[start:]]

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[str]:
        if _REFUSAL.match(reply) or (not complete and _MAY_BE_PREAMBLE.match(reply)):
            return []
        line = _PREAMBLE.sub("", reply).strip()
        if _LISTED.match(line):
            return numbered_items(reply, complete)
        line, *remark = _SIGN_OFF.split(line, maxsplit=1)
        if not (complete or remark):
            line = _finished_part(line)
        items = (
            tidy(re.sub(r"^\s*and ", "", item)) for item in _ITEM.findall(line.removesuffix("."))
        )
        return list(filter(None, items))


def _finished_part(line: str) -> str:
    """Up to the last separator that is surely one, outside any open quote or bracket."""
    if line.count('"') % 2:
        line = line[: line.rindex('"')]
    if line.rfind("(") > line.rfind(")"):
        line = line[: line.rindex("(")]
    items = list(_ITEM.finditer(re.sub(r",\d{0,3}\Z", "", line)))
    return line[: items[-1].start()] if items else ""
