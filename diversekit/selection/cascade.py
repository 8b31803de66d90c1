"""Asks a cheap selector first, and goes on to a dearer one only where it is unsure."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, Unpack

from .._types.messages import Prompt
from .._types.samples import Samples, error_behind
from .._types.usage import Usage, track_usage
from .._util.describe import parts_of
from .._util.tracing import logger, traced
from ..answers import Tally
from ..errors import ConfigError, DiversekitError, check_count
from ..llm import LLM
from ..llm.dispatch import call_scope, current_scope
from ..samplers.base import DrawOptions, Sampler
from .decision import AGREED, DECLINED, FAILED, UNSURE, Decision, failure_behind, keeping, undecided
from .engine import BestOfN
from .many import SelectsMany
from .spans import shown
from .stopping import Progress, StopRule, StopRuleLike, as_stop_rule


class Agreement(StopRule):
    """Ends a stage once its answer has `share` of the replies, or once no answer can get it.

    The share is of the replies that were asked for, so one that abstains or fails counts against.
    It is of all `n`, unless the stage's `own` rule is one that settles for fewer, like `Confident`.
    """

    slow = False

    def __init__(self, share: float, n: int, own: StopRuleLike | None) -> None:
        self.share, self.n = share, n
        self.own = None if own is None else as_stop_rule(own)
        self.exact = self.own is None or self.own.exact
        self.fewest = self.own is not None and self.own.fewest

    def needed(self, progress: Progress) -> int:
        if self.own is None:
            return progress.remaining
        return self._adjusted(self.own.needed(progress), progress)

    async def next_wave(self, progress: Progress) -> int:
        if self.own is None:
            return progress.remaining
        return self._adjusted(await self.own.next_wave(progress), progress)

    def is_met(self, progress: Progress) -> bool:
        """Whether the stage answers, once `needed` is 0."""
        return sum(_votes(progress.tally)[:1]) >= self._quorum(self.n - progress.remaining)

    def reason_for(self, progress: Progress) -> str:
        return AGREED if self.is_met(progress) else UNSURE

    def reason_of(self, decision: Decision) -> str:
        """The stage's `stop_reason` in the end. A judge may have overruled the votes."""
        reason, samples = decision.stop_reason, decision.samples
        if reason == "interrupted":  # Those that came may be enough, unless its rule wants more.
            is_sure = self.exact and self.is_met(Progress(decision.tally, (), len(samples), 0))
            return AGREED if is_sure else reason
        if reason == AGREED:
            left = self.n - len(samples) - len(samples.failures)
            return self.reason_for(Progress(decision.tally, (), len(samples), left))
        return UNSURE if reason == "ceiling" else reason

    def _adjusted(self, needed: int, progress: Progress) -> int:
        lacking = self._quorum(self.n) - max(_votes(progress.tally), default=0)
        if lacking > progress.remaining:
            return 0
        # So many replies that differ would end the stage. The first has nothing to differ from.
        fatal = progress.remaining - lacking + 1 + (not progress.drawn)
        return min(max(needed, lacking) if self.exact else needed, fatal)

    def _quorum(self, asked: int) -> int:
        return max(1, math.ceil(round(self.share * asked, 9)))


def _votes(tally: Tally) -> list[int]:
    """Each group's votes for an answer, which refusals and unreadable replies do not give."""
    votes = [0 if group.answer is None else group.votes for group in tally]
    return [0, *votes[1:]] if tally.refused else votes


class Cascade(SelectsMany):
    """Asks each stage in turn, until one's replies agree well enough.

    Args:
        stages: Selectors from the cheapest up, each with its own `n`, as in
            `[SelfConsistency(cheap, n=2), SelfConsistency(strong, n=1)]`.
        agreement: The share of a stage's replies that must give its answer, from 0 to 1. One
            number holds for every stage but the last, which always answers. A list has one for
            each stage. If it has one for the last too, the cascade declines below that.
    """

    def __init__(self, stages: Sequence[BestOfN], agreement: float | Sequence[float] = 1.0) -> None:
        listed = isinstance(stages, Sequence) and all(isinstance(s, BestOfN) for s in stages)
        if not listed or not stages:
            raise ConfigError(
                "Cascade takes a list of selectors, such as [SelfConsistency(cheap, n=2), "
                f"SelfConsistency(strong, n=1)], not {stages!r:.80}."
            )
        if len({type(stage.sampler.expect) for stage in stages}) > 1:
            raise ConfigError("The stages of a cascade need the same kind of expect.")
        self.stages = list(stages)
        self.agreement = _shares(agreement, len(stages))
        self.sampler: Sampler = stages[0].sampler

    def settings(self) -> dict[str, Any]:
        """What decides its results, for a record of a run."""
        return {"stages": self.stages, "agreement": self.agreement}

    async def select(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> Decision:
        """The decision of the first stage that is sure. `n` is for stages without their own.

        A stage that fails is passed over. If the last fails, the latest unsure answer stands.
        """
        options["seen"] = _reusable(options.get("seen", ()))
        tried: list[Decision] = []
        with (
            traced("invoke_workflow", type(self).__name__) as trace,
            keeping(lambda: sum((each.samples for each in tried), Samples())),
        ):
            for at in range(len(self.stages)):
                with track_usage() as meter:
                    decision = await self._ask(at, prompt, n, options)
                tried.append(replace(decision, stage=at, usage=meter.usage))
                if decision.stop_reason == AGREED:
                    break
                if decision.stop_reason == FAILED:
                    failure = decision.samples.failures[-1]
                    if failure.scope == "job":
                        raise error_behind(failure)
                    logger.warning("Stage %d of a cascade failed. %s", at, failure.message)
            return shown(trace, self._outcome(tried))

    async def _ask(self, at: int, prompt: Prompt, n: int | None, options: DrawOptions) -> Decision:
        stage = copy.copy(self.stages[at])
        n = stage.n or (stage.sampler.default_n if n is None else n)
        rule, finish = None, stage.finish
        if at < len(self.agreement):
            n = 5 if n is None else n
            stage.stop = rule = Agreement(self.agreement[at], n, stage.stop)
            stage.finish = None  # It waits until the stage is known to answer.
        with call_scope(namespace=self._namespaces[at] if current_scope.get().cache else ""):
            try:
                decision = await stage.select(prompt, n, **options)
            except DiversekitError as error:
                samples = getattr(error, "samples", None) or Samples()
                return undecided(samples, failure_behind(error))
            if rule:
                decision = replace(decision, stop_reason=rule.reason_of(decision))
            if finish and decision.stop_reason == AGREED:
                return await finish.finish(prompt, decision, stage.sampler.expect, options)
            return decision

    @cached_property
    def _namespaces(self) -> list[str]:
        """A journal knows a model by its name, which two stages may give to different ones."""
        names = [{p.model for p in parts_of(stage) if isinstance(p, LLM)} for stage in self.stages]
        reused = (any(own & earlier for earlier in names[:at]) for at, own in enumerate(names))
        return [f"stage {at}" if is_reused else "" for at, is_reused in enumerate(reused)]

    def _outcome(self, tried: list[Decision]) -> Decision:
        last, decided = tried[-1], [each for each in tried if each.stop_reason != FAILED]
        if not decided:
            raise error_behind(last.samples.failures[-1])
        # An unsure answer is better than none. But a refusal stands, and so do words in place of
        # a tool call.
        spoke = last.stop_reason != FAILED
        usable = (
            d
            for d in decided
            if d is last or not (last.tally.refused or (spoke and d.best.tool_calls))
        )
        chosen = [decided[-1], *(d for d in usable if d.answer is not None)][-1]
        usage = sum((each.usage for each in tried), Usage())
        outcome = replace(chosen, usage=usage, others=[d for d in tried if d is not chosen])
        if chosen is not last:
            failures = chosen.samples.failures + last.samples.failures
            reason = "interrupted" if last.stop_reason in (FAILED, "interrupted") else UNSURE
            samples = replace(chosen.samples, failures=failures)
            outcome = replace(outcome, stop_reason=reason, samples=samples)
        if len(self.agreement) == len(self.stages) and outcome.stop_reason != AGREED:
            return replace(outcome, answer=None, stop_reason=DECLINED)
        return outcome


def stages_of(selector: BestOfN | Cascade) -> list[BestOfN]:
    return selector.stages if isinstance(selector, Cascade) else [selector]


def staged(
    selectors: Sequence[BestOfN], sizes: Sequence[int], agreement: float | Sequence[float] | None
) -> BestOfN | Cascade:
    """The selector for a command or an adapter that is given one model or several.

    One size holds for every stage. Without any, a stage that must agree draws 2 and another 1.
    """
    count = len(selectors)
    if len(sizes) not in (0, 1, count):
        raise ConfigError(f"Give one n, or one for each model: {count}, not {len(sizes)}.")
    if count == 1 and agreement is None:
        return selectors[0]
    cascade = Cascade([*map(copy.copy, selectors)], 1.0 if agreement is None else agreement)
    for at, stage in enumerate(cascade.stages):
        stage.n = sizes[at % len(sizes)] if sizes else 1 + (at < len(cascade.agreement))
        check_count("n", stage.n)
    return cascade


def _shares(agreement: float | Sequence[float], stages: int) -> list[float]:
    """A single stage has no other to hand over to, so its number is that for declining."""
    shares = [*agreement] if isinstance(agreement, Sequence) else [agreement] * max(1, stages - 1)
    if not all(isinstance(share, Real) and 0 <= float(share) <= 1 for share in shares):
        raise ConfigError(f"agreement is a share from 0 to 1, not {agreement!r:.80}.")
    if len(shares) not in (stages - 1, stages):
        raise ConfigError(
            f"agreement has {len(shares)} numbers for {stages} stages. Give one for each stage but "
            "the last, or one for each if the last may decline."
        )
    return shares


def _reusable(seen: Any) -> Any:
    return seen if isinstance(seen, Sequence | None) else list(seen)
