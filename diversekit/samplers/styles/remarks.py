"""Where a list's last response ends, and a closing remark begins.

The other responses show what one looks like. Where they do not, nothing is cut on a guess.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from .markdown import Block, blocks_of
from .tidy import tidy

_EMOJI = r"\u2600-\u27bf\ufe0f\u200d\U0001f300-\U0001faff"
ENDS_SENTENCE = re.compile(rf"""[.!?…。！？؟।]["'”’»)\]*_\s{_EMOJI}]*\Z""")
_APPEALS = re.compile(rf"[!?！？؟][*_\s{_EMOJI}]*\Z")
LEADS_WITH_NAME = re.compile(r"\*\*[^*\n]{1,200}\*\*|[^\n.!?,]{1,80}(?:[:：]| [-–—]) ?\S")
# Speech, a postscript and code belong to a response.
_GOES_ON = re.compile(r"""[*_(]*(?:["“„«「—–]|(?:P\.? ?){1,2}[SD]\b|追伸|附言|추신)|```""")
_SIGNATURE = re.compile(r"[^\n]{1,30}, *(?:\n[^\n]{1,50}){1,4}")
_BRIEF = 200


class UnsureError(Exception):
    """The text could be split in more than one way."""


class Frame(NamedTuple):
    """What comes before a list."""

    preface: str
    question: str


class _Signs(NamedTuple):
    """What tells whether the text at the end of a list speaks to the reader or goes on."""

    about_the_list: bool
    """It shares a word with the request or the introduction that no response has."""
    appeals: bool
    """It ends in a question or an exclamation, and no response does."""
    about_the_last: bool
    """It shares a word with the last response alone."""


def last_entry(entry: str, rest: str, others: list[str], frame: Frame, *, tight: bool) -> str:
    """The last response, where the others are single entries and `rest` stands apart after it."""
    if rest.startswith("---"):
        return entry
    fragment = len(entry) < min(map(len, others)) / 2 and not ENDS_SENTENCE.search(entry)
    unfinished = entry.endswith((",", ":", "，", "：")) or (
        fragment and all(map(ENDS_SENTENCE.search, others))
    )
    if unfinished or _GOES_ON.match(rest) or _echoes(rest, others):
        if frame.preface and "\n\n" in rest and ENDS_SENTENCE.search(rest):
            raise UnsureError  # A model that introduces its list may well close it too.
        return f"{entry}\n\n{rest}"
    entries, signs = [*others, entry], _signs(rest, entry, others, frame)
    is_brief = max(map(len, entries)) <= _BRIEF
    if is_brief and (tight or not any(map(ENDS_SENTENCE.search, entries))):
        return entry
    if signs.about_the_list or all(tidy(each) != each for each in entries):  # Quotes close each.
        return entry
    named = sum(bool(LEADS_WITH_NAME.match(each)) for each in entries) > len(entries) * 2 / 3
    if (named and len(others) >= 2) or (frame.preface and len(others) >= 4):
        return entry
    raise UnsureError


def last_line(last: str, others: list[str], frame: Frame) -> str:
    """The last response, where the others have one line and a second follows it without a gap."""
    line, _, rest = last.partition("\n")
    goes_on = line.rstrip().endswith((",", ":", "?", "，", "：", "？")) or _GOES_ON.match(rest)
    if goes_on or "\n" in rest or rest[:1].islower() or not ENDS_SENTENCE.search(rest):
        return last
    are_names = not any(map(ENDS_SENTENCE.search, [*others, line]))
    if are_names and len(others) >= 2 and (frame.preface or _APPEALS.search(rest)):
        return line
    raise UnsureError


def last_passage(last: str, others: list[str], frame: Frame) -> str:
    """The last response, where responses have several blocks and only their shape shows the end."""
    lines, blocks = last.split("\n"), blocks_of(last)
    shapes = [blocks_of(other) for other in others if other]
    if len(blocks) < 2:
        return last
    endings, lengths = {_ending(shape[-1]) for shape in shapes}, set(map(len, shapes))
    rules = [at for at, block in enumerate(blocks) if block.kind == "hr"]
    ruled = rules and shapes and not any(block.kind == "hr" for each in shapes for block in each)
    end = rules[-1] if ruled else len(blocks) - 1
    body, tail = "\n".join(lines[: blocks[end].start]), "\n".join(lines[blocks[end].start :])
    signs = _signs(tail, body, others, frame)
    is_extra, is_longest = lengths == {end}, end >= max(lengths, default=len(blocks))
    if ruled:  # The rule sets off either a remark or a story's last scene.
        likely = tail.startswith("---") and (is_extra or frame.preface) and not signs.about_the_last
        if len(rules) == 1 and (likely or signs.about_the_list or signs.appeals):
            return body
        raise UnsureError
    has_more_titles = all(_titles(blocks) > _titles(shape) for shape in shapes)
    if is_longest and (has_more_titles or blocks[-1].kind in {"list", "table"} - endings):
        raise UnsureError  # It may be tips, or a comparison of all the responses.
    if _ending(blocks[-1]) != "sentence" or _GOES_ON.match(tail) or _echoes(tail, others):
        return last
    # The others all end in code, steps or a signature, and this one has a sentence after that.
    out_of_shape = "sentence" not in endings and _ending(blocks[-2]) in endings
    if (out_of_shape or is_extra) and signs.about_the_list:
        return body
    if not signs.about_the_last:
        # Code may have a word of explanation after it, and steps a tip. A signature has nothing.
        closed = endings == {"signature"} or (frame.preface and not endings & {"fence", "list"})
        if out_of_shape and (closed or signs.appeals or len(shapes) >= 2):
            return body
    elif not (frame.preface or signs.about_the_list or signs.appeals):
        return last
    if out_of_shape or is_longest or signs.about_the_list or (signs.appeals and frame.preface):
        raise UnsureError
    return last


def _echoes(text: str, others: list[str]) -> bool:
    """Whether a line begins as the others' last sentences do, such as "The answer is"."""
    opening = text.split()[:3]
    is_line = len(opening) == 3 and "\n" not in text.strip()
    return is_line and bool(others) and all(" ".join(opening) in other[-80:] for other in others)


def _titles(blocks: list[Block]) -> int:
    return sum(block.kind == "title" for block in blocks)


def _ending(block: Block) -> str:
    if block.kind != "paragraph":
        return block.kind
    if ENDS_SENTENCE.search(block.text):
        return "sentence"
    return "signature" if _SIGNATURE.fullmatch(block.text) else "paragraph"


def _signs(text: str, last: str, others: Sequence[str], frame: Frame) -> _Signs:
    def words(*texts: str, shortest: int = 5) -> set[str]:
        found = re.findall(r"[^\W\d_]+", " ".join(texts).casefold())
        return {word[:5] for word in found if len(word) >= shortest}

    new, own = words(text) - words(*others), words(last)
    # Shorter words, such as "about" and "three", turn up in a story by chance.
    framing = words(frame.preface, frame.question[-500:], shortest=6)
    return _Signs(
        about_the_list=bool(new & framing - own),
        appeals=bool(_APPEALS.search(text)) and not any(map(_APPEALS.search, [*others, last])),
        about_the_last=bool(new & own - framing),
    )
