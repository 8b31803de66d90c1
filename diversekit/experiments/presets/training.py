"""What the DDPrompt preset learns, once, in a folder of its own: demonstrations and a router."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from ..._types.example import Example
from ..._types.messages import Message, rewrite_question
from ..._types.record import Record
from ..._types.samples import error_behind, failed_calls
from ..._types.usage import Usage, track_usage
from ..._util.concurrency import gather
from ..._util.digest import digest
from ..._util.journal import described, first_change, without_caps
from ..._util.storage import file_errors, read_text, write_atomically
from ...ddprompt import FitProgress, TriggerRouter, TriggerSampler
from ...ddprompt.index.clustering import choose_backend, cluster
from ...embeddings.local import as_embedder
from ...errors import check_count
from ...llm.dispatch import call_scope
from ...samplers import Ask, Sampler, Style
from ..data import Examples
from ..folder import RunFolder
from ..runner import RunProgress
from ..trial import full_cost
from .recipe import Recipe, Task

ROUTED = ("ddprompt", "single", "random-k")

# Auto-CoT's rule for a simple demonstration (Zhang et al., 2022).
_MAX_QUESTION_WORDS, _MAX_STEPS = 60, 5
_TRIES_PER_CLUSTER = 4
_FITTING = "fitting the router"


class Lessons(Record):
    """Kept on disk, so that a resumed run has the very prompts that it began with."""

    demos: dict[str, list[Example]] = Field(default_factory=dict)
    spent: dict[str, Usage] = Field(default_factory=dict)


class Training:
    """Chooses the demonstrations and fits the router, as far as the chosen strategies need them."""

    def __init__(self, recipe: Recipe, task: Task, reasoner: TriggerSampler, path: Path) -> None:
        self.recipe, self.task, self.path = recipe, task, path
        self.reasoner = reasoner
        """Zero-Shot-CoT. The router is fitted on its model."""
        self._pool = self.task.training_sample(self.recipe.train_limit, self.recipe.seed)
        self._routed = any(name in self.recipe.strategies for name in ROUTED)
        self._lessons = Lessons()
        self._router = recipe.router

    async def run(self) -> tuple[Lessons, TriggerRouter | None]:
        """Read what was learnt before, and learn what is lacking."""
        self._folder = await asyncio.to_thread(self._own_folder)
        async with self._folder.hold(self._load):
            demos = [name for name in _FINDERS if name in self.recipe.strategies]
            lacking = [name for name in demos if name not in self._lessons.demos]
            await self._learn(lacking, fit=self._routed and not self._router)
            await asyncio.to_thread(self._save)
        purposes = [*map(_purpose, demos), *[_FITTING] * (self._routed and not self.recipe.router)]
        spent = {what: usage for what, usage in self._lessons.spent.items() if what in purposes}
        return Lessons(demos={n: self._lessons.demos[n] for n in demos}, spent=spent), self._router

    async def _learn(self, demos: list[str], *, fit: bool) -> None:
        if fit or "auto-cot" in demos:  # Before any call is paid for.
            check_count("clusters", self.recipe.clusters or 1, most=len(self._pool))
            await asyncio.to_thread(choose_backend, None)
            await as_embedder(None).embed(["Does the embedder load?"])
        jobs = [*map(self._find_demos, demos), *([self._fit()] if fit else [])]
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
            self._lessons.spent[_purpose(name)] = usage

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
        self._lessons.spent[_FITTING] = self._router.usage

    def _config(self, describe: Callable[[Any], Any]) -> dict[str, Any]:
        choices = ("n", "seed", "shots", "clusters", "procedure")
        return {
            "training": self._pool.fingerprint(),
            "demos": self.recipe.demos and self.recipe.demos.fingerprint(),
            "reasoner": describe(self.reasoner),
            **{name: getattr(self.recipe, name) for name in choices},
        }

    def _own_folder(self) -> RunFolder:
        """The first model that was trained here has `path`, and each other a folder beside it."""
        first, model = RunFolder(self.path, "training"), self.reasoner.llm.model
        if not (stored := first.stored()) or stored["config"]["reasoner"]["llm"]["model"] == model:
            return first
        return RunFolder(f"{self.path}-{digest(model)[:8]}", "training")

    def _save(self) -> None:
        if self._router and not self.recipe.router:
            self._router.save(self._folder.path / "router.json")
        write_atomically(self._folder.lessons_path, self._lessons.model_dump_json(indent=2))

    def _load(self) -> None:
        """Under other settings all is learnt again, from the stored replies where they serve."""
        path = self._folder.lessons_path
        if stored := self._folder.stored():
            now = described(self._config, stored["version"])
            then = {name: stored["config"].get(name) for name in now}
            if first_change(without_caps(then), without_caps(now)):
                path.unlink(missing_ok=True)
        self._folder.write({"config": described(self._config)}, self._pool)
        if path.exists():
            with file_errors(path, "read"):
                self._lessons = Lessons.model_validate_json(read_text(path))
        if self._routed and not self._router and _FITTING in self._lessons.spent:
            self._router = TriggerRouter.load(self._folder.path / "router.json")


def _purpose(strategy: str) -> str:
    return f"demonstrations for {strategy}"


class FewShotStyle(Style):
    """`Q:` and `A:` pairs before the question, laid out as by Wei et al. (2022)."""

    def __init__(self, demos: Sequence[Example], *, reasoning: bool, trigger: str = "") -> None:
        self.opening = f"A: {trigger}".rstrip()
        self.shots = [
            f"Q: {demo.question}\n{self.opening} "
            + (f"{demo.rationale} " if reasoning else "")
            + f"The answer is {demo.gold}.\n\n"
            for demo in demos
        ]

    def render(self, ask: Ask) -> list[Message]:
        shots = "".join(self.shots)
        return rewrite_question(ask.messages, lambda text: f"{shots}Q: {text}\n{self.opening}")

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[str]:
        # A model may go on to make up the next question, and to answer that.
        answer = reply.strip().partition("\nQ:")[0].strip()
        return [answer] if complete and answer else []


async def worked_demos(
    pool: Examples, count: int, reasoner: Sampler, seed: int | None
) -> list[Example]:
    """Demonstrations with their own rationales or, lacking those, the model's correct ones."""

    async def worked(example: Example) -> Example | None:
        if example.rationale:
            return example
        attempt = await _attempt(example, reasoner, seed)
        if (
            attempt
            and pool.expect
            and await pool.expect.is_correct(attempt.gold, example.gold, example.question)
        ):
            return example.model_copy(update={"rationale": attempt.rationale})
        return None

    demos: list[Example] = []
    for start in range(0, len(pool), 2 * count):
        if len(demos) < count:
            demos += filter(None, await gather(map(worked, pool[start : start + 2 * count])))
    return demos[:count]


async def auto_cot_demos(
    pool: Examples, count: int, reasoner: Sampler, seed: int | None
) -> list[Example]:
    """From each of `count` clusters, the most central simple question with the model's reasoning.

    No gold answer is used, so a demonstration can be wrong.
    """

    async def representative(rows: list[int]) -> Example | None:
        short_first = sorted(
            rows, key=lambda r: len(pool[r].question.split()) > _MAX_QUESTION_WORDS
        )
        fallback = None
        for row in short_first[:_TRIES_PER_CLUSTER]:
            if demo := await _attempt(pool[row], reasoner, seed):
                if sum(map(bool, str(demo.rationale).split("\n"))) <= _MAX_STEPS:
                    return demo
                fallback = fallback or demo
        return fallback

    vectors = await as_embedder(None).embed([example.question for example in pool])
    clusters = await asyncio.to_thread(cluster, vectors, min(count, len(pool)), seed=seed or 0)
    return [*filter(None, await gather(map(representative, clusters.members)))]


async def _attempt(example: Example, reasoner: Sampler, seed: int | None) -> Example | None:
    """The question with the model's reasoning and answer, if it gave both in full."""
    drawing = reasoner.start(example.question, seed=seed, top_up=False)
    drawn = await drawing.fill(1)
    for failure in failed_calls(drawing.so_far()):  # Or the demonstrations would change for good.
        raise error_behind(failure)
    for reply in drawn:
        if reply.answer is not None and reply.complete and (rationale := reply.text.strip()):
            return Example(question=example.question, gold=reply.answer, rationale=rationale)
    return None


_FINDERS = {"few-shot-cot": worked_demos, "auto-cot": auto_cot_demos}
