"""The library's strategies as they come, for the question "which is best on my data?"."""

from pathlib import Path

from ...ddprompt import DDPromptSampler
from ...errors import ConfigError
from ...samplers import EnumerationSampler, IterativeSampler, ParallelSampler, Sampler
from ...selection import BestOfN, Confident, JudgeScorer, Selector, SelfConsistency
from ..experiment import Experiment, Strategy
from .recipe import Preset, Recipe, Task


async def _prepare(recipe: Recipe, task: Task, folder: Path) -> Experiment:
    llm, expect = recipe.llm, task.test.expect
    if expect is None and {"vote", "confident"} & {*recipe.strategies}:
        raise ConfigError("A vote needs answers to count: give gold answers, or --expect.")
    parallel = ParallelSampler(llm, expect=expect)
    methods: dict[str, Sampler | Selector] = {
        "parallel": parallel,
        "enumeration": EnumerationSampler(llm, expect=expect),
        "iterative": IterativeSampler(llm, expect=expect),
        "vote": SelfConsistency(parallel),
        "confident": SelfConsistency(parallel, stop=Confident()),
        "judge": BestOfN(parallel, JudgeScorer(llm)),
    }
    if recipe.router:
        methods["ddprompt"] = SelfConsistency(DDPromptSampler(llm, recipe.router, expect=expect))
    elif "ddprompt" in recipe.strategies:
        raise ConfigError("-s ddprompt needs --router, with a file that `diversekit fit` wrote.")
    strategies = {name: Strategy(method, recipe.n) for name, method in methods.items()}
    return recipe.experiment(task, strategies | {"one": Strategy(parallel, 1)})


EVERYDAY = Preset(
    _prepare,
    strategies=("parallel", "enumeration", "iterative"),
    extra_strategies=("one", "vote", "confident", "judge", "ddprompt"),
    data=("quickstart",),
)
