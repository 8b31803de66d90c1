"""One strategy on one question. Nothing here knows of scheduling or of the run's folder."""

import json
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from .._types.candidate import Candidate, Failure, Reply
from .._types.samples import Samples, failed_calls
from .._types.usage import Meter, Usage, track_usage
from .._util.digest import digest
from ..embeddings.local import Embedder
from ..llm import LLM
from ..llm.dispatch import call_scope
from ..llm.receipts import Account, keep_receipts
from ..metrics import semantic_diversity
from ..metrics.flow import extract_flows, flow_diversity
from ..samplers import NoCandidatesError, Sampler
from ..selection import Decision, Scorer
from ..selection.decision import DECLINED, failure_behind
from .experiment import Experiment, Strategy
from .grading import grade, read_answers
from .growth import Trial
from .result import Response, Result


async def run_trial(experiment: Experiment, trial: Trial) -> Result:
    """Draw, grade and measure. A failure is returned in the result, not raised."""
    strategy, example = experiment.strategies[trial.strategy], trial.example
    seed = None if experiment.seed is None else int(digest(experiment.seed, trial.tag)[:8], 16)
    meter, account = Meter(), Account(trial.stand_ins)
    fields: dict[str, Any] = {"question": trial.index, "strategy": trial.strategy, "key": trial.key}
    with call_scope(namespace=f"{trial.tag}/{trial.pool}"):
        try:
            with track_usage(meter), keep_receipts(account):
                outcome = await _draw(strategy, trial, seed)
            if error := next(iter(_errors(outcome)), None):
                return Result(**fields, usage=full_cost(meter), error=error)
            candidates, picked = _candidates(outcome)
            expect = experiment.format_for(strategy)
            if strategy.sampler.expect is None:
                candidates = await read_answers(candidates, expect, example.question)
            declined = isinstance(outcome, Decision) and outcome.stop_reason == DECLINED
            responses, metrics = await grade(
                candidates, example, expect, experiment.grader, picked=picked, declined=declined
            )
        except Exception as error:
            return Result(**fields, usage=full_cost(meter), error=failure_behind(error))
        if not isinstance(strategy.method, Sampler):  # Early stopping would bias pass@k.
            metrics = {key: value for key, value in metrics.items() if not key.startswith("pass@")}
        result = Result(
            **fields,
            responses=_with_receipts(responses, candidates, account),
            missing=(outcome.samples if isinstance(outcome, Decision) else outcome).failures,
            metrics=metrics | _cost_metrics(full_cost(meter), account),
            usage=full_cost(meter),
            prompts=account.prompts,
            receipts=account.receipts,
        )
        if embedder := experiment.embedder:
            result = await _measured(result, trial, partial(_semantic, embedder))
        if llm := experiment.flow_llm:
            result = await _measured(result, trial, partial(_flows, llm, trial), "flow_usage")
        if judge := experiment.judge:
            judged = partial(_judged, judge, trial, candidates, seed)
            result = await _measured(result, trial, judged, "judge_usage")
        return result


async def _draw(strategy: Strategy, trial: Trial, seed: int | None) -> Samples | Decision:
    method, options = strategy.method, strategy.options.copy()
    options.setdefault("seed", seed)
    try:
        draw = method.sample if isinstance(method, Sampler) else method.select
        return await draw(trial.example.prompt, strategy.n, **options)
    except NoCandidatesError as error:
        # The model did answer, uselessly. Leaving the question out would flatter the strategy.
        return Samples() if error.samples is None else error.samples


def _errors(outcome: Samples | Decision) -> Iterable[Failure]:
    if isinstance(outcome, Samples):
        yield from failed_calls(outcome)
        return
    for decision in (outcome, *outcome.others):
        failures = [*failed_calls(decision.samples), *decision.score_failures.values()]
        yield from (failure for failure in failures if not _is_abstention(failure.error))


def _is_abstention(error: Exception | None) -> bool:
    """A model that replied without a grade, or without a response, would do so again."""
    return type(error) in (ValueError, NoCandidatesError)


def _candidates(outcome: Samples | Decision) -> tuple[list[Candidate], int | None]:
    """The responses, and the position of a selector's pick. One that it wrote itself comes last."""
    if isinstance(outcome, Samples):
        return [*outcome], None
    candidates = [*outcome.samples]
    picked = next((i for i, each in enumerate(candidates) if each is outcome.best), None)
    return (
        ([*candidates, outcome.best], len(candidates)) if picked is None else (candidates, picked)
    )


def _with_receipts(
    responses: list[Response], candidates: Sequence[Candidate], account: Account
) -> list[Response]:
    """Trace each response to its reply: the whole of one, or else a part, as a list's item is."""
    whole: dict[tuple[str | None, str], list[int]] = defaultdict(list)
    for at, reply in sorted(enumerate(account.replies), key=lambda p: -account.receipts[p[0]].slot):
        whole[reply.model, reply.text.strip()].append(at)
    traced = []
    for response, candidate in zip(responses, candidates, strict=True):
        text = candidate.text.strip()
        same = whole[candidate.model, text]
        found = same.pop() if same else next(_overlapping(text, account.replies), None)
        if found is not None:
            reasoning = response.reasoning or account.replies[found].reasoning
            response = response.model_copy(update={"receipt": found, "reasoning": reasoning})
        traced.append(response)
    return traced


def _overlapping(text: str, replies: Sequence[Reply]) -> Iterator[int]:
    """The replies that hold a text, perhaps in JSON, and then those that it begins with."""
    quoted = json.dumps(text, ensure_ascii=False)[1:-1]
    yield from (i for i, reply in enumerate(replies) if text in reply.text or quoted in reply.text)
    yield from (i for i, r in enumerate(replies) if r.text and text.startswith(r.text.strip()))


async def _measured(
    result: Result,
    trial: Trial,
    measure: Callable[[Result], Awaitable[Result]],
    cost_in: str | None = None,
) -> Result:
    """Add a metric that needs another model. If it fails, the rest still stands."""
    with track_usage() as meter, keep_receipts(Account(trial.stand_ins)) as account:
        try:
            result = await measure(result)
        except Exception as error:
            result = result.model_copy(update={"error": result.error or failure_behind(error)})
    if not cost_in:
        return result
    requests = {digest(account.prompts[r.prompt], r.slot)[:12]: r.usage for r in account.receipts}
    measuring = result.measuring | {cost_in: requests}
    return result.model_copy(update={cost_in: full_cost(meter), "measuring": measuring})


def _with(result: Result, metrics: dict[str, float], **columns: Sequence[Any]) -> Result:
    """`result` with more metrics, and with more fields of each response."""
    responses = [
        response.model_copy(update={field: values[at] for field, values in columns.items()})
        for at, response in enumerate(result.responses)
    ]
    return result.model_copy(update={"metrics": result.metrics | metrics, "responses": responses})


async def _semantic(embedder: Embedder, result: Result) -> Result:
    texts = [response.text for response in result.responses]
    return _with(result, {"semantic": await semantic_diversity(texts, embedder)})


async def _flows(llm: LLM, trial: Trial, result: Result) -> Result:
    texts = [response.text for response in result.responses]
    if len(texts) < 2:
        return _with(result, {"flow": 0.0})
    flows = await extract_flows(texts, llm, trial.example.question)
    return _with(result, {"flow": flow_diversity(flows)}, steps=flows)


async def _judged(
    judge: Scorer, trial: Trial, candidates: list[Candidate], seed: int | None, result: Result
) -> Result:
    outcomes = await judge.attempt(trial.example.prompt, candidates, seed) if candidates else []
    for outcome in outcomes:
        if isinstance(outcome, Exception) and not _is_abstention(outcome):
            raise outcome
    scores = [float(each) if isinstance(each, float) else None for each in outcomes]
    metrics = {}
    if given := [score for score in scores if score is not None]:
        metrics = {"mean_score": fmean(given), "max_score": max(given)}
        chosen = next((at for at, response in enumerate(result.responses) if response.chosen), 0)
        if (score := scores[chosen]) is not None:
            metrics["score"] = score
    return _with(result, metrics, score=scores)


def full_cost(meter: Meter) -> Usage:
    """What the metered work cost, whether it was paid for now or replayed."""
    return (meter.usage + meter.replayed).model_copy(update={"cache_hits": 0})


def _cost_metrics(usage: Usage, account: Account) -> dict[str, float]:
    """The costs that are known. An unknown one is left out, never counted as 0."""
    metrics: dict[str, float] = {"calls": usage.calls}
    if usage.unmetered_calls < usage.calls:
        metrics["input_tokens"], metrics["output_tokens"] = usage.input_tokens, usage.output_tokens
        metrics["tokens"] = usage.total_tokens
        if usage.cost is not None:
            metrics["cost"] = usage.cost
    if account.receipts and account.seconds is not None:
        metrics["seconds"] = account.seconds
    return metrics
