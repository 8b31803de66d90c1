"""A preset over one or more data sets."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ...ddprompt.fit.fitting import identity
from ...errors import ConfigError
from ...llm import LLM
from ..data import BENCHMARKS, Examples, load_examples
from ..dry_run import CallCount, dry_run
from ..experiment import Experiment, check_golds
from ..folder import refuse_others_reports
from ..report import Report
from ..runner import run_experiment
from .recipe import Preset, Recipe, Task


def load_task(
    source: str,
    *,
    trains: bool,
    train: Examples | None,
    limit: int | None,
    seed: int,
    **options: Any,
) -> Task:
    """A data set's test questions and, if the preset `trains`, its training questions."""
    benchmark = source.lower() if source.lower() in BENCHMARKS else ""
    splitting = trains and train is None
    test = load_examples(
        source, split="test" if splitting else None, limit=limit, seed=seed, **options
    )
    if splitting:
        train = load_examples(source, split="train", **options)
    return Task(test, train, benchmark)


@dataclass(frozen=True)
class Suite:
    preset: Preset
    recipe: Recipe
    tasks: Sequence[Task]
    other_llms: Sequence[LLM] = ()
    """Further models, with each of which every strategy is run too."""

    async def run(self, out: Path, concurrency: int) -> Report:
        """Run or resume. Several data sets each get a folder of their own within `out`."""
        await self._check()
        several = len(self.tasks) > 1
        if several and await asyncio.to_thread((out / "run.json").exists):
            raise ConfigError(f"{out} holds a run on one data set. Choose a new folder.")
        if several:
            await asyncio.to_thread(refuse_others_reports, out, "*/run.json")
        report = Report(runs=[])
        for task in self.tasks:
            folder = out / task.test.name if several else out
            experiment = await self._prepare(task, folder / "training")
            show = partial(self.recipe.on_progress, task.test.name)
            part = await run_experiment(
                experiment, folder, concurrency=concurrency, on_progress=show
            )
            report = Report(runs=report.runs + part.runs, stopped=part.stopped)
            if several:
                await asyncio.to_thread(report.save_all, out)
            if report.stopped:
                break
        return report

    async def count_calls(self) -> dict[str, dict[str, CallCount]]:
        """A dry run of each data set."""
        await self._check()
        recipe, counts = self.recipe, {}
        for task in self.tasks:
            # The stand-in must get a training question right, or it would find no demonstration.
            known = task.training_sample(recipe.train_limit, recipe.seed) or task.test
            prepare = partial(self._prepare, task)
            counts[task.test.name] = await dry_run(prepare, known[0])
        return counts

    async def _prepare(self, task: Task, training: Path) -> Experiment:
        """One experiment with the strategies of all models, under names like `vote (model)`."""
        llms = [self.recipe.llm, *self.other_llms]
        parts = {
            llm.model: await self.preset.prepare(replace(self.recipe, llm=llm), task, training)
            for llm in llms
        }
        first = parts[llms[0].model]
        if not self.other_llms:
            return first
        return replace(
            first,
            strategies={
                f"{name} ({model})": strategy
                for model, part in parts.items()
                for name, strategy in part.strategies.items()
            },
            overheads={
                f"{purpose} ({model})": usage
                for model, part in parts.items()
                for purpose, usage in part.overheads.items()
            },
            baseline=first.baseline and f"{first.baseline} ({llms[0].model})",
            notes=[*dict.fromkeys(note for part in parts.values() for note in part.notes)],
        )

    async def _check(self) -> None:
        """Refuse a fault in the last data set before anything is paid for the first."""
        recipe = self.recipe
        known = [*self.preset.strategies, *self.preset.extra_strategies]
        for name in recipe.strategies:
            if name not in known:
                raise ConfigError(f"This preset's strategies are {', '.join(known)}, not {name!r}.")
        if recipe.baseline not in (None, *recipe.strategies):
            raise ConfigError(f"The baseline {recipe.baseline!r} is not among the strategies run.")
        if len({llm.model for llm in (recipe.llm, *self.other_llms)}) <= len(self.other_llms):
            raise ConfigError("A model is named twice. For replicas, repeat --api-base alone.")
        if len({task.test.name.casefold() for task in self.tasks}) < len(self.tasks):
            raise ConfigError("Two data sets have the same name, and would share a folder.")
        for task in self.tasks:
            taught = [examples for examples in (task.train, recipe.demos) if examples]
            for examples in (task.test, *taught):
                if self.preset.trains and examples[0].gold is None:
                    raise ConfigError(
                        f"This preset needs gold answers, and {examples.name} has none."
                    )
                if task.test.expect:
                    await check_golds(examples, task.test.expect)
            _refuse_overlap(task.test, taught)


def _refuse_overlap(test: Examples, taught: list[Examples]) -> None:
    tested = set(map(identity, test))
    for examples in taught:
        if shared := next((e.question for e in examples if identity(e) in tested), None):
            place = examples.places.get(shared, examples.name)
            raise ConfigError(f"{place}: {shared!r:.80} is a test question too. Take it out.")
