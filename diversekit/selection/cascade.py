"""Asks a cheap selector first, and goes on to a dearer one only where it is unsure."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from numbers import Real
from typing import Any, Unpack

from .._types.messages import Prompt
from .._types.samples import Samples
from .._types.usage import Usage, track_usage
from .._util.describe import parts_of
from .._util.tracing import logger, traced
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
        votes = sum(group.votes for group in progress.tally[:1] if group.answer is not None)
        return votes >= self._quorum(self.n - progress.remaining)

    def reason_for(self, progress: Progress) -> str:
        return AGREED if self.is_met(progress) else UNSURE

    def _adjusted(self, needed: int, progress: Progress) -> int:
        most = max((group.votes for group in progress.tally if group.answer is not None), default=0)
        lacking = self._quorum(self.n) - most
        if lacking > progress.remaining:
            return 0
        # So many replies that differ would end the stage. The first has nothing to differ from.
        fatal = progress.remaining - lacking + 1 + (not progress.drawn)
        return min(max(needed, lacking) if self.exact else needed, fatal)

    def _quorum(self, asked: int) -> int:
        return max(1, math.ceil(round(self.share * asked, 9)))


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
        with traced("invoke_workflow", type(self).__name__) as trace:
            for at in range(len(self.stages)):
                with keeping(lambda: sum((each.samples for each in tried), Samples())):
                    tried.append(replace(await self._ask(at, prompt, n, options), stage=at))
                if tried[-1].stop_reason == AGREED:
                    break
            return shown(trace, self._outcome(tried))

    async def _ask(self, at: int, prompt: Prompt, n: int | None, options: DrawOptions) -> Decision:
        stage = copy.copy(self.stages[at])
        n = stage.n or (stage.sampler.default_n if n is None else n)
        rule = None
        if at < len(self.agreement):
            n = 5 if n is None else n
            stage.stop = rule = Agreement(self.agreement[at], n, stage.stop)
        namespace = self._namespaces[at] if current_scope.get().cache else ""
        with call_scope(namespace=namespace), track_usage() as meter:
            try:
                decision = await stage.select(prompt, n, **options)
            except DiversekitError as error:
                if (failure := failure_behind(error)).scope == "job":
                    raise
                logger.warning("Stage %d of a cascade failed. %s", at, failure.message)
                samples = getattr(error, "samples", None) or Samples()
                return replace(undecided(samples, failure), usage=meter.usage)
        if rule and decision.stop_reason == AGREED:  # A judge may then have overruled the votes.
            left = rule.n - len(decision.samples) - len(decision.samples.failures)
            progress = Progress(decision.tally, decision.scores, len(decision.samples), left)
            return replace(decision, stop_reason=rule.reason_for(progress))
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
            with keeping(lambda: sum((each.samples for each in tried), Samples())):
                raise last.samples.failures[-1].error or AssertionError
        # An unsure answer is better than none.
        chosen = next((each for each in decided[::-1] if each.answer is not None), decided[-1])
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
