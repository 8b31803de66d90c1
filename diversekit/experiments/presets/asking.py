"""Table 1 of "Asking a Language Model for Diverse Responses" (Troshin et al., 2025)."""

from pathlib import Path

from ...llm import PAPER_DECODING
from ...samplers import EnumerationSampler, IterativeSampler, ParallelSampler
from ..experiment import Experiment, Strategy
from .published import asking_figures
from .recipe import Preset, Recipe, Task

_SAMPLERS: dict[str, type[ParallelSampler | EnumerationSampler | IterativeSampler]] = {
    "parallel": ParallelSampler,
    "enumeration": EnumerationSampler,
    "iterative": IterativeSampler,
}


async def _prepare(recipe: Recipe, task: Task, folder: Path) -> Experiment:
    llm, notes = await recipe.llm_with(PAPER_DECODING)
    strategies = {
        name: Strategy(
            kind(llm, style="paper", expect=task.test.expect),
            n=None
            if kind is EnumerationSampler
            else recipe.n,  # The model decides a list's length.
            top_up=False,
        )
        for name, kind in _SAMPLERS.items()
    }
    paper = asking_figures(task.benchmark, recipe.llm.model)
    return recipe.experiment(task, strategies, paper=paper, notes=notes)


ASKING = Preset(_prepare, strategies=tuple(_SAMPLERS), data=("gsm8k",), flows=True)
