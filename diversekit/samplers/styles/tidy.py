"""Takes a list's own packaging off an item."""

import re

_WRAPPERS = (("**", "**"), ('"', '"'), ("“", "”"))
_PLACEHOLDER = re.compile(
    r"\[(your |the )?(reasoning|answer|response|solution|numerical value|final answer)"
    r"[\w ]{0,24}\](?!\()\.?|\.\.\. ?reasoning here ?\.\.\.",
    re.I,
)
_PARAGRAPH = re.compile(r"\n[ \t]*\n(?=\S)")
_FEW_WORDS = re.compile(r"[^\s:=]+( [^\s:=]+){0,5} *")
_TO_THE_USER = re.compile(
    r"\W*((I )?hope (this|these|you)|let me know|feel free|if you('d| would| want| need)|want me to"
    r"|(would|do) you (like|want)|(each of |all of )?these (are|responses|options|ideas|names))",
    re.I,
)
_NOTHING = re.compile(r"""[\s.…'"]*(the answer is[\s.…'"]*)?""", re.I)


def tidy(item: str) -> str:
    """The item without quotes or bold around it all, or "" if it only copies a placeholder."""
    item = item.strip()
    # Only at its start, and only before prose: `[answer]` further in may be code.
    if placeholder := _PLACEHOLDER.match(item):
        item = item[placeholder.end() :].strip()
    if _NOTHING.fullmatch(_PLACEHOLDER.sub("", item)):
        return ""
    for opening, closing in _WRAPPERS:
        inside = item.removeprefix(opening).removesuffix(closing)
        wrapped = len(inside) == len(item) - len(opening + closing)
        if wrapped and opening not in inside and closing not in inside:
            item = inside.strip()
    return item


def without_heading(item: str) -> str:
    """Drop the heading of the next group of items from the end of a one-line item."""
    headed = re.fullmatch(r"(.+)\n\n(#{1,6} \D{1,40}|\*\*(?!.*[Aa]nswer)[^\d*]{1,40}\*\*:?)", item)
    return headed[1] if headed and "\n" not in headed[2] else item


def without_sign_off(last: str, others: list[str]) -> str:
    """Drop the remark after a list from its last item, where there is evidence that it is one."""
    body, rule, remark = last.rpartition("\n---\n")
    if rule and "```" not in remark and not any(rule in item for item in others):
        return body
    breaks = list(_PARAGRAPH.finditer(last))
    if len(breaks) <= max(len(_PARAGRAPH.findall(item)) for item in others):
        return last
    opening, remark = last[: breaks[0].start()], last[breaks[-1].end() :]
    is_content = "```" in last or "answer is" in last
    if not is_content and all(_FEW_WORDS.fullmatch(item) for item in (*others, opening)):
        return opening
    return last[: breaks[-1].start()] if _TO_THE_USER.match(remark) else last
