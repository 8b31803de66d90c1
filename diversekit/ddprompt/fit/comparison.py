"""Whether routing beats one set of triggers for all questions."""

import asyncio
import math
from collections.abc import Callable, Sequence

from ..._types.example import Example
from ..._types.record import Record
from ...selection.count import Count
from .trials import Attempt, Examiner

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


async def compare_routing(
    examiner: Examiner,
    routed: Sequence[tuple[Example, Sequence[str]]],
    overall: Sequence[str],
    on_attempt: Callable[[Attempt], None],
) -> Comparison | None:
    """Vote on each example with its own triggers and the best overall, each asked once."""
    attempts: dict[tuple[str, str], Attempt] = {}

    async def ask(item: tuple[Example, str]) -> None:
        attempts[item[0].question, item[1]] = attempt = await examiner.attempt(*item)
        on_attempt(attempt)

    async def vote_is_right(example: Example, triggers: Sequence[str]) -> bool | None:
        tries = [attempts[example.question, trigger] for trigger in triggers]
        if any(attempt.right is None for attempt in tries):
            return None
        await asyncio.sleep(0)  # Many votes in a row must not hold up the event loop.
        count = Count(example.question, examiner.expect)
        await count.add([attempt.candidate for attempt in tries])
        winner = await count.winner()
        return winner is not None and tries[winner].right

    await examiner.run(ask, [(e, t) for e, own in routed for t in dict.fromkeys([*own, *overall])])
    votes = [(await vote_is_right(e, own), await vote_is_right(e, overall)) for e, own in routed]
    pairs = [(ours, theirs) for ours, theirs in votes if ours is not None and theirs is not None]
    return summarise(pairs, len(overall)) if pairs else None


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
        routed=_wilson(both + wins, count),
        overall=_wilson(both + losses, count),
        gain=Interval(value=lead / count, low=low, high=high),
    )


def _wilson(right: int, count: int) -> Interval:
    total = count + _Z**2
    centre = (right + _Z**2 / 2) / total
    margin = _Z * math.sqrt(right * (count - right) / count + _Z**2 / 4) / total
    return Interval(value=right / count, low=max(0, centre - margin), high=min(1, centre + margin))
