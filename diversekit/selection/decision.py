"""The outcome of a selection."""

from dataclasses import dataclass, field
from typing import Any

from .._types.candidate import Candidate, Failure
from .._types.samples import Samples
from .._types.usage import Usage
from ..answers import Tally
from ..errors import DiversekitError


@dataclass(frozen=True)
class Decision:
    """The winner, and the evidence for it."""

    answer: Any
    """The winning answer, or `None` if no reply was readable."""
    best: Candidate = field(repr=False)
    """The highest-scored candidate with that answer, or the first. With none, the first whole."""
    tally: Tally
    """The answers from the winner down. Their `members` are positions in `samples`."""
    scores: list[float | None] = field(repr=False)
    """A score for each of `samples`; `None` without a scorer, or where it abstained."""
    stop_reason: str
    """`decided`, `confident`, `good_enough` or `rule` if the stop rule ended it; `ceiling` if all
    were drawn; `interrupted` if a spent budget or a fault cut it short; `unscored` if the budget
    ran out before any score, so that votes alone chose; `failed` for a prompt of `select_many`
    that has no decision."""
    samples: Samples = field(repr=False)
    """Every candidate, in draw order. Its `failures` say why any are missing."""
    usage: Usage
    """Everything that the selection spent, judging included."""
    score_failures: dict[int, Failure] = field(default_factory=dict, repr=False)
    """Why the scorer failed, by position in `samples`."""

    @property
    def agreement(self) -> float:
        """The winning answer's share of the votes, from 0 to 1. An abstention is not a vote."""
        cast = sum(group.votes for group in (*self.tally.rounds, self.tally)[0])
        return self.tally[0].votes / cast if self.tally else 0.0


class SelectionError(DiversekitError):
    """Candidates were drawn, but the scorer, voter or stop rule could not choose among them."""

    samples: Samples
    """What was drawn. Pass it to `choose` to select again without paying for it twice."""


def failure_behind(error: Exception) -> Failure:
    """A selector wraps its judge's error, whose class says whether other prompts can go on."""
    if isinstance(error, SelectionError) and isinstance(error.__cause__, DiversekitError):
        error = error.__cause__
    return Failure.from_error(error)
