"""How much the arithmetic in a set of solutions differs."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

from .._util.concurrency import gather
from ..llm import LLM
from ..llm.client import as_llm
from .diversity import Response, distinct_share, texts_of

# The rules of the paper's Appendix C. The example is a chat turn, which small models follow best.
_RULES = """\
List the arithmetic that a solution to a maths problem carries out.

- Write one step on each line, in the solution's order, with its result after "=".
- Use only numbers, parentheses and the signs + - * / ^ =. Write no words, units or currency.
- Where the solution says "a dozen", "half" or "the rest", write the number that it stands for.
- Leave out steps that do not lead to the final answer.
- If the solution does no arithmetic, write nothing."""

_EXAMPLE_QUESTION = (
    "A florist has 3 dozen tulips and 5 wilt. She sells the rest at $4 each. Income?"
)
_EXAMPLE_SOLUTION = (
    "Three dozen is 36 tulips. Without the wilted five, 31 are left. They bring $124."
)
_EXAMPLE_STEPS = "3 * 12 = 36\n36 - 5 = 31\n31 * 4 = 124"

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


async def computation_flow_diversity(
    responses: Iterable[Response], llm: LLM | str, *, question: str = "", **params: Any
) -> float:
    """Distinct arithmetic steps over all steps in a set, at one call for each distinct response.

    A set in which fewer than two responses do any arithmetic scores 0.

    Args:
        responses: `Samples`, or texts.
        llm: Extracts the steps. It need not be the model that wrote the responses.
        question: The problem that they solve. The extractor sees it too, as in the paper.
        **params: Sent with each call, such as `temperature=0`.
    """
    return flow_diversity(await extract_flows(responses, as_llm(llm), question, **params))


def flow_diversity(flows: Sequence[Sequence[str]]) -> float:
    return distinct_share([flow for flow in flows if flow], 1)


async def extract_flows(
    responses: Iterable[Response], llm: LLM, question: str, **params: Any
) -> list[list[str]]:
    """The normalised steps of each response. Equal responses share a call, and so a flow."""

    async def extract(solution: str) -> list[str]:
        example = _task(_EXAMPLE_QUESTION, _EXAMPLE_SOLUTION)
        messages = [
            {"role": "user", "content": f"{_RULES}\n\n{example}"},
            {"role": "assistant", "content": _EXAMPLE_STEPS},
            {"role": "user", "content": _task(question, solution)},
        ]
        reply = await llm.complete(messages, **params)
        return parse_steps(reply.text if reply.complete else reply.text.rpartition("\n")[0])

    texts = texts_of(responses)
    distinct = [text for text in dict.fromkeys(texts) if text.strip()]
    flows = dict(zip(distinct, await gather(map(extract, distinct)), strict=True))
    return [flows.get(text, []) for text in texts]


def _task(question: str, solution: str) -> str:
    problem = f"Problem: {question}\n\n" if question else ""
    return f"{problem}Solution: {solution}\n\nList this solution's arithmetic steps."


def parse_steps(text: str) -> list[str]:
    """The lines of `text` that are arithmetic, normalised: `9 × $2.00 = 18` becomes `9*2=18`."""
    steps = (_normalize(line) for line in text.splitlines() if len(line) <= _MAX_STEP_CHARACTERS)
    return [step for step in steps if _STEP.fullmatch(step) and _OPERATION.search(step)]


def _normalize(line: str) -> str:
    line = unicodedata.normalize("NFKC", re.sub("[⁰¹²³⁴-⁹]+", r"^\g<0>", line)).strip()
    for pattern, replacement in _REWRITES:
        line = pattern.sub(replacement, line)
    return line
