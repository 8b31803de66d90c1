"""`compare`: works through strategies and questions a few at a time, and logs each result."""

import asyncio
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeAlias, cast

from .._cluster import WorkerLostError, on_ray, spread
from .._types.candidate import Failure
from .._types.example import Example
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
from ..selection import Selector
from .data import Examples
from .dry_run import CallCount, dry_run
from .experiment import Experiment, Strategy
from .folder import RunFolder, scratch_folder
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
    examples: Iterable[Example | str],
    *,
    out: StrPath | None = None,
    n: int | None = None,
    expect: AnswerFormatLike | None = None,
    seed: int | None = None,
    baseline: str | None = None,
    flow_llm: LLM | str | None = None,
    semantic: EmbedderLike | bool = False,
    budget: Budget | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    on_progress: Callable[[RunProgress], None] | None = None,
    ray: str | None = None,
) -> Report:
    """Run every strategy on every question, and report quality, diversity and cost.

    Args:
        strategies: Samplers and selectors by name. Wrap one in `Strategy` for arguments of its own.
        examples: From `load_examples`, or your own `Example`s or plain prompts.
        out: The run's folder. Calling again with the same one resumes, and retries what failed.
            Without it nothing is kept but the report.
        n: How many responses each strategy draws, or draws at most. By default its own number.
        expect: Reads the answers of samplers that have no `expect`. By default the golds decide.
        seed: Makes the draws repeatable, where the provider honours seeds.
        baseline: The strategy from which differences are taken. By default the first.
        flow_llm: Measure computation-flow diversity, with this model extracting the steps.
        semantic: Measure semantic diversity, with this embedder or, if `True`, the default one.
        budget: A cap on all calls together. Once it is spent, the report covers what was done.
        concurrency: How many pairs of a strategy and a question are under way at once.
        on_progress: Called after each of them.
        ray: Spread the run over the Ray cluster at this address, or at `"auto"`.

    Raises:
        ConfigError: `out` holds a run with another configuration, or a gold is unreadable.
        StorageError: Another process is using `out`.
        FatalError: Nothing could be done, as with a wrong key. Later on, see `report.stopped`.
    """
    experiment = Experiment(
        _as_strategies(strategies, n),
        await asyncio.to_thread(_as_examples, examples, expect),
        seed=seed,
        baseline=baseline,
        flow_llm=None if flow_llm is None else as_llm(flow_llm),
        embedder=as_embedder(None if semantic is True else semantic) if semantic else None,
    )
    async with on_ray(ray), scratch_folder() as scratch:
        with call_scope(budget=budget):
            return await run_experiment(
                experiment, out or scratch, concurrency=concurrency, on_progress=on_progress
            )


async def count_calls(
    strategies: Strategies,
    examples: Iterable[Example | str],
    *,
    n: int | None = None,
    flow_llm: LLM | str | None = None,
) -> dict[str, CallCount]:
    """A dry run of `compare`: the requests and dollars of each strategy. Nothing is sent."""
    experiment = Experiment(
        _as_strategies(strategies, n),
        await asyncio.to_thread(_as_examples, examples, None),
        flow_llm=None if flow_llm is None else as_llm(flow_llm),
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
    async with folder.claim(
        experiment.config,
        experiment.examples,
        name=experiment.examples.name,
        baseline=experiment.baseline or next(iter(experiment.strategies)),
        overheads={purpose: usage.model_dump() for purpose, usage in experiment.overheads.items()},
        notes=experiment.notes,
        paper=experiment.paper,
    ):
        names, jobs = list(experiment.strategies), JobRunner[Failure]()
        states = await asyncio.to_thread(_states, folder, names, len(experiment.examples))
        done_before = states.count(_DONE)

        def show() -> None:
            if on_progress:
                done = done_before + jobs.succeeded
                on_progress(RunProgress(done, jobs.failed, len(states), meter.usage))

        async def work(position: int) -> None:
            index, strategy = divmod(position, len(names))
            name = names[strategy]
            try:
                result = await run(name, index, experiment.examples[index])
            except WorkerLostError as lost:
                result = Result(question=index, strategy=name, error=Failure.from_error(lost))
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
                    await jobs.run(work, _unfinished(states), lanes)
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


def _unfinished(states: bytearray) -> Iterator[int]:
    """New trials before retries, so that those which always fail cannot hold up the rest."""
    return (at for wanted in (_NEW, _FAILED) for at, state in enumerate(states) if state == wanted)


def _as_strategies(strategies: Strategies, n: int | None) -> dict[str, Strategy]:
    if not isinstance(strategies, Mapping) or not all(isinstance(k, str) for k in strategies):
        raise ConfigError('strategies must map names to strategies, as in {"list": sampler}.')
    return {
        name: Strategy(s.method, s.n or n, **s.options)
        if isinstance(s, Strategy)
        else Strategy(s, n)
        for name, s in strategies.items()
    }


def _as_examples(examples: Iterable[Example | str], expect: AnswerFormatLike | None) -> Examples:
    if isinstance(examples, str | Path):
        raise ConfigError(f"examples must be a list. Write load_examples({str(examples)!r:.80}).")
    if isinstance(examples, Examples):
        name, places = examples.name, examples.places
        return Examples(examples, name=name, expect=expect or examples.expect, places=places)
    listed = [Example(question=e) if isinstance(e, str) and e.strip() else e for e in examples]
    for number, example in enumerate(listed, 1):
        if not isinstance(example, Example):
            raise ConfigError(f"Question {number} must be an Example or text, not {example!r:.80}.")
    return Examples(cast(list[Example], listed), expect=expect)
