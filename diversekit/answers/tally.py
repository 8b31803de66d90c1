"""Equal answers, grouped and ranked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Group:
    """The candidates that gave one answer."""

    answer: Any
    """The answer as its first member gave it."""
    members: list[int] = field(default_factory=list)
    """The members' positions in the set, in draw order."""
    weight: float = 0.0
    """What the voter ranked it by: its votes, or a sum of scores."""

    @property
    def votes(self) -> int:
        return len(self.members)


class Tally(tuple[Group, ...]):
    """Groups from the heaviest down. Ties go to the answer that was drawn first."""

    def __new__(cls, groups: Iterable[Group] = ()) -> "Tally":
        return super().__new__(cls, sorted(groups, key=lambda g: (-g.weight, g.members[0])))


class Grouping:
    """Groups answers as they come. `None` abstains, but keeps its position.

    Each answer is compared with the first member of each group, because equality need not be
    transitive and answers need not be hashable.
    """

    def __init__(self, same: Callable[[Any, Any], bool]) -> None:
        self.groups: list[Group] = []
        self._same = same
        self._count = 0

    def extend(self, answers: Sequence[Any]) -> None:
        for position, answer in enumerate(answers, self._count):
            if answer is None:
                continue
            group = next((g for g in self.groups if self._same(g.answer, answer)), None)
            if group is None:
                self.groups.append(group := Group(answer))
            group.members.append(position)
            group.weight += 1
        self._count += len(answers)
