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

    @classmethod
    def of(cls, answer: Any, members: Sequence[int]) -> "Group":
        """A group that weighs as much as its votes."""
        return cls(answer, [*members], float(len(members)))

    @property
    def votes(self) -> int:
        return len(self.members)

    def best(self, scores: Sequence[float | None]) -> int:
        """The position of its highest-scored member, or of its first."""
        scored = {i: score for i in self.members if (score := scores[i]) is not None}
        return max(scored, key=scored.__getitem__, default=self.members[0])


class Tally(tuple[Group, ...]):
    """Groups from the heaviest down. Ties go to the answer that was drawn first."""

    rounds: tuple["Tally", ...] = ()
    """The votes that came before the one on answers, where there were any: to `"reply"` or to
    `"refuse"`, and then which tools to call. The answers of their winner stand first."""
    by_likeness: bool = False
    """Whether the winner took a tie by sharing the most words with the other answers."""

    def __new__(cls, groups: Iterable[Group] = ()) -> "Tally":
        return super().__new__(cls, sorted(groups, key=lambda g: (-g.weight, g.members[0])))

    @classmethod
    def in_order(
        cls, groups: Iterable[Group], rounds: Iterable["Tally"] = (), by_likeness: bool = False
    ) -> "Tally":
        """A tally of groups that are ranked already."""
        tally = tuple.__new__(cls, groups)
        tally.rounds, tally.by_likeness = tuple(rounds), by_likeness
        return tally

    def __reduce__(self) -> tuple[Any, ...]:
        return self.in_order, (tuple(self), self.rounds, self.by_likeness)

    @property
    def refused(self) -> bool:
        """Whether the refusals won."""
        return [group.answer for each in self.rounds[:1] for group in each] == ["refuse", "reply"]

    @property
    def tied(self) -> bool:
        """Whether the voter ranked a rival as high as the winner, here or in one of the rounds."""
        standing = self.rounds[-1][0].members if self.rounds else None
        finalists = [g for g in self[:2] if standing is None or g.members[0] in standing]
        contests = (*self.rounds, finalists)
        return any(len(each) > 1 and each[0].weight == each[1].weight for each in contests)

    def pairs(self) -> list[tuple[Any, int]]:
        """Each answer with its votes, in rank order. `dict(tally.pairs())` looks them up."""
        return [(group.answer, group.votes) for group in self]

    def why(self) -> list[str]:
        """What made the winner win, beyond its own weight: each round, and a broken tie."""
        reasons = [", ".join(_entry(g, str(g.answer)) for g in each) for each in self.rounds]
        return reasons + ["the most typical of the tied"] * self.by_likeness

    def __repr__(self) -> str:
        answers = ", ".join(_entry(group, repr(group.answer)) for group in self)
        return f"Tally({' -> '.join([*self.why(), answers])})"


def _entry(group: Group, label: str) -> str:
    weight = f" (weight {group.weight:.3g})" if group.weight != group.votes else ""
    return f"{label}: {group.votes}{weight}"


class Grouping:
    """Groups answers as they come.

    Each answer is compared with the first member of each group, because equality need not be
    transitive and answers need not be hashable. Where `same` is a format's comparison of keys,
    groups are looked up by key instead.
    """

    def __init__(self, same: Callable[[Any, Any], bool]) -> None:
        self.groups: list[Group] = []
        self._same = same
        self._known: dict[Any, Group] = {}
        by_key = isinstance(same, MethodType) and same.__func__ is AnswerFormat.same
        self._format = cast(AnswerFormat, cast(MethodType, same).__self__) if by_key else None

    def add(self, answer: Any, position: int) -> None:
        group = self._group_of(answer)
        group.members.append(position)
        group.weight += 1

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
