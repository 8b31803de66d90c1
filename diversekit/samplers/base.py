"""The base class of every sampler."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from typing import Any, Never, TypedDict, Unpack

from .._types.candidate import Candidate, Failure, Reply
from .._types.messages import Prompt, as_messages
from .._types.samples import Samples
from .._util.describe import describe
from .._util.sync import run_sync
from ..answers.format import AnswerFormat, AnswerFormatLike, as_format
from ..errors import ConfigError, DiversekitError
from ..llm.transport import checked_params
from .drawing import Drawing
from .request import DrawRequest
from .stream import SampleStream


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

    def __init__(self, *, expect: AnswerFormatLike | None = None) -> None:
        self.expect = None if expect is None else as_format(expect)

    @abstractmethod
    def draw(self, request: DrawRequest) -> AsyncGenerator[Candidate | str, None]:
        """Yield up to `request.wanted` candidates, or their texts. The caller tops up."""

    def check(self, params: Mapping[str, Any]) -> None:  # noqa: B027
        """Raise `ConfigError` for parameters that this sampler cannot work with."""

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

    def stream(
        self, prompt: Prompt, n: int | None = None, **options: Unpack[DrawOptions]
    ) -> SampleStream:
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
        **unknown: Never,
    ) -> Drawing:
        """Begin a set that the caller fills in waves, as early stopping does."""
        if unknown:
            raise ConfigError(
                f"Unknown option. If it is for the model, pass params={unknown!r:.80}."
            )
        params = checked_params(params or {})
        self.check(params)
        messages = as_messages(prompt)
        return Drawing(self.attempt, messages, seen=seen, seed=seed, top_up=top_up, params=params)

    async def candidates(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        """`draw`, with the answers read. A wrapper calls this on the sampler that it wraps."""
        async with aclosing(self.draw(request)) as drawn:
            async for item in drawn:
                candidate = Candidate(text=item) if isinstance(item, str) else item
                if self.expect and "answer" not in candidate.model_fields_set:
                    answer = await self.read_answer(candidate, request)
                    if answer is None and self.expect.json_schema and not candidate.tool_calls:
                        message = "The reply did not follow the schema."
                        request.fail(
                            Failure(cause="unreadable", message=message, text=candidate.text)
                        )
                        continue
                    candidate = candidate.model_copy(update={"answer": answer})
                yield candidate

    async def attempt(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        """`candidates`, reporting an error instead of raising it, so that other draws go on."""
        try:
            async with aclosing(self.candidates(request)) as drawn:
                async for candidate in drawn:
                    yield candidate
        except DiversekitError as error:
            request.fail(error)

    async def read_answer(self, reply: Reply, request: DrawRequest) -> Any:
        """The answer that `expect` reads, or `None`."""
        return await self.expect.read_or_abstain(reply, request.question) if self.expect else None

    def describe(self) -> dict[str, Any]:
        """This sampler's configuration as plain JSON, without any key."""
        description: dict[str, Any] = describe(self)
        return description
