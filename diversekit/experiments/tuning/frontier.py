"""Every selector that the pools can stand for, and those among them that are worth their cost."""

import math
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import combinations, pairwise
from typing import NamedTuple

from ..._util.arrays import Array, np
from ...metrics import Estimate, bootstrap
from ...samplers import Sampler
from ...selection import Cascade, Confident, Decided, SelfConsistency, StopRule
from ...selection.cascade import Agreement
from ..report.frontier import ROUNDING
from .pool import MEASURES
from .replay import Outcome, Replay

FOLDS = 10
LEAST_GAIN = 0.0025
"""What a dearer selector must add to the accuracy. Less is nearly always luck."""

_DECIDED = Decided()
_RULES: dict[str, StopRule | None] = {
    "": _DECIDED,
    ", Confident()": Confident(),
    ", Confident(10)": Confident(10),
    ", Confident(100)": Confident(100),
    ", all at once": None,
}
_LARGEST_FIRST_STAGE = 8


@dataclass(frozen=True, eq=False)
class TuneOption:
    """A selector that `tune` replayed. What it spends is for an average question, or `None`."""

    name: str
    models: str
    usd: float | None
    tokens: float | None
    replies: float
    seconds: float | None
    selector: SelfConsistency | Cascade = field(repr=False)
    by_question: Sequence[float] = field(repr=False)
    """Its chance of being right on each question, judged without that question."""

    @cached_property
    def accuracy(self) -> Estimate:
        """From 0 to 1, on questions that did not choose it. Without golds, it is agreement."""
        return bootstrap(self.by_question)


class Stage(NamedTuple):
    """A vote of one model. With a `share`, it is the first stage of a cascade."""

    name: str
    model: str
    sampler: Sampler
    n: int
    stop: StopRule | None
    share: float | None
    outcome: Outcome


async def stages_of(model: str, sampler: Sampler, replay: Replay, at_once: bool) -> list[Stage]:
    """The model's votes and first stages, from one call up, without any that repeat another."""
    rules = {"": None} if at_once else _RULES
    stages: dict[bytes, Stage] = {}

    async def add(name: str, n: int, stop: StopRule | None, share: float | None = None) -> None:
        outcome = await replay.vote(n, stop if share is None else Agreement(share, n, stop))
        key = b"".join(part.tobytes() for part in outcome) + bytes(share is None)
        stages.setdefault(key, Stage(name, model, sampler, n, stop, share, outcome))

    for n in range(1, replay.size + 1):
        if n <= 16 or n % 8 == 0 or n == replay.size:
            for label, stop in rules.items():
                await add(f"{model} ×{n}{label}", n, stop)
        if n <= _LARGEST_FIRST_STAGE:
            for quorum in range(n, n // 2, -1):
                test = f"{model} ×{n} if {quorum} agree" if n > 1 else f"{model} ×1 if readable"
                await add(test, n, rules[""], math.floor(100 * quorum / n) / 100)
    return list(stages.values())


class Plans:
    """Each vote and each cascade of two models, with its figures on each fold of the questions."""

    def __init__(self, models: Sequence[list[Stage]], keys: Sequence[str]) -> None:
        """`models` holds the stages of each, and `keys` tells the questions apart."""
        usd, tokens = np.array([stages[0].outcome.spent[:2].mean(1) for stages in models]).T
        priced = np.isfinite(usd).all() and usd.any()
        self.unit = "usd" if priced else "tokens" if np.isfinite(tokens).all() else "replies"
        """The measure of cost that is known for every model."""
        self.single_calls = [self._option((s[0],), s[0].outcome.right) for s in models]
        cheapest_first = [models[at] for at in np.argsort(usd, kind="stable")] if priced else models
        self._plans: list[tuple[Stage, ...]] = [
            (vote,) for stages in models for vote in stages if vote.share is None
        ]
        for cheap, dear in combinations(cheapest_first, 2):
            self._plans += [(a, b) for a in cheap if a.share for b in dear if not b.share]
        # Copies of a question share a fold, or one would give the other away.
        self._fold = np.unique(keys, return_inverse=True)[1] % FOLDS
        member = self._fold[:, None] == np.arange(self._fold.max() + 1)
        # A column for each fold, of the mean over the other folds; and last, the mean over all.
        weights = np.column_stack([~member, np.ones(len(keys))])
        weights /= weights.sum(0)
        means = [(right @ weights, spent.mean(1)) for right, spent in map(_outcome, self._plans)]
        self._accuracies, spent = map(np.column_stack, zip(*means, strict=True))
        self._spent = dict(zip(MEASURES, spent, strict=True))

    def __len__(self) -> int:
        return len(self._plans)

    def least(self, measure: str) -> float:
        """The least of a measure that any plan spends, or NaN if it is unknown for any."""
        return float(self._spent[measure].min())

    def frontier(self, by: str, limits: Mapping[str, float] | None = None) -> list[TuneOption]:
        """The plans within `limits` that beat all those that spend less of the measure `by`.

        The best of many plans has had luck on the questions that chose it. So each fold is
        answered by the plan that the other folds would choose in its place.
        """
        # Among equals, such as the votes of a free model, the one with fewer replies is first.
        order = np.lexsort(
            [self._spent[measure].round(12) for measure in ("replies", self.unit, by)]
        )
        for measure, most in (limits or {}).items():
            order = order[self._spent[measure][order] <= most + ROUNDING]
        *ladders, winners = (climb(own[order].tolist(), LEAST_GAIN) for own in self._accuracies)
        options, rights = [], cache(lambda at: _outcome(self._plans[order[at]])[0])
        # A fold may spend up to the next winner. The winner's own cost would point to it.
        for winner, following in pairwise([*winners, len(order)]):
            right = np.zeros(len(self._fold))
            for fold, ladder in enumerate(ladders):
                # The first is there for its cost alone, so it has had no luck.
                chosen = winner and ladder[bisect_left(ladder, following) - 1]
                right[self._fold == fold] = rights(chosen)[self._fold == fold]
            options.append(self._option(self._plans[order[winner]], right))
        return options

    @staticmethod
    def _option(plan: tuple[Stage, ...], right: Array) -> TuneOption:
        usd, tokens, replies, seconds = _outcome(plan)[1].mean(1).tolist()
        votes = [SelfConsistency(stage.sampler, stage.stop, n=stage.n) for stage in plan]
        selector = Cascade(votes, plan[0].share) if plan[0].share else votes[0]
        name = ", else ".join(stage.name for stage in plan)
        usd, tokens, seconds = (None if math.isnan(x) else x for x in (usd, tokens, seconds))
        models = " + ".join(stage.model for stage in plan)
        return TuneOption(name, models, usd, tokens, replies, seconds, selector, right.tolist())


def climb(values: Sequence[float], step: float) -> list[int]:
    """The first position, and then each whose value is `step` above that of the one before."""
    kept: list[int] = []
    for at, value in enumerate(values):
        if not kept or value >= values[kept[-1]] + step:
            kept.append(at)
    return kept


def _outcome(plan: tuple[Stage, ...]) -> tuple[Array, Array]:
    """Its `Outcome.right` and `Outcome.spent`."""
    return plan[0].outcome.then(plan[1].outcome) if len(plan) > 1 else plan[0].outcome[:2]
