"""What a preset is, and what the user may set about it."""

import copy
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ...ddprompt import TriggerRouter
from ...ddprompt.router_file import Procedure
from ...embeddings.local import Embedder
from ...llm import LLM
from ...selection import Scorer
from ..data import Examples
from ..experiment import Experiment, Strategy
from ..runner import RunProgress


@dataclass(frozen=True)
class Task:
    """One data set."""

    test: Examples
    train: Examples | None = None
    benchmark: str = ""
    """Its name if it is a benchmark, and so has published figures."""

    def training_sample(self, count: int, seed: int | None) -> Examples:
        """Training questions, whose answers are read as the test's are."""
        return Examples(self.train or (), expect=self.test.expect).sample(count, seed=seed or 0)


@dataclass(frozen=True)
class Recipe:
    """The user's choices."""

    llm: LLM
    strategies: Sequence[str]
    n: int = 5
    seed: int | None = None
    baseline: str | None = None
    flow_llm: LLM | None = None
    embedder: Embedder | None = None
    judge: Scorer | None = None
    router: TriggerRouter | None = None
    """One that is fitted already."""
    train_limit: int = 200
    shots: int = 8
    procedure: Procedure = "paper"
    clusters: int | None = None
    demos: Examples | None = None
    templates: Mapping[str, str] = field(default_factory=dict)
    """Prompts to use in place of the preset's own, by the name of their strategy."""
    on_progress: Callable[[str, RunProgress], None] = lambda stage, progress: None

    async def llm_with(self, defaults: Mapping[str, Any]) -> tuple[LLM, list[str]]:
        """The model with a preset's parameters, where the user has set none and it takes them.

        Also gives a note for the report, if any had to be left out.
        """
        unset = {name: value for name, value in defaults.items() if name not in self.llm.params}
        refused = [name for name, value in unset.items() if not await self.llm.takes(name, value)]
        taken = {name: value for name, value in defaults.items() if name not in refused}
        note = (
            f"{self.llm.model} does not take the preset's {', '.join(refused)}, and used its own."
        )
        return with_params(self.llm, taken | self.llm.params), [note] if refused else []

    def experiment(self, task: Task, strategies: Mapping[str, Strategy], **rest: Any) -> Experiment:
        """An experiment with those of `strategies` that the user chose."""
        shared = ("seed", "baseline", "flow_llm", "embedder", "judge")
        settings = {name: getattr(self, name) for name in shared}
        chosen = {name: strategies[name] for name in self.strategies if name in strategies}
        return Experiment(chosen, task.test, **settings | rest)


@dataclass(frozen=True)
class Preset:
    """A family of strategies, and how to set them up for a data set."""

    prepare: Callable[[Recipe, Task, Path], Awaitable[Experiment]]
    """Does any training, in the folder given."""
    strategies: Sequence[str]
    data: Sequence[str]
    """The data sets to use if the user names none."""
    extra_strategies: Sequence[str] = ()
    """Those that run only when asked for."""
    trains: bool = False
    flows: bool = False


def with_params(llm: LLM, params: Mapping[str, Any]) -> LLM:
    """The same model, under the same limits and budget, with other parameters."""
    variant = copy.copy(llm)
    variant.params = dict(params)
    return variant
