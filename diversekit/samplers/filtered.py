"""Keeps only the candidates that pass a test, and draws more."""

import asyncio
import heapq
import itertools
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Any, Protocol, TypeAlias, runtime_checkable

from .._types.candidate import Candidate, Failure
from .._types.messages import Prompt
from .._util.concurrency import call_user, gather, in_batches
from .._util.user_code import arguments_of
from ..errors import ConfigError
from .base import Outcome, Sampler, Wrapper
from .drawing import DrawRequest
from .repeats import said

_DEFAULT_MIN_SCORE = 0.7
# A smaller round than this is not split to find out the yield first.
_SMALL_ROUND = 256


@runtime_checkable
class _Scorer(Protocol):
    highest: float
    params: Any

    async def prepare(self) -> None: ...

    async def attempt(
        self, prompt: Prompt, candidates: Sequence[Candidate], seed: int | None = None
    ) -> list[float | Exception | None]: ...


Accept: TypeAlias = Callable[[Candidate], Any] | _Scorer


class FilteredSampler(Wrapper):
    """Wraps a sampler, and draws until `n` of its candidates pass a function or a judge.

    Those that do not pass are in the result's `rejected`, each with its reason. If hardly any
    pass, it stops and says so in `failures`.

    Args:
        sampler: Where the candidates come from.
        accept: A function of a candidate, sync or async, that returns whether it passes. To give
            a reason, it returns `(passes, reason)`, or raises `ValueError` or `AssertionError`.
            Or a `Scorer`, such as `JudgeScorer(llm, rubric)`.
        min_score: The lowest score that passes. It is 0.7 for a scorer that rates from 0 to 1.
    """

    def __init__(self, sampler: Sampler, accept: Accept, *, min_score: float | None = None) -> None:
        super().__init__(sampler)
        if isinstance(accept, _Scorer) and not isinstance(accept, type):
            if min_score is None and accept.highest != 1:
                raise ConfigError(f"{type(accept).__name__} has no fixed scale. Pass min_score.")
        elif callable(accept) and not isinstance(accept, type):
            arguments_of("accept", accept, ["candidate"])
        else:
            raise ConfigError(
                "accept must be a function of a candidate, or a judge such as "
                f"JudgeScorer(llm, rubric), not {accept!r:.80}."
            )
        if not isinstance(min_score, int | float | None):
            raise ConfigError(f"min_score must be a number, not {min_score!r:.80}.")
        self.accept = accept
        self.min_score = min_score
        self.independent = sampler.independent
        self.keeps_frequencies = sampler.keeps_frequencies

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        if isinstance(self.accept, _Scorer):
            await self.accept.prepare()
            request = replace(request, params=request.params | dict(self.accept.params))
        sift = partial(self._sift, request)
        outcomes = draw_accepted(self, request, "filtered", sift, order_matters=False)
        async with aclosing(outcomes):
            async for outcome in outcomes:
                yield outcome

    async def _sift(self, request: DrawRequest, batch: list[Candidate]) -> list[Outcome]:
        if isinstance(self.accept, _Scorer):
            scores = await self.accept.attempt(request.messages, batch, request.ledger.seed)
            outcomes = [*map(self._by_score, batch, scores)]
        else:
            outcomes = await gather(self._by_function(self.accept, each) for each in batch)
        request.ledger.rejected.extend(each for each in outcomes if isinstance(each, Failure))
        return outcomes

    async def _by_function(self, accept: Callable[..., Any], candidate: Candidate) -> Outcome:
        try:
            verdict = await call_user(accept, candidate)
            passes, reason = verdict if isinstance(verdict, tuple) else (verdict, None)
            if self.min_score is not None:
                return self._by_score(candidate, passes, reason)
            return candidate if passes else _rejected(candidate, reason)
        except (ValueError, AssertionError) as error:
            return _rejected(candidate, str(error))
        except Exception as error:
            return self._by_score(candidate, error)

    def _by_score(
        self, candidate: Candidate, score: float | Exception | None, reason: object = None
    ) -> Outcome:
        if isinstance(score, Exception):  # Untested, it cannot pass, but its text is kept.
            return Failure.from_error(score).model_copy(update={"text": said(candidate)})
        least = _DEFAULT_MIN_SCORE if self.min_score is None else self.min_score
        if score is None:
            return _rejected(candidate, reason or "It got no score.")
        if score >= least:
            return candidate.model_copy(update={"meta": candidate.meta | {"score": float(score)}})
        reason = reason or getattr(score, "reason", "")
        return _rejected(candidate, f"It scored {score:g}, below {least:g}. {reason}".strip())


def _rejected(candidate: Candidate, reason: object) -> Failure:
    message = str(reason or "It did not pass the filter.")
    return Failure(cause="rejected", message=message, text=said(candidate))


def draw_accepted(
    wrapper: Wrapper,
    request: DrawRequest,
    name: str,
    sift: Callable[[list[Candidate]], Awaitable[list[Outcome]]],
    *,
    order_matters: bool,
) -> AsyncGenerator[Outcome, None]:
    """Draw what the yield so far calls for, and `sift` it until enough have passed."""
    room = count = request.wanted
    if room and request.ledger.top_up:
        count = request.ledger.refill.enough_for(room)
        if wrapper.exact_shares:
            count = min(room, max(count, _SMALL_ROUND))

    async def sift_until_full(batch: list[Candidate]) -> list[Outcome]:
        nonlocal room
        outcomes: list[Outcome] = []
        # Once it is full, the round still runs on: cut short, it would lose its usage and cache.
        while room != 0 and (some := batch[len(outcomes) :][:room]):
            outcomes += (latest := await sift(some))
            room = room and room - sum(isinstance(each, Candidate) for each in latest)
        return outcomes

    later = request.later + max(0, (room or 0) - (count or 0))
    inner = request.child(name, wanted=count, later=later)
    drawn = wrapper.sampler.attempt(inner)
    # Which ones are kept must not depend on their arrival. Nor must the rejections of one cell,
    # which arrive together, pass for a long run of them.
    if order_matters or count != room or (later and wrapper.exact_shares):
        drawn = _in_slot_order(drawn, inner.ledger.slots.get(inner.path, 0))
    return in_batches(drawn, sift_until_full)


async def _in_slot_order(
    source: AsyncGenerator[Candidate, None], due: int
) -> AsyncGenerator[Candidate, None]:
    """Each candidate once no earlier slot is outstanding, or once the source has ended."""
    waiting: list[tuple[int, int, Candidate]] = []
    arrival, cancelled = itertools.count(), None
    try:
        async with aclosing(source):
            async for candidate in source:
                heapq.heappush(waiting, (candidate.slot, next(arrival), candidate))
                while waiting and waiting[0][0] <= due:
                    due = max(due, waiting[0][0] + 1)
                    yield heapq.heappop(waiting)[2]
    except asyncio.CancelledError as error:
        cancelled = error
    for _, _, candidate in sorted(waiting):
        yield candidate
    if cancelled:
        raise cancelled
