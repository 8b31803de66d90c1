"""The outcome of a selection."""

from dataclasses import dataclass, field
from typing import Any

from ..answers import Tally
from ..candidate import Candidate, Failure
from ..samples import Samples
from ..usage import Usage


@dataclass(frozen=True)
class Decision:
    """The winner, and the evidence for it."""

    answer: Any
    """The winning answer, or `None` if no reply was readable."""
    best: Candidate = field(repr=False)
    """The highest-scored candidate with that answer, or the first. With no answer, the first."""
    tally: Tally
    """The answers from the winner down. Their `members` are positions in `samples`."""
    scores: list[float | None] = field(repr=False)
    """A score for each of `samples`; `None` without a scorer, or where it abstained."""
    stop_reason: str
    """`decided`, `confident`, `good_enough` or `rule` if the stop rule ended it; `ceiling` if all
    were drawn; `interrupted` if a spent budget or a fault cut it short; `unscored` if the budget
    ran out before any score, so that votes alone chose."""
    samples: Samples = field(repr=False)
    """Every candidate, in draw order. Its `failures` say why any are missing."""
    usage: Usage
    """Everything that the selection spent, judging included."""
    score_failures: dict[int, Failure] = field(default_factory=dict, repr=False)
    """Why the scorer failed, by position in `samples`."""
