"""The options of a multiple-choice question."""

import re
from functools import lru_cache

_LABEL = re.compile(r"(?<![^\s:,;*'\"\[])(?:[(\[]([A-Za-z])[)\]]|([A-Za-z])(?: ?\)|[.:](?=[\s*])))")


@lru_cache(maxsize=64)
def options_in(question: str) -> dict[str, str]:
    """Each option's text by its capital letter: the last run of labels A, B, C... in one style."""
    runs: dict[tuple[str, bool], list[re.Match[str]]] = {}
    best: list[re.Match[str]] = []
    for label in _LABEL.finditer(question):
        letter = label[1] or label[2]
        style = (label[0].replace(letter, ""), letter.isupper())
        if letter in "Aa":
            runs[style] = [label]
        elif (run := runs.get(style)) and ord(letter.upper()) - ord("A") == len(run):
            run.append(label)
            best = run
    ends = [label.start() for label in best[1:]] + [len(question)]
    return {
        (label[1] or label[2]).upper(): _first_line(question[label.end() : end])
        for label, end in zip(best, ends, strict=False)
    }


def _first_line(text: str) -> str:
    return text.strip(" \n*").partition("\n")[0].strip(" ,;*-")
