"""An MCP server with two tools: different responses, and a voted answer."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Annotated, Any, Literal

from pydantic import Field
from pydantic_core import to_jsonable_python

from .._util.extras import require
from ..answers import AnswerFormat
from ..answers.registry import FORMATS
from ..errors import ConfigError, DiversekitError, check_count
from ..llm import LLM
from ..samplers import EnumerationSampler, ParallelSampler
from ..selection import Decision, Selector, SelfConsistency
from ..selection.cascade import staged
from .host import summarize

DEFAULT_MAX_N = 20

_Prompt = Annotated[str, Field(description="Complete in itself: the model sees nothing else.")]
_Avoid = Annotated[tuple[str, ...], Field(description="Responses that you have already.")]
_Kind = Annotated[
    Literal["text", "number", "choice", "yesno", "math", "code"],
    Field(description="The kind of answer: text is a name or short phrase, choice is a letter."),
]


def mcp_server(
    llm: LLM | Sequence[LLM],
    *,
    max_n: int = DEFAULT_MAX_N,
    agreement: float | Sequence[float] | None = None,
    spare: int | None = None,
    selector: Selector | None = None,
) -> Any:
    """An `MCPServer` with two tools. It closes `llm`.

    Args:
        llm: The model. With several, a vote is a `Cascade`, and lists come from the first.
        max_n: The most responses that a call may draw from one model.
        agreement: As for `Cascade`.
        spare: As for `BestOfN`.
        selector: Takes every vote, with its own models, `n` and format, as `tune` chose them.
    """
    check_count("max_n", max_n)
    if selector and (agreement, spare) != (None, None):
        raise ConfigError("The selector says how to vote. Leave out agreement and spare.")
    llms = list(llm) if isinstance(llm, Sequence) else [llm]

    def vote(expect: str, n: int) -> Selector:
        samplers = (ParallelSampler(each, expect=_format(expect)) for each in llms)
        return staged([SelfConsistency(each, spare=spare) for each in samplers], [n], agreement)

    vote("text", 1)  # Bad arguments are refused now, and not at the first call.
    mcp = require("mcp.server.mcpserver", extra="mcp")
    default_n, within_cap = min(5, max_n), Field(ge=1, le=max_n, strict=True)

    @asynccontextmanager
    async def lifespan(server: object) -> AsyncIterator[None]:
        async with AsyncExitStack() as closing:
            for each in llms:
                await closing.enter_async_context(each)
            yield

    async def diverse_responses(
        prompt: _Prompt, n: Annotated[int, within_cap] = default_n, avoid: _Avoid = ()
    ) -> dict[str, Any]:
        """Get n responses to a prompt that differ from each other: ideas, names, test cases."""
        samples = await EnumerationSampler(llms[0]).sample(prompt, n, seen=avoid)
        return {"responses": samples.texts, **summarize(samples)}

    async def voted_answer(
        prompt: _Prompt, n: Annotated[int, within_cap] = default_n, expect: _Kind = "text"
    ) -> dict[str, Any]:
        """Ask a question that has one right answer up to n times, and get the majority's answer.

        The tally shows how far the replies agree. The answer is null if none was readable, or
        if they agreed too little.
        """
        return _answer(await vote(expect, n).select(prompt, n))

    async def tuned_answer(prompt: _Prompt) -> dict[str, Any]:
        assert selector
        return _answer(await selector.select(prompt))

    server = mcp.MCPServer("diversekit", lifespan=lifespan, log_level=None)
    read_only = require("mcp.types", extra="mcp").ToolAnnotations(read_only_hint=True)
    tuned_answer.__name__ = voted_answer.__name__
    tuned_answer.__doc__ = (voted_answer.__doc__ or "").replace("up to n", "several")
    for tool in (diverse_responses, tuned_answer if selector else voted_answer):
        server.add_tool(_explaining(tool), annotations=read_only)
    return server


def _answer(decision: Decision) -> dict[str, Any]:
    answer = to_jsonable_python(decision.answer, fallback=str)
    return {"answer": answer, "response": decision.best.text, **summarize(decision)}


@functools.cache
def _format(name: str) -> AnswerFormat:
    return FORMATS[name]()


def _explaining(tool: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """The server hides the text of any error but its own, and ours say what to do."""
    errors = require("mcp.server.mcpserver.exceptions", extra="mcp")

    @functools.wraps(tool)
    async def explained(**arguments: Any) -> Any:
        try:
            return await tool(**arguments)
        except DiversekitError as error:
            raise errors.ToolError(str(error)) from error

    return explained
