"""First short directions, then one full response for each, all at once."""

import math
from collections import deque
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from .._types.candidate import Candidate
from .._types.messages import Message, append_to_question, rewrite_question
from .._util.concurrency import merge
from .._util.digest import digest
from ..answers.format import AnswerFormatLike
from ..errors import ConfigError
from ..llm.client import LLM
from .base import Outcome, Sampler
from .drawing import DrawRequest
from .enumeration import EnumerationSampler
from .parallel import ParallelSampler
from .repeats import Memory
from .styles import CompactStyle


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

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        memory = Memory.of(request)
        async with aclosing(merge(self._writings(request))) as candidates:
            async for candidate in candidates:
                yield memory.admit(candidate, repeats="repeat" in request.keep)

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


LEVELS = " > "
"""What separates the levels in a direction, from the broadest down."""

_PER_LIST = 20
_MAX_CHARACTERS = 200
# These shape the responses, and would only get in the planner's way.
_WRITER_ONLY = dict.fromkeys(
    ("tools", "tool_choice", "parallel_tool_calls", "response_format", "logprobs", "top_logprobs")
)


class Plan:
    """The directions of one set. No direction is given twice, and no prompt grows with the set."""

    def __init__(self, planner: Sampler, seen: Sequence[Candidate]) -> None:
        self._planner = planner
        earlier = [str(c.meta.get("direction") or c.text)[:_MAX_CHARACTERS] for c in seen]
        broadest = dict.fromkeys(direction.partition(LEVELS)[0] for direction in earlier)
        self._broadest = [Candidate(text=direction) for direction in broadest]
        self._used = Memory().catch_up([Candidate(text=direction) for direction in earlier])
        self._unrefined = deque(c.meta["direction"] for c in seen if "direction" in c.meta)

    async def directions(
        self, request: DrawRequest, count: int
    ) -> AsyncGenerator[tuple[int, str], None]:
        """Up to `count` new directions as they arrive, each with its own place below `count`."""
        found = []
        async with aclosing(self._fresh(request, count)) as arriving:
            async for pair in arriving:
                found.append(pair)
                yield pair
        self._unrefined += (direction for _, direction in sorted(found))

    async def _fresh(
        self, request: DrawRequest, count: int
    ) -> AsyncGenerator[tuple[int, str], None]:
        source = self._list_broadly(request, count)
        if count > _PER_LIST:
            source = merge(self._refinements(request, count))
        found = False
        async with aclosing(source):
            async for pair in source:
                found = True
                yield pair
        if not found and self._unrefined and count <= _PER_LIST:  # No broad idea is left.
            parent = self._unrefined.popleft()
            async with aclosing(self._refine(request, parent, range(count))) as narrower:
                async for pair in narrower:
                    yield pair

    async def _refinements(
        self, request: DrawRequest, count: int
    ) -> AsyncGenerator[AsyncGenerator[tuple[int, str], None], None]:
        lists = max(math.ceil(count / _PER_LIST), min(_PER_LIST, math.isqrt(count)))
        async with aclosing(self._fresh(request, lists)) as parents:
            async for place, parent in parents:
                yield self._refine(request, parent, range(place, count, lists))

    async def _list_broadly(
        self, request: DrawRequest, count: int
    ) -> AsyncGenerator[tuple[int, str], None]:
        listing = request.child("planner", **self._brief(request, count), seen=self._broadest)
        found = []
        async with aclosing(self._list(listing, "", range(count))) as directions:
            async for pair in directions:
                found.append(Candidate(text=pair[1]))
                yield pair
        self._broadest += found

    def _refine(
        self, request: DrawRequest, parent: str, places: range
    ) -> AsyncGenerator[tuple[int, str], None]:
        brief = self._brief(request, len(places), parent)
        listing = request.aside(f"planner/{digest(parent)[:16]}", **brief, seen=())
        return self._list(listing, parent + LEVELS, places)

    async def _list(
        self, listing: DrawRequest, prefix: str, places: range
    ) -> AsyncGenerator[tuple[int, str], None]:
        free = iter(places)
        async with aclosing(self._planner.attempt(listing)) as items:
            async for item in items:
                direction = prefix + " ".join(item.text.split())[:_MAX_CHARACTERS]
                is_new = isinstance(self._used.admit(Candidate(text=direction)), Candidate)
                if is_new and (place := next(free, None)) is not None:
                    yield place, direction

    def _brief(self, request: DrawRequest, count: int, parent: str = "") -> dict[str, object]:
        params = request.params | _WRITER_ONLY
        messages = _planning(request.messages, parent)
        return {"messages": messages, "wanted": count, "params": params, "keep": ()}


def _planning(messages: list[Message], parent: str) -> list[Message]:
    return rewrite_question(messages, lambda task: _ask_for_direction(task, parent))


def _ask_for_direction(task: str, parent: str = "") -> str:
    within = f' It must be a specific case of "{parent}".' if parent else ""
    wanted = "Name a specific subject or approach, in two to five words"
    return f'{wanted}, for this task: "{task}"{within}'


# Without an example of how short a direction is, small models write the responses themselves.
DIRECTIONS_STYLE = CompactStyle(
    {
        _ask_for_direction("Write a poem."): (
            *("a lost house key", "first snow in Cairo", "envy between twins", "the night shift"),
        ),
        _ask_for_direction("Estimate the height of a tower."): (
            *("measure its shadow", "time a falling stone", "count the stairs"),
        ),
    }
)
