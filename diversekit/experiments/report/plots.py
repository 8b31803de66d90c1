"""Scatter plots with intervals, as coordinates for the page's SVG."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from ...metrics import Estimate
from .summary import METRICS, RunSummary

# The drawing area within a 520 by 340 view.
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 500, 14, 292

_PLOTS = {
    "Accuracy against tokens per question": ("tokens", "accuracy"),
    "Mean quality against lexical diversity": ("lexical", "mean_quality"),
    "Mean quality against flow diversity": ("flow", "mean_quality"),
    "Lexical diversity against tokens per question": ("tokens", "lexical"),
}


class Axis(NamedTuple):
    title: str
    ticks: list[tuple[float, str]]
    spans: list[tuple[float, ...]]
    """Each point's low end, mean and high end."""


class Plot(NamedTuple):
    title: str
    strategies: list[str]
    x: Axis
    y: Axis


def plots_of(run: RunSummary) -> Iterator[Plot]:
    means = {name: run.telling(s.metrics, name) for name, s in run.strategies.items()}
    for title, (x, y) in _PLOTS.items():
        rows = {name: row for name, row in means.items() if {x, y} <= row.keys()}
        if rows:
            yield Plot(
                title,
                list(rows),
                _axis(x, [row[x] for row in rows.values()], _LEFT, _RIGHT),
                _axis(y, [row[y] for row in rows.values()], _BOTTOM, _TOP),
            )


def _axis(name: str, estimates: list[Estimate], start: float, end: float) -> Axis:
    metric = METRICS[name]
    spans = [
        [(e.mean if value is None else value) * metric.scale for value in (e.low, e.mean, e.high)]
        for e in estimates
    ]
    least, most = min(map(min, spans)), max(map(max, spans))
    rough = max(most - least, 5) / 5
    power: float = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    first = max(0, math.ceil(least / step) - 1)
    last = max(math.ceil(most / step), first + 1)

    def place(value: float) -> float:
        return round(start + (end - start) * (value / step - first) / (last - first), 1)

    ticks = [(place(i * step), f"{i * step:,.0f}") for i in range(first, last + 1)]
    return Axis(metric.title, ticks, [tuple(map(place, span)) for span in spans])
