"""The outcome of a selection."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from .._types.candidate import Candidate, Failure
from .._types.samples import Samples
from .._types.usage import Usage
from ..answers import Tally
from ..errors import DiversekitError

FAILED, AGREED, UNSURE, DECLINED = "failed", "agreed", "unsure", "declined"


@dataclass(frozen=True)
class Decision:
    """The winner, and the evidence for it."""

    answer: Any
    """The winning answer, or `None` if no reply was readable or a cascade declined."""
    best: Candidate = field(repr=False)
    """The highest-scored candidate with that answer, or the first. With none, the first whole.
    After `Fuse`, it is the response that was written from the candidates."""
    tally: Tally
    """The answers from the winner down. Their `members` are positions in `samples`."""
    scores: list[float | None] = field(repr=False)
    """A score for each of `samples`; `None` without a scorer, or where it abstained."""
    stop_reason: str
    """`decided`, `confident`, `good_enough` or `rule` if the stop rule ended it; `ceiling` if all
    were drawn; `interrupted` if a spent budget or a fault cut it short; `unscored` if the budget
    ran out before any score or verdict, so that votes alone chose; `failed` for a prompt of
    `select_many` that has no decision. A cascade adds `agreed`, `unsure` and `declined`."""
    samples: Samples = field(repr=False)
    """Every candidate, in draw order. Its `failures` say why any are missing."""
    usage: Usage
    """Everything that the selection spent, judging included."""
    score_failures: dict[int, Failure] = field(default_factory=dict, repr=False)
    """Why the scorer failed, by position in `samples`."""
    reasons: dict[int, str] = field(default_factory=dict, repr=False)
    """What a judge said of each candidate, by position in `samples`."""
    finish_failure: Failure | None = field(default=None, repr=False)
    """Why `Fuse` gave no response, so that the best drawn one stands."""
    stage: int | None = None
    """In a cascade, the position of the stage whose samples and tally these are."""
    others: list["Decision"] = field(default_factory=list, repr=False)
    """In a cascade, the decisions of the other stages that were asked. `usage` covers them."""

    @property
    def agreement(self) -> float:
        """The winning answer's share of the votes, from 0 to 1. An abstention is not a vote."""
        cast = sum(group.votes for group in (*self.tally.rounds, self.tally)[0])
        return self.tally[0].votes / cast if self.tally else 0.0

    @property
    def tied(self) -> bool:
        """Whether a rival ranked as high as the winner, so that only a tie-break chose it."""
        return self.tally.tied

    @property
    def reason(self) -> str | None:
        """What a judge said of the winner."""
        return self.reasons.get(self.tally[0].best(self.scores)) if self.tally else None


class SelectionError(DiversekitError):
    """Candidates were drawn, but the scorer, voter or stop rule could not choose among them."""

    samples: Samples
    """What was drawn. Pass it to `choose` to select again without paying for it twice."""


class DeclinedError(DiversekitError):
    """A cascade in an adapter declined, so there is no reply that the agent should act on."""

    decision: Decision
    """The votes, and in `best` the reply that was not sure enough."""


def answered(decision: Decision) -> Decision:
    """For a caller that can only act on the winner."""
    if decision.stop_reason == DECLINED:
        votes = [group.votes for group in decision.tally]
        error = DeclinedError(f"The cascade declined, since the replies did not agree: {votes}.")
        error.decision = decision
        raise error
    return decision


def undecided(samples: Samples, failure: Failure | None = None) -> Decision:
    samples = replace(samples, failures=[failure]) if failure else samples
    return Decision(None, Candidate(), Tally(), [None] * len(samples), FAILED, samples, Usage())


@contextmanager
def keeping(samples: Callable[[], Samples]) -> Iterator[None]:
    """Let whatever goes wrong in the block carry the samples that were paid for."""
    try:
        yield
    except SelectionError as error:
        error.samples = samples() or getattr(error, "samples", Samples())
        raise
    except Exception as cause:
        if not samples():
            raise
        failure = SelectionError(f"Cannot select. {type(cause).__name__}: {cause}")
        failure.samples = samples()
        raise failure from cause


def failure_behind(error: Exception) -> Failure:
    """A selector wraps its judge's error, whose class says whether other prompts can go on."""
    if isinstance(error, SelectionError) and isinstance(error.__cause__, DiversekitError):
        error = error.__cause__
    return Failure.from_error(error)
