"""The base class of every sampler."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Collection, Iterable, Mapping
from contextlib import aclosing
from functools import partial
from typing import Any, Never, Self, TypeAlias, TypedDict, Unpack

from .._types.candidate import Candidate, Failure, Reply, as_candidates
from .._types.messages import Prompt, as_messages
from .._types.samples import Cursor, Samples
from .._util.concurrency import in_batches, in_turn, pushed
from .._util.describe import describe
from .._util.digest import digest
from .._util.sync import run_sync
from ..answers.format import AnswerFormat, AnswerFormatLike, as_format
from ..errors import ConfigError, DiversekitError
from ..llm.transport import checked_params
from ..many import ManyOptions, Results
from ..many.prompts import Prompts
from ..many.run import run_many
from .drawing import Drawing, DrawRequest, Ledger, Refill
from .many import SampleTask, split_options

Outcome: TypeAlias = Candidate | Failure
"""What comes of one draw."""


class DrawOptions(TypedDict, total=False):
    """The options of `sample`, `stream` and `sample_sync`."""

    seen: Iterable[Candidate | str]
    """Responses that you have already. New ones differ from them, unless draws are independent."""
    seed: int | None
    """Makes the set repeatable, where the provider honours seeds."""
    top_up: bool
    """Whether to ask again for what is missing. True by default."""
    params: Mapping[str, Any] | None
    """Generation parameters for this call, such as `tools`, on top of the `LLM`'s."""


class Sampler(ABC):
    """Draws a set of candidates for a prompt. A subclass needs only `draw`."""

    expect: AnswerFormat | None = None
    """Reads each candidate's `answer`."""
    default_n: int | None = 5
    """How many to draw when no `n` is given; `None` lets the model decide."""
    independent: bool = False
    """Whether draws are independent and identically distributed."""
    keeps_frequencies: bool = True
    """Whether an answer may come again, as a vote needs."""
    exact_shares: bool = False
    """Whether each draw fills a place of its own, so that a spare cannot stand in for another."""

    def __init__(self, *, expect: AnswerFormatLike | None = None) -> None:
        self.expect = None if expect is None else as_format(expect)

    @abstractmethod
    def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome | str, None]:
        """Make up to `request.wanted` draws, once. The caller asks again for what is missing.

        Yield a candidate or a text for each, or the `Failure` that explains why there is none.
        """

    def check(self, params: Mapping[str, Any]) -> None:  # noqa: B027
        """Raise `ConfigError` for parameters that this sampler cannot work with."""

    async def draws_apart(self) -> bool:
        """Whether each draw is an independent request anyway, so that one may start early."""
        return False

    async def sample(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> Samples:
        """Draw `n` candidates for a question or a conversation.

        Whatever is still missing after topping up is in the result's `failures`. If there is no
        candidate at all, the cause is raised.
        """
        drawing = self.start(prompt, **options)
        await drawing.fill(self.default_n if n is None else n)
        return drawing.result()

    def sample_sync(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> Samples:
        """`sample` for scripts and notebooks."""
        return run_sync(self.sample(prompt, n, **options))

    async def sample_many(
        self, prompts: Prompts, n: int | None = None, **options: Unpack[ManyOptions]
    ) -> Results[Samples]:
        """Draw `n` candidates for each prompt. A prompt that fails does so alone.

        `prompts` are strings, chats or dicts in any iterable, a DataFrame, a Hugging Face data set
        or the name of a file. `ManyOptions` lists the options.
        """
        drawing, running = split_options(options)
        task = SampleTask(self.start, self.expect, self.default_n if n is None else n, drawing)
        return await run_many(task, self, prompts, **running)

    def sample_many_sync(
        self, prompts: Prompts, n: int | None = None, **options: Unpack[ManyOptions]
    ) -> Results[Samples]:
        """`sample_many` for scripts and notebooks."""
        return run_sync(self.sample_many(prompts, n, **options))

    def stream(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> "SampleStream":
        """`sample`, giving each candidate as soon as it is complete."""
        return SampleStream(self.start(prompt, **options), self.default_n if n is None else n)

    def start(
        self,
        prompt: Prompt,
        *,
        seen: Iterable[Candidate | str] = (),
        seed: int | None = None,
        top_up: bool = True,
        params: Mapping[str, Any] | None = None,
        keep: Collection[str] = (),
        **unknown: Never,
    ) -> Drawing:
        """Begin a set that the caller fills in waves, as a vote does. See `DrawRequest.keep`."""
        if unknown:
            raise ConfigError(
                f"Unknown option. If it is for the model, pass params={unknown!r:.80}."
            )
        if seed is not None and type(seed) is not int:
            raise ConfigError(f"seed must be a whole number, not {seed!r}.")
        params = checked_params(params or {})
        self.check(params)
        earlier, cursor = _starting_point(seen)
        ledger = Ledger(seed, dict(cursor.slots), Refill(self.repeats_by_chance), top_up)
        first = DrawRequest(as_messages(prompt), None, earlier, params, cursor.root, ledger, keep)
        return Drawing(self.attempt, first, type(self).__name__)

    async def attempt(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        """The candidates of one `draw`, with their answers read. Failures go to `request.fail`.

        A wrapper calls this on the sampler that it wraps.
        """
        try:
            async with aclosing(self._outcomes(request)) as outcomes:
                async for outcome in outcomes:
                    if isinstance(outcome, Failure):
                        request.fail(outcome)
                    else:
                        yield Candidate(text=outcome) if isinstance(outcome, str) else outcome
        except DiversekitError as error:
            request.fail(error)

    candidates = attempt  # The name under which the reference of 0.1.0 lists it.

    async def read_answer(self, reply: Reply, request: DrawRequest) -> Any:
        """The answer that `expect` reads, or `None`."""
        return await self.expect.read_or_abstain(reply, request.question) if self.expect else None

    def describe(self) -> dict[str, Any]:
        """This sampler's configuration as plain JSON, without any key."""
        description: dict[str, Any] = describe(self)
        return description

    @property
    def repeats_by_chance(self) -> bool:
        """Whether a repeat is only bad luck, so that it takes more of them to give up."""
        return self.independent

    def _outcomes(self, request: DrawRequest) -> AsyncGenerator[Outcome | str, None]:
        async def read_all(batch: list[Outcome | str]) -> list[Outcome]:
            return [await self._read(item, request) for item in batch]

        drawn, expect = self.draw(request), self.expect
        if expect is None:
            return drawn
        if expect.slow or type(expect).read is not AnswerFormat.read:
            return in_batches(drawn, read_all, most=1, keep_rest=True)
        return in_turn(drawn, partial(self._read, request=request))

    async def _read(self, item: Outcome | str, request: DrawRequest) -> Outcome:
        candidate = Candidate(text=item) if isinstance(item, str) else item
        if isinstance(candidate, Failure) or "answer" in candidate.model_fields_set:
            return candidate
        answer = await self.read_answer(candidate, request)
        exempt = candidate.tool_calls or candidate.meta.get("refused")
        if answer is None and self.expect and self.expect.json_schema and not exempt:
            message = "The reply did not follow the schema."
            return Failure(cause="unreadable", message=message, text=candidate.text)
        return candidate.model_copy(update={"answer": answer})


class Wrapper(Sampler):
    """A sampler that draws through one other sampler, and takes on its traits."""

    def __init__(self, sampler: Sampler) -> None:
        if not isinstance(sampler, Sampler):
            raise ConfigError(f"{type(self).__name__} wraps a sampler, not {sampler!r:.80}.")
        super().__init__(expect=sampler.expect)
        self.sampler = sampler
        self.default_n = sampler.default_n
        self.exact_shares |= sampler.exact_shares

    def check(self, params: Mapping[str, Any]) -> None:
        self.sampler.check(params)

    @property
    def repeats_by_chance(self) -> bool:
        return self.sampler.repeats_by_chance

    async def with_answer(self, candidate: Candidate, request: DrawRequest) -> Candidate:
        """A bare text has no answer yet, and a saved object comes back as plain JSON."""
        if not self.expect or not (candidate.answer is None or self.expect.json_schema):
            return candidate
        return candidate.model_copy(update={"answer": await self.read_answer(candidate, request)})


class SampleStream:
    """Use with `async with` and `async for`. Leaving the block closes the open requests."""

    def __init__(self, drawing: Drawing, count: int | None) -> None:
        self.drawing = drawing
        drawing.ledger.watched = True
        self._arrivals: AsyncGenerator[Candidate, None] = pushed(partial(drawing.fill, count))

    @property
    def samples(self) -> Samples:
        """What has come so far, with its usage and cursor."""
        return self.drawing.so_far()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Candidate:
        if candidate := await anext(self._arrivals, None):
            return candidate
        self.drawing.result()
        raise StopAsyncIteration

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._arrivals.aclose()


def unfinished(candidate: Candidate, error: DiversekitError, request: DrawRequest) -> Candidate:
    """Keep a reply that is paid for, though a later step on it failed, and report the error."""
    request.fail(failure := Failure.from_error(error))
    return candidate.model_copy(update={"meta": candidate.meta | {"error": failure.model_dump()}})


def _starting_point(seen: Iterable[Candidate | str]) -> tuple[list[Candidate], Cursor]:
    earlier = as_candidates(seen or ())
    if isinstance(seen, str) or not all(isinstance(item, Candidate) for item in earlier):
        raise ConfigError("seen must be Samples, or a list of strings or candidates.")
    if isinstance(seen, Samples) and seen.cursor.slots:
        return earlier, seen.cursor
    # Bare texts do not say which slots they used, so their successors draw on a path of their own.
    return earlier, Cursor(root=digest([c.text for c in earlier])[:8] if earlier else "")
