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
from ...errors import ConfigError, FatalError, PromptTooLongError
from ..signature import check_takes

Outcome: TypeAlias = float | Exception | None
"""A score, an abstention, or the error that caused one."""


class Scorer(ABC):
    """Rates candidates; higher is better. A subclass needs only `score`."""

    params: Mapping[str, Any] = MappingProxyType({})
    """Parameters that the candidates must be drawn with, such as `logprobs`."""

    @abstractmethod
    async def score(self, prompt: Prompt, candidates: Sequence[Candidate]) -> list[float | None]:
        """A score for each candidate, or `None` to abstain. It is called once for each wave."""

    async def prepare(self) -> None:  # noqa: B027
        """Load what it needs, so that a failure comes before any sample is paid for."""

    async def attempt(self, prompt: Prompt, candidates: Sequence[Candidate]) -> list[Outcome]:
        """`score`, with an error in the place of each candidate that caused one."""
        try:
            scores = list(await call_user(self.score, prompt, candidates))
        except Exception as error:
            if len(candidates) == 1 or is_lasting(error):
                return [error] * len(candidates)
            alone = await gather(self.attempt(prompt, [candidate]) for candidate in candidates)
            return [outcome for (outcome,) in alone]
        if len(scores) != len(candidates):
            problem = f"The scorer gave {len(scores)} scores for {len(candidates)} candidates."
            return [ValueError(problem)] * len(candidates)
        return [_checked(score) for score in scores]


ScorerLike: TypeAlias = Scorer | Callable[[Candidate], float | Awaitable[float | None] | None]
"""A scorer, or a function, sync or async, of one candidate."""


class EachScorer(Scorer):
    """A scorer that rates each candidate alone, all of them at once."""

    @abstractmethod
    async def score_one(self, prompt: Prompt, candidate: Candidate) -> float | None:
        """The candidate's score. Raising abstains on it."""

    @final
    async def score(self, prompt: Prompt, candidates: Sequence[Candidate]) -> list[float | None]:
        outcomes = await self.attempt(prompt, candidates)
        return [None if isinstance(outcome, Exception) else outcome for outcome in outcomes]

    async def attempt(self, prompt: Prompt, candidates: Sequence[Candidate]) -> list[Outcome]:
        async def one(candidate: Candidate) -> Outcome:
            try:
                return _checked(await self.score_one(prompt, candidate))
            except Exception as error:
                return error

        return await gather(map(one, candidates))


class LogprobScorer(EachScorer):
    """The model's own confidence: the geometric mean of its tokens' probabilities, from 0 to 1."""

    params = MappingProxyType({"logprobs": True})

    async def score_one(self, prompt: Prompt, candidate: Candidate) -> float:
        if not candidate.logprobs:
            raise ValueError("The candidate has no logprobs. Does its provider return them?")
        return math.exp(fmean(candidate.logprobs))


class _FunctionScorer(EachScorer):
    def __init__(self, function: Callable[[Candidate], Any]) -> None:
        check_takes("A scoring function", function, "candidate")
        self.function = function

    async def score_one(self, prompt: Prompt, candidate: Candidate) -> Any:
        return await call_user(self.function, candidate)


class _ObjectScorer(Scorer):
    def __init__(self, scorer: Any) -> None:
        check_takes("A scorer's score", scorer.score, "prompt", "candidates")
        self.scorer = scorer

    async def score(self, prompt: Prompt, candidates: Sequence[Candidate]) -> Any:
        return await call_user(self.scorer.score, prompt, candidates)


def as_scorer(scorer: ScorerLike) -> Scorer:
    """Accept a scorer in any of its forms, including any object with a `score` method."""
    if isinstance(scorer, Scorer):
        return scorer
    if isinstance(scorer, type) or not callable(getattr(scorer, "score", scorer)):
        raise ConfigError(f"scorer must be like JudgeScorer(llm), or a function, not {scorer!r}.")
    return _ObjectScorer(scorer) if hasattr(scorer, "score") else _FunctionScorer(scorer)


def is_lasting(error: Exception) -> bool:
    """Whether an error would meet any other candidate too, as a spent budget would."""
    return isinstance(error, FatalError) and not isinstance(error, PromptTooLongError)


def _checked(score: Any) -> Outcome:
    if score is None:
        return None
    try:
        if not math.isnan(score):
            return float(score)
    except (TypeError, ValueError, OverflowError):
        pass
    return ValueError(f"A score is a number or None, not {score!r:.80}.")
