"""A user's own wording."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from ..._types.messages import Message, Prompt, as_messages, rewrite_question
from ...errors import ConfigError
from .style import Ask, Item, Style
from .tagged_items import tagged_items

_FIELD = re.compile(r"\{(question|n|seen|solutions|instruction)\}")
_CLOSING_TAG = re.compile(r"</(?:New )?([A-Za-z_]+)(?: ?(?:\d+|N))?>")


class Template(Style):
    """A prompt with `{question}` in it, and perhaps `{n}`, `{seen}` and `{instruction}`.

    `{solutions}` is another name for `{seen}`. Other braces stay as they are, and so do those in
    the text that is filled in. What the template has no field for is added at its end.

    Args:
        text: The template.
        first: The template to use while nothing has been seen.
        tag: The tag that replies put around each response. By default it is the one that `text`
            shows; without one, replies are read as the sampler's default style reads them.
        needs_tag: Whether a reply without the tag is a failure even if one response was asked
            for. By default it is that response. A list without its tags is always a failure.
        keep_repeats: Whether enumeration and iteration keep word-for-word repeats.
        shows_all_seen: Whether `{seen}` holds every earlier response in full, however long the
            prompt grows, and not only the latest ones.
    """

    def __init__(
        self,
        text: str,
        *,
        first: str | None = None,
        tag: str | None = None,
        needs_tag: bool = False,
        keep_repeats: bool = False,
        shows_all_seen: bool = False,
    ) -> None:
        if "{question}" not in text or "{question}" not in (first or text):
            raise ConfigError(f"A template needs {{question}} in it: {first or text!r:.80}")
        self.text, self.first, self.needs_tag = text, first, needs_tag
        self.keep_repeats, self.shows_all_seen = keep_repeats, shows_all_seen
        # A tag around one of our fields marks the input, not the reply.
        shown = _CLOSING_TAG.findall(re.sub(rf"{_FIELD.pattern}\s*</", "", text))
        self.tag = tag or (shown[-1] if shown else None)

    def render(self, ask: Ask) -> list[Message]:
        text = self.text if ask.seen or not self.first else self.first
        if ask.seen and "{seen}" not in text and "{solutions}" not in text:
            text += "\n\nDo not repeat these:\n\n{seen}"
        if ask.instruction and "{instruction}" not in text and not self.tag:
            text += "\n\n{instruction}"
        tag = self.tag
        seen = "\n\n".join(
            f"<{tag} {number}> {item} </{tag} {number}>" if tag else item
            for number, item in enumerate(ask.seen, 1)
        )
        values = {
            "n": str(ask.count or "several"),
            "seen": seen,
            "solutions": seen,
            "instruction": ask.instruction or "",
        }
        return rewrite_question(
            ask.messages, lambda question: _FIELD.sub(lambda m: values.get(m[1], question), text)
        )

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[Item]:
        if ask.seen and ask.count == 1:  # A model may copy the old responses before its new one.
            reply = reply[max(reply.find(f"<New {self.tag}>"), 0) :]
        untagged = ask.count == 1 and not self.needs_tag
        return tagged_items(reply, self.tag or "", complete, untagged=untagged)

    def params(self, ask: Ask) -> dict[str, Any]:
        return {}  # A `response_format` would forbid the tags.


class _Reworded(Style):
    """A default style with another prompt."""

    def __init__(self, default: Style, wording: Template | Callable[[Ask], Prompt]) -> None:
        self.default, self.wording = default, wording
        if isinstance(wording, Template):
            self.keep_repeats, self.shows_all_seen = wording.keep_repeats, wording.shows_all_seen

    def render(self, ask: Ask) -> list[Message]:
        prompt = self.wording.render(ask) if isinstance(self.wording, Style) else self.wording(ask)
        if isinstance(prompt, str):
            return rewrite_question(ask.messages, lambda _: prompt)
        return as_messages(prompt)

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[Item]:
        return self.default.parse(reply, ask, complete)

    def params(self, ask: Ask) -> dict[str, Any]:
        return self.default.params(ask)


StyleLike: TypeAlias = Style | str | Callable[[Ask], Prompt]
"""A style, a built-in style's name, a template, or a function that writes the prompt."""


def as_style(style: StyleLike, built_in: Mapping[str, Style]) -> Style:
    """Accept a style in any of its forms."""
    if isinstance(style, str) and "{question}" in style:
        style = Template(style)
    if (isinstance(style, Template) and not style.tag) or callable(style):
        return _Reworded(built_in["default"], style)
    if isinstance(style, Style):
        return style
    if style not in built_in:
        raise ConfigError(
            f"style must be one of {', '.join(map(repr, built_in))} for this sampler, or a "
            f"template with {{question}} in it, not {style!r:.80}."
        )
    return built_in[style]
