"""Runs the selection engine over a framework's own model, whose replies stay in their own type."""

import uuid
from abc import abstractmethod
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Generic, TypedDict, TypeVar

from .._types.candidate import Candidate, Failure, Reply
from .._types.messages import Message
from .._types.usage import Usage, record_usage
from .._util.concurrency import merge
from .._util.thinking import split_thinking
from ..answers.format import AnswerFormatLike
from ..errors import ConfigError, FatalError, check_count
from ..llm import DrawKey
from ..samplers import DrawRequest, ParallelSampler, Sampler
from ..selection import BestOfN
from ..selection.scorers.base import ScorerLike
from ..selection.stopping import StopRuleLike
from ..selection.voters import VoterLike
from .step_vote import for_step
from .summary import summarize

T = TypeVar("T")

MAX_N = 128
"""The most candidates for one step, each of which is a request of its own."""


class VoteOptions(TypedDict, total=False):
    """How a wrapped model picks among its replies. Without any, it takes a majority vote."""

    expect: AnswerFormatLike | None
    """Reads final answers. Its instruction is not added to the prompt."""
    scorer: ScorerLike | None
    voter: VoterLike | None
    stop: StopRuleLike | None
    min_wave: int


class Vote:
    """A wrapped model's settings, checked when it is wrapped and not at its first step."""

    def __init__(self, n: int, options: VoteOptions) -> None:
        check_count("n", n, most=MAX_N)
        if unknown := options.keys() - VoteOptions.__annotations__.keys():
            known = ", ".join(VoteOptions.__annotations__)
            raise ConfigError(f"{min(unknown)!r} is not an option of a vote. They are: n, {known}.")
        self.n = n
        # Nothing tells whether two functions choose alike, so only plain votes share a cache.
        self.identity = f"vote of {n} {uuid.uuid4() if options else ''}"
        self.options: dict[str, Any] = dict(options)
        self.expect = self.options.pop("expect", None)
        scorer = BestOfN(ParallelSampler("any/model", expect=self.expect), **self.options).scorer
        if scorer and scorer.params:
            raise ConfigError(
                f"{type(scorer).__name__} needs {', '.join(scorer.params)}, which a wrapped model "
                "does not give. Use another scorer, or register_litellm."
            )


class HostStep(Sampler, Generic[T]):
    """One step of an agent. An adapter says how to get a reply, and how to read it."""

    independent = True

    def __init__(self, vote: Vote, seed: int | None) -> None:
        super().__init__(expect=vote.expect)
        self.replies: dict[int, T] = {}
        """Every reply that was paid for, by slot."""
        self._vote = vote
        self._seed = seed
        self._error: Exception | None = None

    @abstractmethod
    async def ask(self, seed: int | None) -> T:
        """One reply from the host's model. `seed` replaces the user's, if they set one."""

    @abstractmethod
    def read(self, reply: T) -> tuple[Reply, Usage]:
        """What a reply says, and what it cost."""

    @abstractmethod
    def prompt(self) -> list[Message]:
        """The conversation in OpenAI's format, for answer formats and scorers alone."""

    async def decide(self, *, tools: bool) -> tuple[T, dict[str, Any]]:
        """The winning reply, and the summary of the vote."""
        selector = for_step(BestOfN(self, **self._vote.options), tools=tools)
        prompt = self.prompt() if self.expect or selector.scorer else "Unread."
        try:
            decision = await selector.select(prompt, self._vote.n, seed=self._seed)
        except FatalError:
            if self._error is None:
                raise
        else:
            return self.replies[decision.best.slot], summarize(decision)
        raise self._error  # The host's retries and fallbacks know only its own errors.

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        count = request.wanted or 1
        first = request.take_slots(count)
        draws = [self._draw_one(request, first.at(first.slot + i)) for i in range(count)]
        async with aclosing(merge(draws)) as candidates:
            async for candidate in candidates:
                yield candidate
        if not self.replies:  # The host has made its own retries already.
            raise FatalError(str(self._error))

    async def _draw_one(
        self, request: DrawRequest, key: DrawKey
    ) -> AsyncGenerator[Candidate, None]:
        try:
            own = await self.ask(None if key.seed is None else key.request_seed(request.messages))
        except Exception as error:
            self._error = error
            record_usage(Usage(calls=1, unmetered_calls=1))
            # Its text stays out of the metadata, because a provider may echo a key in it.
            cause = type(error).__name__
            request.fail(Failure(cause=cause, message=f"The model raised {cause}."))
            return
        self.replies[key.slot] = own
        reply, usage = self.read(own)
        record_usage(usage)
        # A reply that was cut off abstains. If all were, the host gets one, as it would have.
        said: dict[str, Any] = {} if reply.complete else {"answer": None}
        said.update(reply, text=split_thinking(reply.text)[1], slot=key.slot)
        yield Candidate(**said)
