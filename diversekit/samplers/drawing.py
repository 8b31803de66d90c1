"""The one loop behind topping up, "five more", dropping repeats and a vote's waves."""

from collections import Counter
from collections.abc import AsyncGenerator, Callable, Collection, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, TypeVar

from .._types.candidate import Candidate, Failure
from .._types.messages import Message, question_of
from .._types.samples import Cursor, Samples
from .._types.usage import Meter, track_usage
from .._util.tracing import traced
from .._util.waiting import LongWaits, long_waits
from ..errors import DiversekitError, check_count
from ..llm import DrawKey
from .spans import show_draws

T = TypeVar("T")

MAX_N = 100_000
_FIRST_BATCH, _MAX_ROUND = 64, 1024
# So many failures, before any success, show that every draw will fail. Of several kinds, the
# least telling one sets the number.
_CONCLUSIVE = {"RequestRejectedError": 1, "refused": 2}
_CONCLUSIVE |= dict.fromkeys(("cut_off", "filtered", "empty", "unreadable"), 5)
DROPPED = frozenset({"repeat", "rejected"})
"""The causes of sound replies that were not wanted. Many may come between two successes."""
# Users expect a filter to be strict, so its yield may fall to one in twenty.
_REJECTION = 3 / 20
_SHORT = Failure(cause="short", message="The model gave fewer responses than were asked for.")


class NoCandidatesError(DiversekitError):
    """The model replied, but nothing in its replies could be used."""

    def __init__(self, message: str, samples: Samples | None = None) -> None:
        super().__init__(message)
        self.samples = samples
        """The empty set, with its usage and with what the model wrote in its `failures`."""


class Refill:
    """Watches the outcomes of one set, and says how many to draw and when to give up."""

    def __init__(self, independent: bool) -> None:
        self.found = 0
        self.misses: Counter[str] = Counter()
        """The causes of the failures since the last success."""
        self.ended = False
        """Whether a failure has come that asking again cannot mend."""
        self.most_repeats = 256
        """A cap on the repeats in a row, which a sampler whose draws are dear may lower."""
        self._independent = independent
        self._recently_drawn = self._recently_found = 0

    def record(self, outcome: Candidate | Failure) -> None:
        self._recently_drawn += 1
        if isinstance(outcome, Candidate):
            self.found += 1
            self._recently_found += 1
            self.misses.clear()
            return
        self.misses[outcome.cause] += 1
        if outcome.scope == "prompt" and not outcome.error:
            # A reply only suggests that the rest will be like it, and a success disproves that.
            self.misses[outcome.cause] = max(self.misses[outcome.cause], *_CONCLUSIVE.values())
        elif outcome.scope != "draw":
            self.ended = True

    @property
    def strikes_every_draw(self) -> bool:
        needed = max((_CONCLUSIVE.get(cause, MAX_N) for cause in self.misses), default=1)
        return not self.found and self.misses.total() >= needed

    @property
    def hopeless(self) -> bool:
        return self.ended or self.strikes_every_draw or self.dropped >= self._patience

    @property
    def dropped(self) -> int:
        """The repeats and rejections since the last success."""
        return sum(self.misses[cause] for cause in DROPPED)

    @property
    def _patience(self) -> int:
        """How many may be dropped in a row before there are probably no more responses."""
        # The more responses there are, the longer the last ones take to turn up by chance.
        patience = min(48 + 2 * self.found, 256)
        if self.misses["rejected"]:
            return patience
        # A sampler that tries to differ, and still repeats itself, says more with each repeat.
        return min(patience if self._independent else patience // 3, self.most_repeats)

    def enough_for(self, missing: int) -> int:
        """How many draws should give `missing` candidates, going by the last round's yield."""
        expected = round(missing * (self._recently_drawn + 1) / (self._recently_found + 1))
        self._recently_drawn = self._recently_found = 0
        dropped = self.dropped
        # There may be only twelve answers, so a batch grows only as the finds justify it.
        justified = max(2 * self.found, self._patience - dropped, 1)
        most = min(justified, _MAX_ROUND) if self.found or dropped else _FIRST_BATCH
        return min(max(expected, dropped), most)


@dataclass
class Ledger:
    """What all the requests for one set share."""

    seed: int | None
    slots: dict[str, int]
    refill: Refill
    top_up: bool = True
    watched: bool = False
    """Whether somebody waits for each candidate, as in a stream."""
    failures: list[Failure] = field(default_factory=list)
    rejected: list[Failure] = field(default_factory=list)
    memos: dict[tuple[str, object], Any] = field(default_factory=dict)


@dataclass(frozen=True)
class DrawRequest:
    """One round of drawing. If it gives too few, the caller sends another."""

    messages: list[Message]
    wanted: int | None
    """How many candidates to draw; `None` lets the model decide."""
    seen: Sequence[Candidate]
    """What the user has already, and what earlier rounds gave. It only ever grows."""
    params: dict[str, Any]
    """Generation parameters for this call, on top of the `LLM`'s."""
    path: str
    """The way through the wrappers to this sampler."""
    ledger: Ledger = field(repr=False)
    keep: Collection[str] = ()
    """`"repeat"` and `"refused"`, where a vote counts such responses and they must not fail."""
    schema: dict[str, Any] | None = None
    """A narrower schema to send in place of the answer format's."""
    later: int = 0
    """How many more are missing, which later rounds will ask for."""

    @property
    def question(self) -> str:
        """The text of the last user message."""
        return question_of(self.messages)

    def take_slots(self, count: int = 1) -> DrawKey:
        """Claim `count` slots that were never used, and return the key of the first."""
        first = self.ledger.slots.get(self.path, 0)
        self.ledger.slots[self.path] = first + count
        return self.key(first)

    def key(self, slot: int) -> DrawKey:
        """The key of a slot on this request's path."""
        return DrawKey(self.ledger.seed, self.path, slot)

    def fail(self, problem: Failure | DiversekitError) -> None:
        """Report why a draw gave nothing. It reaches the user if the set ends up short."""
        failure = problem if isinstance(problem, Failure) else Failure.from_error(problem)
        self.ledger.failures.append(failure)
        self.ledger.refill.record(failure)

    def child(self, name: str, **changes: Any) -> "DrawRequest":
        """A request for a wrapped sampler, with slots of its own."""
        changes.setdefault("later", 0)
        return replace(self, path=f"{self.path}/{name}", **changes)

    def aside(self, name: str, **changes: Any) -> "DrawRequest":
        """A `child` that is used once, so that neither its slots nor its state need be kept."""
        return self.child(name, ledger=replace(self.ledger, slots={}, memos={}), **changes)

    def memo(self, make: Callable[..., T], *args: Any) -> T:
        """State that lasts from round to round of one set: `make(*args)`, called once."""
        key = self.path, make
        if key not in self.ledger.memos:
            self.ledger.memos[key] = make(*args)
        state: T = self.ledger.memos[key]
        return state


class Drawing:
    """A set of candidates in the making. `Sampler.start` makes one."""

    def __init__(
        self,
        attempt: Callable[[DrawRequest], AsyncGenerator[Candidate, None]],
        first: DrawRequest,
        name: str,
    ) -> None:
        self.candidates: list[Candidate] = []
        self.failures: list[Failure] = []
        self.meter = Meter()
        self.long_waits = LongWaits()
        self.stopped = False
        """Whether drawing more is pointless: the budget is spent, say, or the server is gone."""
        self.attempt, self._name = attempt, name
        self._request = first
        self.ledger = first.ledger
        self._seen = list(first.seen)

    @property
    def cursor(self) -> Cursor:
        return Cursor(root=self._request.path, slots=self.ledger.slots)

    async def fill(
        self, count: int | None, on_arrival: Callable[[Candidate], object] | None = None
    ) -> list[Candidate]:
        """Draw `count` more, topping up, and return them in draw order.

        If it is cancelled, it first takes in the replies that have arrived.
        """
        if count is not None:
            check_count("n", count, most=MAX_N)
        with traced("invoke_workflow", self._name) as trace:
            drawn = await self._fill(count, on_arrival)
            if trace:
                show_draws(trace, count, len(drawn), self.ledger.failures)
            return drawn

    async def _fill(
        self, count: int | None, on_arrival: Callable[[Candidate], object] | None
    ) -> list[Candidate]:
        failures, refill, top_up = self.ledger.failures, self.ledger.refill, self.ledger.top_up
        failures.clear()
        start, untried, fruitless = len(self.candidates), count or 1, 0
        goal, waste = start + untried, 0.0
        while len(self.candidates) < goal and not self.stopped and (top_up or untried > 0):
            before, known = len(self.candidates), len(failures)
            most = MAX_N if self.long_waits.seen else _MAX_ROUND  # A batch can take a day.
            wanted = min(goal - before if top_up else untried, most)
            untried -= wanted
            later = goal - before - wanted if top_up else 0
            request = replace(self._request, wanted=count and wanted, seen=self._seen, later=later)
            try:
                with track_usage(self.meter), long_waits(self.long_waits):
                    async with aclosing(self.attempt(request)) as drawn:
                        async for candidate in drawn:
                            if len(self.candidates) - before == (request.wanted or MAX_N):
                                break
                            self.candidates.append(candidate)
                            refill.record(candidate)
                            if on_arrival:
                                on_arrival(candidate)
            finally:
                self.candidates[before:] = sorted(self.candidates[before:], key=attrgetter("slot"))
                self._seen += self.candidates[before:]

            # The last failures explain a short set, so the gravest go last.
            latest = failures[known:] = sorted(failures[known:], key=_gravity)
            only_dropped = bool(latest) and all(failure.cause in DROPPED for failure in latest)
            fruitless = 0 if len(self.candidates) > before else fruitless + (not only_dropped)
            # A call that failed has had its retries already.
            erred = any(failure.error for failure in latest)
            # Stop when most draws fail, so that the bill stays bounded.
            waste += sum(_REJECTION if each.cause == "rejected" else 1 for each in latest)
            wasteful = top_up and waste > 3 * (count or 1) + 256
            gave_up = wasteful or fruitless >= (2 if erred else 3)
            # A small wave can be all bad replies by chance, which says little about the next one.
            unlucky = bool(latest) and not erred and latest[-1].cause in _CONCLUSIVE
            self.stopped = refill.hopeless or (gave_up and not unlucky)
            if gave_up:
                break
        self._account_for(goal - len(self.candidates), exact=count is not None)
        return self.candidates[start:]

    def _account_for(self, missing: int, *, exact: bool) -> None:
        failures = self.ledger.failures
        if not exact:  # The model chose the number, so only what it began can be missing.
            failures = [failure for failure in failures if failure.cause not in DROPPED] or failures
            missing = max(missing, sum(failure.cause not in DROPPED for failure in failures))
        if missing > 0:
            latest = failures[-missing:] or self.failures[-1:] * self.stopped or [_SHORT]
            if self.ledger.refill.strikes_every_draw:
                latest = [failure.model_copy(update={"scope": "prompt"}) for failure in latest]
            self.failures += latest + latest[-1:] * (missing - len(latest))

    def so_far(self) -> Samples:
        """The set as it stands, which may be empty."""
        candidates, failures = list(self.candidates), list(self.failures)
        messages, rejected = self._request.messages, list(self.ledger.rejected)
        return Samples(candidates, self.meter.usage, failures, self.cursor, messages, rejected)

    def result(self) -> Samples:
        """The set, or the error that explains why it is empty."""
        if self.candidates:
            return self.so_far()
        last = (self.failures or [_SHORT])[-1]
        raise last.error or NoCandidatesError(f"No usable response. {last.message}", self.so_far())


def _gravity(failure: Failure) -> tuple[bool, bool, bool]:
    return failure.error is not None, failure.scope != "draw", failure.cause not in DROPPED
