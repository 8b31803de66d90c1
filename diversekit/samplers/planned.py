"""First short directions, then one full response for each, all at once."""

import json
import math
from collections import deque
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from .._types.candidate import Candidate, Failure
from .._types.messages import Message, append_to_question, rewrite_question
from .._util.concurrency import merge
from .._util.digest import digest
from ..answers import ChoiceAnswer, CodeAnswer, MathAnswer, NumberAnswer, YesNoAnswer
from ..answers.format import AnswerFormatLike
from ..errors import ConfigError
from ..llm.client import LLM
from .base import Outcome, Sampler
from .drawing import DrawRequest
from .enumeration import EnumerationSampler
from .model_sampler import ModelSampler
from .parallel import ParallelSampler
from .repeats import Memory
from .styles import PlainStyle

# Asked to plan methods for a problem, small models reword it, or list the steps of one method. So
# where the answer's format marks a problem, the first directions are methods that suit its kind.
_IN_WORDS = "explain it in a few plain sentences, as you would aloud, with no symbols"
_IN_A_TABLE = "put the working in a small table, one row for each step"
_FROM_FACTS = "list the given facts as bullet points, then combine them all at once"
_CALCULATING = (
    _IN_WORDS,
    "use algebra: give each quantity a single letter, write the equations, and solve them",
    _IN_A_TABLE,
    "combine everything into one expression, then simplify it",
    _FROM_FACTS,
    "avoid the obvious route, and combine the facts in another order",
    "make a rough estimate first, then correct it to the exact result",
)
_DECIDING = (
    _IN_WORDS,
    "go through the possible answers, and rule out those that fail",
    "state the general principle, then apply it to this case",
    _FROM_FACTS,
    _IN_A_TABLE,
    "suppose that the likeliest answer is wrong, and see what follows",
)
_PROGRAMMING = (
    "follow the statement literally, one plain step at a time",
    "lean on what is built into the language, in as few lines as you can",
    "put each part of the work in a small named helper, and then combine them",
    "deal with the special cases first, and then with the general one",
    "avoid the obvious algorithm, and use another one or another data structure",
    "use brute force: go through all the possibilities, and keep what fits",
)
_METHODS = {
    (NumberAnswer, MathAnswer): _CALCULATING,
    (ChoiceAnswer, YesNoAnswer): _DECIDING,
    (CodeAnswer,): _PROGRAMMING,
}

_SOLVE = "Solve it this way: {}. Be brief, and write in the language of the problem."
_FOLLOW = "Write in the language that the request above calls for, and take this direction: {}"
_ABOVE = "The message above is the task. "
# Without examples of how short a direction is, small models write the responses themselves.
_PLAN = (
    "Do not do the task. Name one direction for it, in two to five words. If it is an open task, "
    'name a specific subject or angle, as "a lost house key" is for a poem. If it is a problem '
    'with one right answer, name a method that solves all of it, not a step, as "work backwards" '
    'or "set up an equation" does.'
)


class PlannedSampler(Sampler):
    """Lists different directions, and writes a response for each as soon as it is listed.

    It gives long responses the diversity of a list at nearly the latency of parallel sampling.
    Past 20 responses it plans in levels. Each candidate's `meta["direction"]` is its direction.

    If `expect` reads a number, a formula, a choice, yes or no, or a program, and you give no
    planner, the first directions are general methods of solving a problem, and take no call.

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
        self._has_default_planner = planner is None
        suited = (ways for kinds, ways in _METHODS.items() if isinstance(writer.expect, kinds))
        self._methods = next(suited, ()) if planner is None else ()
        if planner is None and hasattr(writer, "llm"):
            planner = EnumerationSampler(writer.llm)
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
        limits = self._limits(request)
        sharing = None if limits else await self._planner_that_shares(request)
        plan = request.memo(
            Plan, sharing or self.planner, request.seen, self._methods, limits, bool(sharing)
        )
        first = request.take_slots(wanted := request.wanted or 1).slot
        async with aclosing(plan.directions(request, wanted)) as directions:
            async for place, direction in directions:
                yield self._write(request, direction, first + place)

    async def _planner_that_shares(self, request: DrawRequest) -> Sampler | None:
        """For a long task, a planner that leaves it in the provider's cache for the writers."""
        if (
            self._has_default_planner
            and not self._methods
            and isinstance(writer := self.writer, ModelSampler)
            and isinstance(writer.style, PlainStyle)
            and request.messages[-1]["role"] == "user"
            and await writer.llm.will_share(_task_alone(request))
        ):
            return EnumerationSampler(writer.llm, style="numbered")  # A schema would come first.
        return None

    def _limits(self, request: DrawRequest) -> list[str]:
        """What the planner must know to name only directions that a response can take."""
        params = _own_params(self.writer) | request.params
        schema = params.get("response_format") or (self.expect and self.expect.json_schema)
        limits = {
            "The response will follow this schema": schema,
            "The response may call these tools": params.get("tools"),
        }
        return [f"{k}: {json.dumps(v, ensure_ascii=False)}" for k, v in limits.items() if v]

    async def _write(
        self, request: DrawRequest, direction: str, slot: int
    ) -> AsyncGenerator[Candidate, None]:
        order = (_SOLVE if self._methods else _FOLLOW).format(direction)
        messages = append_to_question(request.messages, order)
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
_WRITER_ONLY = frozenset(
    ("tools", "tool_choice", "parallel_tool_calls", "response_format", "logprobs", "top_logprobs")
)


class Plan:
    """The directions of one set. No direction is given twice, and no prompt grows with the set."""

    def __init__(
        self,
        planner: Sampler,
        seen: Sequence[Candidate],
        ready: Sequence[str],
        limits: list[str],
        task_first: bool,
    ) -> None:
        self._planner, self._ready, self._limits = planner, deque(ready), limits
        self._task_first = task_first
        earlier = [str(c.meta.get("direction") or c.text)[:_MAX_CHARACTERS] for c in seen]
        broadest = dict.fromkeys(direction.partition(LEVELS)[0] for direction in earlier)
        self._broadest = [Candidate(text=direction) for direction in broadest]
        self._used = Memory().catch_up([Candidate(text=direction) for direction in earlier])
        self._unrefined = deque(c.meta["direction"] for c in seen if "direction" in c.meta)

    async def directions(
        self, request: DrawRequest, count: int
    ) -> AsyncGenerator[tuple[int, str], None]:
        """Up to `count` new directions as they arrive, each with its own place below `count`."""
        found: list[tuple[int, str]] = []
        while self._ready and len(found) < count:
            if self._is_new(direction := self._ready.popleft()):
                self._broadest.append(Candidate(text=direction))
                found.append((len(found), direction))
                yield found[-1]
        if (taken := len(found)) < count:
            async with aclosing(self._fresh(request, count - taken)) as arriving:
                async for place, direction in arriving:
                    found.append((taken + place, direction))
                    yield found[-1]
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
        free, rejected = iter(places), []
        async with aclosing(self._planner.attempt(listing)) as items:
            async for item in items:
                direction = prefix + " ".join(item.text.split())
                if not _is_direction(item.text.strip()):
                    rejected.append(item.text)
                elif self._is_new(direction) and (place := next(free, None)) is not None:
                    yield place, direction
        if rejected:  # One failure for the list, since five in a row would end the set.
            message = "The planner wrote code, fragments or whole responses, not short directions."
            listing.fail(Failure(cause="unreadable", message=message, text="\n".join(rejected)))

    def _is_new(self, direction: str) -> bool:
        return isinstance(self._used.admit(Candidate(text=direction)), Candidate)

    def _brief(self, request: DrawRequest, count: int, parent: str = "") -> dict[str, object]:
        params = {name: v for name, v in request.params.items() if name not in _WRITER_ONLY}
        # Unset only what the model has, or the list would lose its own `response_format`.
        params |= dict.fromkeys(_WRITER_ONLY.intersection(_own_params(self._planner)))
        ask = _PLAN + (f' It must be a specific case of "{parent}".' if parent else "")
        if self._task_first:
            messages = [*_task_alone(request), {"role": "user", "content": _ABOVE + ask}]
        else:
            messages = rewrite_question(
                request.messages, lambda task: "\n\n".join([f'Task: "{task}"', *self._limits, ask])
            )
        return {"messages": messages, "wanted": count, "params": params, "keep": ()}


def _task_alone(request: DrawRequest) -> list[Message]:
    """The prompt as far as it is the same as a writer's, whose direction is a further paragraph."""
    return rewrite_question(request.messages, str.rstrip)


def _own_params(sampler: Sampler) -> dict[str, Any]:
    """The parameters of the model that a sampler draws from, through any wrappers."""
    if hasattr(sampler, "llm"):
        return dict(sampler.llm.params)
    return _own_params(sampler.sampler) if hasattr(sampler, "sampler") else {}


def _is_direction(text: str) -> bool:
    """Whether it is a short phrase, and not code, a piece of something, or a whole response."""
    if len(text) > _MAX_CHARACTERS or not any(map(str.isalnum, text)) or set(text) & set("\n={}"):
        return False
    balanced = text.count("(") == text.count(")") and text.count("[") == text.count("]")
    return balanced and 5 * sum(map(text.count, "()[]<>:;_|\\")) <= len(text)
