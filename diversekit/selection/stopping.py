"""Rules that say how many more candidates to draw."""

import math
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import TypeAlias

from ..answers.tally import Tally
from ..errors import ConfigError, check_count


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

    @property
    def top_two(self) -> tuple[int, int]:
        """The votes of the leader and of the runner-up."""
        votes = [group.votes for group in self.tally[:2]] + [0, 0]
        return votes[0], votes[1]

    @property
    def lead(self) -> int:
        """How many votes the leader is ahead by."""
        top, second = self.top_two
        return top - second


class StopRule(ABC):
    """Ends a selection early. A subclass needs only `needed`."""

    reason: str = "rule"
    """The `stop_reason` of a decision that this rule ended."""

    @abstractmethod
    def needed(self, progress: Progress) -> int:
        """How many more candidates to draw now; 0 stops. It is also asked before the first wave."""


StopRuleLike: TypeAlias = StopRule | Callable[[Progress], int | Awaitable[int]]
"""A rule, or a function of `Progress` that gives a number to draw, or `True` to stop."""


class Decided(StopRule):
    """Stops once the remaining candidates could not change the winner, whatever they said.

    The answer is always that of the full vote. One more candidate can overturn any lead in scores
    or in meaning, so with a voter other than `MajorityVoter` it draws them all in one wave.
    """

    reason = "decided"

    def needed(self, progress: Progress) -> int:
        if not progress.by_count:
            return progress.remaining
        # Each vote for the leader widens its margin by one, and leaves one fewer for a rival.
        return max(0, math.ceil((progress.remaining - _safe_margin(progress.tally)) / 2))


def _safe_margin(tally: Tally) -> int:
    """How many votes any one rival can gain and still lose. A tie goes to the earlier answer."""
    if not tally:
        return 0
    leader, *rivals = tally
    return min(
        (leader.votes - rival.votes - (rival.members[0] < leader.members[0]) for rival in rivals),
        default=leader.votes,
    )


class GoodEnough(StopRule):
    """Draws one candidate at a time, and stops at the first that scores at least `score`."""

    reason = "good_enough"

    def __init__(self, score: float) -> None:
        if not isinstance(score, Real) or math.isnan(score):
            raise ConfigError(f"GoodEnough takes the lowest score that passes, not {score!r}.")
        self.score: float = score

    def needed(self, progress: Progress) -> int:
        passed = any(score is not None and score >= self.score for score in progress.scores)
        return 0 if passed else 1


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

    def __init__(self, patience: int = 35) -> None:
        check_count("patience", patience)
        self.patience = patience

    def needed(self, progress: Progress) -> int:
        top, second = progress.top_two

        def would_stop(more: int) -> bool:
            drawn = progress.drawn + more
            return chance_of_upset(top + more, second) <= drawn / (2 * drawn + self.patience)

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
