"""One strategy on one question. Nothing here knows of scheduling or of the run's folder."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field

from .._types.candidate import Failure
from .._types.example import Example
from .._types.samples import Samples, failed_calls
from .._types.usage import Meter, track_usage
from .._util.digest import digest
from ..errors import DiversekitError
from ..llm.dispatch import call_scope
from ..metrics import semantic_diversity
from ..metrics.flow import extract_flows, flow_diversity
from ..samplers import NoCandidatesError, Sampler
from ..selection import SelectionError
from .experiment import Experiment, Strategy
from .grading import cost_metrics, full_cost, grade
from .result import Result


@dataclass
class _Outcome:
    samples: Samples
    picked: int | None = None
    """The position of a selector's choice."""
    score_failures: list[Failure] = field(default_factory=list)

    def failed_calls(self) -> Iterator[Failure]:
        yield from failed_calls(self.samples)
        # A judge that replied without a grade has abstained, and would do so again.
        yield from (f for f in self.score_failures if type(f.error) is not ValueError)


async def run_trial(experiment: Experiment, name: str, index: int, example: Example) -> Result:
    """Draw, grade and measure. A failure is returned in the result, not raised."""
    meter = Meter()
    # With journal entries of its own, each strategy's cost is its own.
    with call_scope(namespace=f"{index}/{name}"):
        try:
            result = await _graded(experiment, name, index, example, meter)
        except Exception as error:
            result = Result(question=index, strategy=name, error=_failure(error))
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
    if error := next(outcome.failed_calls(), None):
        return Result(question=index, strategy=name, error=error)
    responses, metrics = await grade(
        outcome.samples,
        example,
        experiment.format_for(strategy),
        already_read=strategy.sampler.expect is not None,
        picked=outcome.picked,
    )
    if not isinstance(strategy.method, Sampler):  # Early stopping would bias pass@k.
        metrics = {key: value for key, value in metrics.items() if not key.startswith("pass@")}
    return Result(
        question=index,
        strategy=name,
        responses=responses,
        missing=outcome.samples.failures,
        metrics=metrics | cost_metrics(meter, seconds),
    )


async def _draw(strategy: Strategy, question: str, seed: int | None) -> _Outcome:
    method, options = strategy.method, strategy.options.copy()
    options.setdefault("seed", seed)
    try:
        if isinstance(method, Sampler):
            return _Outcome(await method.sample(question, strategy.n, **options))
        decision = await method.select(question, strategy.n, **options)
    except NoCandidatesError as error:
        # The model did answer, uselessly. Leaving the question out would flatter the strategy.
        return _Outcome(Samples() if error.samples is None else error.samples)
    picked = next(i for i, c in enumerate(decision.samples) if c is decision.best)
    return _Outcome(decision.samples, picked, list(decision.score_failures.values()))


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
            failure = _failure(error)
    update = {"responses": responses, "metrics": metrics, "flow_usage": full_cost(meter)}
    return result.model_copy(update=update | {"error": failure})


def _failure(error: Exception) -> Failure:
    # A selector wraps its judge's error, whose class says whether the run can go on.
    if isinstance(error, SelectionError) and isinstance(error.__cause__, DiversekitError):
        error = error.__cause__
    return Failure.from_error(error)
