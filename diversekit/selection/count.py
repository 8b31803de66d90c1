"""The running count of one selection: reads, groups, scores and ranks each wave."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from .._types.candidate import Candidate, Failure
from .._types.messages import Prompt
from .._types.samples import Samples
from .._types.usage import Usage
from .._util.concurrency import call_user
from ..answers import AnswerFormat, Tally
from ..answers.tally import Grouping
from ..errors import BudgetExceededError, ConfigError
from .decision import Decision, SelectionError
from .reading import default_format
from .scorers.base import Scorer, ScorerLike, as_scorer, is_lasting
from .voters import MajorityVoter, TopScoreVoter, Voter, VoterLike, as_voter, ranking

_LONG = 50_000
"""Characters in a wave past which grouping by any format could hold up the event loop."""


def scorer_and_voter(
    scorer: ScorerLike | None, voter: VoterLike | None
) -> tuple[Scorer | None, Voter]:
    """Check the pair. By default the top score wins, or without a scorer the majority."""
    if voter is None:
        voter = MajorityVoter() if scorer is None else TopScoreVoter()
    voter = as_voter(voter)
    if scorer is None and voter.needs_scores:
        raise ConfigError(f"{type(voter).__name__} needs a scorer.")
    return None if scorer is None else as_scorer(scorer), voter


class Count:
    """Takes candidates in draw order, and keeps their tally current."""

    def __init__(
        self, prompt: Prompt, expect: AnswerFormat | None, scorer: Scorer | None, voter: Voter
    ) -> None:
        self.candidates: list[Candidate] = []
        self.scores: list[float | None] = []
        self.tally = Tally()
        self._prompt = prompt
        self._expect = expect
        self._scorer = scorer
        self._voter = voter
        self._answers: list[Any] = []
        self._errors: dict[int, Exception] = {}
        self._format = expect or default_format([])
        self._grouping = Grouping(self._format.same)

    async def prepare(self) -> None:
        """Load the scorer's and the voter's models."""
        if self._scorer is not None:
            await self._scorer.prepare()
        await self._voter.prepare()

    @property
    def scorer_is_down(self) -> bool:
        """Whether further candidates would go unscored: the judge's budget is spent, say."""
        return any(map(is_lasting, self._errors.values()))

    async def add(self, wave: Sequence[Candidate]) -> None:
        start = len(self.candidates)
        self.candidates += wave
        self.scores += [None] * len(wave)
        await self._group(wave)
        # An unreadable reply cannot win, so it is not worth a judge's call.
        await self._score(
            [i for i in range(start, len(self.scores)) if self._answers[i] is not None]
        )
        if groups := [replace(g, members=[*g.members]) for g in self._grouping.groups]:
            self.tally = await ranking(self._voter, groups, [*self.scores])

    def decide(self, samples: Samples, usage: Usage, stop_reason: str) -> Decision:
        tally = self.tally
        if self._scorer is not None and self._grouping.groups and {*self.scores} == {None}:
            if not any(isinstance(e, BudgetExceededError) for e in self._errors.values()):
                cause = next(iter(self._errors.values()), None)
                why = f"{type(cause).__name__}: {cause}" if cause else "It gave None for each."
                raise SelectionError(f"The scorer scored no candidate. {why}") from cause
            tally, stop_reason = Tally(self._grouping.groups), "unscored"
        elif self.scorer_is_down and stop_reason == "ceiling":
            stop_reason = "interrupted"
        best = max(tally[0].members, key=self._rank) if tally else 0
        return Decision(
            answer=self._answers[best] if tally else None,
            best=self.candidates[best],
            tally=tally,
            scores=self.scores,
            stop_reason=stop_reason,
            samples=samples,
            usage=usage,
            score_failures={
                position: Failure(cause=type(error).__name__, message=str(error))
                for position, error in self._errors.items()
            },
        )

    def _rank(self, position: int) -> tuple[bool, float]:
        score = self.scores[position]
        return score is not None, score or 0.0

    async def _group(self, wave: Sequence[Candidate]) -> None:
        if self._expect is not None:
            answers = [candidate.answer for candidate in wave]
        else:
            if type(found := default_format(self.candidates)) is not type(self._format):
                # The first tool call makes the earlier replies votes for calling none.
                self._format, self._grouping, self._answers = found, Grouping(found.same), []
                wave = self.candidates
            answers = [await self._format.read(c) if c.complete else None for c in wave]
        self._answers += answers
        if self._format.slow or sum(len(candidate.text) for candidate in wave) > _LONG:
            await call_user(self._grouping.extend, answers)
        else:
            self._grouping.extend(answers)

    async def _score(self, positions: list[int]) -> None:
        if self._scorer is None or not positions:
            return
        outcomes = await self._scorer.attempt(self._prompt, [self.candidates[i] for i in positions])
        for position, outcome in zip(positions, outcomes, strict=True):
            if isinstance(outcome, Exception):
                self._errors[position] = outcome
            else:
                self.scores[position] = outcome


@contextmanager
def keeping(samples: Callable[[], Samples]) -> Iterator[None]:
    """Let whatever goes wrong in the block carry the samples that were paid for."""
    try:
        yield
    except SelectionError as error:
        error.samples = samples()
        raise
    except Exception as cause:
        if not samples():
            raise
        failure = SelectionError(f"Cannot select. {type(cause).__name__}: {cause}")
        failure.samples = samples()
        raise failure from cause
