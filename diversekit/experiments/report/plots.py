"""Scatter plots and bars with intervals, as coordinates for a page's SVG."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from ...metrics import Estimate
from .catalog import Metric
from .frontier import Point, frontier

# The drawing area within a 640 by 360 view.
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 616, 16, 312
_LETTER, _LINE = 6.2, 13
"""The room that a label takes."""
_MOST_LABELLED = 24
"""Of more points, only those on the frontier get a label and intervals."""

_Box = tuple[float, float, float, float]


class Axis:
    """Round ticks around some estimates. Costs that differ tenfold get a logarithmic scale."""

    def __init__(
        self, metric: Metric, values: Sequence[float], ends: tuple[int, int], may_log: bool = False
    ) -> None:
        self._metric, self._ends = metric, ends
        least, most = min(values) * metric.scale, max(values) * metric.scale
        self._log = may_log and 0 < 10 * least < most
        self.title = metric.title + " (log scale)" * self._log
        if self._log:
            powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
            factors = (1, 2, 5) if len(powers) < 6 else (1,)
            marks = [factor * 10.0**power for power in powers for factor in factors]
            self._range = math.log(least / 1.3), math.log(most * 1.3)
        else:
            rough = (max(most - least, abs(most) / 20) or 1) / 6
            power = 10.0 ** math.floor(math.log10(rough))
            step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
            first = max(math.ceil(least / step) - 1, 0) if least >= 0 else math.floor(least / step)
            last = max(math.ceil(most / step - 1e-9), first + 1)
            marks = [i * step for i in range(first, last + 1)]
            self._range = marks[0], marks[-1]
        ticks = [(self.place(mark / metric.scale), f"{mark:,.10g}") for mark in marks]
        self.ticks = [(at, label) for at, label in ticks if min(ends) <= at <= max(ends)]

    def place(self, value: float) -> float:
        value *= self._metric.scale
        (low, high), (start, end) = self._range, self._ends
        share = ((math.log(value) if self._log else value) - low) / (high - low)
        return round(start + (end - start) * share, 1)

    def span(self, estimate: Estimate) -> list[float]:
        """The places of an estimate's low end, mean and high end."""
        return [self.place(value) for value in _ends(estimate)]


def _ends(estimate: Estimate) -> list[float]:
    return [estimate.mean if v is None else v for v in (estimate.low, estimate.mean, estimate.high)]


class Mark(NamedTuple):
    """A point as it is drawn."""

    point: Point
    x: float
    y: list[float]
    strong: bool
    label: str = ""
    label_at: tuple[float, float] = (0, 0)


@dataclass(frozen=True)
class Plot:
    """Named points, of which there must be one at least. Only a page shows it."""

    title: str
    points: Sequence[Point]
    across: Metric
    up: Metric
    with_frontier: bool = False

    @cached_property
    def x(self) -> Axis:
        values = [point.x.mean for point in self.points]
        return Axis(self.across, values, (_LEFT, _RIGHT), may_log=self.across.scale != 100)

    @cached_property
    def y(self) -> Axis:
        return Axis(self.up, [v for p in self.points for v in _ends(p.y)], (_BOTTOM, _TOP))

    @cached_property
    def groups(self) -> list[str]:
        return list(dict.fromkeys(point.group for point in self.points))

    @cached_property
    def best(self) -> list[Point]:
        return frontier(self.points) if self.with_frontier else []

    def marks(self) -> list[Mark]:
        """In the order of drawing. A label goes where it covers nothing, the frontier's first."""
        best = {point.name for point in self.best}
        crowded = len(self.points) > _MOST_LABELLED
        marks = [
            Mark(p, self.x.place(p.x.mean), self.y.span(p.y), p.name in best or not best)
            for p in sorted(self.points, key=lambda point: point.name not in best)
        ]
        shown = [mark for mark in marks if mark.strong or not crowded]
        taken: list[_Box] = []
        for at, mark in enumerate(marks):
            if at >= len(shown):
                marks[at] = mark._replace(y=[mark.y[1]] * 3)
                continue
            others = [_around(other, mark) for other in shown if other.point != mark.point]
            label = mark.point.name.removesuffix(f" ({mark.point.group})")
            label = label if len(label) <= 32 else f"{label[:31]}…"
            place = partial(_free_box, mark.x, mark.y[1], _LETTER * len(label))
            if box := place([*taken, *others]) or (mark.point.name in best and place(taken)):
                taken.append(box)
                marks[at] = mark._replace(label=label, label_at=(round(box[0], 1), box[3] - 3))
        return marks[::-1]


def _around(other: Mark, mark: Mark) -> _Box:
    """A label keeps further from a point of its own colour, which it could be taken to name."""
    gap = 10 if other.point.group == mark.point.group else 5
    return other.x - gap, other.y[1] - gap, other.x + gap, other.y[1] + gap


def _free_box(x: float, y: float, width: float, taken: Sequence[_Box]) -> _Box | None:
    left, right, middle = x - 7 - width, x + 7, x - width / 2
    above, level, below = y - 5 - _LINE, y - _LINE / 2, y + 5
    corners = [(left, above), (right, below), (right, level), (left, level), (right, above)]
    corners += [(left, below), (middle, above - 2), (middle, below + 2)]
    for start, top in corners:
        end, bottom = start + width, top + _LINE
        inside = start > _LEFT and end < _RIGHT + 22 and top > 0 and bottom < _BOTTOM
        if inside and not any(
            a < end and start < c and b < bottom and top < d for a, b, c, d in taken
        ):
            return start, top, end, bottom
    return None


class Bar(NamedTuple):
    series: int
    x: float
    width: float
    y: list[float]
    estimate: Estimate


@dataclass(frozen=True)
class Bars:
    """Groups of bars. Only a page shows it."""

    title: str
    names: Sequence[str]
    """Of the groups. A line break starts a second line."""
    series: Mapping[str, Sequence[Estimate | None]]
    up: Metric

    @cached_property
    def y(self) -> Axis:
        values = [v for row in self.series.values() for e in row if e for v in _ends(e)]
        return Axis(self.up, [0, *values], (_BOTTOM, _TOP))

    def centre(self, group: int) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (group + 0.5) / len(self.names), 1)

    def bars(self) -> list[Bar]:
        count = len(self.series)
        width = round(min(70, 0.8 * (_RIGHT - _LEFT) / len(self.names) / count), 1)
        return [
            Bar(i, round(self.centre(group) + width * (i - count / 2), 1), width, self.y.span(e), e)
            for i, row in enumerate(self.series.values())
            for group, e in enumerate(row)
            if e
        ]
