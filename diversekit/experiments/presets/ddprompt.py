"""Tables 1 and 2 and the ablations of "DDPrompt" (Mu et al., 2024)."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from ..._types.example import Example
from ...ddprompt import TRIGGERS, DDPromptSampler, TriggerSampler
from ...ddprompt.report import cluster_rates
from ...ddprompt.router import style_of
from ...errors import check_count
from ...llm import LLM
from ...samplers import ParallelSampler, Sampler
from ...selection import SelfConsistency
from ..data import BENCHMARKS
from ..experiment import Experiment, Strategy
from .published import ddprompt_figures
from .recipe import Preset, Recipe, Task
from .training import ROUTED, FewShotStyle, Training

_STEP_BY_STEP = TRIGGERS[0]
# The paper states no decoding settings. These are those of the works that it builds on.
_GREEDY, _SAMPLED = {"temperature": 0}, {"temperature": 0.7}


async def _prepare(recipe: Recipe, task: Task, folder: Path) -> Experiment:
    check_count("n", recipe.n, most=len(TRIGGERS))
    llm, notes = await recipe.llm_with(_GREEDY)
    sampled, _ = await recipe.llm_with(_SAMPLED)
    expect, style = task.test.expect, style_of(recipe.procedure)

    def step_by_step(llm: LLM) -> TriggerSampler:
        return TriggerSampler(llm, [_STEP_BY_STEP], expect=expect, style=style)

    def few_shot(demos: Sequence[Example], *, reasoning: bool, trigger: str = "") -> Strategy:
        shots = FewShotStyle(demos, reasoning=reasoning, trigger=trigger)
        return once(ParallelSampler(llm, style=shots, expect=expect))

    def once(sampler: Sampler) -> Strategy:
        return Strategy(sampler, 1, top_up=False)

    def vote(sampler: Sampler) -> Strategy:
        return Strategy(SelfConsistency(sampler, stop=None), recipe.n, top_up=False)

    lessons, router = await Training(recipe, task, step_by_step(llm), folder).run()
    answers_only = recipe.demos or task.training_sample(recipe.shots, recipe.seed)
    strategies = {
        "zero-shot": once(TriggerSampler(llm, [""], expect=expect, style="paper")),
        "zero-shot-cot": once(step_by_step(llm)),
        "few-shot": few_shot(answers_only, reasoning=False),
        "few-shot-cot": few_shot(lessons.demos.get("few-shot-cot", ()), reasoning=True),
        "auto-cot": few_shot(
            lessons.demos.get("auto-cot", ()), reasoning=True, trigger=_STEP_BY_STEP
        ),
        "self-consistency": vote(step_by_step(sampled)),
    }
    if router:
        routed = partial(DDPromptSampler, llm, router, expect=expect)
        strategies |= {
            "ddprompt": vote(routed()),
            "single": once(routed(k=1)),
            "random-k": vote(routed(pick="random")),
        }
    for name, demos in lessons.demos.items():
        if not demos:
            del strategies[name]
            notes.append(f"{name} was left out: the model gave no usable reasoning to show.")
        elif len(demos) < recipe.shots:
            notes.append(f"{name} shows {len(demos)} demonstration(s).")
    usual_baseline = "zero-shot-cot" if "zero-shot-cot" in recipe.strategies else None
    return recipe.experiment(
        task,
        strategies,
        baseline=recipe.baseline or usual_baseline,
        overheads=lessons.spent,
        notes=notes,
        paper=ddprompt_figures(task.benchmark),
        clusters=cluster_rates(router._fit) if router else None,
    )


DDPROMPT = Preset(
    _prepare,
    strategies=(
        *("zero-shot", "zero-shot-cot", "few-shot", "few-shot-cot"),
        *("auto-cot", "self-consistency", *ROUTED),
    ),
    data=tuple(BENCHMARKS),
    trains=True,
)
