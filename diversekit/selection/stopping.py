"""Rules that say how many more candidates to draw."""

import math
import operator
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, ClassVar, NamedTuple, TypeAlias

from .._util.concurrency import call_user
from ..answers.tally import Group, Tally
from ..errors import ConfigError, check_count
from ..samplers.base import Sampler
from .scorers.base import Scorer
from .voters import Voter


class Contest(NamedTuple):
    """One count that the leader has to win."""

    top: int
    """The leader's votes."""
    second: int
    """The runner-up's votes."""
    margin: int
    """How many votes any one rival can gain and still lose."""

    @classmethod
    def of(cls, groups: Sequence[Group], may_lose_ties: bool = False) -> "Contest":
        """The contest among ranked groups. A tie goes to the earlier, unless it `may_lose_ties`."""
        if len(groups) < 2:
            votes = groups[0].votes if groups else 0
            return cls(votes, 0, votes)
        leader, rival = groups[:2]
        loses_tie = may_lose_ties or rival.members[0] < leader.members[0]
        return cls(leader.votes, rival.votes, leader.votes - rival.votes - loses_tie)


@dataclass(frozen=True)
class Progress:
    """Where a selection stands between two waves."""

    tally: Tally
    """The voter's ranking so far."""
    scores: Sequence[float | None]
    """A score or `None` for each candidate so far, in draw order."""
    drawn: int
    """The candidates so far, unreadable ones included."""
    remaining: int
    """How many more the ceiling allows."""
    by_count: bool = True
    """Whether the tally ranks by votes alone, so that a candidate adds at most one to it."""
    contests: Sequence[Contest] = ()
    """The count among the answers, and one for each of the tally's `rounds`."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "contests", self.contests or [Contest.of(self.tally)])

    @property
    def top_two(self) -> tuple[int, int]:
        """The votes of the leader and of the runner-up, in the closest contest."""
        return min(self.contests, key=lambda contest: contest.top - contest.second)[:2]

    @property
    def lead(self) -> int:
        """How many votes the leader is ahead by."""
        top, second = self.top_two
        return top - second


class StopRule(ABC):
    """Ends a selection early. A subclass needs only `needed`."""

    reason: str = "rule"
    """The `stop_reason` of a decision that this rule ended."""
    reason_at_ceiling: str = "ceiling"
    """The `stop_reason` if only the last candidate allowed satisfies it."""
    exact: bool = False
    """Whether it never changes the winner, so that it can be skipped where waves cost more."""
    fewest: bool = False
    """Whether `needed` is the fewest votes that could end it, so that those may start early."""
    slow: ClassVar[bool] = True
    """Whether `needed` is async or may block, and so must not be called on the event loop."""

    @abstractmethod
    def needed(self, progress: Progress) -> int:
        """How many more candidates to draw now; 0 stops. It is also asked before the first wave."""

    def check(self, sampler: Sampler, scorer: Scorer | None, voter: Voter) -> None:  # noqa: B027
        """Raise `ConfigError` if this rule does not hold for a selector with these parts."""

    def reason_for(self, progress: Progress) -> str:
        """The `stop_reason` of a vote that this rule ends at `progress`."""
        return self.reason if progress.remaining else self.reason_at_ceiling

    async def next_wave(self, progress: Progress) -> int:
        """The result of `needed` as a count."""
        needed = await call_user(self.needed, progress) if self.slow else self.needed(progress)
        return int(not needed) if isinstance(needed, bool) else max(0, operator.index(needed))


StopRuleLike: TypeAlias = StopRule | Callable[[Progress], int | Awaitable[int]]
"""A rule, or a function of `Progress` that gives a number to draw, or `True` to stop."""


class _FunctionRule(StopRule):
    def __init__(self, rule: Any) -> None:
        self.function = getattr(rule, "needed", rule)
        self.reason = getattr(rule, "reason", self.reason)
        if isinstance(rule, type) or not callable(self.function):
            raise ConfigError(f"stop must be like Confident(), or a function, not {rule!r}.")

    def needed(self, progress: Progress) -> Any:
        return self.function(progress)


def as_stop_rule(rule: StopRuleLike) -> StopRule:
    """Accept a stop rule in any of its forms."""
    return rule if isinstance(rule, StopRule) else _FunctionRule(rule)


class Decided(StopRule):
    """Stops once the remaining candidates could not change the winner, whatever they said.

    The answer is always that of the full vote. One more candidate can overturn any lead in scores
    or in meaning, so unless the voter ranks by votes it draws them all in one wave.
    """

    reason = "decided"
    exact = fewest = True
    slow = False

    def needed(self, progress: Progress) -> int:
        if not progress.by_count:
            return progress.remaining
        # Each vote for the leader widens its margin by one, and leaves one fewer for a rival.
        margin = min(contest.margin for contest in progress.contests)
        return max(0, math.ceil((progress.remaining - margin) / 2))


class GoodEnough(StopRule):
    """Draws one candidate at a time, and stops at the first that scores at least `score`.

    In a long search it draws one more at a time for each hundred that have failed.
    """

    reason = reason_at_ceiling = "good_enough"
    slow = False

    def __init__(self, score: float) -> None:
        if not isinstance(score, Real) or math.isnan(score):
            raise ConfigError(f"GoodEnough takes the lowest score that passes, not {score!r}.")
        self.score: float = score

    def check(self, sampler: Sampler, scorer: Scorer | None, voter: Voter) -> None:
        if scorer is None or voter.ranks_by != "top score":
            raise ConfigError("GoodEnough needs a scorer and TopScoreVoter, so that a pass wins.")
        if self.score > scorer.highest:
            raise ConfigError(
                f"{type(scorer).__name__} gives at most {scorer.highest:g}, so {self.score:g} "
                "never passes."
            )

    def needed(self, progress: Progress) -> int:
        # While refusals lead, which have no score, a candidate that passes would not win.
        scores = [progress.scores[i] for group in progress.tally[:1] for i in group.members]
        has_passed = any(score is not None and score >= self.score for score in scores)
        # Each wave is counted anew, so waves of one would take time in the square of their number.
        return 0 if has_passed else 1 + progress.drawn // 100


class Confident(StopRule):
    """Stops when the chance of an upset is at most `drawn / (2 * drawn + patience)`.

    An upset is that the runner-up, not the leader, is the model's more frequent answer. The bar
    starts strict and relaxes towards a coin toss, because a vote that stays close is between
    answers that are about equally likely to be right, and settling it buys little. By default
    three votes that agree are enough.

    This measures whether the vote is stable, not whether it is right. It holds only for
    independent draws and a majority vote, and other selectors are refused.

    Args:
        patience: The one dial. More draws more samples and comes closer to the full vote.
    """

    reason = "confident"
    fewest = True
    slow = False

    def __init__(self, patience: int = 35) -> None:
        check_count("patience", patience)
        self.patience = patience

    def check(self, sampler: Sampler, scorer: Scorer | None, voter: Voter) -> None:
        if not sampler.independent:
            raise ConfigError(
                "Confident needs independent, identically distributed draws, and "
                f"{type(sampler).__name__}'s are not. Use Decided(), or ParallelSampler."
            )
        if voter.ranks_by != "votes":
            raise ConfigError(
                "Confident counts votes, so it needs MajorityVoter, or a voter that declares "
                'ranks_by = "votes".'
            )

    def needed(self, progress: Progress) -> int:
        def would_stop(more: int) -> bool:
            drawn = progress.drawn + more
            upset = max([chance_of_upset(c.top + more, c.second) for c in progress.contests])
            return upset <= drawn / (2 * drawn + self.patience)

        # Nothing ends a vote sooner than votes for its leader, so no smaller wave could.
        return bisect_left(range(Decided().needed(progress)), True, key=would_stop)


@lru_cache(maxsize=4096)
def chance_of_upset(top: int, second: int) -> float:
    """The chance that the runner-up is truly ahead, given a uniform prior on their split.

    This tail of Beta(top + 1, second + 1) is the chance of at most `second` heads in
    `top + second + 1` tosses of a fair coin.
    """
    tosses = top + second + 1
    ways, total = 1, 0
    for heads in range(second + 1):
        total += ways
        ways = ways * (tosses - heads) // (heads + 1)
    return total / (1 << tosses)
