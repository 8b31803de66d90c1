"""A decision as plain JSON, for a host's response metadata."""

from typing import Any

from pydantic_core import to_jsonable_python

from .._types.samples import Samples
from ..selection import Decision

KEY = "diversekit"
"""Where each host's metadata holds the summary."""


def summarize(outcome: Decision | Samples) -> dict[str, Any]:
    """What was drawn and spent, and how the vote went."""
    samples = outcome.samples if isinstance(outcome, Decision) else outcome
    summary: dict[str, Any] = {
        "drawn": len(samples),
        "failures": [failure.message for failure in samples.failures],
        "usage": outcome.usage,
    }
    if isinstance(outcome, Decision):
        summary |= {
            "tally": [{"answer": group.answer, "votes": group.votes} for group in outcome.tally],
            "stop_reason": outcome.stop_reason,
        }
        if outcome.score_failures or any(score is not None for score in outcome.scores):
            summary["scores"] = outcome.scores
    plain: dict[str, Any] = to_jsonable_python(summary, fallback=str)
    return plain
