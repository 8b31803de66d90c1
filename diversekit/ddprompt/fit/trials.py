"""Asks questions whose answers are known."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from ..._types.candidate import Candidate, Failure
from ..._types.example import Example
from ..._types.samples import error_behind, failed_calls
from ..._util.jobs import JobRunner, ends_all_jobs
from ...answers import AnswerFormat
from ...errors import BudgetExceededError
from ...llm import LLM
from ..trigger_sampler import TriggerSampler, Wording

T = TypeVar("T")

_WORKERS = 512


@dataclass(frozen=True)
class Attempt:
    """One trigger's try at one question."""

    candidate: Candidate
    """The reply, which is empty if none came whole."""
    right: bool | None
    """`None` if a call failed. An unreadable or cut-off reply is wrong."""
    calls: int


class Examiner:
    """Tries triggers exactly as a sampler will use them."""

    def __init__(self, llm: LLM, expect: AnswerFormat, style: Wording, seed: int | None) -> None:
        self.llm, self.expect, self.style, self.seed = llm, expect, style, seed
        self.jobs = JobRunner[Failure]()

    async def attempt(self, example: Example, trigger: str) -> Attempt:
        """Raises only what would fail every other question too."""
        sampler = TriggerSampler(self.llm, [trigger], expect=self.expect, style=self.style)
        drawing = sampler.start(example.question, seed=self.seed, top_up=False, keep=["refused"])
        drawn = await drawing.fill(1)
        self.jobs.note(failure := next(failed_calls(drawing.so_far()), None))
        if failure is None:
            candidate = drawn[0] if drawn else Candidate()
            right = await self.expect.is_correct(candidate.answer, example.gold, example.question)
            return Attempt(candidate, right, 1 + ("follow_up" in candidate.meta))
        # Raising cancels the calls in flight. Those that a budget has admitted are paid for.
        if ends_all_jobs(failure) and not isinstance(error_behind(failure), BudgetExceededError):
            raise error_behind(failure)
        return Attempt(Candidate(), None, len(drawn) + (not ends_all_jobs(failure)))

    async def run(self, job: Callable[[T], Awaitable[None]], items: Sequence[T]) -> None:
        """Do `job`, which makes attempts, for all `items`, many at once."""
        jobs = self.jobs
        await jobs.run(job, items, min(len(items), _WORKERS))
        if failure := jobs.stopped_by or (None if jobs.succeeded else jobs.last_failure):
            raise error_behind(failure)
