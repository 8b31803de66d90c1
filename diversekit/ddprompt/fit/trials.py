"""Asks questions whose answers are known."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from ..._types.example import Example
from ..._util.concurrency import gather
from ...answers import AnswerFormat
from ...errors import (
    BudgetExceededError,
    DiversekitError,
    PromptTooLongError,
    RequestRejectedError,
    TransientError,
)
from ...llm import LLM
from ..trigger_sampler import TriggerSampler, Wording

T = TypeVar("T")

_WORKERS = 512
_MOST_FAILURES_IN_A_ROW = 100


@dataclass(frozen=True)
class Attempt:
    """One trigger's try at one question."""

    answer: Any
    right: bool | None
    """`None` if a call failed. An unreadable or cut-off reply is wrong."""
    calls: int


class Examiner:
    """Tries triggers exactly as a sampler will use them."""

    def __init__(self, llm: LLM, expect: AnswerFormat, style: Wording, seed: int | None) -> None:
        self.llm, self.expect, self.style, self.seed = llm, expect, style, seed
        self.failures = 0
        self._failures_in_a_row = 0
        self._last_error: DiversekitError | None = None
        self.answered = False

    async def attempt(self, example: Example, trigger: str) -> Attempt:
        """Raises only what would fail every other question too."""
        sampler = TriggerSampler(self.llm, [trigger], expect=self.expect, style=self.style)
        drawing = sampler.start(example.question, seed=self.seed, top_up=False, keep=["refused"])
        drawn = await drawing.fill(1)
        if isinstance(error := drawing.error, DiversekitError):
            self._note_failure(error)
            return Attempt(None, None, 1 + len(drawn))
        self.answered, self._failures_in_a_row = True, 0
        answer = drawn[0].answer if drawn else None
        right = await self.expect.is_correct(answer, example.gold, example.question)
        return Attempt(answer, right, 1 + sum("follow_up" in each.meta for each in drawn))

    def _note_failure(self, error: DiversekitError) -> None:
        self.failures += 1
        self._failures_in_a_row += 1
        self._last_error = error
        passing = isinstance(error, TransientError | RequestRejectedError | PromptTooLongError)
        if not passing or self._failures_in_a_row >= _MOST_FAILURES_IN_A_ROW:
            raise error

    async def run(self, job: Callable[[T], Awaitable[None]], items: Sequence[T]) -> None:
        """Do `job`, which makes attempts, for all `items`, many at once."""
        queue = iter(items)

        async def work() -> BudgetExceededError | None:
            try:
                for item in queue:
                    await job(item)
            except BudgetExceededError as error:  # Calls in flight are paid for: let them finish.
                return error
            return None

        for error in await gather(work() for _ in items[:_WORKERS]):
            if error:
                raise error
        if self._last_error and not self.answered:
            raise self._last_error
