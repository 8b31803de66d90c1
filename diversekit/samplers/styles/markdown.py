"""The block structure of a text, from a Markdown parser."""

import re
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_BOLD_LINE = re.compile(r"\*\*[^*\n]{1,100}\*\*:?")


class Block(NamedTuple):
    """One block at the top level, and the lines that it spans."""

    kind: str
    """`paragraph`, `title`, `list`, `fence`, `hr`, `table`, `blockquote` or `code_block`."""
    start: int
    end: int
    text: str


def blocks_of(text: str) -> list[Block]:
    """The blocks of a text. A heading, or a line that is all bold, is a title."""
    lines, blocks = text.split("\n"), []
    for token in _parser().parse(text):
        if token.level or not token.map:
            continue
        start, end = token.map
        kind = token.type.removesuffix("_open").removeprefix("bullet_").removeprefix("ordered_")
        is_bold = kind == "paragraph" and _BOLD_LINE.fullmatch(lines[start].strip())
        if kind == "heading" or is_bold:
            blocks.append(Block("title", start, start + 1, lines[start]))
            kind, start = "paragraph", start + 1
        if body := "\n".join(lines[start:end]).rstrip():
            blocks.append(Block(kind, start, end, body))
    return blocks


def code_lines(lines: list[str]) -> set[int]:
    """The lines that follow the opening of a code fence, up to its end."""
    if not any(line.startswith(("```", "~~~")) for line in lines):
        return set()
    fences = [block for block in blocks_of("\n".join(lines) + "\n") if block.kind == "fence"]
    return {line for fence in fences for line in range(fence.start + 1, fence.end)}


def table_rows(table: Block) -> list[list[str]]:
    """The cells of each row below the header."""
    rows: list[list[str]] = []
    for token in _parser().parse(table.text):
        if token.type == "tr_open":
            rows.append([])
        elif token.type == "inline":
            rows[-1].append(token.content)
    return rows[1:]


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Models use "---" as a rule and not to underline, and their tags wrap Markdown.
    unwanted = ["inline", "lheading", "html_block", "reference"]
    return MarkdownIt("commonmark").enable("table").disable(unwanted)
