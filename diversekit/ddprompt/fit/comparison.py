"""Whether routing beats one set of triggers for all questions."""

import math
from collections.abc import Sequence

from ..._types.record import Record

_Z = 1.96


class Interval(Record):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def percent(self, sign: str = "") -> str:
        return "{:{s}.1f} ({:{s}.1f} to {:{s}.1f})".format(
            100 * self.value, 100 * self.low, 100 * self.high, s=sign
        )


class Comparison(Record):
    """The accuracy of a majority vote on held-out questions."""

    questions: int
    """Those on which no call failed."""
    k: int
    routed: Interval
    """With the best `k` triggers of each question's cluster."""
    overall: Interval
    """With the best `k` triggers overall."""
    gain: Interval
    """`routed` minus `overall`, paired by question."""

    def __str__(self) -> str:
        if self.gain.low > 0:
            verdict = "Routing beats one set of triggers."
        elif self.gain.high < 0:
            verdict = 'Routing is worse than one set of triggers: use pick="overall".'
        else:
            verdict = "These questions do not show that routing beats one set of triggers."
        return (
            f"Held out: {self.questions:,} questions, a vote of {self.k}, % right (95% interval)\n"
            f"  routed      {self.routed.percent()}\n"
            f"  one set     {self.overall.percent()}\n"
            f"  difference  {self.gain.percent('+')}\n{verdict}"
        )


def summarise(pairs: Sequence[tuple[bool, bool]], k: int) -> Comparison:
    """From whether the routed vote and the overall one were right, question by question."""
    count = len(pairs)
    wins, losses = pairs.count((True, False)), pairs.count((False, True))
    both = pairs.count((True, True))
    # Half a question more in each of the four cells keeps the interval honest when few differ.
    total, lead = count + 2, wins - losses
    margin = _Z * math.sqrt(wins + losses + 1 - lead**2 / total) / total
    low, high = max(-1, lead / total - margin), min(1, lead / total + margin)
    return Comparison(
        questions=count,
        k=k,
        routed=wilson(both + wins, count),
        overall=wilson(both + losses, count),
        gain=Interval(value=lead / count, low=low, high=high),
    )


def wilson(right: int, count: int) -> Interval:
    """A share with its Wilson interval."""
    total = count + _Z**2
    centre = (right + _Z**2 / 2) / total
    margin = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4) / total
    return Interval(value=right / count, low=max(0, centre - margin), high=min(1, centre + margin))
