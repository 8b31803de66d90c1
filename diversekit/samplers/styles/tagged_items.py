"""Responses between tags such as `<Solution 1>` and `</Solution 1>`."""

import re

from .tidy import tidy


def tagged_items(reply: str, tag: str, complete: bool, *, untagged: bool = False) -> list[str]:
    """The finished items, of which a reply without tags has none, unless `untagged` allows it.

    One of an item's two tags may be lost: the next tag, or a complete reply's edge, stands in.
    """
    edge = re.compile(rf"(?:\*\*)?<(/?)(?:New )?{re.escape(tag)}(?: ?(?:\d+|N))?>(?:\*\*)?", re.I)
    before, *pieces = edge.split(reply)
    slashes, texts = pieces[::2], pieces[1::2]
    items = [text for slash, text in zip(slashes, texts, strict=True) if not slash]
    if slashes[:1] == ["/"]:
        items.insert(0, before)
    elif untagged and not slashes and complete:
        items.append(before)
    if slashes[-1:] == [""] and not complete:
        items.pop()
    return list(filter(None, map(tidy, items)))
