"""What the adapters share: a selector over a framework's own model, and its summary."""

import asyncio
import copy
import uuid
from abc import abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Generic, TypedDict, TypeVar

from pydantic_core import to_jsonable_python

from .._types.candidate import Candidate, Failure
from .._types.messages import Message
from .._types.samples import Samples
from .._types.usage import Usage, record_usage
from .._util.concurrency import merge
from ..answers._parsing.refusals import is_refusal
from ..answers.format import AnswerFormatLike
from ..errors import ConfigError, FatalError, check_count
from ..llm import DrawKey
from ..samplers import DrawRequest, ParallelSampler, Sampler
from ..samplers.repeats import Memory
from ..samplers.styles.plain import another_step
from ..selection import BestOfN, Cascade, Decision
from ..selection.cascade import staged, stages_of
from ..selection.decision import answered
from ..selection.replies import as_candidate
from ..selection.scorers.base import ScorerLike
from ..selection.stopping import StopRuleLike
from ..selection.voters import VoterLike

T = TypeVar("T")

MAX_N = 128
"""The most candidates for one step, each of which is a request of its own."""
_DEFAULT_N = 5
KEY = "diversekit"
"""Where each host's metadata holds the summary."""


class VoteOptions(TypedDict, total=False):
    """How a wrapped model picks among its replies. Without any, it takes a majority vote."""

    expect: AnswerFormatLike | None
    """Reads final answers. Its instruction is not added to the prompt."""
    scorer: ScorerLike | None
    voter: VoterLike | None
    stop: StopRuleLike | None
    min_wave: int
    spare: int | None
    agreement: float | Sequence[float] | None
    """As for `Cascade`. Declining raises `DeclinedError`."""
    different: bool
    """Asks for different steps, one after another, for the `scorer` to choose among."""
    selector: BestOfN | Cascade
    """Sets `n` and all of the above, as `tune` chose them. The wrapped models replace its own."""


class Vote:
    """A wrapped model's settings, checked when it is wrapped and not at its first step."""

    def __init__(self, n: int | Sequence[int] | None, options: VoteOptions, models: int) -> None:
        if not models:
            raise ConfigError("The list of models is empty.")
        tuned = options.get("selector")
        if tuned is not None:
            n = _sizes_of(tuned, models, alone=n is None and len(options) == 1)
        self.sizes = [] if n is None else list(n) if isinstance(n, Sequence) else [n]
        for size in self.sizes:
            check_count("n", size, most=MAX_N)
        if unknown := options.keys() - VoteOptions.__annotations__.keys():
            known = ", ".join(VoteOptions.__annotations__)
            raise ConfigError(f"{min(unknown)!r} is not an option of a vote. They are: n, {known}.")
        # Nothing tells whether two functions choose alike, so only plain votes share a cache.
        sized = n or (_DEFAULT_N if models == 1 else "stages")
        self.identity = f"vote of {sized} {uuid.uuid4() if options else ''}"
        parts: dict[str, Any] = dict(options)
        self.agreement = parts.pop("agreement", getattr(tuned, "agreement", None))
        self.different: bool = parts.pop("different", False)
        if self.different and parts.get("scorer") is None:
            raise ConfigError("different=True needs a scorer, since no step gets a second vote.")
        sampler = ParallelSampler("any/model", expect=parts.pop("expect", None))
        sampler.independent = not self.different
        self.stages = stages_of(tuned) if tuned else [BestOfN(sampler, **parts)] * models
        """Each step copies its own, and puts itself in the place of the sampler."""
        staged(self.stages, self.sizes, self.agreement)
        for stage in self.stages:
            _check_wrappable(stage)
        self.reads_prompt = any(stage.sampler.expect or stage.scorer for stage in self.stages)

    async def decide(self, steps: Sequence["HostStep[T]"]) -> tuple[T, list[T], dict[str, Any]]:
        """The winning reply of a step on each model, all replies, and the summary of the vote."""
        stages = [*map(copy.copy, self.stages)]
        for stage, step in zip(stages, steps, strict=True):
            step.expect, stage.sampler = stage.sampler.expect, step
        # Converting a long conversation takes time, and a plain vote reads only its question.
        first = steps[0]
        plain = not self.reads_prompt and all(stage.voter.ranks_by for stage in stages)
        prompt = [{"role": "user", "content": first.question()}] if plain else first.prompt()
        seed = next((step.seed for step in steps if step.seed is not None), None)
        selector = staged(stages, self.sizes, self.agreement)
        try:
            decision = await selector.select(prompt, [*self.sizes, _DEFAULT_N][0], seed=seed)
        except FatalError:
            if steps[-1].error is None or steps[-1].replies:
                raise
        # The host's retries and fallbacks know only its own errors. They also serve an agent
        # better than the unsure reply of an earlier stage would.
        if steps[-1].error and not steps[-1].replies:
            raise steps[-1].error
        winner = steps[answered(decision).stage or 0].replies[decision.best.slot]
        return winner, [r for step in steps for r in step.replies.values()], summarize(decision)


def _check_wrappable(stage: BestOfN) -> None:
    if (scorer := stage.scorer) and scorer.params:
        raise ConfigError(
            f"{type(scorer).__name__} needs {', '.join(scorer.params)}, which a wrapped model "
            "does not give. Use another scorer, or register_litellm."
        )
    if stage.finish:
        raise ConfigError(
            "A wrapped model returns one of its own replies, so it cannot fuse them. Leave out "
            "finish, or use register_litellm."
        )


def _sizes_of(selector: BestOfN | Cascade, models: int, alone: bool) -> list[int]:
    if not isinstance(selector, BestOfN | Cascade):
        raise ConfigError(f"selector must be like load_selector(path), not {selector!r:.80}.")
    if not alone:
        raise ConfigError("The selector says how to vote. Leave out n and the other options.")
    if len(stages := stages_of(selector)) != models:
        raise ConfigError(
            f"Wrap a model for each stage of the selector: {len(stages)}, not {models}."
        )
    return [stage.n or _DEFAULT_N for stage in stages]


class HostStep(Sampler, Generic[T]):
    """One step of an agent on one model. An adapter says how to get a reply and read it."""

    def __init__(self, vote: Vote, seed: int | None) -> None:
        super().__init__()
        self.replies: dict[int, T] = {}
        """Every reply that was paid for, by slot."""
        self._vote = vote
        self._waiting = 0
        self.seed = seed
        self.error: Exception | None = None
        self.independent = not vote.different

    @abstractmethod
    async def ask(self, seed: int | None, note: str | None) -> T:
        """One reply from the host's model.

        `seed` replaces the user's, if they set one. `note` is a user's turn to add at the end.
        """

    @abstractmethod
    def usage(self, reply: T) -> Usage:
        """What a reply cost."""

    @abstractmethod
    def prompt(self) -> list[Message]:
        """The conversation in OpenAI's format, for the vote alone."""

    @abstractmethod
    def question(self) -> str:
        """The text of the last user message."""

    async def draws_apart(self) -> bool:
        return self.independent

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Candidate | Failure, None]:
        count = request.wanted or 1
        first = request.take_slots(count)
        draws = [self._draw_one(request, first.at(first.slot + i)) for i in range(count)]
        for drawn in draws if self._vote.different else [merge(draws)]:
            async with aclosing(drawn):
                async for outcome in drawn:
                    yield outcome
            if not self.replies:
                break
        if not (self.replies or self._waiting):  # The host has made its own retries already.
            raise FatalError(f"The model raised {type(self.error).__name__}.")

    async def _draw_one(
        self, request: DrawRequest, key: DrawKey
    ) -> AsyncGenerator[Candidate | Failure, None]:
        read = self._vote.reads_prompt
        salt = request.messages if read else [{"role": "user", "content": "Unread."}]
        memory = request.memo(Memory)
        note = another_step(memory.recent) if memory.texts else None
        self._waiting += 1
        try:
            own = await self.ask(None if self.seed is None else key.request_seed(salt), note)
        except asyncio.CancelledError:
            record_usage(Usage(calls=1, unmetered_calls=1, cost=None))
            raise
        except Exception as error:
            self.error = error
            record_usage(Usage(calls=1, unmetered_calls=1))
            # Its text stays out of the metadata, because a provider may echo a key in it.
            cause = type(error).__name__
            yield Failure(cause=cause, message=f"The model raised {cause}.")
            return
        finally:
            self._waiting -= 1
        self.replies[key.slot] = own
        record_usage(self.usage(own))
        candidate = as_candidate(own, key.slot)
        if not candidate.complete or is_refusal(candidate, request.question):
            # It is neither read nor replaced. If all are so, the host gets one, as it would have.
            candidate = candidate.model_copy(update={"answer": None})
        elif self._vote.different:
            memory.admit(candidate)  # A repeat is not replaced, so a step costs at most n calls.
        yield candidate


def summarize(outcome: Decision | Samples) -> dict[str, Any]:
    """What was drawn and spent, and how the vote went."""
    samples = outcome.samples if isinstance(outcome, Decision) else outcome
    summary: dict[str, Any] = {
        "drawn": len(samples),
        "failures": [failure.message for failure in samples.failures],
        "usage": outcome.usage,
    }
    if isinstance(outcome, Decision):
        summary |= {
            "tally": [{"answer": group.answer, "votes": group.votes} for group in outcome.tally],
            "stop_reason": outcome.stop_reason,
        }
        if outcome.stage is not None:
            summary["stage"] = outcome.stage
        if outcome.tied:
            summary["tied"] = True
        if outcome.finish_failure:
            summary["failures"].append(outcome.finish_failure.message)
        if outcome.reason:
            summary["reason"] = outcome.reason
        if why := outcome.tally.why():
            summary["why"] = why
        if outcome.score_failures or any(score is not None for score in outcome.scores):
            summary["scores"] = outcome.scores
    plain: dict[str, Any] = to_jsonable_python(summary, fallback=str)
    return plain


def refuse_side_effects(params: Mapping[str, Any]) -> None:
    """Refuse MCP servers that the provider calls itself, and conversations that it stores."""
    kinds = [tool.get("type") for tool in params.get("tools") or () if isinstance(tool, Mapping)]
    if params.get("mcp_servers") or any(str(kind).startswith("mcp") for kind in kinds):
        raise ConfigError(
            "The provider would run this MCP server's tools for every candidate, not only for "
            "the winner. Connect the server to the agent instead."
        )
    if params.get("conversation") or params.get("openai_conversation_id"):
        raise ConfigError(
            "The provider would add every candidate to this stored conversation, not only the "
            "winner. Send the history with each request instead."
        )
