"""The selection engine: draw a wave, count it, and ask the stop rule for the next."""

import operator
from collections.abc import Mapping
from typing import Any, Unpack

from .._types.messages import Prompt
from .._types.usage import track_usage
from .._util.concurrency import call_user
from .._util.describe import describe
from .._util.sync import run_sync
from ..errors import ConfigError, check_count
from ..samplers.base import DrawOptions, Sampler
from ..samplers.drawing import MAX_N, Drawing
from .count import Count, keeping, scorer_and_voter
from .decision import Decision
from .scorers.base import ScorerLike
from .scorers.judge import JudgeScorer
from .stopping import Confident, Decided, GoodEnough, Progress, StopRuleLike
from .voters import MajorityVoter, TopScoreVoter, VoterLike

_DECIDED = Decided()


class BestOfN:
    """Draws candidates, scores them, and picks one.

    Args:
        sampler: Draws the candidates. Its `expect` says what counts as the same answer. Without
            one, replies are compared by their tool calls, or else by their text.
        scorer: Rates each candidate: a `Scorer`, or a function of one candidate.
        voter: Ranks the answers. By default the top score wins, or without a scorer the majority.
        stop: Ends the drawing early. `None` draws all `n` at once.
        min_wave: The fewest candidates to draw at a time. More means fewer round trips, and more
            samples.
    """

    def __init__(
        self,
        sampler: Sampler,
        scorer: ScorerLike | None = None,
        voter: VoterLike | None = None,
        stop: StopRuleLike | None = _DECIDED,
        *,
        min_wave: int = 1,
    ) -> None:
        check_count("min_wave", min_wave)
        self.sampler = sampler
        self.scorer, self.voter = scorer_and_voter(scorer, voter)
        self.stop = stop
        self.min_wave = min_wave
        self._refuse_what_cannot_work()

    async def select(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> Decision:
        """Draw at most `n` candidates and pick one. `n` and the options are as for `sample`.

        If a budget or a server gives out, the decision is made on what was drawn until then.
        """
        n = self.sampler.default_n if n is None else n
        if n is not None:
            check_count("n", n, most=MAX_N)
        options["params"] = self._with_scorer_params(options.get("params") or {})
        drawing = self.sampler.start(prompt, **options)
        count = Count(prompt, self.sampler.expect, self.scorer, self.voter)
        with track_usage() as meter:
            await count.prepare()
            with keeping(drawing.so_far):
                reason = await self._draw(drawing, count, n)
        samples = drawing.result()
        with keeping(drawing.so_far):
            return count.decide(samples, meter.usage, reason)

    def select_sync(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> Decision:
        """`select` for scripts and notebooks."""
        return run_sync(self.select(prompt, n, **options))

    def describe(self) -> dict[str, Any]:
        """This selector's configuration as plain JSON, without any key."""
        description: dict[str, Any] = describe(self)
        return description

    async def _draw(self, drawing: Drawing, count: Count, n: int | None) -> str:
        """Draw wave after wave, and return the reason for stopping."""
        # A list is one reply. Asking for it in parts would cost more, and change what it holds.
        one_list = self.sampler.default_n is None and isinstance(self.stop, Decided)
        if n is None or self.stop is None or one_list:
            await count.add(await drawing.fill(n))
            return "interrupted" if drawing.stopped else "ceiling"
        remaining = n
        needed = await self._needed(count, remaining) or 1
        while needed and remaining:
            wave = min(max(needed, self.min_wave), remaining)
            remaining -= wave
            await count.add(await drawing.fill(wave))
            if drawing.stopped:
                return "interrupted"
            needed = await self._needed(count, remaining)
            if needed and count.scorer_is_down:
                return "interrupted"
        if needed or not (remaining or isinstance(self.stop, GoodEnough)):
            return "ceiling"
        return getattr(self.stop, "reason", "rule")

    async def _needed(self, count: Count, remaining: int) -> int:
        by_count = type(self.voter) is MajorityVoter
        progress = Progress(count.tally, [*count.scores], len(count.scores), remaining, by_count)
        if isinstance(self.stop, Decided | Confident | GoodEnough):
            return self.stop.needed(progress)
        needed = await call_user(getattr(self.stop, "needed", self.stop), progress)  # type: ignore[arg-type]
        return int(not needed) if isinstance(needed, bool) else max(0, operator.index(needed))

    def _with_scorer_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        wanted = self.scorer.params if self.scorer else {}
        for name, value in wanted.items():
            if params.get(name, value) != value:
                raise ConfigError(f"{type(self.scorer).__name__} needs {name}={value!r}.")
        return {**params, **wanted}

    def _refuse_what_cannot_work(self) -> None:
        sampler, stop = self.sampler, self.stop
        name = type(sampler).__name__
        if not isinstance(sampler, Sampler):
            raise ConfigError(f"A selector takes a sampler, like ParallelSampler(llm), not {name}.")
        if isinstance(stop, type) or not (stop is None or callable(getattr(stop, "needed", stop))):
            raise ConfigError(f"stop must be like Confident(), or a function, not {stop!r}.")
        if self.voter.needs_frequencies and not sampler.keeps_frequencies:
            raise ConfigError(
                f"{name} drops the repeats that {type(self.voter).__name__} counts. Vote over "
                "ParallelSampler, or pick by score with BestOfN(sampler, scorer)."
            )
        if isinstance(stop, Confident) and not sampler.independent:
            raise ConfigError(
                f"Confident needs independent, identically distributed draws, and {name}'s are "
                "not. Use Decided(), or ParallelSampler."
            )
        if isinstance(stop, Confident) and type(self.voter) is not MajorityVoter:
            raise ConfigError("Confident counts votes, so it needs MajorityVoter.")
        if isinstance(stop, GoodEnough) and not isinstance(self.voter, TopScoreVoter):
            raise ConfigError("GoodEnough needs a scorer and TopScoreVoter, so that a pass wins.")
        if isinstance(stop, GoodEnough) and type(self.scorer) is JudgeScorer and stop.score > 1:
            raise ConfigError(
                f"JudgeScorer gives 0 to 1, a tenth of the grade, so {stop.score:g} never passes."
            )


class SelfConsistency(BestOfN):
    """A majority vote on the sampler's answers. The arguments are as for `BestOfN`."""

    def __init__(
        self, sampler: Sampler, stop: StopRuleLike | None = _DECIDED, *, min_wave: int = 1
    ) -> None:
        super().__init__(sampler, voter=MajorityVoter(), stop=stop, min_wave=min_wave)
