"""What `select_many` does for each prompt.

A decision's row keeps the replies that were bought for it, a judge's too. To go on with a larger
`n`, the selector runs again and gets those for nothing, so it decides as a fresh run would.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any, Unpack, cast

from .._types.candidate import Candidate, Failure
from .._types.messages import Prompt
from .._types.rows import Stored, restored, stored
from .._types.samples import Samples, failed_calls, restored_set, stored_progress, stored_set
from .._types.usage import Usage, track_usage
from .._util.describe import describe
from .._util.export import plain
from .._util.jobs import ends_all_jobs
from .._util.sync import run_sync
from ..answers import Tally
from ..answers.tally import Group
from ..llm.cache import CachedReply, ReplyCache
from ..llm.dispatch import call_scope
from ..many import ManyOptions, Results
from ..many.prompts import Prompts
from ..many.run import run_many
from ..many.task import Attempt, Item, with_objects
from ..samplers.base import DrawOptions, Sampler
from ..samplers.many import DrawTask, split_options
from .decision import FAILED, Decision, failure_behind, undecided


class SelectsMany(ABC):
    """Gives a selector all that follows from its `select`."""

    sampler: Sampler

    @abstractmethod
    async def select(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> Decision: ...

    def select_sync(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> Decision:
        """`select` for scripts and notebooks."""
        return run_sync(self.select(prompt, n, **options))

    def describe(self) -> dict[str, Any]:
        """This selector's configuration as plain JSON, without any key."""
        description: dict[str, Any] = describe(self)
        return description

    async def select_many(
        self, prompts: Prompts, n: int | None = None, **options: Unpack[ManyOptions]
    ) -> Results[Decision]:
        """Make a decision for each prompt. The arguments are as for `Sampler.sample_many`."""
        drawing, running = split_options(options)
        has_file, sampler = running.get("out") is not None, self.sampler
        task = SelectTask(sampler.start, sampler.expect, n, drawing, self.select, has_file)
        return await run_many(task, self, prompts, **running)

    def select_many_sync(
        self, prompts: Prompts, n: int | None = None, **options: Unpack[ManyOptions]
    ) -> Results[Decision]:
        """`select_many` for scripts and notebooks."""
        return run_sync(self.select_many(prompts, n, **options))


@dataclass
class SelectTask(DrawTask):
    select: Callable[..., Awaitable[Decision]]
    keeps_replies: bool

    kind = "decisions"
    rows_add_up = False

    def is_done(self, earlier: list[Stored]) -> bool:
        if not earlier or "settled_for" not in earlier[-1]:
            return False
        then: int | None = earlier[-1]["settled_for"]
        return then == self.n or (self.n is not None and then is not None and then > self.n)

    async def run(
        self, item: Item, keep: Callable[[Stored], None] | None = None
    ) -> Attempt[Decision]:
        before, replies = self.restored(item.earlier), _Replies(item.earlier)
        recording = call_scope(cache=cast(ReplyCache, replies))
        with recording if self.keeps_replies else nullcontext(), track_usage() as meter:
            try:
                options = self.options_for(item, Samples())
                decision = await self.select(item.messages, self.n, **options)
                errors = [*failed_calls(decision.samples), *decision.score_failures.values()]
                errors += filter(None, [decision.finish_failure])
                failure = next(filter(ends_all_jobs, errors), None)
            except asyncio.CancelledError:
                if keep and self.keeps_replies and meter.usage.calls:
                    spent = meter.usage.model_copy(update={"cache_hits": 0})
                    drawn = replace(before.samples, usage=before.samples.usage + spent)
                    so_far = replace(before, samples=drawn, usage=before.usage + spent)
                    keep(*self.stored(Attempt(so_far, notes={"replies": replies.all})))
                raise
            except Exception as error:
                failure, samples = failure_behind(error), getattr(error, "samples", None)
                decision, errors = undecided(samples or Samples(), failure), [failure]
        hits = meter.usage.cache_hits - replies.replayed
        usage = before.usage + meter.usage.model_copy(update={"cache_hits": hits})
        if decision.stop_reason == FAILED and before.stop_reason != FAILED:
            decision = before
        elif replies.replayed:
            drawing = decision.samples.usage.model_copy(update={"cache_hits": 0})
            samples = replace(decision.samples, usage=before.samples.usage + drawing)
            decision = replace(decision, samples=samples)
        # Replies that gave no candidate would give none again.
        notes: Stored = {"replies": replies.all} if decision.samples else {}
        # A judge that replied without a grade has abstained, and would do so again.
        if not failure and all(type(each.error) is ValueError for each in errors):
            notes["settled_for"] = self.n
        return Attempt(replace(decision, usage=usage), failure, notes)

    def not_run(self, item: Item, failure: Failure) -> Attempt[Decision]:
        before = self.restored(item.earlier)
        if before.stop_reason == FAILED:
            before = replace(undecided(before.samples, failure), usage=before.usage)
        last = item.earlier[-1] if item.earlier else {}
        return Attempt(
            before, failure, {k: last[k] for k in ("replies", "settled_for") if k in last}
        )

    def stored(self, attempt: Attempt[Decision]) -> list[Stored]:
        data = _stored_decision(attempt.outcome)
        for candidate, vote in self.responses(attempt.outcome):
            data |= stored(candidate) | vote
        return [data | attempt.notes]

    def restored(self, records: list[Stored]) -> Decision:
        data = records[-1] if records else {}
        evidence = data.get("decision", {"stop_reason": FAILED})
        as_stored = restored_set(data.get("samples", ()))
        samples = with_objects(as_stored, self.expect)
        usage = Usage(**data["progress"]["usage"]) if data else Usage()
        if evidence["stop_reason"] == FAILED:
            return replace(undecided(samples), usage=usage, stage=evidence.get("stage"))

        def typed(answer: Any) -> Any:
            pairs = zip(as_stored, samples, strict=True)
            return next((new.answer for old, new in pairs if old.answer == answer), answer)

        own = with_objects(Samples([restored(data)]), self.expect)[0]
        return Decision(
            answer=own.answer
            if data.get("answer", ...) == evidence["answer"]
            else typed(evidence["answer"]),
            best=own if evidence["best"] is None else samples[evidence["best"]],
            tally=_restored_tally(evidence["tally"], typed),
            scores=evidence["scores"],
            stop_reason=evidence["stop_reason"],
            samples=samples,
            usage=usage,
            score_failures={int(at): Failure(**f) for at, f in evidence["score_failures"].items()},
            reasons={int(at): reason for at, reason in evidence["reasons"].items()},
            finish_failure=evidence["finish_failure"] and Failure(**evidence["finish_failure"]),
            stage=evidence.get("stage"),
            others=[self.restored([other]) for other in evidence.get("others", ())],
        )

    def responses(self, outcome: Decision) -> list[tuple[Candidate, Stored]]:
        if outcome.stop_reason == FAILED:
            return []
        best = outcome.best
        if outcome.answer is None and best.answer is not None:  # The vote did not count it.
            best = best.model_copy(update={"answer": None})
        vote: Stored = {"agreement": outcome.agreement, "drawn": len(outcome.samples)}
        if outcome.reason:
            vote["reason"] = outcome.reason
        if outcome.stage is not None:
            vote |= {"stage": outcome.stage, "stop_reason": outcome.stop_reason}
        return [(best, {"vote": vote})]

    def account(self, outcome: Decision) -> tuple[Usage, list[Failure]]:
        return outcome.usage, outcome.samples.failures


def _stored_decision(decision: Decision) -> Stored:
    evidence = {
        "answer": decision.answer,
        "best": next((i for i, c in enumerate(decision.samples) if c is decision.best), None),
        "tally": _stored_tally(decision.tally),
        "scores": decision.scores,
        "stop_reason": decision.stop_reason,
        "score_failures": decision.score_failures,
        "reasons": decision.reasons,
        "finish_failure": decision.finish_failure,
    }
    if decision.stage is not None:
        evidence |= {"stage": decision.stage, "others": [*map(_stored_decision, decision.others)]}
    data = {"decision": plain(evidence, keep_nan=True), "samples": stored_set(decision.samples)}
    return data | stored_progress(decision.usage, decision.samples.cursor)


def _stored_tally(tally: Tally) -> Stored:
    groups = [[group.answer, group.members, group.weight] for group in tally]
    rounds = [*map(_stored_tally, tally.rounds)]
    return {"groups": groups, "rounds": rounds, "by_likeness": tally.by_likeness}


def _restored_tally(data: Stored, typed: Callable[[Any], Any]) -> Tally:
    groups = (Group(typed(answer), members, weight) for answer, members, weight in data["groups"])
    rounds = (_restored_tally(each, lambda answer: answer) for each in data["rounds"])
    return Tally.in_order(groups, rounds, data["by_likeness"])


class _Replies:
    """A `ReplyCache` for one decision, which gives back only what earlier calls bought."""

    def __init__(self, earlier: list[Stored]) -> None:
        self._earlier: Stored = earlier[-1].get("replies", {}) if earlier else {}
        self.all = dict(self._earlier)
        self.replayed = 0

    async def get(self, request: str, slots: range) -> dict[int, CachedReply]:
        entries = ((slot, self._earlier.get(f"{request[:16]} {slot}")) for slot in slots)
        found = {slot: CachedReply(reply=entry, usage=Usage()) for slot, entry in entries if entry}
        self.replayed += len(found)
        return found

    def put(self, request: str, entries: Mapping[int, CachedReply]) -> None:
        for slot, entry in entries.items():
            self.all[f"{request[:16]} {slot}"] = entry.reply.model_dump(exclude_defaults=True)
