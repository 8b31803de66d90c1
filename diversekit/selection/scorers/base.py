"""The interface of a scorer, and the scorers that need no model."""

import math
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from statistics import fmean
from types import MappingProxyType
from typing import Any, TypeAlias, final

from ..._types.candidate import Candidate
from ..._types.messages import Prompt
from ..._util.concurrency import call_user, gather
from ..._util.user_code import arguments_of
from ...errors import ConfigError
from ..judging import Grade

Outcome: TypeAlias = float | Exception | None
"""A score, an abstention, or the error that caused one."""


class Scorer(ABC):
    """Rates candidates; higher is better. A subclass needs only `score`."""

    params: Mapping[str, Any] = MappingProxyType({})
    """Parameters that the candidates must be drawn with, such as `logprobs`."""
    highest: float = math.inf
    """The highest score that it can give."""

    @abstractmethod
    async def score(self, prompt: Prompt, candidates: Sequence[Candidate]) -> list[float | None]:
        """A score for each candidate, or `None` to abstain. It is called once for each wave."""

    async def prepare(self) -> None:  # noqa: B027
        """Load what it needs, so that a failure comes before any sample is paid for."""

    async def attempt(
        self, prompt: Prompt, candidates: Sequence[Candidate], seed: int | None = None
    ) -> list[Outcome]:
        """`score`, with the error in the place of each score that it cost."""
        try:
            scores = list(await call_user(self.score, prompt, candidates))
        except Exception as error:
            return [error] * len(candidates)
        if len(scores) != len(candidates):
            problem = f"The scorer gave {len(scores)} scores for {len(candidates)} candidates."
            return [ValueError(problem)] * len(candidates)
        return [_checked(score) for score in scores]


ScorerLike: TypeAlias = Scorer | Callable[[Candidate], float | Awaitable[float | None] | None]
"""A scorer, or a function, sync or async, of one candidate."""


class EachScorer(Scorer):
    """A scorer that rates each candidate alone, all of them at once."""

    @abstractmethod
    async def score_one(
        self, prompt: Prompt, candidate: Candidate, seed: int | None
    ) -> float | None:
        """The candidate's score. Raising abstains on it."""

    @final
    async def score(self, prompt: Prompt, candidates: Sequence[Candidate]) -> list[float | None]:
        outcomes = await self.attempt(prompt, candidates)
        return [None if isinstance(outcome, Exception) else outcome for outcome in outcomes]

    async def attempt(
        self, prompt: Prompt, candidates: Sequence[Candidate], seed: int | None = None
    ) -> list[Outcome]:
        async def one(candidate: Candidate) -> Outcome:
            try:
                return _checked(await self.score_one(prompt, candidate, seed))
            except Exception as error:
                return error

        return await gather(map(one, candidates))


class LogprobScorer(EachScorer):
    """The model's own confidence: the geometric mean of its tokens' probabilities, from 0 to 1."""

    params = MappingProxyType({"logprobs": True})
    highest = 1.0

    async def score_one(self, prompt: Prompt, candidate: Candidate, seed: int | None) -> float:
        if not candidate.logprobs:
            raise ValueError("The candidate has no logprobs. Does its provider return them?")
        return math.exp(fmean(candidate.logprobs))


class _FunctionScorer(EachScorer):
    def __init__(self, function: Callable[[Candidate], Any]) -> None:
        arguments_of("A scoring function", function, ["candidate"])
        self.function = function

    async def score_one(self, prompt: Prompt, candidate: Candidate, seed: int | None) -> Any:
        return await call_user(self.function, candidate)


class _ObjectScorer(Scorer):
    def __init__(self, scorer: Any) -> None:
        arguments_of("A scorer's score", scorer.score, ["prompt", "candidates"])
        self.scorer = scorer

    async def score(self, prompt: Prompt, candidates: Sequence[Candidate]) -> Any:
        return await call_user(self.scorer.score, prompt, candidates)


def as_scorer(scorer: ScorerLike | None) -> Scorer | None:
    """Accept a scorer in any of its forms, including any object with a `score` method."""
    if scorer is None or isinstance(scorer, Scorer):
        return scorer
    if isinstance(scorer, type) or not callable(getattr(scorer, "score", scorer)):
        raise ConfigError(f"scorer must be like JudgeScorer(llm), or a function, not {scorer!r}.")
    return _ObjectScorer(scorer) if hasattr(scorer, "score") else _FunctionScorer(scorer)


def _checked(score: Any) -> Outcome:
    if score is None:
        return None
    try:
        if not math.isnan(score):
            return score if isinstance(score, Grade) else float(score)
    except (TypeError, ValueError, OverflowError):
        pass
    return ValueError(f"A score is a number or None, not {score!r:.80}.")
