"""Finds the marks that start a list's items, in any script, by the way that they count."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass

from .markdown import code_lines

_HAN = "一二三四五六七八九"
_MARKER = re.compile(
    rf"""(?P<indent>\ *) (?: (?P<bullet>[-*+·–—](?=\ )|[•・●])\ *
    | (?P<heading>\#{{1,6}}\ +)? (?P<bold>\*\*)? (?P<opening>[(\[（【\#]|第)?
      (?P<label>(?:[^\W\d_]{{1,15}}\ ){{0,2}}[^\W\d_]{{1,15}}?\ ?\#?)??
      (?: (?P<ordinal>\d{{1,4}}|[{_HAN}十]{{1,3}}|(?<![^\W\d_])[A-Za-z])
          (?P<stop> [.)\]](?=\s|\*|$) | \.(?=[^\W\d_]{{2}}) | \ ?:(?!\d) | [、．）】：]
                  | \ [-–—](?=\s) | \ufe0f?\u20e3 | (?=\*\*|$|\ ?[(（]) )
        | (?P<circled>[①-⑳❶-❿]) )
      (?P<unbold>\*\*:?)? [\ \t]* )""",
    re.X,
)
STEP = "step|étape|paso|passo|schritt|шаг|步骤"
# These number the parts of one response.
_PARTS = re.compile(rf"({STEP}|part|day|week|chapter|verse|case|jour|día|tag)\W*$", re.I)


@dataclass(frozen=True)
class Marker:
    """The start of a line that opens an item."""

    line: int
    width: int
    indent: int
    number: int | None
    """`None` for a bullet."""
    look: tuple[str | None, ...]
    """How it is written, apart from its number. The markers of one list look alike."""
    plain: bool
    """Whether it is a bullet or digits without a label, and so needs no neighbour to confirm it."""
    labelled: bool
    heading: str
    """The hashes and the space before it, if it is a heading."""
    after_blank: bool
    reopen: str
    """Markup that began before the number and ends in the item."""


def outer_markers(lines: list[str], complete: bool) -> list[Marker]:
    """The markers of the first and outermost list, as far as they are certain."""
    by_look: defaultdict[object, list[Marker]] = defaultdict(list)
    for marker in _markers(lines, complete):
        by_look[marker.look].append(marker)
    for first, *rest in by_look.values():
        alike = [first, *(marker for marker in rest if marker.indent <= first.indent + 1)]
        if first.number is None:
            if len(alike) > 1:
                return alike
        elif len(alike) > 1 and first.plain and all(marker.number == 1 for marker in alike):
            return alike if complete else [first]  # Markdown allows this.
        elif len(counted := _counting_on(alike, complete)) > 1 or first.plain:
            if first.plain or first.number == 1:
                return counted
        elif first.number == 1 and not complete:
            break  # Its neighbour may be yet to come.
    return []


def _markers(lines: list[str], complete: bool) -> list[Marker]:
    matches = [_MARKER.match(line) for line in lines]
    # A fence may open right after a marker, where Markdown would not always see it.
    bare = [line[m.end() if m else 0 :].lstrip() for line, m in zip(lines, matches, strict=True)]
    code, markers = code_lines(bare), []
    for at, match in enumerate(matches):
        if not match or at in code or _PARTS.match(match["label"] or ""):
            continue
        # An unfinished last line such as "2." may still become "2.5 litres".
        if not complete and at + 1 == len(lines) and not bare[at] and lines[at][-1] != " ":
            continue
        ordinal = match["ordinal"] or match["circled"] or ""
        titled = match["label"] or match["heading"] or match["bold"]
        if match["ordinal"] and not (match["stop"] or titled):
            continue  # A number that stands alone is a response.
        script = ordinal and ("0" if ordinal.isdecimal() else "a" if ordinal.isascii() else "一")
        parts = match.group("bullet", "heading", "bold", "opening", "label")
        markers.append(
            Marker(
                line=at,
                width=match.end(),
                indent=len(match["indent"]),
                number=_value(ordinal) if ordinal else None,
                look=(*parts, script, None if match["label"] else match["stop"]),
                plain=script in ("", "0") and not match["label"] and match["stop"] in (".", ")"),
                labelled=bool(match["label"]),
                heading=match["heading"] or "",
                after_blank=at > 0 and not lines[at - 1].strip(),
                reopen="**" if match["bold"] and not match["unbold"] else "",
            )
        )
    return markers


def _value(ordinal: str) -> int:
    if ordinal.isdecimal():
        return int(ordinal)
    if ordinal.isascii():
        return ord(ordinal.lower()) - ord("a") + 1
    tens, ten, units = ordinal.rpartition("十")
    return int(
        (10 * unicodedata.numeric(tens[:1] or "一") if ten else 0)
        + unicodedata.numeric(units[:1] or "0")
    )


def _counting_on(alike: list[Marker], complete: bool) -> list[Marker]:
    """Leave out the lists inside items, which look the same but count for themselves."""
    outer, inner = alike[:1], list[Marker]()
    numbers = [marker.number or 0 for marker in alike]
    last_outer, last_inner = numbers[0], 0
    for at, (marker, number) in enumerate(zip(alike, numbers, strict=True)):
        if not at:
            continue
        # Skipped numbers are forgiven, but not a line that starts with a year.
        is_outer: bool | None = 0 < number - last_outer <= (1 if inner or not marker.plain else 20)
        is_outer = is_outer or (1 < number <= last_outer and not inner)  # The model miscounted.
        if is_outer and number == last_inner + 1:
            is_outer = _ends_inner_list(marker, inner, numbers[at + 1 : at + 100], complete)
        if is_outer is None:
            break
        if is_outer:
            outer.append(marker)
            inner, last_outer, last_inner = [], number, 0
        else:
            inner.append(marker)
            last_inner = number
    return outer


def _ends_inner_list(
    marker: Marker, inner: list[Marker], later: list[int], complete: bool
) -> bool | None:
    """Decide about a number that fits both lists. `None` means that it is too early to say."""
    if len(inner) > 1 and marker.after_blank != inner[-1].after_blank:
        return marker.after_blank
    for expected, number in enumerate(later, (marker.number or 0) + 1):
        if number != expected:  # If our number comes again, that one is the outer one.
            return number != marker.number
    return (marker.after_blank or not inner) if complete else None
