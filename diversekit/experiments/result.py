"""What one strategy made of one question."""

from typing import Any

from pydantic import Field

from .._types.candidate import Failure
from .._types.messages import Message
from .._types.record import Record
from .._types.usage import Usage
from ..errors import check_count
from ..llm.receipts import Receipt
from ..metrics import pass_at_k

PASS_AT = (2, 4, 8, 16, 32)
"""The sizes k whose pass@k is stored. `Result.pass_at` gives any other."""


class Response(Record):
    """One response of a set, graded."""

    text: str
    reasoning: str | None = None
    answer: str | None = None
    correct: bool | None = None
    """`None` if the question has no gold, and the run no grader."""
    score: float | None = None
    """The grade that the run's judge gave it."""
    chosen: bool = False
    """Whether a selector picked it or, for a sampler, it is the majority's first."""
    steps: list[str] | None = None
    """Its computation flow, if the run extracts flows."""
    meta: dict[str, Any] = Field(default_factory=dict)
    receipt: int | None = None
    """The position in `Result.receipts` of the reply that it came from."""


class Result(Record):
    """One line of a run's `results.jsonl`. A later line for the same pair replaces an earlier."""

    question: int
    """The question's position, from 0."""
    strategy: str
    responses: list[Response] = Field(default_factory=list)
    missing: list[Failure] = Field(default_factory=list)
    """Why the set is short of what was asked for."""
    metrics: dict[str, float] = Field(default_factory=dict)
    """Empty if the question failed, so that it is never scored."""
    usage: Usage = Field(default_factory=lambda: Usage())
    """What the strategy would cost alone, whether its replies were bought for it or replayed."""
    flow_usage: Usage = Field(default_factory=lambda: Usage())
    judge_usage: Usage = Field(default_factory=lambda: Usage())
    measuring: dict[str, dict[str, Usage]] = Field(default_factory=dict)
    """The requests behind the two fields above, by their hash, since strategies share them."""
    prompts: list[list[Message]] = Field(default_factory=list)
    """Each distinct prompt that the strategy sent."""
    receipts: list[Receipt] = Field(default_factory=list)
    """Every reply that the strategy used, plans, verdicts and dropped replies included."""
    error: Failure | None = None
    """A call that failed. The next run tries again, even if only the flows are missing."""
    key: str = ""
    """A hash of all that decided it. A later run keeps it for as long as that stays the same."""

    def prompt_of(self, response: Response) -> list[Message] | None:
        """What the model was sent for one of the responses."""
        at = response.receipt
        return None if at is None else self.prompts[self.receipts[at].prompt]

    def model_of(self, response: Response) -> str | None:
        """The model that wrote one of the responses."""
        return None if response.receipt is None else self.receipts[response.receipt].model

    def pass_at(self, k: int) -> float | None:
        """pass@k of a sampler's graded set. A set of fewer than k counts whole."""
        check_count("k", k)
        if f"pass@{PASS_AT[0]}" not in self.metrics:
            return None
        correct = [bool(response.correct) for response in self.responses] or [False]
        return pass_at_k(correct, min(k, len(correct)))
