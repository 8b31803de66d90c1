"""Voters rank the groups of equal answers."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, ClassVar, TypeAlias

from .._util.concurrency import call_user
from ..answers.tally import Group, Tally
from ..embeddings.local import EmbedderLike, LocalEmbedder, as_embedder
from ..errors import ConfigError
from .signature import check_takes

Scores: TypeAlias = Sequence[float | None]


class Voter(ABC):
    """Ranks answers. A subclass needs only `vote`."""

    needs_scores: ClassVar[bool] = False
    """Whether it is meaningless without a scorer."""
    needs_frequencies: ClassVar[bool] = False
    """Whether it relies on how often an answer was drawn."""

    @abstractmethod
    async def vote(self, groups: Sequence[Group], scores: Scores) -> Tally:
        """Weigh the groups. Their `members` are positions in `scores`."""

    async def prepare(self) -> None:  # noqa: B027
        """Load what it needs, so that a failure comes before any sample is paid for."""


VoterLike: TypeAlias = Voter | Callable[[Sequence[Group], Scores], Any | Awaitable[Any]]
"""A voter, or a function of groups and scores that gives a weight for each, or them in order."""


class MajorityVoter(Voter):
    """The most frequent answer wins."""

    needs_frequencies = True

    async def vote(self, groups: Sequence[Group], scores: Scores) -> Tally:
        return _weighed(groups, [group.votes for group in groups])


class WeightedVoter(Voter):
    """The answer with the largest sum of scores wins. Scores must not be negative."""

    needs_scores = True
    needs_frequencies = True

    async def vote(self, groups: Sequence[Group], scores: Scores) -> Tally:
        if (lowest := min((score for score in scores if score), default=0)) < 0:
            raise ConfigError(
                f"WeightedVoter cannot add up a negative score ({lowest:g}): agreeing would count "
                "against an answer. Shift the scores, or use TopScoreVoter."
            )
        return _by_scores(groups, scores, sum)


class TopScoreVoter(Voter):
    """The answer of the candidate with the highest score wins."""

    needs_scores = True

    async def vote(self, groups: Sequence[Group], scores: Scores) -> Tally:
        return _by_scores(groups, scores, max)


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

    async def vote(self, groups: Sequence[Group], scores: Scores) -> Tally:
        votes = [group.votes for group in groups]
        if len(groups) < 2:
            return _weighed(groups, [1.0] * len(groups))
        vectors = (await self.embedder.embed([str(group.answer) for group in groups])).astype(float)
        to_others = vectors @ (votes @ vectors) - (vectors * vectors).sum(axis=1)
        # Rounding keeps float noise from breaking a true tie.
        return _weighed(groups, (to_others / (sum(votes) - 1)).round(6).tolist())


class _FunctionVoter(Voter):
    def __init__(self, function: Callable[..., Any]) -> None:
        check_takes("A voter", function, "groups", "scores")
        self.function = function

    async def vote(self, groups: Sequence[Group], scores: Scores) -> Any:
        return await call_user(self.function, groups, scores)


async def ranking(voter: Voter, groups: Sequence[Group], scores: Scores) -> Tally:
    """The voter's tally, whether it gave one, a weight for each group, or the groups in order."""
    result = await call_user(voter.vote, groups, scores)
    if isinstance(result, Tally):
        return result
    result = list(result)
    if all(isinstance(item, Group) for item in result):
        agrees = result == list(tally := Tally(result))
        return tally if agrees else _weighed(result, range(len(result), 0, -1))
    if len(result) != len(groups):
        raise ConfigError(f"The voter gave {len(result)} weights for {len(groups)} groups.")
    return _weighed(groups, result)


def as_voter(voter: VoterLike) -> Voter:
    """Accept a voter in any of its forms."""
    if isinstance(voter, Voter):
        return voter
    function = getattr(voter, "vote", voter)
    if isinstance(voter, type) or not callable(function):
        raise ConfigError(f"voter must be like MajorityVoter(), or a function, not {voter!r}.")
    return _FunctionVoter(function)


def _weighed(groups: Sequence[Group], weights: Iterable[float]) -> Tally:
    return Tally(replace(g, weight=float(w)) for g, w in zip(groups, weights, strict=True))


def _by_scores(
    groups: Sequence[Group], scores: Scores, combine: Callable[[list[float]], float]
) -> Tally:
    """Leaves out the groups with no score, which would otherwise outrank a negative one."""
    scored = ((g, [s for i in g.members if (s := scores[i]) is not None]) for g in groups)
    return Tally(replace(group, weight=combine(own)) for group, own in scored if own)
