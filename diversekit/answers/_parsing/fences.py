"""Fenced code blocks in Markdown."""

import re
from typing import NamedTuple

_FENCE = re.compile(r"^([ \t]*+)(`{3,}+|~{3,}+)[ \t]*+([^\s`]*+)[^\n`]*+$", re.M)
_CROWDED = re.compile(r"(?<=: )(?=```\w++$)|(?<=[^\s`])(?=```\Z)", re.M)


class Block(NamedTuple):
    language: str
    body: str
    closed: bool


def fenced_blocks(text: str) -> list[Block]:
    """Every block, in order."""
    # Models start a fence after a colon, and close one on the last line of code.
    text = _CROWDED.sub("\n", text.replace("\r\n", "\n")) if "```" in text else text
    blocks, opening = [], None
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = fence
        elif (
            fence[2].startswith(opening[2]) and not fence[3] and len(fence[1]) < len(opening[1]) + 4
        ):
            blocks.append(Block(opening[3].lower(), text[opening.end() + 1 : fence.start()], True))
            opening = None
    if opening:
        blocks.append(Block(opening[3].lower(), text[opening.end() + 1 :], False))
    return blocks
