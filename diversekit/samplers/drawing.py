"""The one loop behind topping up, "five more" and early stopping: draw, look, draw again."""

from collections.abc import AsyncGenerator, Callable, Iterable
from contextlib import aclosing
from dataclasses import replace
from operator import attrgetter
from typing import Any

from .._types.candidate import Candidate, Failure
from .._types.messages import Message
from .._types.samples import Cursor, Samples
from .._types.usage import Meter, track_usage
from .._util.digest import digest
from ..errors import ConfigError, DiversekitError, FatalError, LLMError, check_count
from .request import DrawRequest, Ledger

MAX_N = 100_000

_MAX_ROUND = 1024
# Rounds in a row that may give nothing. One that ends in an error has had its retries already.
_PATIENCE, _PATIENCE_WITH_ERRORS = 3, 2
# A trickle of successes must not keep the spending going.
_DUDS_EACH, _DUDS_IN_ANY_CASE = 3, 256
# A small wave can be all duds by chance, which says little about the next one.
_BAD_LUCK = ("cut_off", "filtered", "empty", "unreadable")

_SHORT = Failure(cause="short", message="The model gave fewer responses than were asked for.")


class NoCandidatesError(DiversekitError):
    """The model replied, but nothing in its replies could be used."""

    def __init__(self, message: str, samples: Samples | None = None) -> None:
        super().__init__(message)
        self.samples = samples
        """The empty set, with its usage and with what the model wrote in its `failures`."""


class Drawing:
    """A set of candidates in the making. `Sampler.start` makes one."""

    def __init__(
        self,
        draw: Callable[[DrawRequest], AsyncGenerator[Candidate, None]],
        messages: list[Message],
        *,
        seen: Iterable[Candidate | str],
        seed: int | None,
        top_up: bool,
        params: dict[str, Any],
    ) -> None:
        if seed is not None and type(seed) is not int:
            raise ConfigError(f"seed must be a whole number, not {seed!r}.")
        self.candidates: list[Candidate] = []
        self.failures: list[Failure] = []
        self.meter = Meter()
        self.stopped = False
        """Whether drawing more is pointless: the budget is spent, say, or the server is gone."""
        self._draw = draw
        self._error: DiversekitError | None = None
        self._seen, cursor = _starting_point(seen)
        self._ledger = Ledger(seed, dict(cursor.slots), top_up)
        self._request = DrawRequest(messages, None, self._seen, params, cursor.root, self._ledger)

    @property
    def cursor(self) -> Cursor:
        return Cursor(root=self._request.path, slots=self._ledger.slots)

    async def fill(self, count: int | None) -> list[Candidate]:
        """Draw `count` more, topping up, and return them in draw order."""
        before = len(self.candidates)
        with track_usage(self.meter):
            async for _ in self.arrivals(count):
                pass
        return self.candidates[before:]

    async def arrivals(self, count: int | None) -> AsyncGenerator[Candidate, None]:
        """`fill`, yielding each candidate on arrival. The caller tracks usage in `meter`."""
        if count is not None:
            check_count("n", count, most=MAX_N)
        goal = len(self.candidates) + (count or 1)
        untried, fruitless = count or 1, 0
        problems, top_up = self._ledger.problems, self._ledger.top_up
        problems.clear()
        while len(self.candidates) < goal and not self.stopped and (top_up or untried):
            before, known = len(self.candidates), len(problems)
            wanted = min(goal - before if top_up else untried, _MAX_ROUND)
            untried = max(0, untried - wanted)
            async with aclosing(self._round(count and wanted)) as arrivals:
                async for candidate in arrivals:
                    yield candidate
            errors = [p for p in problems[known:] if isinstance(p, DiversekitError)]
            fatal = [e for e in errors if isinstance(e, FatalError) or not isinstance(e, LLMError)]
            if errors:
                self._error = (fatal or errors)[-1]
            fruitless = fruitless + 1 if len(self.candidates) == before else 0
            gave_up = fruitless >= (_PATIENCE_WITH_ERRORS if errors else _PATIENCE)
            gave_up |= top_up and len(problems) > _DUDS_EACH * (count or 1) + _DUDS_IN_ANY_CASE
            unlucky = bool(problems) and getattr(problems[-1], "cause", None) in _BAD_LUCK
            self.stopped = bool(fatal) or (gave_up and not unlucky)
            if gave_up:
                break
        self._account_for(goal - len(self.candidates), exact=count is not None)

    async def _round(self, wanted: int | None) -> AsyncGenerator[Candidate, None]:
        first = len(self.candidates)
        try:
            async with aclosing(self._draw(replace(self._request, wanted=wanted))) as drawn:
                async for candidate in drawn:
                    if len(self.candidates) - first == (wanted or MAX_N):
                        break
                    self.candidates.append(candidate)
                    yield candidate
        finally:
            self.candidates[first:] = sorted(self.candidates[first:], key=attrgetter("slot"))
            self._seen += self.candidates[first:]

    def _account_for(self, missing: int, *, exact: bool) -> None:
        problems = self._ledger.problems
        if not exact:  # The model chose the number, so only what it began can be missing.
            missing = max(missing, sum(getattr(p, "cause", "") != "repeat" for p in problems))
        if missing > 0:
            latest = [
                p if isinstance(p, Failure) else Failure.from_error(p) for p in problems[-missing:]
            ] or [_SHORT]
            self.failures += latest + latest[-1:] * (missing - len(latest))

    def so_far(self) -> Samples:
        """The set as it stands, which may be empty."""
        return Samples(list(self.candidates), self.meter.usage, list(self.failures), self.cursor)

    def result(self) -> Samples:
        """The set, or the error that explains why it is empty."""
        if self.candidates:
            return self.so_far()
        reason = (self.failures or [_SHORT])[-1].message
        raise self._error or NoCandidatesError(f"No usable response. {reason}", self.so_far())


def _starting_point(seen: Iterable[Candidate | str]) -> tuple[list[Candidate], Cursor]:
    earlier = [Candidate(text=item) if isinstance(item, str) else item for item in seen or ()]
    if isinstance(seen, str) or not all(isinstance(item, Candidate) for item in earlier):
        raise ConfigError("seen must be Samples, or a list of strings or candidates.")
    if isinstance(seen, Samples) and seen.cursor.slots:
        return earlier, seen.cursor
    # Bare texts do not say which slots they used, so their successors draw on a path of their own.
    return earlier, Cursor(root=digest([c.text for c in earlier])[:8] if earlier else "")
