"""Reads, grades and measures one set of responses."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from statistics import fmean
from typing import Any, TypeAlias

from .._types.candidate import Candidate
from .._types.example import Example
from .._util.concurrency import call_user, gather
from .._util.describe import describe
from .._util.digest import digest
from .._util.user_code import arguments_of
from ..answers import AnswerFormat
from ..answers.golds import is_right
from ..errors import ConfigError
from ..metrics import lexical_diversity, pass_at_k
from ..selection.count import Count
from ..selection.engine import with_answer
from .result import PASS_AT, Response

GraderLike: TypeAlias = Callable[[Candidate, dict[str, Any]], bool | Awaitable[bool]]
"""Says whether a response is right, given the row of its question. It may be sync or async."""

_LONG = 10_000
"""Characters in a set past which measuring it could hold up the event loop."""
_REMEMBERED_QUESTIONS = 1024


class Grader:
    """Asks the user's function once for each distinct response, though strategies share them."""

    def __init__(self, function: GraderLike) -> None:
        if not callable(function):
            raise ConfigError(f"grader must be a function, not {function!r:.80}.")
        arguments_of("A grader", function, ["response", "row"])
        self.function = function
        self._recent: dict[str, tuple[asyncio.Lock, dict[str, bool]]] = {}

    async def verdicts(self, candidates: Sequence[Candidate], example: Example) -> list[bool]:
        row = {"question": example.question, "gold": example.gold} | example.row
        lock, known = self._recent.setdefault(digest(ascii(row)), (asyncio.Lock(), {}))
        if len(self._recent) > _REMEMBERED_QUESTIONS:
            del self._recent[next(iter(self._recent))]
        keys = [digest(c.text, c.tool_calls, ascii(c.answer)) for c in candidates]
        async with lock:
            new = {key: c for key, c in zip(keys, candidates, strict=True) if key not in known}
            given = await gather(call_user(self.function, c, dict(row)) for c in new.values())
            for key, verdict in zip(new, given, strict=True):
                if verdict not in (True, False):
                    raise ConfigError(
                        f"A grader returns True or False, not {verdict!r:.80}. For a score, "
                        "pass a function as judge."
                    )
                known[key] = bool(verdict)
        return [known[key] for key in keys]


async def read_answers(
    candidates: Sequence[Candidate], expect: AnswerFormat | None, question: str
) -> list[Candidate]:
    return [await with_answer(c, expect, question) if expect else c for c in candidates]


async def grade(
    candidates: Sequence[Candidate],
    example: Example,
    expect: AnswerFormat | None,
    grader: Grader | None,
    *,
    picked: int | None,
    declined: bool = False,
) -> tuple[list[Response], dict[str, float]]:
    """Grade a set. Its answer is the `picked` candidate's, the majority's, or else the first's."""
    long = sum(len(c.text) for c in candidates) > _LONG
    lexical = (
        await call_user(lexical_diversity, candidates) if long else lexical_diversity(candidates)
    )
    metrics: dict[str, float] = {"parsed": len(candidates), "lexical": lexical}
    answers: list[Any] = [None] * len(candidates)
    if expect:
        count = Count(example.question, expect)
        await count.add(candidates)
        picked = await count.winner() if picked is None else picked
        # What the vote does not take for an answer, such as a number in a refusal, is not graded.
        cast = zip(candidates, count.steps.answers, strict=True)
        answers = [None if answer is None else candidate.answer for candidate, answer in cast]
        metrics["distinct_answers"] = sum(group.answer is not None for group in count.tally)
        metrics["unanswered"] = float(declined or picked is None or answers[picked] is None)
    if declined:
        picked = None
    elif picked is None and grader and candidates:
        picked = 0
    correct = None
    if grader:
        correct = await grader.verdicts(candidates, example)
    elif expect and example.gold is not None:
        correct = [await is_right(answer, example, expect) for answer in answers]
    if correct is not None:
        metrics["accuracy"] = float(picked is not None and correct[picked])
        metrics |= _quality(correct or [False])
    responses = [
        Response(
            text=candidate.text,
            reasoning=candidate.reasoning,
            answer=None if answers[i] is None else str(answers[i]),
            correct=correct[i] if correct else None,
            chosen=i == picked,
            meta=describe(candidate.meta, show_text=True),
        )
        for i, candidate in enumerate(candidates)
    ]
    return responses, metrics


def _quality(correct: list[bool]) -> dict[str, float]:
    return {
        "min_quality": float(all(correct)),
        "mean_quality": fmean(correct),
        "max_quality": float(any(correct)),
        **{f"pass@{k}": pass_at_k(correct, min(k, len(correct))) for k in PASS_AT},
    }
