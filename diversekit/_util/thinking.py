"""Separates a reasoning model's inline thinking from its answer."""

import re

_OPEN, _CLOSE = "<think>", "</think>"
_OPENING = re.compile(r"\s*<(think|thinking)>")
# In quotes or in the middle of a sentence, the tag is only being talked about.
_BARE_CLOSE = re.compile(r"(?<![\"'` ])</think>|</think>$", re.M)
_MUSING = re.compile(
    r"(okay|ok|alright|hmm+|so|well|first|wait)[,.](?! here)"
    r"|(let me|let's|we need|i need|i should|the user|the question|the request)\b"
    r"|[^\d]{0,30}(thinking|thought|reasoning) process|\W*thinking\W*$"
)


def split_thinking(text: str) -> tuple[str | None, str]:
    """The thinking, if any, and the rest.

    Either tag may be missing: some chat templates write the opening one into the prompt, and a
    reply may be cut off before the closing one.
    """
    if opening := _OPENING.match(text):
        thinking, _, answer = text[opening.end() :].partition(f"</{opening[1]}>")
    elif _CLOSE in text and (tag := _BARE_CLOSE.search(text)) and _OPEN not in text[: tag.start()]:
        thinking, answer = text[: tag.start()], text[tag.end() :]
    else:
        return None, text
    return thinking.strip() or None, answer.lstrip("\n")


def may_be_thinking(text: str) -> bool:
    """Whether an unfinished reply opens as thinking does, though it has no opening tag."""
    return bool(_MUSING.match(text[:200].lstrip().partition("\n")[0].lower()))
