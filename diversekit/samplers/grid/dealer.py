"""The order in which a grid's cells are drawn."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from typing import TypeAlias

Cell: TypeAlias = tuple[int, ...]
"""The position of a value for each attribute."""


class Dealer:
    """Deals cells so that the cells and each attribute's values keep to their shares throughout.

    A cell is chosen one attribute at a time, so the cells are never listed.

    Args:
        weights: For each attribute, the weights of its values.
        salt: Decides where the order starts.
    """

    def __init__(self, weights: Sequence[Sequence[float]], salt: str) -> None:
        self._shares = [[w / total for w in each] for each in weights for total in [sum(each)]]
        self._even = [len(set(each)) == 1 for each in weights]
        # Even attributes go first, where nothing disturbs their perfect order.
        self._order = sorted(range(len(weights)), key=lambda attribute: not self._even[attribute])
        self._salt = salt
        self._phases = [_phases(each, f"{salt} {at}") for at, each in enumerate(self._shares)]
        self._values = [[0] * len(each) for each in weights]
        self._branches: Counter[Cell] = Counter()
        """How many cells so far begin with these choices."""

    def count(self, cell: Cell) -> None:
        """Take note of a cell that has been drawn."""
        choices = tuple(cell[attribute] for attribute in self._order)
        self._branches.update(choices[:depth] for depth in range(len(choices) + 1))
        for counts, value in zip(self._values, cell, strict=True):
            counts[value] += 1

    def deal(self) -> Cell:
        """The cell that is most due, which is then counted."""
        choices: Cell = ()
        period = 1
        for attribute in self._order:
            choices += (self._choose(attribute, choices, period),)
            period *= len(self._shares[attribute])
        cell = tuple(value for _, value in sorted(zip(self._order, choices, strict=True)))
        self.count(cell)
        return cell

    def _choose(self, attribute: int, choices: Cell, period: int) -> int:
        shares, counts = self._shares[attribute], self._values[attribute]
        size, here = len(shares), self._branches[choices] + 1

        def has_room(value: int) -> bool:
            return self._branches[(*choices, value)] < here * shares[value] * (1 - 1e-9)

        first = self._in_perfect_order(attribute, period)
        if self._even[attribute] and counts[first] * size <= self._branches[()] and has_room(first):
            return first
        values = [value % size for value in range(first, first + size) if has_room(value % size)]
        phases = self._phases[attribute]
        return min(values, key=lambda value: (counts[value] + phases[value]) / shares[value])

    def _in_perfect_order(self, attribute: int, period: int) -> int:
        """The value in an order that uses all values, and all cells, before it uses one again.

        The earlier attributes repeat after `period` cells. Counting through this one's values
        would meet every combination with them if the two lengths had no common factor. So runs of
        that factor's length are rotated: one step further each time that both lengths come round,
        and by a random amount, which keeps any two attributes from moving together.
        """
        size, position = len(self._shares[attribute]), self._branches[()]
        run = math.gcd(period, size)
        start = random.Random(f"{self._salt} {attribute}").randrange(size)
        spin = random.Random(f"{self._salt} {attribute} {position % period // run}").randrange(run)
        within = (position + position // math.lcm(period, size) + spin) % run
        return (start + position - position % run + within) % size


def _phases(shares: list[float], salt: str) -> list[float]:
    """How far into its own period each value first comes.

    The first value is chosen by its share and the rest start anywhere. Sets too small to hold the
    shares then meet them together, and do not all begin with the heaviest value.
    """
    chance = random.Random(f"{salt} phases")
    [first] = chance.choices(range(len(shares)), shares)
    return [0 if value == first else chance.random() for value in range(len(shares))]
