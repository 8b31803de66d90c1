"""What one strategy made of one question."""

from typing import Any

from pydantic import Field

from .._types.candidate import Failure
from .._types.record import Record
from .._types.usage import Usage

PASS_AT = (2, 4, 8, 16, 32)
"""The sizes k at which pass@k is measured."""


class Response(Record):
    """One response of a set, graded."""

    text: str
    answer: str | None = None
    correct: bool | None = None
    """`None` if the question has no gold."""
    chosen: bool = False
    """Whether a selector picked it or, for a sampler, it is the majority's first."""
    steps: list[str] | None = None
    """Its computation flow, if the run extracts flows."""
    meta: dict[str, Any] = Field(default_factory=dict)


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
    """What the strategy's calls cost, including those that a resumed run replayed."""
    flow_usage: Usage = Field(default_factory=lambda: Usage())
    error: Failure | None = None
    """A call that failed. The next run tries again, even if only the flows are missing."""
