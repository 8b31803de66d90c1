"""Voters rank the groups of equal answers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeAlias, final

from .._types.candidate import Candidate
from .._types.messages import Prompt
from .._util.concurrency import call_user
from .._util.user_code import arguments_of
from ..answers.tally import Group, Tally
from ..embeddings.local import EmbedderLike, LocalEmbedder, as_embedder
from ..errors import ConfigError
from .judging import Grade


@dataclass(frozen=True)
class Ballot:
    """What a voter is to rank, and all that is known about it."""

    prompt: Prompt
    candidates: Sequence[Candidate]
    """Every candidate so far, in draw order, including those that abstain."""
    groups: Sequence[Group]
    """What to rank. Their `members` are positions in `candidates` and `scores`."""
    scores: Sequence[float | None]
    """A score for each candidate; `None` without a scorer, or where it abstained."""
    seed: int | None = None
    """The user's seed, for a voter that calls a model."""


class Voter(ABC):
    """Ranks answers. A subclass needs only `vote`, which may also take `(groups, scores)`."""

    needs_scores: ClassVar[bool] = False
    """Whether it is meaningless without a scorer."""
    needs_frequencies: ClassVar[bool | None] = None
    """Whether it relies on how often an answer was drawn. `None` takes repeats if there are any."""
    ranks_by: ClassVar[Literal["votes", "top score"] | None] = None
    """What alone decides its ranking. Stop rules rely on this, so it describes one `vote` method:
    a subclass that overrides `vote` does not inherit it."""
    calls_a_model: ClassVar[bool] = False
    """Whether a vote costs money. It then votes only once, after the last draw."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        declarer = next(base for base in cls.__mro__ if "ranks_by" in vars(base))
        if getattr(declarer, "vote", cls.vote) is not cls.vote:
            cls.ranks_by = None

    @abstractmethod
    async def vote(self, ballot: Ballot) -> Iterable[float] | Iterable[Group]:
        """A weight for each group, or the groups from best to worst. It need not be async."""

    async def prepare(self) -> None:  # noqa: B027
        """Load what it needs, so that a failure comes before any sample is paid for."""

    @final
    async def tally(self, ballot: Ballot) -> Tally:
        """The result of `vote` as a tally."""
        arguments = [getattr(ballot, name, ballot) for name in self._arguments]
        result = await call_user(self.vote, *arguments)
        if isinstance(result, Tally):
            return result
        groups, result = ballot.groups, list(result)
        if not result or isinstance(result[0], Group):
            if result == list(tally := Tally(result)):
                return tally
            groups, result = result, [*range(len(result), 0, -1)]
        if len(result) != len(groups):
            raise ConfigError(f"The voter gave {len(result)} weights for {len(groups)} groups.")
        weights = (weight if isinstance(weight, Grade) else float(weight) for weight in result)
        return Tally(Group(g.answer, g.members, w) for g, w in zip(groups, weights, strict=True))

    @cached_property
    def _arguments(self) -> list[str]:
        return arguments_of("A voter", self.vote, ["groups", "scores"], ["ballot"])


VoterLike: TypeAlias = Voter | Callable[..., Any]
"""A voter, or a function, sync or async, that takes and gives what `Voter.vote` does."""


class MajorityVoter(Voter):
    """The most frequent answer wins."""

    needs_frequencies = True
    ranks_by = "votes"

    async def vote(self, ballot: Ballot) -> Tally:
        return Tally(ballot.groups)


class WeightedVoter(Voter):
    """The answer with the largest sum of scores wins. Scores must not be negative."""

    needs_scores = True
    needs_frequencies = True

    async def vote(self, ballot: Ballot) -> Tally:
        if (lowest := min((score for score in ballot.scores if score), default=0)) < 0:
            raise ConfigError(
                f"WeightedVoter cannot add up a negative score ({lowest:g}): agreeing would count "
                "against an answer. Shift the scores, or use TopScoreVoter."
            )
        return _by_scores(ballot, sum)


class TopScoreVoter(Voter):
    """The answer of the candidate with the highest score wins."""

    needs_scores = True
    needs_frequencies = False
    ranks_by = "top score"

    async def vote(self, ballot: Ballot) -> Tally:
        return _by_scores(ballot, max)


class ConsensusVoter(Voter):
    """For free text: the response nearest in meaning to the rest wins.

    A response's weight is its mean cosine similarity to every other candidate.
    """

    needs_frequencies = True

    def __init__(self, embedder: EmbedderLike | None = None) -> None:
        self.embedder = as_embedder(embedder)

    async def prepare(self) -> None:
        if isinstance(self.embedder, LocalEmbedder):
            await self.embedder.embed([""])

    async def vote(self, ballot: Ballot) -> Iterable[float]:
        votes = [group.votes for group in ballot.groups]
        if len(votes) < 2:
            return [1.0]
        vectors = (await self.embedder.embed([str(g.answer) for g in ballot.groups])).astype(float)
        to_others = vectors @ (votes @ vectors) - (vectors * vectors).sum(axis=1)
        # Rounding keeps float noise from breaking a true tie.
        return [*(to_others / (sum(votes) - 1)).round(6)]


class _FunctionVoter(Voter):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    @property
    def vote(self) -> Any:
        return self.function


class Verdict(Voter):
    """Repeats a vote that was paid for: a group weighs as much as its heaviest member did.

    The judge was not told how often each answer came, so that is left to break its ties.
    """

    def __init__(self, tally: Tally) -> None:
        self.weights = {member: group.weight for group in tally for member in group.members}

    async def vote(self, ballot: Ballot) -> Tally:
        weights = [*map(self.weights.get, range(len(ballot.candidates)))]
        weighed = _by_scores(replace(ballot, scores=weights), max)
        return Tally.in_order(sorted(weighed, key=lambda group: (-group.weight, -group.votes)))


MAJORITY, TOP_SCORE = MajorityVoter(), TopScoreVoter()


def as_voter(voter: VoterLike | None, *, scored: bool) -> Voter:
    """Accept a voter in any form. By default the top score wins, or without one the majority."""
    if voter is None:
        return TOP_SCORE if scored else MAJORITY
    if isinstance(voter, type) or not callable(function := getattr(voter, "vote", voter)):
        raise ConfigError(f"voter must be like MajorityVoter(), or a function, not {voter!r}.")
    voter = voter if isinstance(voter, Voter) else _FunctionVoter(function)
    if voter.needs_scores and not scored:
        raise ConfigError(f"{type(voter).__name__} needs a scorer.")
    voter._arguments  # noqa: B018 (a wrong signature is refused now)
    return voter


def _by_scores(ballot: Ballot, combine: Callable[[list[float]], float]) -> Tally:
    """Leaves out the groups with no score, which would otherwise outrank a negative one."""
    scores = ballot.scores
    scored = ((g, [s for i in g.members if (s := scores[i]) is not None]) for g in ballot.groups)
    return Tally(Group(group.answer, group.members, combine(own)) for group, own in scored if own)
