"""What a run is to do: which strategies, on which questions, measured how."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Unpack

from .._types.usage import Usage
from ..answers import AnswerFormat
from ..ddprompt.report import ClusterRates
from ..embeddings.local import Embedder
from ..errors import ConfigError, check_count
from ..llm import LLM
from ..samplers import Sampler
from ..samplers.base import DrawOptions
from ..selection import Scorer, Selector
from .data import Examples
from .grading import Grader


class Strategy:
    """A sampler or a selector, with the arguments for each of its calls.

    Args:
        method: The sampler or selector.
        n: How many responses to draw, in place of the run's `n`.
        **options: As for `sample`, such as `top_up=False` or `params={"temperature": 1}`.
    """

    def __init__(
        self, method: Sampler | Selector, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> None:
        if not isinstance(method, Sampler | Selector):
            raise ConfigError(f"A strategy is a sampler or a selector, not {method!r:.80}.")
        if n is not None:
            check_count("n", n)
        self.method = method
        self.n = n
        self.options = options
        self.sampler.start("Are these options valid?", **options)

    def settings(self) -> dict[str, Any]:
        """What decides its results, for a record of a run."""
        return {"method": self.method, "n": self.n, **self.options}

    @property
    def sampler(self) -> Sampler:
        return self.method if isinstance(self.method, Sampler) else self.method.sampler


@dataclass(frozen=True)
class Experiment:
    """Everything that decides a run's results. `compare` and the presets make one."""

    strategies: Mapping[str, Strategy]
    examples: Examples
    seed: int | None = None
    flow_llm: LLM | None = None
    embedder: Embedder | None = None
    grader: Grader | None = None
    judge: Scorer | None = None
    baseline: str | None = None
    overheads: Mapping[str, Usage] = field(default_factory=dict)
    """What preparing the strategies cost, by purpose."""
    notes: Sequence[str] = ()
    paper: dict[str, Any] | None = None
    """Published figures to show beside the results."""
    clusters: ClusterRates | None = None
    """How the triggers of the strategies' router did in each cluster."""

    def format_for(self, strategy: Strategy) -> AnswerFormat | None:
        """A sampler's own format wins, since it is the one that its prompt asks for."""
        return strategy.sampler.expect or self.examples.expect

    def config(self, describe: Callable[[Any], Any]) -> dict[str, Any]:
        """What decides the results."""
        return {
            "questions": self.examples.fingerprint(),
            "strategies": {name: describe(s) for name, s in self.strategies.items()},
            "expect": describe(self.examples.expect),
            "seed": self.seed,
            "flow_model": describe(self.flow_llm),
            "embedder": self.embedder and self.embedder.name,
            "grader": describe(self.grader and self.grader.function),
            "judge": describe(self.judge),
        }

    async def check(self) -> None:
        """Refuse, before any call, what would fail or be graded wrongly later."""
        if not self.strategies or not self.examples:
            raise ConfigError("A run needs at least one strategy and one question.")
        if self.baseline not in (None, *self.strategies):
            names = ", ".join(self.strategies)
            raise ConfigError(f"The baseline must be one of {names}, not {self.baseline!r}.")
        formats = map(self.format_for, self.strategies.values())
        for expect in {repr(expect): expect for expect in formats if expect}.values():
            if not self.grader:
                await check_golds(self.examples, expect)
        if self.judge:
            await self.judge.prepare()
        if self.embedder:
            await self.embedder.embed(["Does the embedder load?"])


async def check_golds(examples: Examples, expect: AnswerFormat) -> None:
    """Refuse a gold that `expect` cannot read, which no reply could match."""
    for number, example in enumerate(examples, 1):
        if (
            example.gold is not None
            and await expect.read_gold(example.gold, example.question) is None
        ):
            place = examples.places.get(example.question, f"Question {number}")
            raise ConfigError(
                f"{place}: {type(expect).__name__} cannot read the gold {example.gold!r:.80}."
            )
        if number % 200 == 0:
            await asyncio.sleep(0)  # A long list must not hold up the event loop.
