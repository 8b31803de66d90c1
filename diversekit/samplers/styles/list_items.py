"""Splits a list into its responses, whatever its form, and says so where it cannot be sure.

It goes by Markdown's structure and by the list's own regularity, and not by what the words mean.
"""

import json
import re
import textwrap
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from ..._types.candidate import Failure
from .json_items import json_list
from .markdown import blocks_of, code_lines, table_rows
from .markers import STEP, Marker, outer_markers
from .remarks import (
    ENDS_SENTENCE,
    LEADS_WITH_NAME,
    Frame,
    UnsureError,
    last_entry,
    last_line,
    last_passage,
)
from .style import Ask
from .tidy import tidy

_ARRAY = re.compile(r'^ *(?:```(?:json)? *)?((?:\{\s*"[^"\n]{1,40}"\s*:\s*)?\[\s*["{])', re.M)
_WRAPPER = re.compile(r"(?:[^\n]{0,200}[:：]\s*)??(?:```\w*|<(\w+)>)\n(?= *(?:1[.)]|-) )")
_NEXT_ON_LINE = r"(?:[,;]|(?<![.!?:])) (?=\d+\. )"
_ONE_LINE = re.compile(
    rf"1\. [^\n]{{1,80}}?{_NEXT_ON_LINE}2\. [^\n]{{1,80}}?{_NEXT_ON_LINE}3\. [^\n]*\n*"
)
_INTRODUCES = re.compile(r"[:：]\**\Z")
_STEP_NUMBER = re.compile(rf"\b(?:{STEP}) ?(\d+)\b", re.I)
_OPENS_CODE = re.compile(r"(async |def |class |for |while |if |with ).*:$|.*[{(\[]$")


def list_items(reply: str, ask: Ask, complete: bool) -> list[str | Failure]:
    """The finished responses in a reply, and a failure for what cannot be split for sure."""
    items: list[str | Failure] = []
    try:
        for item in _responses(_unwrapped(re.sub(r"\r\n?", "\n", reply), complete), ask, complete):
            if not items and _STEP_NUMBER.match(item) and _STEP_NUMBER.findall(item) == ["1"]:
                raise UnsureError  # The model has made a list of one response's steps.
            items += filter(None, [tidy(item)])
    except UnsureError:
        items.append(unsure(reply))
    return items


def unsure(reply: str) -> Failure:
    message = "The reply could not be split into responses for sure."
    return Failure(cause="unreadable", message=message, text=reply)


def _unwrapped(reply: str, complete: bool) -> str:
    """The list itself, if the model put it all in one fence or tag, or on one line."""
    if wrapper := _WRAPPER.match(reply := reply.lstrip("\n")):
        inside, closing = reply[wrapper.end() :], f"\n</{wrapper[1]}>" if wrapper[1] else "\n```"
        return inside.rpartition(closing)[0] or inside
    return re.sub(_NEXT_ON_LINE, "\n", reply) if complete and _ONE_LINE.fullmatch(reply) else reply


def _responses(reply: str, ask: Ask, complete: bool) -> Iterator[str]:
    array = _ARRAY.search(reply, 0, 2000)
    if array and not outer_markers(reply[: array.start(1) + 1].split("\n"), False):
        yield from _from_json(reply[array.start(1) :], ask, complete)
        return
    lines = reply.split("\n")
    markers = outer_markers(lines, complete)
    above = lines[: markers[0].line] if markers else lines
    if not complete:
        if markers and not any(map(_is_title, above)):  # A title may head one response's steps.
            yield from _marked(lines, markers, ask, complete)
    elif len(runs := _runs(lines, markers)) > 1 and not any(map(_is_title, lines)):
        yield from _side_by_side(runs, ask)
    elif len(titles := _titles(reply) if above else []) > 1 and titles[0] < len(above):
        numbered = any(marker.line in titles for marker in markers)
        yield from _marked(lines, markers, ask, True) if numbered else _titled(lines, titles, ask)
    elif not markers:
        yield from _unmarked(reply, ask)
    elif len(markers) < (ask.count or 0) and _are_not_the_responses(lines, markers, ask):
        raise UnsureError
    else:
        yield from _marked(lines, markers, ask, True)


def _are_not_the_responses(lines: list[str], markers: list[Marker], ask: Ask) -> bool:
    """Whether too few items may be groups, or criteria or ingredients before a numbered list."""
    if all(_is_title(each.reopen + lines[each.line][each.width :]) for each in markers):
        below = [line.strip() for line in lines[markers[0].line :] if line.startswith("  ")]
        return len(below) == ask.count and all(line.startswith(("- ", "* ")) for line in below)
    later = outer_markers(lines[markers[-1].line + 1 :], True) if markers[0].number is None else []
    return len(later) > 1 and later[0].number == 1 and later[0].indent <= markers[0].indent


def _runs(lines: list[str], markers: list[Marker]) -> list[str]:
    """Bare lists that follow one another, each counting from 1, with nothing in between."""
    if len(markers) < 2 or markers[0].number != 1 or markers[1].line != markers[0].line + 1:
        return []
    first = re.escape(lines[markers[0].line][: markers[0].width])
    listed = "\n".join(lines[markers[0].line :])
    runs = re.split(rf"\n\s*\n(?:[-*_]{{3,}}\s*\n)?(?={first})", listed)
    return [] if any("\n\n" in run for run in runs[:-1]) else runs


def _side_by_side(runs: list[str], ask: Ask) -> Iterator[str]:
    """Each list is the steps of one response, if there are as many lists as were asked for."""
    if len(runs) != max(ask.count or 0, 2):
        raise UnsureError
    return _passages(runs, Frame("", ask.question))


def _passages(passages: list[str], frame: Frame) -> Iterator[str]:
    *others, last = passages
    yield from others
    yield last_passage(last, others, frame)


def _from_json(reply: str, ask: Ask, complete: bool) -> Iterator[str]:
    items, is_whole = json_list(reply)
    if len(items) == 1 and isinstance(items[0], dict) and reply.startswith("{"):
        if not complete:
            return
        # The model may have chosen its own key for the list.
        arrays = [value for value in items[0].values() if isinstance(value, list)]
        if len(arrays) == 1 and (len(items[0]) == 1 or len(arrays[0]) == ask.count):
            items = arrays[0]
    texts = list(map(_as_text, items))
    if texts and _INTRODUCES.search(texts[0]):  # The strings are the lines of one response.
        raise UnsureError
    numbered = all(text.startswith(f"{at}. ") for at, text in enumerate(texts[:2], 1))
    if not numbered or (len(texts) == 1 and complete):
        yield from texts
    elif len(texts) > 1:
        for at, text in enumerate(texts, 1):
            yield text if "\n" in text else text.removeprefix(f"{at}. ")
    if complete and not is_whole:
        raise UnsureError


def _as_text(item: object) -> str:
    if isinstance(item, dict) and len(item) == 1:
        [item] = item.values()
    if not isinstance(item, str):
        return json.dumps(item, ensure_ascii=False)
    escaped_twice = "\n" not in item and re.search(r":\\n {2}", item)
    return item.replace("\\n", "\n") if escaped_twice else item


def _marked(lines: list[str], markers: list[Marker], ask: Ask, complete: bool) -> Iterator[str]:
    """Each response runs up to the next marker, so only the end of the last one is in doubt."""
    for at, (marker, following) in enumerate(pairwise(markers), 1):
        if 1 < (following.number or 0) <= (marker.number or 0):  # It counts anew, after an aside.
            yield from _marked(lines[: following.line], markers[:at], ask, True)
            markers = markers[at:]
            break
    ends = [*(marker.line for marker in markers[1:]), _end_of_list(lines, markers)]
    spans = list(zip(markers, ends, strict=True))
    others = [_without_next_title(_item(lines, *span)) for span in spans[:-1]]
    yield from others
    if not complete:
        return
    last, entry = _item(lines, *spans[-1]), _entry(lines, *spans[-1])
    frame = Frame("\n".join(lines[: markers[0].line]).strip(), ask.question)
    below = [lines[marker.line + 1 : end] for marker, end in spans]
    # Verse and letters run over several lines without indenting them, unlike an entry's details.
    running = any(re.match(r"[^\s*•-]", "".join(each[:1])) for each in below) and len(others) < 5
    if entry == last:
        stands_out = running and others and not any("\n" in other for other in others)
        on_its_line = lines[markers[-1].line][markers[-1].width :].strip()
        yield last_line(last, others, frame) if stands_out and on_its_line else last
    elif running or not others or others != [_entry(lines, *span) for span in spans[:-1]]:
        yield last_passage(last, others, frame)
    elif all(next(filter(str.strip, each), "").startswith((" ", "\t")) for each in below):
        yield entry  # What is its own, it indents.
    else:
        rest = "\n".join(lines[_end_of_entry(lines, *spans[-1]) : ends[-1]]).strip()
        tight = not any(marker.after_blank for marker in markers[1:])
        yield last_entry(entry, rest, others, frame, tight=tight)


def _end_of_list(lines: list[str], markers: list[Marker]) -> int:
    """Where items are headings, the first heading of their rank that is no item ends the list."""
    if not (heading := markers[0].heading) or len(markers) < 2:
        return len(lines)
    code, items = code_lines(lines), {marker.line for marker in markers}
    for at in range(markers[0].line, len(lines)):
        if lines[at].startswith(heading) and at not in items and at not in code:
            return at if at > markers[-1].line else len(lines)
    return len(lines)


def _item(lines: list[str], start: Marker, end: int) -> str:
    first = start.reopen + lines[start.line][start.width :]
    if start.labelled and re.fullmatch(r"\**\s?[(（][^)）]*[)）]\W*", first):
        first = ""  # "Option 1 (Formal)" is all label.
    rest = "\n".join(lines[start.line + 1 : end])
    # Under a line of bare code, the indent belongs to the code and not to the list.
    return _joined([first, rest if _OPENS_CODE.match(first) else textwrap.dedent(rest)])


def _entry(lines: list[str], start: Marker, end: int) -> str:
    return _item(lines, start, _end_of_entry(lines, start, end))


def _end_of_entry(lines: list[str], start: Marker, end: int) -> int:
    """Where Markdown ends an item: at a block that is set apart and not indented."""
    code = code_lines(
        [lines[start.line][start.width :], *map(str.lstrip, lines[start.line + 1 : end])]
    )
    for at in range(start.line + 2, end):
        unindented = lines[at].expandtabs()[: start.indent + 2].strip()
        if unindented and not lines[at - 1].strip() and at - start.line not in code:
            return at
    return end


def _joined(lines: list[str]) -> str:
    """Lines as one text, without the rule that sets it off from the next."""
    return re.sub(r"\n[-*_]{3,}$", "", "\n".join(lines).strip()).rstrip()


def _without_next_title(item: str) -> str:
    """Drop a last line that only announces the items after it."""
    body, gap, last = item.rpartition("\n\n")
    states_a_result = re.search(r"\d\W*$|[:：][* ]*\w", last)
    heads = (last.startswith("##") and not states_a_result) or (
        _is_title(last) and not re.search(r"[\n.!?\d]", body + last)
    )
    announces = heads or (_INTRODUCES.search(last) and not last.startswith(" "))
    return body if gap and announces and "\n" not in last else item


def _is_title(line: str) -> bool:
    line = line.strip()
    short = len(line.split()) <= 4 and len(line) <= 40
    return bool(re.match(r"#{1,6} |\*\*[^*]+\*\*:?$", line) or (short and _INTRODUCES.search(line)))


def _titles(reply: str) -> list[int]:
    """The lines of the titles of the first kind that comes twice."""
    by_look: dict[str, dict[int, str]] = {}
    for block in blocks_of(reply):
        if block.kind == "title" or ("\n" not in block.text and _is_title(block.text)):
            title = block.text.strip()
            look = re.sub(r"[^#*].*", "", title) + ":" * bool(_INTRODUCES.search(title))
            by_look.setdefault(look, {})[block.start] = title
    titles = next((each for each in by_look.values() if len(each) > 1), {})
    # A title that comes again, such as "Ingredients", heads a part of each response.
    times = Counter(titles.values())
    names = [line for line, title in titles.items() if times[title] == 1]
    return names if names and names[0] == min(titles) else list(titles)


def _titled(lines: list[str], titles: list[int], ask: Ask) -> Iterator[str]:
    """Under each title stands either one response or a group of them."""
    sections = [lines[start:end] for start, end in pairwise([*titles, len(lines)])]
    lists = [(each, marks) for each in sections if (marks := outer_markers(["", *each[1:]], True))]
    if lists and _are_groups(lists, len(sections), ask.count):
        for section, markers in lists:
            yield from _marked(section, markers, ask, True)
        return
    are_labels = all(_INTRODUCES.search(lines[at].strip()) for at in titles)
    if are_labels and len({markers[0].number for _, markers in lists}) > 1:
        raise UnsureError  # Bullets under one and numbers under another are parts of one response.
    frame = Frame("\n".join(lines[: titles[0]]).strip(), ask.question)
    yield from _passages(list(map(_joined, sections)), frame)


def _are_groups(
    lists: list[tuple[list[str], list[Marker]]], titles: int, asked: int | None
) -> bool:
    """Whether titled lists are groups of responses, rather than responses with their steps."""
    if any((markers[0].number or 0) > 1 for _, markers in lists):
        return True  # Steps would start again from 1.
    total = sum(len(markers) for _, markers in lists)
    if asked in (total, titles):
        return asked != titles
    # Steps are plain statements. A group holds questions, or entries that lead with their names.
    groups = [[lines[m.line][m.width :].rstrip('"* ') for m in marks] for lines, marks in lists]
    like_entries = any(
        all(entry.endswith("?") or LEADS_WITH_NAME.match(f"{entry}**") for entry in group)
        for group in groups
    )
    if like_entries and (asked is None or asked > titles):
        return True
    if asked and asked > titles and not any(map(ENDS_SENTENCE.search, groups[0])):
        if asked in accumulate(map(len, groups)):  # Names, and then perhaps a list of tips.
            return True
        raise UnsureError
    if not like_entries and asked and asked**2 < total * titles:  # Nearer to the number of titles.
        return False
    raise UnsureError


def _unmarked(reply: str, ask: Ask) -> Iterable[str]:
    """Responses with nothing to mark them count only if they are regular, or as many as asked."""
    first, _, rest = reply.strip().partition("\n")
    reply = rest if rest and _INTRODUCES.search(first.rstrip()) else reply
    blocks = blocks_of(reply)
    if rows := [row for block in blocks if block.kind == "table" for row in table_rows(block)]:
        numbered = len(rows[0]) > 1 and all(row[0].rstrip(".").isdecimal() for row in rows)
        return [" – ".join(filter(None, row[numbered:])) for row in rows]
    fences = [block.text for block in blocks if block.kind == "fence"]
    if len(fences) == len(blocks) == ask.count:
        return fences
    if len(ruled := _between_rules(reply)) == ask.count != 1:
        return _passages(ruled, Frame("", ask.question))
    # A column of lines may have a remark after it.
    if len(blocks) == 2 and "\n" in blocks[0].text and "\n" not in blocks[1].text:
        blocks.pop()
    column = [line.strip() for block in blocks for line in block.text.split("\n")]
    if not column or (not fences and _is_regular(column, ask.count)):
        return column
    raise UnsureError


def _between_rules(reply: str) -> list[str]:
    """The parts that rules set apart, without a single line before or after much longer ones."""
    parts = list(filter(None, map(str.strip, re.split(r"\n[-*_]{3,}\n", f"\n{reply}\n"))))
    if len(parts) > 2 and all("\n" in part for part in parts[1:-1]):
        return [part for part in parts if "\n" in part]
    return parts


def _is_regular(column: list[str], asked: int | None) -> bool:
    """Whether each line of a column is a response, rather than a part of one."""
    names = all(
        len(line) <= 50 and len(line.split()) <= 4 and not re.search("[,;:，、；：]", line)
        for line in column
    )
    if len(column) == 1:
        return names or asked == 1
    if all(tidy(line) != line for line in column):  # Each stands in quotes.
        return True
    stops = {bool(ENDS_SENTENCE.search(line)) for line in column}
    if len(stops) > 1 or any(re.search(r"[.!?] \S|[,;，]$|^\w+ \d+[:.)]", line) for line in column):
        return False
    questions = all(line.endswith(("?", "？")) for line in column)
    return len(column) == asked or (len(column) > 2 and (questions or (names and stops == {False})))
