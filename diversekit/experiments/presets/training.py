"""What the DDPrompt preset learns from the training questions, once, in a folder of its own."""

import asyncio
from pathlib import Path

from pydantic import Field

from ...ddprompt import FitProgress, TriggerRouter
from ...describe import describe
from ...errors import check_count
from ...example import Example
from ...llm import LLM
from ...llm.scope import call_scope
from ...record import Record
from ...samplers import Sampler
from ...storage import file_errors, read_text, write_atomically
from ...usage import Usage, track_usage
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


async def train(
    recipe: Recipe, task: Task, llm: LLM, reasoner: Sampler, path: Path
) -> tuple[Lessons, TriggerRouter | None]:
    """Choose the demonstrations and fit the router, as far as the chosen strategies need them."""
    pool = task.training_sample(recipe.train_limit, recipe.seed)
    if recipe.clusters is not None:
        check_count("clusters", recipe.clusters, most=len(pool))
    own = recipe.demos and Examples(recipe.demos, expect=pool.expect)
    config = {
        "questions": pool.fingerprint(),
        "test": task.test.fingerprint(),
        "demos": own and own.fingerprint(),
        "reasoner": describe(reasoner),
        "strategies": sorted(recipe.strategies),
        **{name: getattr(recipe, name) for name in ("n", "seed", "shots", "clusters", "procedure")},
    }
    folder = RunFolder(path, kind="training")
    lessons_path, router_path = path / "lessons.json", path / "router.json"
    routed = any(name in recipe.strategies for name in ROUTED)

    def show(state: FitProgress) -> None:
        progress = RunProgress(state.calls, 0, state.most_calls, state.usage)
        recipe.on_progress(f"{task.test.name}, fitting", progress)

    async with folder.claim(config, pool):
        if await asyncio.to_thread(lessons_path.exists):
            lessons = await asyncio.to_thread(_read, lessons_path)
            return lessons, await asyncio.to_thread(
                TriggerRouter.load, router_path
            ) if routed else None
        lessons, router = Lessons(), None
        for name, find in _FINDERS.items():
            if name in recipe.strategies:
                mine = own if name == "few-shot-cot" else None
                with call_scope(namespace=name), track_usage() as meter:
                    lessons.demos[name] = await find(
                        mine or pool, len(mine) if mine else recipe.shots, reasoner, recipe.seed
                    )
                if (usage := full_cost(meter)).calls:
                    lessons.spent[f"demonstrations for {name}"] = usage
        if routed:
            router = await TriggerRouter.fit(
                llm,
                pool,
                clusters=recipe.clusters,
                k=recipe.n,
                per_cluster=None,
                procedure=recipe.procedure,
                seed=recipe.seed,
                on_progress=show,
            )
            lessons.spent["fitting the router"] = router.usage
            await asyncio.to_thread(router.save, router_path)
        await asyncio.to_thread(write_atomically, lessons_path, lessons.model_dump_json(indent=2))
        return lessons, router


def _read(path: Path) -> Lessons:
    with file_errors(path, "read"):
        return Lessons.model_validate_json(read_text(path))
