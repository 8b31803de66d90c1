"""Which trigger to try on which question next."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from ..._util.arrays import np
from ..rates import ranking, shrunk_rates

CALLS_PER_QUESTION = 7
"""The adaptive fit's allowance, second calls included: a quarter of the paper's 28."""

_STEPS = 16
_CLEAR = 2.5
"""Standard errors from the edge of the best k at which a trigger is clearly in or out."""
# A round may take this share of the allowance, so that later ones can act on what it showed.
_ROUND_SHARE = 1 / 8


class Trial(NamedTuple):
    """Ordered so that a sorted round, cut short, has covered clusters and triggers evenly."""

    question: int
    cluster: int
    trigger: int


class Schedule:
    """Hands out rounds of trials. A cluster's triggers all meet its questions in the same order.

    Args:
        sizes: The number of sampled questions in each cluster.
        triggers: The number of triggers.
        k: How many of them are wanted.
        adaptive: Whether to spend only on triggers whose place among the best `k` is in doubt.
    """

    def __init__(self, sizes: Sequence[int], triggers: int, k: int, *, adaptive: bool) -> None:
        self.outcomes = [np.full((size, triggers), np.nan) for size in sizes]
        self.calls = 0
        self.most_calls = 2 * triggers * sum(sizes)
        """A bound on the calls, retries apart."""
        self._k = k
        self._steps = [math.ceil(size / _STEPS) if adaptive else size for size in sizes]
        self._asked = np.zeros((len(sizes), triggers), int)
        if adaptive:
            allowance = int(max(CALLS_PER_QUESTION, triggers / 2) * sum(sizes))
            self.most_calls = min(self.most_calls, max(allowance, 2 * triggers * sum(self._steps)))

    def record(self, trial: Trial, right: bool | None, calls: int) -> None:
        """Note a trial's outcome, which is `None` if a call failed."""
        self.calls += calls
        if right is not None:
            self.outcomes[trial.cluster][trial.question, trial.trigger] = right

    def next_round(self) -> list[Trial]:
        """The trials to run at once; none when the fit is done. Record them before the next."""
        clusters, triggers = self._asked.shape
        if not self._asked.any():
            pairs = [(c, t) for c in range(clusters) for t in range(triggers)]
            return sorted(trial for pair in pairs for trial in self._advance(*pair))
        room = (self.most_calls - self.calls) // 2  # Any trial may need a second call.
        trials: list[Trial] = []
        for cluster, trigger in self._in_doubt():
            if len(trials) + self._steps[cluster] <= room:
                trials += self._advance(cluster, trigger)
            if len(trials) >= self.most_calls * _ROUND_SHARE:
                break
        return sorted(trials)

    def _advance(self, cluster: int, trigger: int) -> list[Trial]:
        start = self._asked[cluster, trigger]
        stop = min(start + self._steps[cluster], len(self.outcomes[cluster]))
        self._asked[cluster, trigger] = stop
        return [Trial(question, cluster, trigger) for question in range(start, stop)]

    def _in_doubt(self) -> list[tuple[int, int]]:
        """Clusters and triggers with questions left, the costliest doubt first."""
        if self._k == self._asked.shape[1]:
            return []
        estimate = shrunk_rates(self.outcomes)
        assert estimate.errors is not None
        losses = {}
        for cluster, rates in enumerate(np.nan_to_num(estimate.by_cluster, nan=0.5)):
            edge = rates[ranking(rates)[self._k - 1 : self._k + 1]].mean()
            for trigger, error in enumerate(estimate.errors[cluster]):
                gap = abs(rates[trigger] - edge)
                left = 1 - self._asked[cluster, trigger] / len(self.outcomes[cluster])
                if left and gap < _CLEAR * error:
                    movement = error * math.sqrt(left)  # How far the questions left can shift it.
                    loss = movement * _expected_overshoot(gap / movement)
                    losses[cluster, trigger] = round(loss, 9)
        return sorted(losses, key=losses.__getitem__, reverse=True)


def _expected_overshoot(z: float) -> float:
    """How far a standard normal variable passes `z` on average, counting a shortfall as 0."""
    return math.exp(-z * z / 2) / math.sqrt(2 * math.pi) - z * math.erfc(z / math.sqrt(2)) / 2
