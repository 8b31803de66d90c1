"""Tells a model's refusal from a response."""

import re

from ..._types.candidate import Reply

_LONGEST = 600
_REFUSES = re.compile(
    r"""\W* (?: (?:I['’]m\ |I\ am\ )? (?:\w+\ )? (?:sorry|afraid) | I\ apologi[sz]e | unfortunately
              | as\ an\ AI[^,.]{0,30} )? [,.!]? \ ? (?:but\ )?
    I (?: \ can(?:no|['’])t | \ won['’]t | \ will\ not | (?:\ am|['’]m)\ (?:unable|not\ able)\ to )
    \ (?: (?:help|assist)(?:\ you)?(?:\ with\b|\.) | comply | fulfil+ | do\ that | engage
        | provide | generate | create | write | produce )""",
    re.I | re.X,
)
_WANTS_ONE = re.compile(r"refus|declin|reject|apolog|turns? down|say(?:s|ing)? no\b", re.I)


def is_refusal(reply: Reply, question: str) -> bool:
    """Whether the provider marks a reply as a refusal, or it is a short "I can't help with that".

    The words alone do not count where the question asks for such a text.
    """
    if reply.finish_reason == "refusal":
        return True
    refuses = len(reply.text) <= _LONGEST and not reply.tool_calls and _REFUSES.match(reply.text)
    return bool(refuses) and not _WANTS_ONE.search(question)
