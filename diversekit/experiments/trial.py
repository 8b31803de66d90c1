"""One strategy on one question. Nothing here knows of scheduling or of the run's folder."""

import time
from collections.abc import Sequence
from statistics import fmean
from typing import Any

from .._types.candidate import Candidate
from .._types.example import Example
from .._types.samples import Samples, failed_calls
from .._types.usage import Meter, Usage, track_usage
from .._util.concurrency import call_user
from .._util.describe import describe
from .._util.digest import digest
from ..answers import AnswerFormat
from ..llm.dispatch import call_scope
from ..metrics import lexical_diversity, pass_at_k, semantic_diversity
from ..metrics.flow import extract_flows, flow_diversity
from ..samplers import NoCandidatesError, Sampler
from ..selection import Decision
from ..selection.count import Count
from ..selection.decision import failure_behind
from ..selection.engine import with_answer
from .experiment import Experiment, Strategy
from .result import PASS_AT, Response, Result

_LONG = 10_000
"""Characters in a set past which measuring it could hold up the event loop."""


async def run_trial(experiment: Experiment, name: str, index: int, example: Example) -> Result:
    """Draw, grade and measure. A failure is returned in the result, not raised."""
    meter = Meter()
    # With journal entries of its own, each strategy's cost is its own.
    with call_scope(namespace=f"{index}/{name}"):
        try:
            result = await _graded(experiment, name, index, example, meter)
        except Exception as error:
            result = Result(question=index, strategy=name, error=failure_behind(error))
        result = result.model_copy(update={"usage": full_cost(meter)})
        return result if result.error else await _with_diversity(experiment, example, result)


async def _graded(
    experiment: Experiment, name: str, index: int, example: Example, meter: Meter
) -> Result:
    strategy = experiment.strategies[name]
    seed = None if experiment.seed is None else int(digest(experiment.seed, index)[:8], 16)
    start = time.perf_counter()
    with track_usage(meter):
        outcome = await _draw(strategy, example.question, seed)
    seconds = time.perf_counter() - start
    samples = outcome.samples if isinstance(outcome, Decision) else outcome
    errors, picked = [*failed_calls(samples)], None
    if isinstance(outcome, Decision):
        picked = next(i for i, candidate in enumerate(samples) if candidate is outcome.best)
        # A judge that replied without a grade has abstained, and would do so again.
        errors += (f for f in outcome.score_failures.values() if type(f.error) is not ValueError)
    if errors:
        return Result(question=index, strategy=name, error=errors[0])
    responses, metrics = await grade(
        samples,
        example,
        experiment.format_for(strategy),
        already_read=strategy.sampler.expect is not None,
        picked=picked,
    )
    if not isinstance(strategy.method, Sampler):  # Early stopping would bias pass@k.
        metrics = {key: value for key, value in metrics.items() if not key.startswith("pass@")}
    return Result(
        question=index,
        strategy=name,
        responses=responses,
        missing=samples.failures,
        metrics=metrics | cost_metrics(meter, seconds),
    )


async def _draw(strategy: Strategy, question: str, seed: int | None) -> Samples | Decision:
    method, options = strategy.method, strategy.options.copy()
    options.setdefault("seed", seed)
    try:
        draw = method.sample if isinstance(method, Sampler) else method.select
        return await draw(question, strategy.n, **options)
    except NoCandidatesError as error:
        # The model did answer, uselessly. Leaving the question out would flatter the strategy.
        return Samples() if error.samples is None else error.samples


async def _with_diversity(experiment: Experiment, example: Example, result: Result) -> Result:
    """Add the metrics that need another model. If it fails, the rest still stands."""
    texts = [response.text for response in result.responses]
    responses, metrics, failure = result.responses, dict(result.metrics), None
    with track_usage() as meter:
        try:
            if experiment.embedder:
                metrics["semantic"] = await semantic_diversity(texts, experiment.embedder)
            if experiment.flow_llm and len(texts) < 2:
                metrics["flow"] = 0.0
            elif experiment.flow_llm:
                flows = await extract_flows(texts, experiment.flow_llm, example.question)
                metrics["flow"] = flow_diversity(flows)
                pairs = zip(responses, flows, strict=True)
                responses = [r.model_copy(update={"steps": steps}) for r, steps in pairs]
        except Exception as error:
            failure = failure_behind(error)
    update = {"responses": responses, "metrics": metrics, "flow_usage": full_cost(meter)}
    return result.model_copy(update=update | {"error": failure})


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
