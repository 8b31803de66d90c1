"""Draws each cell of a grid with another sampler."""

import asyncio
import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import AsyncGenerator, Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from operator import itemgetter
from typing import Any

from pydantic_core import to_jsonable_python

from ..._types.candidate import Candidate, Failure
from ..._types.messages import append_to_question
from ..._util.concurrency import merge
from ..._util.digest import digest
from ...errors import ConfigError
from ...many.task import copy_on
from ..base import Outcome, Sampler, Wrapper
from ..drawing import DrawRequest
from ..parts import Part, slots_by_owner
from ..repeats import fingerprint, repeat, said
from .attributes import Attributes, label, pinned, read_attributes
from .dealer import Cell, Dealer

_LARGEST_DEFAULT_N = 100
_SHOWN_TO_EVERY_CELL = 32


@dataclass(frozen=True)
class GridCoverage:
    """How far a set covers a grid."""

    covered: int
    """The cells that have a response."""
    cells: int
    counts: dict[str, dict[str, int]]
    """For each attribute, the number of responses with each value."""

    def __str__(self) -> str:
        lines = [f"{self.covered:,} of {self.cells:,} cells"]
        for name, counts in self.counts.items():
            lines.append(f"{name}: " + ", ".join(f"{v} {count:,}" for v, count in counts.items()))
        return "\n".join(lines)


@dataclass
class _CellState:
    part: Part | None = None
    seen: list[Candidate] = field(default_factory=list)
    fingerprints: set[str] = field(default_factory=set)


class _GridState:
    """What lasts from round to round of one set."""

    def __init__(self, weights: list[list[float]], request: DrawRequest) -> None:
        # Each prompt, and each copy of one, starts elsewhere, or small sets would all be alike.
        salt = digest(request.messages, request.ledger.seed, copy_on(request.path))
        self.dealer = Dealer(weights, salt)
        self.owed: Counter[Cell] = Counter()
        """The cells that were dealt and have not joined the set, whoever dropped them."""
        self.cells: defaultdict[Cell, _CellState] = defaultdict(_CellState)
        self.unplaced: deque[Candidate] = deque(maxlen=_SHOWN_TO_EVERY_CELL)
        self.caught_up_to = 0

    def take_in(self, candidate: Candidate, cell: Cell | None) -> None:
        self.caught_up_to += 1
        if cell is None:
            self.unplaced.append(candidate)
            return
        self.cells[cell].seen.append(candidate)
        self.cells[cell].fingerprints.add(fingerprint(said(candidate)))
        if self.owed[cell]:
            self.owed[cell] -= 1
        else:
            self.dealer.count(cell)

    def next_cells(self, count: int, later: int) -> list[Cell]:
        """Cells that cannot be filled are owed more and more, and must not crowd out the rest."""
        self.owed = Counter(dict(sorted((+self.owed).items(), key=itemgetter(1))))
        undealt = max(0, count + later - self.owed.total())
        again = list(itertools.islice(self.owed.elements(), count - min(undealt, count // 2)))
        fresh = [self.dealer.deal() for _ in range(count - len(again))]
        self.owed.update(fresh)
        return again + fresh


class GridSampler(Wrapper):
    """Spreads a set over the combinations of some attributes, in exact shares.

    Each combination is a cell. Its values are added to the prompt and are in the candidate's
    `meta["cell"]`. An attribute that is also a field of the sampler's `SchemaAnswer` is enforced in
    the answer. A cell that cannot be filled stays short: no other cell takes its share.

    Args:
        sampler: What draws each cell's responses.
        attributes: For each attribute, a list of values or a dict of their weights; or a list of
            the schema's `Literal` and enum fields. By default it is all such fields.
        wording: How to ask for a cell, such as `"Write in {language}."`. By default, the
            attributes are listed with their values.
    """

    keeps_frequencies = False
    exact_shares = True

    def __init__(
        self, sampler: Sampler, attributes: Attributes | None = None, *, wording: str | None = None
    ) -> None:
        super().__init__(sampler)
        self._schema = (self.expect and self.expect.json_schema) or {}
        self.attributes = read_attributes(attributes, self._schema)
        self.wording = wording
        self._positions = {
            name: {label(value): position for position, value in enumerate(attribute.values)}
            for name, attribute in self.attributes.items()
        }
        exact = math.prod(attribute.period for attribute in self.attributes.values())
        self.default_n = min(exact, _LARGEST_DEFAULT_N)
        self._check_wording()

    def _check_wording(self) -> None:
        """A cell that the model is never told of would be a false label."""
        first = self._values((0,) * len(self.attributes))
        try:
            asked = self._request_for(first)
        except (LookupError, ValueError, AttributeError) as error:
            message = f"wording is a text that may name {list(self.attributes)} in braces"
            raise ConfigError(f"{message}, not {self.wording!r:.80}.") from error
        for name, attribute in self.attributes.items():
            others = {self._request_for(first | {name: value}) for value in attribute.values[1:]}
            if others == {asked} and name not in self._schema.get("properties", ()):
                raise ConfigError(f"wording leaves out {{{name}}}, so the model would not see it.")

    def coverage(self, samples: Iterable[Candidate]) -> GridCoverage:
        """The cells and the values that these candidates cover."""
        cells = [cell for cell in map(self._cell_of, samples) if cell is not None]
        used = Counter(pair for cell in cells for pair in enumerate(cell))
        counts = {
            name: {value: used[attribute, position] for value, position in positions.items()}
            for attribute, (name, positions) in enumerate(self._positions.items())
        }
        return GridCoverage(len(set(cells)), math.prod(map(len, counts.values())), counts)

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        weights = [attribute.weights for attribute in self.attributes.values()]
        grid = request.memo(_GridState, weights, request)
        for candidate in request.seen[grid.caught_up_to :]:
            grid.take_in(candidate, self._cell_of(await self.with_answer(candidate, request)))
        cells = await asyncio.to_thread(grid.next_cells, request.wanted or 1, request.later)
        slots = slots_by_owner(request, cells)
        drawn = merge([self._draw_cell(request, grid, cell, slots[cell]) for cell in slots])
        held: list[Failure] = []
        gave_any = False
        async with aclosing(drawn):
            async for outcome in drawn:
                if request.later and isinstance(outcome, Failure) and outcome.scope == "draw":
                    held.append(outcome)
                else:
                    gave_any = True
                    yield outcome
        # One dry cell must not end a set whose others go on. Its failures come again at the end.
        for failure in () if gave_any else held:
            yield failure

    async def _draw_cell(
        self, request: DrawRequest, grid: _GridState, cell: Cell, slots: list[int]
    ) -> AsyncGenerator[Outcome, None]:
        state, values = grid.cells[cell], self._values(cell)
        if state.part is None:
            # Its first slot gives it a path that was never used, so no cursor need list it.
            ledger = replace(request.ledger, slots={}, memos={})
            state.part = Part(self.sampler, f"cell/{slots[0]}", ledger)
            state.seen[:0] = grid.unplaced
            state.fingerprints.update(fingerprint(said(each)) for each in grid.unplaced)
        failures, refill = state.part.ledger.failures, state.part.ledger.refill
        if not refill.hopeless:
            fields = {n: v for n, v in values.items() if n in self._schema.get("properties", ())}
            drawn = state.part.draw(
                request,
                slots,
                messages=append_to_question(request.messages, self._request_for(values)),
                seen=state.seen,
                schema=pinned(request.schema or self._schema, fields) if fields else request.schema,
            )
            room = len(slots)
            async with aclosing(drawn):
                async for candidate in drawn:
                    refill.record(outcome := _checked(candidate, fields, state, request))
                    if isinstance(outcome, Failure):
                        failures.append(outcome)
                    elif (room := room - 1) >= 0:
                        meta = outcome.meta | {"cell": values | outcome.meta.get("cell", {})}
                        yield outcome.model_copy(update={"meta": meta})
            if room <= 0:
                return
        for failure in failures[-len(slots) :]:
            # Each cell has its own prompt, so what ends one prompt need not end the set.
            scope = "draw" if failure.scope == "prompt" else failure.scope
            message = f"{failure.message} Its cell is {values}."
            yield failure.model_copy(update={"message": message, "scope": scope})

    def _values(self, cell: Cell) -> dict[str, Any]:
        pairs = zip(self.attributes.items(), cell, strict=True)
        return {name: attribute.values[position] for (name, attribute), position in pairs}

    def _request_for(self, values: dict[str, Any]) -> str:
        if self.wording is not None:
            return self.wording.format_map(values)
        return "\n".join(["Requirements:", *(f"{name}: {value}" for name, value in values.items())])

    def _cell_of(self, candidate: Candidate) -> Cell | None:
        values = _fields_of(candidate) | candidate.meta.get("cell", {})
        try:
            return tuple(places[label(values[name])] for name, places in self._positions.items())
        except KeyError:
            return None


def _fields_of(candidate: Candidate) -> dict[str, Any]:
    answer = to_jsonable_python(candidate.answer, by_alias=True, fallback=repr)
    return answer if isinstance(answer, dict) else {}


def _checked(
    candidate: Candidate, fields: Mapping[str, Any], state: _CellState, request: DrawRequest
) -> Outcome:
    """Not every provider enforces a schema, and not every sampler avoids repeats."""
    if candidate.meta.get("refused"):
        return candidate
    answer = _fields_of(candidate)
    wrong = [name for name, value in fields.items() if label(answer.get(name)) != label(value)]
    if wrong and not candidate.tool_calls:
        message = f"The reply had another value for {', '.join(wrong)}."
        return Failure(cause="unreadable", message=message, text=candidate.text)
    mark = fingerprint(said(candidate))
    if mark in state.fingerprints and "repeat" not in request.keep:
        return repeat(said(candidate))
    state.fingerprints.add(mark)
    return candidate
