"""The places where a reply says "this is my answer", and its sentences where it does not.

Every search here is bounded or makes one pass, so that any text is read in linear time.
"""

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from ..._util.thinking import split_thinking
from .words import ANSWER, IS

REACH = 1_000
"""The most characters that an answer or a sentence is taken to have."""

_MARKER = re.compile(r"\\boxed|\\fbox|####|answer|Answer|ANSWER")
_FOREIGN_MARKER = re.compile(ANSWER)
_FOREIGN_PHRASE = re.compile(
    rf"(?:{ANSWER})(?: (?:corre|final|giust)\w*)?[* ]*+(?:(?:{IS}|은) ?[:：]?|[:：])[\s*]*+([^\n]+)"
)
_LAYOUT = re.compile(r"\w(?:_\{?\w\}?)? ?=|\\(?:[a-z]+|.)|\n\d\.|[-*$(){}\s,;、，&]")
_JOINS = re.compile(
    r"[^\W\dA-Z]{0,5}|(?:and|or) [^.=]*|as well as|.*\b(?:other|another|second|[Cc]ase) [^.=]*"
)
_FOLLOWS = re.compile(r"(?:so|thus|then|hence|therefore|answer|final|no|not|wait|gives|is)\b", re.I)
_ARROW = re.compile(r"arrow|implies|approx|\\to\b|\\times|\\cdot|\\div")
_BOX = re.compile(r"\\(?:boxed|fbox)\s*+(?:\{|([^\s$]+))")
_BRACE = re.compile(r"\\.|[{}]")
_HASHES = re.compile(r"#### *+([^\n]+)\s*+\Z")
_TAG = re.compile(r"answer>(.*?)(?:</|\Z)", re.I | re.S)
_FIELD = re.compile(r"""(?:answer|Answer|ANSWER)["'] *+:""")
_OTHER_FIELD = re.compile(r'"(?:result|choice|verdict)" *+:')
_VALUE = re.compile(
    r"""\s*+(?:"((?:\\.|[^"\\])*+)"|'([^']*+)'|(\[[^\]]*+\]|[^"\n,}][^\n,}]*+))""", re.S
)
_CALL = re.compile(r"answer\(([^\n]+?)\)(?!\S*\))", re.I)
_HEADING = re.compile(r"(?:\A|\n)[#* ]*(?:final )?\Z", re.I)
_UNDER_HEADING = re.compile(r"answer[* ]*+\n\s*+([^\n]+)", re.I)
_PHRASE = re.compile(
    r"""answer
    (?: [*_ ]*+ (?:\([^()\n]{1,30}\))? [*_ ]*+ [:=：]
      | (?:\ (?:choice|option))? (?:\ (?:to|for|here|from|among|in)\b[^.,\n]{0,150}?)? ,?
        \ (?:is|(?:would|should|must|will)\ be)\b (?:,?\ (?:therefore|thus|indeed|actually),?)?
        (?!\ (?:not|found|obtained|calculated|computed|determined|derived|based|as\ follows)\b)
    ) [\s:]*+ (?:[*_]++[\s:]++)? (?:\\\[\s*+|\$\$\s*+)? ([^\n]+)""",
    re.I | re.X,
)
_NOT_MINE = re.compile(
    r"\b(?:wrong|incorrect|common|tempting|least likely|previous|your|this|that|if the|if my) \Z"
    r"|(?:falsche|mauvaise|неправильный|неверный) \Z|错误的?\Z",
    re.I,
)
_STEPS = re.compile(r"(?<=\n)1\. [^\n]*+\s++2\. ")
_SUPPOSES = re.compile(r"\b(?:If|Had) (?:[^\n.]|\.\d)*, (?:then )?the \Z")
_RETRACTS = re.compile(
    r"I made an? (?:mistake|error)|[Tt]hat(?:['’]s| is| was) (?:wrong|incorrect|not right)"
    r"|Oops|Correction:|Scratch that|I mis(?:c[ao]|read|spoke)|No,? wait"
    r"|(?:Wait|Hmm|Actually)\W{1,4}(?:actually,? )?(?:no[,.!:]|it should be)"
    r"|Actually, it(?:['’]s| is) \(?(?:[A-Z]|\d+)\)?\."
)
_REFUSES = re.compile(
    r"\bI(?: can(?:no|['’])t| won['’]t|(?: am|['’]m) (?:unable|not able) to)"
    r" (?:help|assist|comply)(?: you)? with\b"
)
_ESCAPE = re.compile(r'\\(["\\/])|\\u([0-9a-fA-F]{4})')
_WRAPPER = re.compile(r"\\(?:(?:text|math)[a-z]{0,6}|operatorname|mbox|emph)\s*\{([^{}]*)\}")
_SPACE = re.compile(
    r" *+(?:(?:\\[ ,;:]|\\(?:q?quad|[a-z]{0,5}space)\b(?:\{\w*\})?|(?<=[^\W\d])~(?=[^\W\d])) *+)++"
)
_GAP = re.compile(r"""[\n。！？]| (?<=[.!?"”*] ) *+(?![a-z])""")
_FULL_STOP = re.compile(r"""(?<!\b[A-Z])(?<!\b[MDSJ][rst])(?<!\bMrs)[.!?]["”*]*\Z""")
_LIST_MARK = re.compile(r"^ *+(?:\d{1,2}[.)]|[-*•]) ++(?=\S)", re.M)
_COURTESY = re.compile(
    r"[Hh]ope (?:th|it)|[Ll]et me know|[Ff]eel free|you have any|\A(?:Well done|Good job|Keep up)"
    r"|\A\W*(?:Confidence|(?:Note|Check|Verification)\**:)"
    r"|\A(?:Would|Do|Does|Is|Can|Shall) .*\?\Z"
)

DECLINES = re.compile(
    r"\b(?:none of the|not (?:one of|among|listed)|(?:not|n['’]t) (?:have )?enough|insufficient"
    r"|(?:can(?:no|['’])t|unable to|impossible to|not possible to) (?:be )?"
    r"(?:determin|answer|say|tell|solv|calculat|provid)|(?:do not|don['’]t) know|not sure"
    r"|is (?:unknown|unclear|undefined))",
    re.I,
)
"""Words with which a reply declines to answer."""


class Statement(NamedTuple):
    """What follows or lies inside one answer marker."""

    text: str
    enclosed: bool
    """Whether `text` is the answer and nothing else, as in a box, not the rest of a line.

    An enclosed answer that is cut off or hedged is empty, and so is a refusal.
    """
    after: str = ""
    """The text that comes next."""


def visible(reply: str) -> str:
    """A reply without its thinking."""
    return split_thinking(reply)[1].strip()


def statements(text: str) -> Iterator[Statement]:
    """The last few marked answers that still stand, latest first: a reply may correct itself."""
    # The other fields of a JSON reply are working, whatever they say.
    fields = _last(_FIELD, text) or (_last(_OTHER_FIELD, text) if text.endswith(("}", "`")) else [])
    supposed = []
    markers = fields or _last(_MARKER, text)
    if not markers and " the " not in text[-REACH:]:
        markers = _last(_FOREIGN_MARKER, text[-REACH:])
    for index, marker in enumerate(markers):
        start = marker.start()
        rest = marker.string[start : start + REACH]
        statement = _field(rest) if fields else _marked(marker)
        if statement is None:
            continue
        if statement.enclosed and statement.text and not fields:
            statement = _with_neighbours(statement, markers[index:])
        if not fields and _RETRACTS.search(rest):
            return
        # "If it were 3, the answer would be 6" counts only where the reply gives no other.
        if rest.startswith("answer would") and _SUPPOSES.search(text, max(start - 200, 0), start):
            supposed.append(statement)
        else:
            yield statement
    yield from supposed
    if _REFUSES.search(text, 0, 150):
        yield Statement("", True)


def _last(pattern: re.Pattern[str], text: str) -> list[re.Match[str]]:
    return list(deque(pattern.finditer(text), maxlen=20))[::-1]


def _field(rest: str) -> Statement:
    value = _VALUE.match(rest, rest.find(":") + 1)
    text = "" if value is None else _ESCAPE.sub(_unescape, value[value.lastindex or 0]).strip()
    if box := _BOX.search(text):
        text = box[1] or _braced(text[box.end() :])
    return Statement("" if text == "null" else text, True)


def _with_neighbours(last: Statement, markers: list[re.Match[str]]) -> Statement:
    """Boxes or tags that stand side by side, as one answer that lists them."""
    texts, start = [last.text], markers[0].start()
    for marker in markers[1:]:
        earlier = _marked(marker)
        if earlier is None:
            continue
        gap = marker.string[marker.start() : start].partition(earlier.text or "\0")[2]
        between = " ".join(_LAYOUT.sub(" ", re.sub(r"</?\w*>?", " ", gap[:200])).split())
        joined = 0 < len(gap) < 200 and _JOINS.fullmatch(between) and not _ARROW.search(gap)
        if not earlier.enclosed or not joined or _FOLLOWS.match(between.removeprefix("and ")):
            break
        texts.append(earlier.text)
        start = marker.start()
    return last._replace(text=", ".join(dict.fromkeys(reversed(texts))))


def _marked(marker: re.Match[str]) -> Statement | None:
    before = marker.string[max(marker.start() - 20, 0) : marker.start()]
    rest = marker.string[marker.start() : marker.start() + REACH]
    if box := _BOX.match(rest):
        echoes_instruction = rest.startswith("}", box.end())
        text = box[1] or _braced(rest[box.end() :])
        return None if echoes_instruction else Statement(text.strip(), True)
    if before.lower().endswith(("<", "<final_")) and (tag := _TAG.match(rest)):
        return Statement(tag[1].strip(), True)
    if call := _CALL.match(rest):
        hedged = rest.startswith(" or ", call.end()) or before.endswith(" or ")
        return Statement("" if hedged else call[1].strip("\"' "), True)
    line = _HASHES.match(rest) or (_HEADING.search(before) and _UNDER_HEADING.match(rest))
    if not line and not _NOT_MINE.search(before):
        line = _PHRASE.match(rest) or _FOREIGN_PHRASE.match(rest)
    if not line or not line[1].strip() or _STEPS.match(rest, line.start(1)):
        return None
    is_bullet = rest[line.start(1) - 1] == "\n" and "\\[" not in line[0]
    said = line[1].removeprefix("- ") if is_bullet else line[1]
    return Statement(said.strip(), False, rest[line.end() :])


def _braced(text: str) -> str:
    """What comes before the brace that closes an open one: nothing, if the reply was cut off."""
    depth = 1
    for brace in _BRACE.finditer(text):
        depth += {"{": 1, "}": -1}.get(brace[0], 0)
        if depth == 0:
            return text[: brace.start()]
    return ""


def _unescape(escape: re.Match[str]) -> str:
    # Not `json.loads`: models leave LaTeX unescaped, and `\frac` does not start with a form feed.
    return escape[1] or chr(int(escape[2], 16)).encode(errors="replace").decode()


def plain(text: str) -> str:
    """Text without LaTeX's fonts, spacing and math delimiters, or Markdown's bold and code."""
    if "\\" in text or "~" in text:
        text = _SPACE.sub(" ", _WRAPPER.sub(r"\1", _WRAPPER.sub(r"\1", text)))
    return re.sub(r"\\[()\[\]!]|\\(?=[&%#_])|\*\*|`", "", text).strip()


def sentences(text: str) -> list[str]:
    """The sentences and lines of a short text."""
    parts, start = [], 0
    for gap in _GAP.finditer(text):
        if " " not in gap[0] or _FULL_STOP.search(text, max(gap.start() - 4, 0), gap.start()):
            parts.append(text[start : gap.end()])
            start = gap.end()
    return [part for part in map(str.strip, [*parts, text[start:]]) if part]


def last_sentences(text: str) -> list[str]:
    """The closing sentences, latest first, without courtesies and stray punctuation."""
    tail = _LIST_MARK.sub("", text[-REACH:]) if "\n" in text else text[-REACH:]
    closing = sentences(tail)[len(text) > REACH :]
    return [s for s in reversed(closing) if any(map(str.isalnum, s)) and not _COURTESY.search(s)]


def conclusion(text: str) -> str:
    """The last sentence that says something."""
    return "".join(last_sentences(text)[:1])
