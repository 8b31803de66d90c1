"""Arithmetic steps in one spelling, so that equal steps can be counted."""

import re
import unicodedata

_MAX_STEP_CHARACTERS = 300

_REWRITES = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in [
        (r"^\s*(?:[-*•]\s+|(?:step )?\d+[.):]\s+(?![-+*/=]))", ""),  # A list's bullet or number.
        (r"^.*:\s|^(?:[^\W\d]| )+=", ""),  # A label.
        (r"\([^\W\d][^()\d]*\)", ""),  # A remark.
        (r"≈|\\approx", "="),
        (r"\\[dt]?frac\{([^{}]*)\}\{([^{}]*)\}", r"\1/\2"),
        (r"[×·⋅∗]|\\times|\\cdot|(?<![a-z])x(?= ?[$(\d])", "*"),
        (r"[÷⁄]|\\div", "/"),
        (r"[−–]", "-"),
        (r"^\*\*|\*\*$", ""),
        (r"\*\*", "^"),
        (r"(?<=\d),(?=\d{3}(?!\d))", ""),
        (r"\\[()\[\]]|[^\W\d]{2,}|[$€£`\\{}]", " "),  # Units, currency and markup.
        (r"^[\s:]+|[\s.,;]+$", ""),
        (r"(?<!\d)\.(?=\d)", "0."),
        (r"(\.\d*[1-9])0+(?!\d)|\.0+(?!\d)", r"\1"),
        (r"\s*([-+*/^=()%])\s*", r"\1"),
        (r"(?<=[\d)])(?=\()", "*"),
    ]
]
_OPERAND = r"-?(?:\(-?)*\d+(?:\.\d+)?%?\)*"
_STEP = re.compile(rf"{_OPERAND}(?:[-+*/^=]{_OPERAND})+")
_OPERATION = re.compile(r"[\d)%][-+*/^]")


def parse_steps(text: str) -> list[str]:
    """The lines of `text` that are arithmetic, normalised: `9 × $2.00 = 18` becomes `9*2=18`."""
    steps = (_normalize(line) for line in text.splitlines() if len(line) <= _MAX_STEP_CHARACTERS)
    return [step for step in steps if _STEP.fullmatch(step) and _OPERATION.search(step)]


def _normalize(line: str) -> str:
    line = unicodedata.normalize("NFKC", re.sub("[⁰¹²³⁴-⁹]+", r"^\g<0>", line)).strip()
    for pattern, replacement in _REWRITES:
        line = pattern.sub(replacement, line)
    return line
