"""Where a list's last response ends, and a closing remark begins.

The other responses show what one looks like. Where they do not, nothing is cut on a guess.
"""

import re
from collections.abc import Sequence

from .markdown import Block, blocks_of

ENDS_SENTENCE = re.compile(r"""[.!?…。！？؟।]["'”’»)\]*_]*\s*\Z""")
LEADS_WITH_NAME = re.compile(r"\*\*[^*\n]{1,200}\*\*|[^\n.!?,]{1,80}(?:[:：]| [-–—]) ?\S")
# Speech, a postscript and code belong to a response.
_GOES_ON = re.compile(r"""["“«「—–]|P\.? ?S\b|```""")
_BRIEF = 200


class UnsureError(Exception):
    """The text could be split in more than one way."""


def last_entry(
    entry: str, rest: str, others: list[str], *, tight: bool, preface: str, question: str
) -> str:
    """The last response, where the others are single entries and `rest` stands apart after it."""
    if rest.startswith("---"):
        return entry
    fragment = len(entry) < min(map(len, others)) / 2 and not ENDS_SENTENCE.search(entry)
    unfinished = entry.endswith((",", ":", "，", "：")) or (
        fragment and all(map(ENDS_SENTENCE.search, others))
    )
    if unfinished or _GOES_ON.match(rest):
        if preface and "\n\n" in rest and ENDS_SENTENCE.search(rest):
            raise UnsureError  # A model that introduces its list may well close it too.
        return f"{entry}\n\n{rest}"
    entries = [*others, entry]
    is_brief = max(map(len, entries)) <= _BRIEF
    if is_brief and (tight or not any(map(ENDS_SENTENCE.search, entries))):
        return entry
    named = sum(bool(LEADS_WITH_NAME.match(each)) for each in entries) > len(entries) * 2 / 3
    if len(others) >= 2 and (named or _is_about_the_list(rest, entries, preface, question)):
        return entry
    if preface and len(others) >= 4:
        return entry
    raise UnsureError


def last_passage(last: str, others: list[str], *, preface: str, question: str) -> str:
    """The last response, where responses have several blocks and only their shape shows the end."""
    lines, blocks = last.split("\n"), blocks_of(last)
    shapes = [blocks_of(other) for other in others if other]
    kinds = [block.kind for block in blocks]
    if "hr" in kinds and not any(block.kind == "hr" for shape in shapes for block in shape):
        rule = kinds.index("hr")
        if shapes and set(kinds[rule + 1 :]) <= {"paragraph"}:
            return "\n".join(lines[: blocks[rule].start])
    if len(blocks) < 2 or _ending(blocks[-1]) != "sentence" or _GOES_ON.match(blocks[-1].text):
        return last
    body = "\n".join(lines[: blocks[-1].start])
    about_the_list = _is_about_the_list(blocks[-1].text, [*others, body], preface, question)
    endings, lengths = {_ending(shape[-1]) for shape in shapes}, set(map(len, shapes))
    # The others all end in code, steps or a signature, and this one has a sentence after that.
    out_of_shape = "sentence" not in endings and _ending(blocks[-2]) in endings
    if not (out_of_shape or about_the_list or len(blocks) > max(lengths, default=len(blocks))):
        return last
    if out_of_shape and (about_the_list or len(shapes) >= 2):
        return body
    if about_the_list and lengths == {len(blocks) - 1}:
        return body
    raise UnsureError


def _ending(block: Block) -> str:
    is_sentence = block.kind == "paragraph" and ENDS_SENTENCE.search(block.text)
    return "sentence" if is_sentence else block.kind


def _is_about_the_list(text: str, responses: Sequence[str], preface: str, question: str) -> bool:
    """Whether a text shares a word with the request or the introduction that no response has."""

    def words(text: str) -> set[str]:
        return {word[:5] for word in re.findall(r"[^\W\d_]{5,}", text.casefold())}

    framing = words(f"{preface} {question[-500:]}")
    return bool((words(text) & framing) - words(" ".join(responses)))
