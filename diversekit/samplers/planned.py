"""First short directions, then one full response for each, all at once."""

from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any

from ..answers.format import AnswerFormatLike
from ..candidate import Candidate
from ..concurrency import merge
from ..digest import digest
from ..errors import ConfigError
from ..llm.client import LLM
from ..messages import append_to_question
from .base import Sampler
from .enumeration import EnumerationSampler
from .memory import Memory, repeat
from .parallel import ParallelSampler
from .plan import DIRECTIONS_STYLE, Plan
from .request import DrawRequest


class PlannedSampler(Sampler):
    """Lists different directions, and writes a response for each as soon as it is listed.

    It gives long responses the diversity of a list at nearly the latency of parallel sampling.
    Past 20 responses it plans in levels. Each candidate's `meta["direction"]` is its direction.

    Args:
        writer: The model that writes, or its name, or a sampler to write with.
        planner: The sampler that lists directions. By default, enumeration on the writer's model.
        expect: The answer format, if `writer` is a model.
    """

    def __init__(
        self,
        writer: LLM | str | Sampler,
        *,
        planner: Sampler | None = None,
        expect: AnswerFormatLike | None = None,
    ) -> None:
        if not isinstance(writer, Sampler):
            writer = ParallelSampler(writer, expect=expect)
        elif expect is not None:
            raise ConfigError("Pass expect to the sampler that writes.")
        if planner is None and hasattr(writer, "llm"):
            planner = EnumerationSampler(writer.llm, style=DIRECTIONS_STYLE)
        if not isinstance(planner, Sampler):
            raise ConfigError("PlannedSampler needs a planner, such as EnumerationSampler(llm).")
        self.writer, self.planner = writer, planner
        self.expect = writer.expect

    def check(self, params: Mapping[str, Any]) -> None:
        self.writer.check(params)

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        memory = request.memo(Memory).catch_up(request.seen)
        async with aclosing(merge(self._writings(request))) as candidates:
            async for candidate in candidates:
                if memory.knows(candidate.text) and not candidate.tool_calls:
                    request.fail(repeat(candidate.text))
                else:
                    memory.add(candidate.text)
                    yield candidate

    async def _writings(
        self, request: DrawRequest
    ) -> AsyncGenerator[AsyncGenerator[Candidate, None], None]:
        plan = request.memo(Plan, self.planner, request.seen)
        first = request.take_slots(wanted := request.wanted or 1).slot
        async with aclosing(plan.directions(request, wanted)) as directions:
            async for place, direction in directions:
                yield self._write(request, direction, first + place)

    async def _write(
        self, request: DrawRequest, direction: str, slot: int
    ) -> AsyncGenerator[Candidate, None]:
        messages = append_to_question(request.messages, f"Take this direction: {direction}")
        writing = request.aside(
            f"writer/{digest(direction)[:16]}", messages=messages, wanted=1, seen=()
        )
        async with aclosing(self.writer.attempt(writing)) as written:
            async for candidate in written:
                meta = candidate.meta | {"direction": direction}
                yield candidate.model_copy(update={"slot": slot, "meta": meta})
