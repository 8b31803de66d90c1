"""Separates a reasoning model's inline thinking from its response."""

import re
from typing import NamedTuple


class _Form(NamedTuple):
    """How one family of models marks its thinking."""

    opening: str
    closing: re.Pattern[str]
    needs_opening: bool = False
    """Whether the closing mark alone could be ordinary text."""
    needs_closing: bool = False
    """Whether the opening mark alone could be ordinary text."""


def _tags(*names: str) -> list[_Form]:
    return [_Form(f"<{name}>", re.compile(re.escape(f"</{name}>"))) for name in names]


_HARMONY_FINAL = re.compile(r"<\|channel\|>final(?: ?<\|constrain\|>\w+)?<\|message\|>")
_GRANITE_RESPONSE = re.compile(r"Here(?: is|'s) my response:")
_FORMS = [
    *_tags("think", "thinking", "thought", "THINK", "Thought", "seed:think", "mm:think"),
    *_tags("ifm|think", "ifm|think_fast", "ifm|think_faster"),  # K2 Horizon
    _Form("<think:", re.compile(r"</think:\w+>")),  # Hunyuan adds a suffix for each checkpoint.
    _Form("[THINK]", re.compile(r"\[/THINK]")),  # Mistral
    _Form("◁think▷", re.compile("◁/think▷")),  # Kimi
    _Form("<|open|>think<|sep|>", re.compile(r"<\|close\|>think<\|sep\|>")),  # Kimi K3
    _Form("<|channel>thought", re.compile(r"<channel\|>")),  # Gemma 4
    _Form("<|channel|>analysis", _HARMONY_FINAL),  # gpt-oss
    _Form("<|channel|>commentary", _HARMONY_FINAL),
    _Form("analysis", re.compile("assistantfinal"), needs_closing=True),  # Its tokens skipped.
    _Form("<|START_THINKING|>", re.compile(r"<\|END_THINKING\|>")),  # Cohere
    _Form("<|begin_of_thought|>", re.compile(r"<\|end_of_thought\|>")),  # OpenThinker
    _Form("<|content_thinking|>", re.compile(r"<\|content_text\|>")),  # Inkling
    _Form("<|plamo:begin_think:plamo|>", re.compile(r"<\|plamo:end_think:plamo\|>")),
    _Form("to=self<|message|>", re.compile(r"to=user<\|message\|>")),  # Muse
    _Form("Here is my thought process:", _GRANITE_RESPONSE, needs_opening=True),  # Granite 3.2
    _Form("Here's my thought process:", _GRANITE_RESPONSE, needs_opening=True, needs_closing=True),
]
_WRAPPERS = {
    "<response>": "</response>",
    "<|START_RESPONSE|>": "<|END_RESPONSE|>",
    "<|START_TEXT|>": "<|END_TEXT|>",
    "<|begin_of_solution|>": "<|end_of_solution|>",
    "<|open|>response<|sep|>": "<|close|>response<|sep|>",
}
"""What some models put around the response that follows their thinking."""

_TURN_STARTS = ("<|start|>assistant", "<|message_model|>")
_TURN_END = re.compile(r"<\|(?:return|end|eot|end_message)\|>\s*+\Z")
_DEBRIS = re.compile(r"<\|start\|>assistant|<\|(?:message|end|eom|end_message|message_model)\|>")
_OPENINGS = tuple(form.opening for form in _FORMS)
_MARKS = (*_OPENINGS, *_TURN_STARTS, "<|channel|>final<|message|>")
_CLOSINGS = {form.closing: form.opening for form in _FORMS if not form.needs_opening}
_GLUED_ANALYSIS = re.compile(r"analysis(?:[A-Z][a-z']*+[,:]? [\w\"]|[^\W\x00-\x7f])")
_CODE = re.compile(
    r"""(?P<fence>`{3,}+|~{3,}+|"{3}) .*? (?: (?P=fence)(?P<reopened>[a-z])? | (?P<open>\Z) )
    | (?: (?<!\w) | (?<=\b[rfb]) ) (?P<quote>["'`]) (?:\\.|(?!(?P=quote))[^\\\n]){0,5000}+
      (?: (?P=quote)(?!\w) | (?P<unfinished>\Z) )
    | “[^“”\n]*+”""",
    re.S | re.X,
)
_MID_SENTENCE = re.compile(r"(?<=\w )\S+?[>\]▷](?: [a-z]|[.,;:)])")


def split_thinking(text: str, *, growing: bool = False) -> tuple[str | None, str]:
    """The thinking, if any, and the rest.

    Either mark may be missing: some chat templates write the opening one into the prompt, and a
    reply may be cut off before the closing one. Half a tag, such as "<thi", is no response. Set
    `growing` while a reply streams in, to hold back "<" and "Here is my" as well, which could
    start a mark but could also be a whole reply.
    """
    thinking, rest = _split(text, growing)
    if thinking is None:
        return None, text
    thoughts = [thinking]
    while len(thoughts) < 10 and rest.lstrip().startswith(_OPENINGS):  # It may think again.
        thinking, rest = _split(rest, growing)
        if thinking is None:
            break
        thoughts.append(thinking)
    return _DEBRIS.sub("", "\n".join(thoughts)).strip() or None, _unwrapped(rest, growing)


def _split(text: str, growing: bool) -> tuple[str | None, str]:
    """The first stretch of thinking and what follows it."""
    body = text.lstrip()
    for start in _TURN_STARTS:
        body = body.removeprefix(start).lstrip()
    if text.strip() and _is_half_of(_MARKS, body, growing):
        return "", ""
    if body.startswith(_OPENINGS):
        form = next(form for form in _FORMS if body.startswith(form.opening))
        inside = body[len(form.opening) :]
        if form.opening == "<think:":
            inside = inside.partition(">")[2]
        if mark := _unquoted(form.closing, inside, opened=True):
            return inside[: mark.start()], inside[mark.end() :]
        if not form.needs_closing or _GLUED_ANALYSIS.match(body):
            return inside, ""
        if growing and (form.needs_opening or not inside.startswith(" ")):
            return "", ""
    if not any(sign in text for sign in ("<", "[/", "◁", "assistantfinal")):  # A quick way out.
        return None, text
    marks = [mark for closing in _CLOSINGS if (mark := _unquoted(closing, text, opened=False))]
    if mark := min(marks, key=re.Match.start, default=None):
        before = text[: mark.start()]
        # A pair of tags in the middle of a reply is part of what it says.
        if not _unquoted(re.compile(re.escape(_CLOSINGS[mark.re])), before, opened=False):
            return before, text[mark.end() :]
    return None, text


def _is_half_of(marks: tuple[str, ...], text: str, growing: bool) -> bool:
    if len(text) > 30 or (not growing and (len(text) == 1 or text[:1].isalpha())):
        return False
    return any(mark.startswith(text) and mark != text for mark in marks)


def _unquoted(mark: re.Pattern[str], text: str, *, opened: bool) -> re.Match[str] | None:
    """The first mark outside code and quotes.

    Thinking may abandon a draft, so after an opening mark only finished code hides another.
    """
    found, position = mark.search(text), 0
    code = _CODE.search(text) if found else None
    while found:
        if code and code.start() < found.start():
            unfinished = code["open"] is not None or code["unfinished"] is not None
            abandoned = code["reopened"] or (opened and unfinished)
            if abandoned and found.start() < code.end():
                return found
            position = code.end()
            code = _CODE.search(text, position)
        elif not opened and _MID_SENTENCE.match(text, found.start(), found.end() + 2):
            position = found.end()
        else:
            return found
        if position > found.start():
            found = mark.search(text, position)
    return None


def _unwrapped(rest: str, growing: bool) -> str:
    """A response without the marks around it, whole or half arrived."""
    body = rest.lstrip()
    if _is_half_of((*_WRAPPERS, *_MARKS), body, growing):
        return ""
    for opening, closing in _WRAPPERS.items():
        if body.startswith(opening) and body.count(opening) == 1:
            body = body[len(opening) :].partition(closing)[0]
            half = next((n for n in range(len(closing), 0, -1) if body.endswith(closing[:n])), 0)
            return body[: len(body) - half * (growing or half > 1)].lstrip("\n").rstrip()
    # One space after a mark separates it. More are the indentation of code.
    rest = rest if rest.startswith("  ") else rest.removeprefix(" ")
    return _TURN_END.sub("", rest).lstrip("\n")
