"""Short answers on one line, which costs about half the tokens of a numbered list."""

import re
from collections.abc import Mapping, Sequence

from ..._types.messages import Message, rewrite_question
from ...errors import ConfigError
from .list_items import list_items, unsure
from .markers import outer_markers
from .style import Ask, Item, Style
from .tidy import tidy

_ASK = "Request: {}\n\nGive {} different answers on one line, separated by commas."
_COLORS = {"Name a color.": ("Red", "Teal", "Ochre", "Violet")}
_ITEM = re.compile(r'(?:"[^"\n]{0,200}"|\([^()\n]{0,200}\)|,(?=\d{3}\b)|[^,;\n，、；])+')
_NUMBERS_ONLY = re.compile(r"\d{3}(,\d{3})+,?\d{0,2}")
# What ends in a colon or an exclamation before the second comma introduces the list.
_PREFACE = re.compile(
    r"(?:[^\n,，、]{0,100}[,，])?[^\n,，、]{0,200}?(?::\s|：)|[^\n,，、]{1,30}(?:! (?=\w)|！)"
)
_REMARK = re.compile(r"\n\n|(?<=[^\W\d_]{4})[.!] (?=\w+ )|(?<=\b\w)\. (?=\w+ \w+ \w)|。")
_MOST_WORDS = 12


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

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[Item]:
        if outer_markers(reply.split("\n"), complete):
            return list_items(reply, ask, complete)
        preface = _PREFACE.match(reply.strip())
        line = reply.strip()[preface.end() if preface else 0 :].strip()
        line, *remark = _REMARK.split(line, maxsplit=1)
        if not (complete or remark):
            line = _finished_part(line)
        parts = line.split(",") if _NUMBERS_ONLY.fullmatch(line) else _ITEM.findall(line)
        if len(parts) < 3 and not complete:  # "Sure, here" may yet turn out to be a preface.
            return []
        if parts and (complete or remark):
            parts[-1] = parts[-1].removesuffix(".")
        items = list(filter(None, (tidy(re.sub(r"^\s*and ", "", part)) for part in parts)))
        words = max((len(item.split()) for item in items), default=0)
        is_sentence = words > 3 and len(items) < min(4, ask.count or 4) and line.endswith(".")
        return [unsure(reply)] * complete if is_sentence or words > _MOST_WORDS else items


def _finished_part(line: str) -> str:
    """Up to the last separator that is surely one, outside any open quote or bracket."""
    if line.count('"') % 2:
        line = line[: line.rindex('"')]
    if line.rfind("(") > line.rfind(")"):
        line = line[: line.rindex("(")]
    items = list(_ITEM.finditer(re.sub(r",\d{0,3}\Z", "", line)))
    return line[: items[-1].start()] if items else ""
