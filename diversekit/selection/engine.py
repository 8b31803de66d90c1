"""The selection engine: draw a wave, count it, and ask the stop rule for the next."""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import Any, Protocol, TypedDict, Unpack, runtime_checkable

from .._types.candidate import Candidate
from .._types.messages import Prompt, as_messages, question_of
from .._types.samples import Samples
from .._types.usage import track_usage
from .._util.sync import run_sync
from .._util.tracing import traced
from ..answers import ToolCallAnswer
from ..answers.format import AnswerFormat, AnswerFormatLike, as_format
from ..errors import ConfigError, check_count
from ..samplers.base import DrawOptions, Sampler
from ..samplers.drawing import MAX_N, Drawing
from .count import Count
from .decision import Decision, keeping
from .fuse import Fuse
from .many import SelectsMany
from .race import Race
from .replies import as_candidate
from .scorers.base import ScorerLike, as_scorer
from .spans import shown
from .stopping import Contest, Decided, StopRuleLike, as_stop_rule
from .voters import VoterLike, as_voter

_DECIDED = Decided()


@runtime_checkable
class Selector(Protocol):
    """Draws candidates and picks one. Experiments and the LiteLLM provider take any selector."""

    @property
    def sampler(self) -> Sampler:
        """What it draws from first. Its format reads the answers."""

    async def select(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> Decision:
        """Draw at most `n` candidates and pick one."""


class BestOfN(SelectsMany):
    """Draws candidates, scores them, and picks one.

    Args:
        sampler: Draws the candidates. Its `expect` says what counts as the same answer. Without
            one, whole texts are compared. Tool calls are compared as calls either way.
        scorer: Rates each candidate: a `Scorer`, or a function of one candidate.
        voter: Ranks the answers. By default the top score wins, or without a scorer the majority.
        stop: Ends the drawing early. `None` draws all `n` at once.
        min_wave: The fewest candidates to draw at a time. More means fewer round trips, and more
            samples.
        spare: Races the draws: keeps this many more in flight than could end the vote, counts the
            first to arrive, and cancels the rest. Each draw is then a request of its own.
        n: The most candidates to draw where a call gives no `n`.
        finish: Writes the final response from the candidates.
    """

    def __init__(
        self,
        sampler: Sampler,
        scorer: ScorerLike | None = None,
        voter: VoterLike | None = None,
        stop: StopRuleLike | None = _DECIDED,
        *,
        min_wave: int = 1,
        spare: int | None = None,
        n: int | None = None,
        finish: Fuse | None = None,
    ) -> None:
        check_count("min_wave", min_wave)
        if not isinstance(finish, Fuse | None):
            raise ConfigError(f"finish must be like Fuse(llm), not {finish!r:.80}.")
        if n is not None:
            check_count("n", n, most=MAX_N)
        name = type(sampler).__name__
        if not isinstance(sampler, Sampler):
            raise ConfigError(f"A selector takes a sampler, like ParallelSampler(llm), not {name}.")
        self.sampler = sampler
        self.scorer = as_scorer(scorer)
        self.voter = as_voter(voter, scored=scorer is not None)
        self.stop = stop
        self.min_wave = min_wave
        self.spare = spare
        self.n = n
        self.finish = finish
        if spare is not None:
            check_count("spare", spare, least=0)
            if not sampler.independent:
                raise ConfigError(
                    f"spare needs independent draws, and {name}'s are not. Use ParallelSampler."
                )
        if self.voter.needs_frequencies and not sampler.keeps_frequencies:
            raise ConfigError(
                f"{name} drops the repeats that {type(self.voter).__name__} counts. Vote over "
                "ParallelSampler, or pick by score with BestOfN(sampler, scorer)."
            )
        if stop is not None:
            as_stop_rule(stop).check(sampler, self.scorer, self.voter)

    async def select(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> Decision:
        """Draw at most `n` candidates and pick one. `n` and the options are as for `sample`.

        If a budget or a server gives out, the decision is made on what was drawn until then.
        """
        n = (self.n or self.sampler.default_n) if n is None else n
        if n is not None:
            check_count("n", n, most=MAX_N)
        options["params"] = self._with_scorer_params(options.get("params") or {})
        repeats = self.voter.needs_frequencies is not False and self.sampler.keeps_frequencies
        keep = ("refused", "repeat") if repeats else ("refused",)
        drawing = self.sampler.start(prompt, keep=keep, **options)
        count = Count(prompt, self.sampler.expect, self.scorer, self.voter, options.get("seed"))
        with traced("invoke_workflow", type(self).__name__) as trace, track_usage() as meter:
            await count.prepare()
            with keeping(drawing.so_far):
                async with await self._race(prompt, drawing, n):
                    reason = await self._draw(drawing, count, n)
            samples = drawing.result()
            with keeping(drawing.so_far):
                decision = await count.decide(samples, reason)
                if self.finish:
                    decision = await self.finish.finish(
                        prompt, decision, self.sampler.expect, options
                    )
            return shown(trace, replace(decision, usage=meter.usage))

    async def _race(
        self, prompt: Prompt, drawing: Drawing, n: int | None
    ) -> AbstractAsyncContextManager[object]:
        """What starts draws before their wave, if anything can."""
        if n is None or self.stop is None:
            return nullcontext()
        rule = as_stop_rule(self.stop)
        can_tell = rule.fewest and self.voter.ranks_by == "votes" and drawing.ledger.top_up
        if self.spare is None and not (can_tell and await self.sampler.draws_apart()):
            return nullcontext()
        ahead = Count(prompt, self.sampler.expect)

        async def foresee(arrivals: Sequence[Candidate]) -> int:
            await ahead.add(arrivals)
            used = len(ahead.candidates) + len(drawing.failures)
            progress = ahead.progress(n - used)
            if len(progress.contests) > 1:  # Another round's winner may have less far to go.
                return 0
            top, second = progress.top_two  # A reply that is still to come may settle a tie.
            more = rule.needed(replace(progress, contests=[Contest(top, second, top - second)]))
            return more and used + more

        return Race(drawing, n, self.spare, foresee if can_tell else None)

    async def _draw(self, drawing: Drawing, count: Count, n: int | None) -> str:
        """Draw wave after wave, and return the reason for stopping."""
        rule = None if self.stop is None else as_stop_rule(self.stop)
        if n is None or rule is None:
            await count.add(await drawing.fill(n))
            return "interrupted" if drawing.stopped else "ceiling"
        # A list is one reply. Asking for it in parts would cost more, and change what it holds.
        least = n if rule.exact and self.sampler.default_n is None else self.min_wave
        remaining, waves = n, 0
        needed = await rule.next_wave(count.progress(remaining)) or 1
        while needed and remaining:
            if drawing.long_waits.seen:  # A batch can take a day, so three rounds are enough.
                needed = max(needed, math.ceil(remaining / 2) if waves == 1 else remaining)
            wave, waves = min(max(needed, least), remaining), waves + 1
            remaining -= wave
            await count.add(await drawing.fill(wave))
            if drawing.stopped:
                return "interrupted"
            needed = await rule.next_wave(count.progress(remaining))
            if needed and count.scorer_is_down:
                return "interrupted"
        return "ceiling" if needed else rule.reason_for(count.progress(remaining))

    def _with_scorer_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        wanted = self.scorer.params if self.scorer else {}
        for name, value in wanted.items():
            if params.get(name, value) != value:
                raise ConfigError(f"{type(self.scorer).__name__} needs {name}={value!r}.")
        return {**params, **wanted}


class SelfConsistency(BestOfN):
    """A majority vote on the sampler's answers. The arguments are as for `BestOfN`."""

    def __init__(
        self,
        sampler: Sampler,
        stop: StopRuleLike | None = _DECIDED,
        *,
        min_wave: int = 1,
        spare: int | None = None,
        n: int | None = None,
    ) -> None:
        super().__init__(sampler, stop=stop, min_wave=min_wave, spare=spare, n=n)


class ChooseOptions(TypedDict, total=False):
    """The options of `choose` and `choose_sync`."""

    expect: AnswerFormatLike | None
    scorer: ScorerLike | None
    voter: VoterLike | None
    seed: int | None


async def choose(
    prompt: Prompt,
    replies: Iterable[Any],
    *,
    expect: AnswerFormatLike | None = None,
    scorer: ScorerLike | None = None,
    voter: VoterLike | None = None,
    seed: int | None = None,
) -> Decision:
    """Pick one of the replies that you have already, as `BestOfN` would.

    Args:
        prompt: What the replies answer.
        replies: Texts, candidates or `Samples`, or the messages, choices or responses of OpenAI,
            Anthropic, LiteLLM, LangChain or Pydantic AI.
        expect: Reads the answers. Without it, candidates keep those that they have.
        scorer: Rates each reply.
        voter: By default the top score wins, or without a scorer the majority.
        seed: For a scorer or a voter that calls a model.
    """
    question = question_of(as_messages(prompt))
    scorer, voter = as_scorer(scorer), as_voter(voter, scored=scorer is not None)
    if isinstance(replies, str | Mapping):
        raise ConfigError("replies must be a list of replies, not a single one.")
    candidates = [as_candidate(reply, slot) for slot, reply in enumerate(replies)]
    if not candidates:
        raise ConfigError("There are no replies to choose among.")
    if expect is not None:
        expect = as_format(expect)
        candidates = [await with_answer(candidate, expect, question) for candidate in candidates]
    elif any(c.tool_calls and isinstance(c.answer, list) for c in candidates):
        expect = ToolCallAnswer()
    elif any(candidate.answer is not None for candidate in candidates):
        expect = _AlreadyRead()
    samples = replace(replies if isinstance(replies, Samples) else Samples(), candidates=candidates)
    count = Count(prompt, expect, scorer, voter, seed)
    with traced("invoke_workflow", "choose") as trace, track_usage() as meter:
        await count.prepare()
        with keeping(lambda: samples):
            await count.add(candidates)
            decision = await count.decide(samples, "ceiling")
        return shown(trace, replace(decision, usage=meter.usage))


def choose_sync(
    prompt: Prompt, replies: Iterable[Any], **options: Unpack[ChooseOptions]
) -> Decision:
    """`choose` for scripts and notebooks."""
    return run_sync(choose(prompt, replies, **options))


async def with_answer(candidate: Candidate, expect: AnswerFormat, question: str) -> Candidate:
    """The candidate, with its answer as `expect` reads it."""
    answer = await expect.read_or_abstain(candidate, question) if candidate.complete else None
    return candidate.model_copy(update={"answer": answer})


class _AlreadyRead(AnswerFormat):
    """Compares the answers that candidates came with, by equality."""

    def extract(self, reply: str, question: str = "") -> None:
        return None
