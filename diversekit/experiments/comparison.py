"""`compare`: strategies side by side on the same questions."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TypeAlias, cast

from .._types.example import Example
from .._util.storage import StrPath
from ..answers.format import AnswerFormatLike
from ..embeddings.local import EmbedderLike, as_embedder
from ..errors import ConfigError
from ..llm import LLM, Budget
from ..llm.client import as_llm
from ..llm.dispatch import call_scope
from ..samplers import Sampler
from ..selection import BestOfN
from .cluster import on_ray
from .data import Examples
from .dry_run import CallCount, dry_run
from .experiment import Experiment, Strategy
from .folder import scratch_folder
from .report import Report
from .runner import DEFAULT_CONCURRENCY, RunProgress, run_experiment

Strategies: TypeAlias = Mapping[str, Sampler | BestOfN | Strategy]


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
    """A dry run of `compare`: how many requests each strategy would send, without sending any."""
    experiment = Experiment(
        _as_strategies(strategies, n),
        await asyncio.to_thread(_as_examples, examples, None),
        flow_llm=None if flow_llm is None else as_llm(flow_llm),
    )

    await experiment.check()

    async def prepare(folder: Path) -> Experiment:
        return experiment

    return await dry_run(prepare, experiment.examples[0])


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
