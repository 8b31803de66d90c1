"""The choices that no other beats on both quality and cost."""

from collections.abc import Iterable
from typing import NamedTuple

from ...metrics import Estimate

ROUNDING = 1e-12


class Point(NamedTuple):
    """A choice, with what it costs as `x` and how good it is as `y`."""

    name: str
    x: Estimate
    y: Estimate
    group: str = ""
    """Points of one group, such as a model, share a colour in a plot."""


def frontier(points: Iterable[Point]) -> list[Point]:
    """The points that are better than every cheaper one, cheapest first. A tie keeps the first."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda p: (float(f"{p.x.mean:.10g}"), -round(p.y.mean, 12))):
        if not kept or point.y.mean > kept[-1].y.mean + ROUNDING:
            kept.append(point)
    return kept
