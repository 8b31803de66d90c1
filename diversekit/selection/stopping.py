"""Rules that say how many more candidates to draw."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import TypeAlias

from ..answers.tally import Tally
from ..errors import ConfigError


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
