"""Equal answers, grouped and ranked."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from types import MethodType
from typing import Any, cast

from .format import AnswerFormat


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

    def pairs(self) -> list[tuple[Any, int]]:
        """Each answer with its votes, in rank order. `dict(tally.pairs())` looks them up."""
        return [(group.answer, group.votes) for group in self]

    def __repr__(self) -> str:
        entries = (
            f"{g.answer!r}: {g.votes}"
            + (f" (weight {g.weight:.3g})" if g.weight != g.votes else "")
            for g in self
        )
        return f"Tally({', '.join(entries)})"


class Grouping:
    """Groups answers as they come. `None` abstains, but keeps its position.

    Each answer is compared with the first member of each group, because equality need not be
    transitive and answers need not be hashable. Where `same` is a format's comparison of keys,
    groups are looked up by key instead.
    """

    def __init__(self, same: Callable[[Any, Any], bool]) -> None:
        self.groups: list[Group] = []
        self._same = same
        self._count = 0
        self._known: dict[Any, Group] = {}
        by_key = isinstance(same, MethodType) and same.__func__ is AnswerFormat.same
        self._format = cast(AnswerFormat, cast(MethodType, same).__self__) if by_key else None

    def extend(self, answers: Sequence[Any]) -> None:
        for position, answer in enumerate(answers, self._count):
            if answer is not None:
                group = self._group_of(answer)
                group.members.append(position)
                group.weight += 1
        self._count += len(answers)

    def _group_of(self, answer: Any) -> Group:
        key = self._format.key(answer) if self._format else (type(answer), answer)
        try:
            group = self._known.get(key)
        except TypeError:
            return self._search(answer) or self._open(answer)
        if group is None:
            found = None if self._format else self._search(answer)
            group = self._known[key] = found or self._open(answer)
        return group

    def _search(self, answer: Any) -> Group | None:
        return next((group for group in self.groups if self._same(group.answer, answer)), None)

    def _open(self, answer: Any) -> Group:
        self.groups.append(group := Group(answer))
        return group
