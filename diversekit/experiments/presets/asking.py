"""Table 1 of "Asking a Language Model for Diverse Responses" (Troshin et al., 2025)."""

from collections.abc import Mapping
from pathlib import Path

from ...answers.format import AnswerFormat
from ...errors import ConfigError
from ...llm import LLM, PAPER_DECODING
from ...samplers import EnumerationSampler, IterativeSampler, ParallelSampler
from ...samplers.styles import StyleLike
from ...samplers.styles.paper import paper_template
from ..experiment import Experiment, Strategy
from .published import asking_figures
from .recipe import Preset, Recipe, Task

_SAMPLERS: dict[str, type[ParallelSampler | EnumerationSampler | IterativeSampler]] = {
    "parallel": ParallelSampler,
    "enumeration": EnumerationSampler,
    "iterative": IterativeSampler,
}


def paper_strategies(
    llm: LLM, expect: AnswerFormat | None, n: int, templates: Mapping[str, str]
) -> dict[str, Strategy]:
    """The paper's three strategies, in our wording unless `templates` has one under their name."""
    if unknown := sorted(templates.keys() - _SAMPLERS):
        raise ConfigError(f"A template is for one of {', '.join(_SAMPLERS)}, not {unknown[0]!r}.")
    return {
        name: Strategy(
            kind(llm, style=_style(name, templates), expect=expect),
            n=None if kind is EnumerationSampler else n,  # The model decides a list's length.
            top_up=False,
        )
        for name, kind in _SAMPLERS.items()
    }


def _style(name: str, templates: Mapping[str, str]) -> StyleLike:
    if name not in templates:
        return "paper"
    if name != "iterative":
        return paper_template(templates[name])
    # Iteration starts with an independent draw (equation 3), then shows all so far (equation 4).
    return paper_template(templates[name], first=templates.get("parallel"), shows_all_seen=True)


async def _prepare(recipe: Recipe, task: Task, folder: Path) -> Experiment:
    llm, notes = await recipe.llm_with(PAPER_DECODING)
    strategies = paper_strategies(llm, task.test.expect, recipe.n, recipe.templates)
    paper = asking_figures(task.benchmark, recipe.llm.model)
    return recipe.experiment(task, strategies, paper=paper, notes=notes)


ASKING = Preset(_prepare, strategies=tuple(_SAMPLERS), data=("gsm8k",), flows=True)
