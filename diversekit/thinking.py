"""Separates a reasoning model's inline thinking from its answer."""

import re

_OPEN, _CLOSE = "<think>", "</think>"
_MUSING = re.compile(r"(okay|ok|alright|hmm+|so|well|first|let me|let's|we need|i need|the user)\b")


def split_thinking(text: str) -> tuple[str | None, str]:
    """The thinking, if any, and the rest.

    Either tag may be missing: some chat templates write the opening one into the prompt, and a
    reply may be cut off before the closing one.
    """
    stripped = text.lstrip()
    opened = stripped.startswith(_OPEN)
    thinking, closed, answer = stripped.removeprefix(_OPEN).partition(_CLOSE)
    # An opening tag further in means that the reply only talks about these tags.
    if opened or (closed and _OPEN not in thinking):
        return thinking.strip() or None, answer.lstrip("\n")
    return None, text


def may_be_thinking(text: str) -> bool:
    """Whether an unfinished reply could still turn out to be thinking without an opening tag."""
    first_line = text[:400].lstrip().partition("\n")[0].rstrip().lower()
    if not first_line[:1].isalpha() or re.match(r"\w+ 1\b", first_line):
        return False
    return bool(_MUSING.match(first_line)) or not first_line.endswith(":")
