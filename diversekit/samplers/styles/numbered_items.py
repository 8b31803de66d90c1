"""Splits a list into its items, leaving the lists and code inside each item whole."""

import re
import textwrap
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile

from .json_items import json_items
from .tidy import tidy, without_heading, without_sign_off

_NUMBERED = re.compile(
    r"(?P<indent> *)(?P<heading>#{1,6} +)?(?P<bold>\*\*)?(?:"
    # "Recipe 2:", but not the parts of one response, nor a sentence such as "Answer 18 is right".
    r"(?P<word>(?!Step|Part|Day|Week|Chapter|Verse|Case)[A-Z][a-z]{1,15} #?|#)(?P<named>\d{1,4})"
    r"(?:[:.)](?!\d)| [-–—]|(?=\*\*|$))"
    r"|\(?(?P<number>\d{1,4})(?P<stop>[.)](?=\s|\*|$)|:(?=\s)|[、．]|\.(?=[^\W\d]))"
    r")(?P<unbold>\*\*:?)?[ \t]*"
)
_BULLET = re.compile(r"(?P<indent> *)[-*•] +")
_FENCE = re.compile(r"\s*(`{3,}|~{3,})([^`]*)$")


@dataclass(frozen=True)
class _Marker:
    line: int
    width: int
    number: int
    indent: int
    look: object
    """How it is written. The markers of one list look alike."""
    labelled: bool
    after_blank: bool
    reopen: str = ""
    """Markup that began before the number and ends in the item."""


def numbered_items(reply: str, complete: bool) -> list[str]:
    """The finished items of a numbered list or, failing that, of whatever list the reply is."""
    if re.match(r'\s*(```json\s*)?(\{\s*"\w+"\s*:\s*)?\[\s*"', reply):
        return [
            item.strip() for item in json_items(reply) if isinstance(item, str) and item.strip()
        ]
    lines = _unpacked(reply.replace("\r\n", "\n"), complete).split("\n")
    starts = _outer_markers(list(_markers(lines, _NUMBERED)), complete)
    if not starts:
        if not complete:
            return []
        bullets = list(_markers(lines, _BULLET))
        starts = [bullet for bullet in bullets if bullet.indent == bullets[0].indent]
        if len(starts) < 2:
            return list(filter(None, map(tidy, _unmarked_items(reply))))
    ends = [marker.line for marker in starts[1:]] + ([len(lines)] if complete else [])
    items = [_item(lines, start, end) for start, end in zip(starts, ends, strict=False)]
    if complete and len(items) > 1:
        items[-1] = without_sign_off(items[-1], items[:-1])
    return list(filter(None, map(tidy, items)))


def _unpacked(reply: str, complete: bool) -> str:
    """The list itself, if the model put it all in one code fence or on one line."""
    if fenced := re.match(r"\s*```\w*\n(?=1[.)] )", reply):
        return re.sub(r"\n`{1,3}\s?$", "", reply[fenced.end() :])
    if complete and re.fullmatch(r"1\. [^\n]{1,80}?[,;] 2\. [^\n]{1,80}?[,;] 3\. [^\n]*\n*", reply):
        return re.sub(r"[,;] (?=\d+\. )", "\n", reply)
    return reply


def _markers(lines: list[str], pattern: re.Pattern[str]) -> Iterator[_Marker]:
    """The lines that start like a list item, outside code fences."""
    fence = ""
    for at, line in enumerate(lines):
        match = None if fence else pattern.match(line)
        # An unfinished last line such as "2." may still become "2.5 litres".
        if match and (at + 1 < len(lines) or match.end() < len(line) or line.endswith(" ")):
            part = match.groupdict()
            yield _Marker(
                line=at,
                width=match.end(),
                number=int(part.get("number") or part.get("named") or 0),
                indent=len(part["indent"]),
                look=(part.get("heading"), part.get("word"), part.get("stop"), part.get("bold")),
                labelled=bool(part.get("word")),
                after_blank=at > 0 and not lines[at - 1].strip(),
                reopen="**" if part.get("bold") and not part.get("unbold") else "",
            )
        if edge := _FENCE.match(line, match.end() if match else 0):
            if not fence:
                fence = edge[1]
            elif edge[1].startswith(fence) and not edge[2].strip():
                fence = ""


def _outer_markers(markers: list[_Marker], complete: bool) -> list[_Marker]:
    """The markers of the outermost list, as far as it is certain."""
    markers = list(dropwhile(lambda m: m.labelled and m.number > 1, markers))  # "Answer 18:"
    alike = [m for m in markers if m.look == markers[0].look and m.indent <= markers[0].indent + 1]
    if len(alike) > 1 and all(marker.number == 1 for marker in alike):  # As Markdown allows.
        return alike if complete else alike[:1]
    outer, inner = alike[:1], list[_Marker]()
    for at, marker in enumerate(alike[1:], 1):
        continues_inner = marker.number == (inner[-1].number + 1 if inner else 1)
        # Skipped numbers are forgiven, but not a line that starts with a year.
        continues_outer = 0 < marker.number - outer[-1].number <= (1 if inner else 20)
        if continues_inner and continues_outer:
            verdict = _is_outer(alike, at, inner, complete)
            if verdict is None:
                break
            continues_outer = verdict
        if continues_outer:
            outer.append(marker)
            inner = []
        else:
            inner.append(marker)
    return outer


def _is_outer(markers: list[_Marker], at: int, inner: list[_Marker], complete: bool) -> bool | None:
    """Decide whether a number that fits both lists ends the inner one. `None`: too early to say."""
    marker = markers[at]
    if len(inner) > 1 and marker.after_blank != inner[-1].after_blank:
        return marker.after_blank
    for offset, later in enumerate(markers[at + 1 : at + 100], 1):
        if later.number != marker.number + offset:  # If our number comes again, that one is outer.
            return later.number != marker.number
    return (marker.after_blank or not inner) if complete else None


def _item(lines: list[str], start: _Marker, end: int) -> str:
    first = start.reopen + lines[start.line][start.width :]
    rest = "\n".join(lines[start.line + 1 : end])
    # Under a line of bare code, the indent belongs to the code and not to the list.
    if not re.match(r"(async |def |class |for |while |if |with ).*:$|.*[{(\[]$", first):
        rest = textwrap.dedent(rest)
    item = re.sub(r"\n[-*_]{3,}$", "", f"{first}\n{rest}".strip()).rstrip()
    return without_heading(item) if end < len(lines) else item


def _unmarked_items(reply: str) -> list[str]:
    """A reply that is no list is one response, unless it is a column of a few words a line."""
    lines = [line for line in reply.split("\n") if line.strip()]
    entries = lines[1:] if lines and lines[0].rstrip().endswith(":") else lines
    is_column = all(re.fullmatch(r"\w[\w'.-]*( [\w'.-]+){0,2}", line.rstrip()) for line in entries)
    return entries if is_column and len(entries) > 3 else [reply]
