"""Which part of a reply is about the question, going by the words that the two share."""

import re
from functools import lru_cache, partial
from itertools import islice

from .statements import REACH, sentences, statements, visible
from .words import QUESTION, UNSPACED

CONCLUDES = re.compile(
    r"\W*(?:(?:So|Therefore|Thus|Hence|Finally|In total|Altogether|Together|Also ist|Daher|Donc"
    r"|Por lo tanto|Portanto|Quindi|Итак|Значит)\b|所以|因此|したがって|よって|따라서)"
)
"""The start of a sentence that draws a conclusion."""

_TERM = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\W_{UNSPACED}]+)")
_COMMON = re.compile(
    r"the|an?|of|[io]n|at|to|by|as|for|from|with|and|or|is|are|was|were|be|has|have|had|do|does|did"
    r"|its?|s|that|this|there|wh(?:at|ich|o|en|ere)|how|many|much"
    r"|d(?:er|ie|as|e|u|el|[ao])|l[aeo]s?|el|il|une?|ist|est?|en|von"
)
_NEW_TURN = re.compile(r"<\|(?:im_end|im_start|endoftext|eot_id|user|end)\|>|<end_of_turn>")
_LABELLED = re.compile(
    rf"(?:\n|\. )[#*\[ ]*+(?:(?:Next|New|Another) )?(?i:{QUESTION}) ?\d*+\**+(?:[:：.\n]|\](?=\s))"
    r"[*\s]*+([^\n]+)"
)
_QUESTION_LINE = re.compile(r"\n(?!\W*+(?:Wait|But|Hmm|Actually|Hold|Let|Or)\b)([^\n?？]++)[?？]")
_WORKING = re.compile(
    r"""[<\[]\|? (\w{0,12}(?:think|thought|reason|analys|scratch|reflect|monolog)\w*) \|?[>\]]
    .*? [<\[]\|?/\1\|?[>\]]
    | ```(?:think|thought|reason)\w*\n .*? \n```""",
    re.I | re.S | re.X,
)
_DIGITS = re.compile(r"\d+")


def terms(text: str) -> set[str]:
    """The stems of a text's words, without the commonest. Unspaced scripts give pairs of signs."""
    found = _TERM.findall(text.casefold())
    return {pair or word.rstrip("s")[:5] for pair, word in found if not _COMMON.fullmatch(word)}


@lru_cache(maxsize=64)
def asked(question: str) -> frozenset[str]:
    """The terms of the sentence in which a question asks."""
    parts = sentences(question[-REACH:])
    asking = [part for part in parts if part.endswith(("?", "？"))] or parts
    return frozenset(terms("".join(asking[-1:])))


def echo(sentence: str, question: str) -> int:
    """How many of the terms that a question asks about a sentence repeats."""
    return len(terms(sentence) & asked(question))


def own_part(reply: str, question: str) -> str:
    """A reply without its thinking, up to where it runs on into a question of its own making."""
    text = visible(reply)
    # A prompt may ask for working in such tags. It belongs to the response, but not to the answer.
    if working := _WORKING.match(text):
        text = text[working.end() :].lstrip() or text
    if "<" in text and (turn := _NEW_TURN.search(text, 1)):
        text = text[: turn.start()].rstrip()
    labelled = next(filter(partial(_runs_on, question), islice(_LABELLED.finditer(text), 5)), None)
    text = text[: labelled.start() + 1].rstrip("-=_ \n") if labelled else text
    bare = _QUESTION_LINE.search(text) if "?" in text or "？" in text else None
    return text[: bare.start()].rstrip() if bare and _runs_on(question, bare) else text


def _runs_on(question: str, line: re.Match[str]) -> bool:
    """Whether a line follows the answer, and brings numbers or mostly words of its own."""
    before = line.string[max(line.start() - 4 * REACH, 0) : line.start()].rstrip("-=*_ \n")
    if "?" in before.replace(question.strip(), ""):  # It asks itself questions on the way.
        return False
    last_line, said = before.rpartition("\n")[2], line[1][:REACH]
    answer = next(statements(last_line), None)
    numbers, words = set(_DIGITS.findall(said)), terms(said)
    if line.re is _LABELLED:
        answered = bool(answer or re.search(r"\d[^:]*\Z|\A\W*[A-Z]\b", last_line[-100:]))
    else:  # A question about the answer itself is a doubt.
        answered = answer is not None and not numbers & set(_DIGITS.findall(answer.text)[:1])
    known = f"{question[-4 * REACH :]} {before}"
    own_words = len(words - terms(known)) > max(len(words) / 2, 2)
    return answered and (own_words or not numbers <= set(_DIGITS.findall(known)))
