"""The options of a multiple-choice question."""

import re
from collections import defaultdict
from functools import lru_cache

_LONGEST = 50_000
_LABEL = re.compile(
    r"""(?: (?<![^\s:,;*'"]) | (?=\([A-Z]\)\w) | (?<=\w\w)(?=\([A-Z]\)) ) [(\[]([A-Za-z1-9])[)\]]
    | (?<![^\s:,;*'"\[]) ([A-Za-z1-9]) (?:\ ?\)|[.:](?=[\s*]))""",
    re.X,
)


def options_in(question: str) -> dict[str, str]:
    """Each option's text by its label, from the last run of labels A, B, C... in one style.

    Capitals outrank small letters, and those digits, which often number a question's parts.
    """
    return _options_in(question[-_LONGEST:])


@lru_cache(maxsize=64)
def _options_in(question: str) -> dict[str, str]:
    runs: defaultdict[tuple[str, str], list[list[re.Match[str]]]] = defaultdict(list)
    for label in _LABEL.finditer(question):
        name = _name(label)
        first = "A" if name.isupper() else "a" if name.islower() else "1"
        alike = runs[label[0].replace(name, ""), first]
        if name == first:
            alike.append([label])
        # "(C) Both (A) and (B)" starts a run of its own, and (D) still continues the first.
        elif run := next((r for r in alike[:-4:-1] if len(r) == ord(name) - ord(first)), None):
            run.append(label)
    lists = [run for alike in runs.values() for run in alike if _is_list(run)]
    if not lists:
        return {}
    best = max(lists, key=lambda run: (-"Aa1".index(_name(run[0])), run[-1].start()))
    ends = [label.start() for label in best[1:]] + [len(question)]
    return {
        _name(label).upper(): _first_line(question[label.end() : end])
        for label, end in zip(best, ends, strict=True)
    }


def _name(label: re.Match[str]) -> str:
    return label[1] or label[2]


def _is_list(run: list[re.Match[str]]) -> bool:
    """Whether labels introduce options, unlike those in "reply with (A) or (B)"."""
    if len(run) < 2:
        return False
    return run[0].string[run[0].end() : run[1].start()].strip(" ,") not in ("", "or", "and", "&")


def _first_line(text: str) -> str:
    return text.strip(" \n*").partition("\n")[0].strip(" ,;*")
