"""Takes a list's own packaging off an item."""

import re

_WRAPPERS = (("**", "**"), ('"', '"'), ("“", "”"), ("<response>", "</response>"))
_PLACEHOLDER = re.compile(
    r"\[(your |the )?(reasoning|answer|response|solution|numerical value|final answer)"
    r"[\w ]{0,24}\](?!\()\.?|\.\.\. ?reasoning here ?\.\.\.",
    re.I,
)
_NOTHING = re.compile(r"""[\s.…'"]*(the answer is[\s.…'"]*|(first|second) response)?""", re.I)


def tidy(item: str) -> str:
    """The item without quotation or bold around it all, or "" if it only copies a placeholder."""
    item = item.strip()
    # Only at its start, and only before prose: `[answer]` further in may be code.
    if placeholder := _PLACEHOLDER.match(item):
        item = item[placeholder.end() :].strip()
    if _NOTHING.fullmatch(_PLACEHOLDER.sub("", item)):
        return ""
    if all(line == ">" or line.startswith("> ") for line in item.split("\n")):
        item = re.sub(r"(?m)^> ?", "", item).strip()
    for opening, closing in _WRAPPERS:
        inside = item.removeprefix(opening).removesuffix(closing)
        wrapped = len(inside) == len(item) - len(opening + closing)
        if wrapped and opening not in inside and closing not in inside:
            item = inside.strip()
    return item
