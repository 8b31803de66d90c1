"""`compare`: works through strategies and questions a few at a time, and logs each result."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias
from weakref import WeakValueDictionary

from .._cluster import WorkerLostError, on_ray, spread
from .._cluster.pool import current_ray
from .._types.candidate import Failure
from .._types.samples import error_behind
from .._types.usage import Usage, track_usage
from .._util.jobs import JobRunner, ends_all_jobs
from .._util.storage import StrPath
from ..answers.format import AnswerFormatLike
from ..embeddings.local import EmbedderLike, as_embedder
from ..errors import BudgetExceededError, ConfigError, check_count
from ..llm import LLM, Budget
from ..llm.client import as_llm
from ..llm.dispatch import call_scope
from ..samplers import Sampler
from ..selection import BestOfN, JudgeScorer, Scorer, Selector
from ..selection.scorers.base import ScorerLike, as_scorer
from .data import Data, Examples, load_examples
from .dry_run import CallCount, dry_run
from .experiment import Experiment, Strategy
from .folder import RunFolder, scratch_folder
from .grading import Grader, GraderLike
from .report import Report
from .result import Result
from .trial import run_trial

DEFAULT_CONCURRENCY = 64

_NEW, _FAILED, _DONE = range(3)

Strategies: TypeAlias = Mapping[str, Sampler | Selector | Strategy]


@dataclass(frozen=True)
class RunProgress:
    """How far a run is, in pairs of a strategy and a question."""

    done: int
    failed: int
    total: int
    usage: Usage
    """What has been spent since the run was started or resumed."""


async def compare(
    strategies: Strategies,
    examples: Data,
    *,
    out: StrPath | None = None,
    n: int | None = None,
    expect: AnswerFormatLike | None = None,
    seed: int | None = None,
    baseline: str | None = None,
    flow_llm: LLM | str | None = None,
    semantic: EmbedderLike | bool = False,
    grader: GraderLike | None = None,
    judge: LLM | str | ScorerLike | None = None,
    budget: Budget | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    on_progress: Callable[[RunProgress], None] | None = None,
    ray: str | None = None,
) -> Report:
    """Run every strategy on every question, and report quality, diversity and cost.

    Args:
        strategies: Samplers and selectors by name. Wrap one in `Strategy` for arguments of its own.
        examples: `Example`s, plain prompts, or anything else that `load_examples` takes.
        out: The run's folder. Calling again with the same one buys only the replies that it lacks,
            whatever has changed. Without it nothing is kept but the report.
        n: How many responses each strategy draws, or draws at most, unless it has its own `n`.
        expect: Reads the answers of samplers that have no `expect`. By default the golds decide.
        seed: Makes the draws repeatable, where the provider honours seeds.
        baseline: The strategy from which differences are taken. By default the first.
        flow_llm: Measure computation-flow diversity, with this model extracting the steps.
        semantic: Measure semantic diversity, with this embedder or, if `True`, the default one.
        grader: A function of a response and its question's row, sync or async, that says whether
            the response is right. It takes the place of the golds.
        judge: Scores each response's quality: a model, a `Scorer` or a function of a response.
        budget: A cap on all calls together. Once it is spent, the report covers what was done.
        concurrency: How many pairs of a strategy and a question are under way at once.
        on_progress: Called after each of them.
        ray: Spread the run over the Ray cluster at this address, or at `"auto"`.

    Raises:
        ConfigError: A gold is unreadable.
        StorageError: Another process is using `out`.
        FatalError: Nothing could be done, as with a wrong key. Later on, see `report.stopped`.
    """
    experiment = Experiment(
        _as_strategies(strategies, n),
        await asyncio.to_thread(load_examples, examples, expect=expect),
        seed=seed,
        baseline=baseline,
        flow_llm=None if flow_llm is None else as_llm(flow_llm),
        embedder=as_embedder(None if semantic is True else semantic) if semantic else None,
        grader=None if grader is None else Grader(grader),
        judge=_as_judge(judge),
    )
    async with on_ray(ray), scratch_folder() as scratch:
        with call_scope(budget=budget):
            report = await run_experiment(
                experiment, out or scratch, concurrency=concurrency, on_progress=on_progress
            )
        return report if out else await asyncio.to_thread(report.in_memory)


async def count_calls(
    strategies: Strategies,
    examples: Data,
    *,
    n: int | None = None,
    flow_llm: LLM | str | None = None,
    judge: LLM | str | ScorerLike | None = None,
) -> dict[str, CallCount]:
    """A dry run of `compare`: the requests and dollars of each strategy. Nothing is sent."""
    experiment = Experiment(
        _as_strategies(strategies, n),
        await asyncio.to_thread(load_examples, examples),
        flow_llm=None if flow_llm is None else as_llm(flow_llm),
        judge=_as_judge(judge),
    )

    await experiment.check()

    async def prepare(folder: Path) -> Experiment:
        return experiment

    return await dry_run(prepare, experiment.examples[0])


async def run_experiment(
    experiment: Experiment,
    out: StrPath,
    *,
    concurrency: int = DEFAULT_CONCURRENCY,
    on_progress: Callable[[RunProgress], None] | None = None,
) -> Report:
    """Run or resume an experiment in a folder, and leave its reports there."""
    check_count("concurrency", concurrency)
    await experiment.check()
    folder = RunFolder(out)
    async with folder.hold(partial(folder.plan, experiment)) as plan:
        names, jobs = _largest_first(experiment.strategies), JobRunner[Failure]()
        # Within a process, strategies wait for each other's requests. On a cluster they take turns.
        on_cluster, turns = current_ray.get() is not None, WeakValueDictionary[int, asyncio.Lock]()
        states = await asyncio.to_thread(_states, folder, names, len(experiment.examples))
        done_before = states.count(_DONE)

        def show() -> None:
            if on_progress:
                done = done_before + jobs.succeeded
                on_progress(RunProgress(done, jobs.failed, len(states), meter.usage))

        async def work(position: int) -> None:
            index, strategy = divmod(position, len(names))
            trial = plan.trial(names[strategy], index)
            try:
                async with turns.setdefault(index, asyncio.Lock()) if on_cluster else nullcontext():
                    result = await run(trial)
            except WorkerLostError as lost:
                error = Failure.from_error(lost)
                result = Result(question=index, strategy=trial.strategy, key=trial.key, error=error)
            if not (result.error and ends_all_jobs(result.error)):
                await folder.append(result)
            jobs.note(result.error)
            show()

        with track_usage() as meter:
            show()
            if lanes := min(concurrency, len(states) - done_before):
                # The questions travel to a cluster one at a time.
                bare = replace(experiment, examples=Examples(expect=experiment.examples.expect))
                async with spread(partial(run_trial, bare), lanes) as run:
                    order = _unfinished(states, len(names), lanes if on_cluster else 1)
                    await jobs.run(work, order, lanes)
        if (stop := jobs.stopped_by) and ends_all_jobs(stop) and not jobs.succeeded:
            error = error_behind(stop)
            if not isinstance(error, BudgetExceededError):
                raise error  # A run that could not even begin has no report to give.
        report = await asyncio.to_thread(Report.load, out)
        report = report.model_copy(update={"stopped": jobs.why_stopped})
        await asyncio.to_thread(report.save_all, out)
        return report


def _states(folder: RunFolder, names: list[str], questions: int) -> bytearray:
    """How far each trial is, in one byte of memory for each."""
    states = bytearray(len(names) * questions)
    for result in folder.results():
        position = result.question * len(names) + names.index(result.strategy)
        states[position] = _FAILED if result.error else _DONE
    return states


def _unfinished(states: bytearray, strategies: int, abreast: int) -> Iterator[int]:
    """New trials before retries, so that those which always fail cannot hold up the rest.

    Each strategy goes through `abreast` questions before the next strategy does.
    """
    for wanted in _NEW, _FAILED:
        for start in range(0, len(states), strategies * abreast):
            end = min(start + strategies * abreast, len(states))
            for first in range(start, start + strategies):
                yield from (at for at in range(first, end, strategies) if states[at] == wanted)


def _largest_first(strategies: Mapping[str, Strategy]) -> list[str]:
    """The largest sets come in the fewest requests, and the others can then replay them."""

    def size(name: str) -> int:
        method, n = strategies[name].method, strategies[name].n
        return (n or method.default_n or 0) if isinstance(method, Sampler) else 2  # A first wave.

    return sorted(strategies, key=size, reverse=True)


def _as_judge(judge: LLM | str | ScorerLike | None) -> Scorer | None:
    return JudgeScorer(judge) if isinstance(judge, LLM | str) else as_scorer(judge)


def _as_strategies(strategies: Strategies, n: int | None) -> dict[str, Strategy]:
    if not isinstance(strategies, Mapping) or not all(isinstance(k, str) for k in strategies):
        raise ConfigError('strategies must map names to strategies, as in {"list": sampler}.')
    given = {name: s if isinstance(s, Strategy) else Strategy(s) for name, s in strategies.items()}
    return {
        name: s
        if s.n or (isinstance(s.method, BestOfN) and s.method.n)
        else Strategy(s.method, n, **s.options)
        for name, s in given.items()
    }
