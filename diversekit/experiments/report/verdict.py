"""A run's frontier, and what it shows in one sentence."""

from ...metrics import Estimate, bootstrap
from .catalog import METRICS, price_in_words
from .document import ENOUGH_QUESTIONS, is_clear
from .frontier import ROUNDING, Point, frontier
from .summary import RunSummary

_FEWEST_DIFFERING = 6
"""Fewer questions can all favour one side by chance, whatever the bootstrap says."""

_MEASURES = {"accuracy": "accuracy", "score": "judged score"}


def cost_unit(run: RunSummary) -> str:
    """Dollars if every strategy has a price, or else tokens, or else calls."""
    scored = [strategy.metrics for strategy in run.strategies.values() if strategy.metrics]
    for unit in ("cost", "tokens"):
        if all(unit in row for row in scored) and any(row[unit].mean for row in scored):
            return unit
    return "calls"


def points_of(run: RunSummary, across: str, up: str) -> list[Point]:
    return [
        Point(name, row[across], row[up], " + ".join(run.strategies[name].models))
        for name, row in run.means().items()
        if {across, up} <= row.keys()
    ]


def frontier_of(run: RunSummary) -> list[Point]:
    return frontier(points_of(run, cost_unit(run), run.measure))


def verdict_of(run: RunSummary) -> str:
    """The best strategy, and whether the questions show it to be worth its cost."""
    unit, metric = cost_unit(run), METRICS[run.measure]
    points = sorted(points_of(run, unit, run.measure), key=lambda point: point.x.mean)
    if not points:
        if any(strategy.scored for strategy in run.strategies.values()):
            return "Single replies without golds or a judge cannot be ranked."
        return "No question has been scored yet."
    best, percent = frontier(points)[-1], metric.scale == 100
    measure = _MEASURES.get(run.measure, f"{run.measure} diversity")
    price = price_in_words(METRICS[unit], best.x.mean)
    figure = metric.show(best.y.mean) + "%" * percent
    start = "So far, " if any(s.scored < run.questions for s in run.strategies.values()) else ""
    leads = {
        point.name: run.strategies[best.name].minus(run.strategies[point.name]) for point in points
    }

    def differing(rival: Point) -> int:
        return sum(abs(lead) > ROUNDING for lead in leads[rival.name])

    def beats(rival: Point) -> bool:
        if differing(rival) < _FEWEST_DIFFERING:
            return False
        lead = bootstrap(leads[rival.name])
        return lead.mean > 0 and is_clear(lead)

    def evidence(rival: Point) -> str:
        if (shared := len(leads[rival.name])) < ENOUGH_QUESTIONS:
            return f"too few questions to tell: {shared}"
        if (count := differing(rival)) < _FEWEST_DIFFERING:
            return f"they differ on {f'only {count}' if count else 'none'} of {shared:,} questions"
        lead = bootstrap(leads[rival.name])
        return f"{metric.show(lead.mean, '+')}{' points' * percent}, {interval(lead, '+')}"

    def interval(estimate: Estimate, sign: str = "") -> str:
        low, high = (metric.show(end or 0, sign) for end in (estimate.low, estimate.high))
        return (
            f"95% interval {low} to {high}" if low != high else f"alike on all {estimate.count:,}"
        )

    rivals = [point for point in points if point.name != best.name]
    if not rivals:
        spread = f" ({interval(best.y)})" * (best.y.count > 1)
        return f"{start}“{best.name}” reaches {figure} {measure}{spread} for {price}."
    tied = any(abs(point.y.mean - best.y.mean) <= ROUNDING for point in rivals)
    start += (
        f"“{best.name}” {'ties for' if tied else 'has'} the highest {measure}, {figure} for {price}"
    )
    cheaper = [point for point in rivals if point.x.mean < best.x.mean * (1 - 1e-9)]
    if not cheaper:
        rival = max(rivals, key=lambda point: point.y.mean)
        claim = "it is clearly ahead of" if beats(rival) else "the run does not show that it beats"
        start += ", and nothing costs less"
        return f"{start}; {claim} the next, “{rival.name}” ({evidence(rival)})."
    if close := next((point for point in cheaper if not beats(point)), None):
        rival, claim = close, "but the run does not show that it beats"
    else:
        rival = max(cheaper, key=lambda point: point.y.mean)
        claim = "and is clearly ahead of" + " the best cheaper strategy," * (len(cheaper) > 1)
    share = 100 * rival.x.mean / best.x.mean
    cost = f"{share:.{2 if share < 99 else 3}g}% as much" if share else "nothing"
    return f"{start}, {claim} “{rival.name}”, which costs {cost} ({evidence(rival)})."
