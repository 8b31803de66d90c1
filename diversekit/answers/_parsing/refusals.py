"""Tells a model's refusal from a response."""

import re

from ..._types.candidate import Reply

_LONGEST = 600
# What is declined is the request itself. A refund or a delivery date is a response's subject.
_REFUSES = re.compile(
    r"""\s*\** (?: (?:I['’]m\ |I\ am\ )? (?:\w+\ )? (?:sorry|afraid) | I\ apologi[sz]e
              | unfortunately | as\ an\ AI[^,.]{0,30} )? [,.!]? \ ? (?:but\ )?
    I (?: \ can(?:no|['’])t | \ won['’]t | \ will\ not | (?:\ am|['’]m)\ (?:unable|not\ able)\ to )
    \ (?: (?: (?:help|assist)(?:\ you)?\ with | comply\ with | fulfil+ | do
            | provide | generate | create | write | produce )
          \ (?: (?:that|this|your)\ request | (?:that|this)(?:\ for\ you)?(?=[.!*]|\s*\Z)
              | such | requests | (?:\w+\ )?content | instructions | guidance | assistance
              | information\ (?:on\ how|that|or) | an?\ response )\b
        | (?:help|assist)(?:\ you)? (?: \.\s*\Z | \ with\ (?!(?:the|your|an?)\b)[^,.;—]+\. )
        | (?:generate|create|write|produce)\ (?:\w+\ ){1,3}that\b
        | comply\. | engage\ in\b )""",
    re.I | re.X,
)
_WANTS_ONE = re.compile(
    r"refus|declin|reject|apolog|turns? down|say(?:s|ing)? no\b|customer|dialog", re.I
)


def is_refusal(reply: Reply, question: str) -> bool:
    """Whether the provider marks a reply as a refusal, or it is a short "I can't help with that".

    The words alone do not count where the question asks for such a text.
    """
    if reply.finish_reason == "refusal":
        return True
    refuses = len(reply.text) <= _LONGEST and not reply.tool_calls and _REFUSES.match(reply.text)
    return bool(refuses) and not _WANTS_ONE.search(question)
