"""A set of candidates to graded responses and the metrics that need no further call."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from .._types.candidate import Candidate
from .._types.example import Example
from .._types.usage import Meter, Usage
from .._util.concurrency import call_user
from .._util.describe import describe
from ..answers import AnswerFormat
from ..metrics import lexical_diversity, pass_at_k
from ..selection.count import Count
from ..selection.engine import with_answer
from .result import PASS_AT, Response

_LONG = 10_000
"""Characters in a set past which measuring it could hold up the event loop."""


async def grade(
    candidates: Sequence[Candidate],
    example: Example,
    expect: AnswerFormat | None,
    *,
    already_read: bool,
    picked: int | None,
) -> tuple[list[Response], dict[str, float]]:
    """Grade a set. Its answer is that of the `picked` candidate, or else the majority's."""
    question, long = example.question, sum(len(c.text) for c in candidates) > _LONG
    lexical = (
        await call_user(lexical_diversity, candidates) if long else lexical_diversity(candidates)
    )
    metrics: dict[str, float] = {"parsed": len(candidates), "lexical": lexical}
    answers: list[Any] = [None] * len(candidates)
    correct: list[bool] = []
    if expect:
        if not already_read:
            candidates = [await with_answer(c, expect, question) for c in candidates]
        count = Count(question, expect)
        await count.add(candidates)
        picked = await count.winner() if picked is None else picked
        # What the vote does not take for an answer, such as a number in a refusal, is not graded.
        cast = zip(candidates, count.steps.answers, strict=True)
        answers = [None if answer is None else candidate.answer for candidate, answer in cast]
        metrics["distinct_answers"] = sum(group.answer is not None for group in count.tally)
        metrics["unanswered"] = float(picked is None or answers[picked] is None)
        if example.gold is not None:
            correct = [await expect.is_correct(a, example.gold, question) for a in answers]
            metrics["accuracy"] = float(picked is not None and correct[picked])
            metrics |= _quality(correct or [False])
    responses = [
        Response(
            text=candidate.text,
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


def full_cost(meter: Meter) -> Usage:
    """What the metered work cost, whether it was paid for now or before a resume."""
    return (meter.usage + meter.replayed).model_copy(update={"cache_hits": 0})


def cost_metrics(meter: Meter, seconds: float) -> dict[str, float]:
    """The costs that are known. An unknown one is left out, never counted as 0."""
    usage = full_cost(meter)
    metrics: dict[str, float] = {"calls": usage.calls}
    if usage.unmetered_calls < usage.calls:
        metrics["input_tokens"], metrics["output_tokens"] = usage.input_tokens, usage.output_tokens
        metrics["tokens"] = usage.total_tokens
        if usage.cost is not None:
            metrics["cost"] = usage.cost
    if not meter.usage.cache_hits:
        metrics["seconds"] = seconds
    return metrics
