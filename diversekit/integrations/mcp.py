"""An MCP server with two tools: different responses, and a voted answer."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any, Literal

from pydantic import Field

from .._util.extras import require
from ..answers import AnswerFormat
from ..answers.registry import FORMATS
from ..errors import DiversekitError, check_count
from ..llm import LLM
from ..samplers import EnumerationSampler, ParallelSampler
from ..selection import SelfConsistency
from .host import summarize

DEFAULT_MAX_N = 20

_Prompt = Annotated[str, Field(description="Complete in itself: the model sees nothing else.")]
_Avoid = Annotated[tuple[str, ...], Field(description="Responses that you have already.")]
_Kind = Annotated[
    Literal["text", "number", "choice", "yesno", "math", "code"],
    Field(description="The kind of answer: text is a name or short phrase, choice is a letter."),
]


def mcp_server(llm: LLM, *, max_n: int = DEFAULT_MAX_N) -> Any:
    """An `MCPServer` whose tools draw at most `max_n` responses a call. It closes `llm`."""
    check_count("max_n", max_n)
    mcp = require("mcp.server.mcpserver", extra="mcp")
    default_n, within_cap = min(5, max_n), Field(ge=1, le=max_n, strict=True)

    @asynccontextmanager
    async def lifespan(server: object) -> AsyncIterator[None]:
        async with llm:
            yield

    async def diverse_responses(
        prompt: _Prompt, n: Annotated[int, within_cap] = default_n, avoid: _Avoid = ()
    ) -> dict[str, Any]:
        """Get n responses to a prompt that differ from each other: ideas, names, test cases."""
        samples = await EnumerationSampler(llm).sample(prompt, n, seen=avoid)
        return {"responses": samples.texts, **summarize(samples)}

    async def voted_answer(
        prompt: _Prompt, n: Annotated[int, within_cap] = default_n, expect: _Kind = "text"
    ) -> dict[str, Any]:
        """Ask a question that has one right answer up to n times, and get the majority's answer.

        The tally shows how far the replies agree. The answer is null if none was readable.
        """
        sampler = ParallelSampler(llm, expect=_format(expect))
        decision = await SelfConsistency(sampler).select(prompt, n)
        summary = summarize(decision)
        answer = summary["tally"][0]["answer"] if decision.tally else None
        return {"answer": answer, "response": decision.best.text, **summary}

    server = mcp.MCPServer("diversekit", lifespan=lifespan, log_level=None)
    read_only = require("mcp.types", extra="mcp").ToolAnnotations(read_only_hint=True)
    for tool in (diverse_responses, voted_answer):
        server.add_tool(_explaining(tool), annotations=read_only)
    return server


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
