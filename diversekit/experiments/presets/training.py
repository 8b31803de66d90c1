"""What the DDPrompt preset learns from the training questions, once, in a folder of its own."""

import asyncio
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

from ..._types.example import Example
from ..._types.record import Record
from ..._types.usage import Usage, track_usage
from ..._util.describe import describe
from ..._util.storage import file_errors, read_text, write_atomically
from ...ddprompt import FitProgress, TriggerRouter, TriggerSampler
from ...ddprompt.index.backends import choose_backend
from ...embeddings.local import as_embedder
from ...errors import ConfigError, check_count
from ...llm.dispatch import call_scope
from ..data import Examples
from ..folder import RunFolder
from ..grading import full_cost
from ..runner import RunProgress
from .demonstrations import auto_cot_demos, worked_demos
from .recipe import Recipe, Task

ROUTED = ("ddprompt", "single", "random-k")
_FINDERS = {"few-shot-cot": worked_demos, "auto-cot": auto_cot_demos}


class Lessons(Record):
    """Kept on disk, so that a resumed run has the very prompts that it began with."""

    demos: dict[str, list[Example]] = Field(default_factory=dict)
    spent: dict[str, Usage] = Field(default_factory=dict)


@dataclass
class Training:
    """Chooses the demonstrations and fits the router, as far as the chosen strategies need them."""

    recipe: Recipe
    task: Task
    reasoner: TriggerSampler
    """Zero-Shot-CoT. The router is fitted on its model."""
    path: Path

    def __post_init__(self) -> None:
        self._pool = self.task.training_sample(self.recipe.train_limit, self.recipe.seed)
        self._routed = any(name in self.recipe.strategies for name in ROUTED)
        self._folder = RunFolder(self.path, kind="training")
        self._lessons = Lessons()
        self._router: TriggerRouter | None = None

    async def run(self) -> tuple[Lessons, TriggerRouter | None]:
        """Train, go on training, or read what was learnt before."""
        await asyncio.to_thread(self._refuse_another_run)
        async with self._folder.claim(await asyncio.to_thread(self._config), self._pool):
            if not await asyncio.to_thread(self._load):
                await self._learn()
                await asyncio.to_thread(self._save)
        return self._lessons, self._router

    async def _learn(self) -> None:
        if self._routed or "auto-cot" in self.recipe.strategies:  # Before any call is paid for.
            check_count("clusters", self.recipe.clusters or 1, most=len(self._pool))
            await asyncio.to_thread(choose_backend, None)
            await as_embedder(None).embed(["Does the embedder load?"])
        jobs = [self._find_demos(name) for name in _FINDERS if name in self.recipe.strategies]
        jobs += [self._fit()] if self._routed else []
        # One job's error must not cancel calls that another has paid for.
        for error in filter(None, await asyncio.gather(*jobs, return_exceptions=True)):
            raise error

    async def _find_demos(self, name: str) -> None:
        pool, count = self._pool, self.recipe.shots
        if self.recipe.demos and name == "few-shot-cot":
            pool, count = Examples(self.recipe.demos, expect=pool.expect), len(self.recipe.demos)
        with call_scope(namespace=name), track_usage() as meter:
            demos = await _FINDERS[name](pool, count, self.reasoner, self.recipe.seed)
        self._lessons.demos[name] = demos
        if (usage := full_cost(meter)).calls:
            self._lessons.spent[f"demonstrations for {name}"] = usage

    async def _fit(self) -> None:
        def show(state: FitProgress) -> None:
            progress = RunProgress(state.calls, 0, state.most_calls, state.usage)
            self.recipe.on_progress(f"{self.task.test.name}, fitting", progress)

        self._router = await TriggerRouter.fit(
            self.reasoner.llm,
            self._pool,
            clusters=self.recipe.clusters,
            k=self.recipe.n,
            per_cluster=None,
            procedure=self.recipe.procedure,
            seed=self.recipe.seed,
            on_progress=show,
        )
        self._lessons.spent["fitting the router"] = self._router.usage

    def _config(self) -> dict[str, Any]:
        choices = ("n", "seed", "shots", "clusters", "procedure")
        return {
            "questions": self.task.test.fingerprint(),
            "training": self._pool.fingerprint(),
            "demos": self.recipe.demos and self.recipe.demos.fingerprint(),
            "reasoner": describe(self.reasoner),
            "strategies": sorted(self.recipe.strategies),
            **{name: getattr(self.recipe, name) for name in choices},
        }

    def _refuse_another_run(self) -> None:
        if (
            RunFolder(self.path.parent).header_path.exists()
            and not self._folder.header_path.exists()
        ):
            raise ConfigError(f"{self.path.parent} holds another run. Choose a new folder.")

    def _save(self) -> None:
        if self._router:
            self._router.save(self.path / "router.json")
        write_atomically(self._folder.lessons_path, self._lessons.model_dump_json(indent=2))

    def _load(self) -> bool:
        if not (path := self._folder.lessons_path).exists():
            return False
        with file_errors(path, "read"):
            self._lessons = Lessons.model_validate_json(read_text(path))
        self._router = TriggerRouter.load(self.path / "router.json") if self._routed else None
        return True
