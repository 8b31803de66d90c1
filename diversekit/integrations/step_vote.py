"""A vote that suits any step of an agent, be it a tool call, typed output or free text."""

import math
import re
from collections import Counter
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from .._types.candidate import Candidate
from ..answers import ToolCallAnswer
from ..answers.tally import Group
from ..samplers import DrawRequest, Sampler
from ..selection import BestOfN, Decided, MajorityVoter, Progress
from .step_answer import Calls, ExpectedStepAnswer, StepAnswer


def for_step(selector: BestOfN, *, tools: bool) -> BestOfN:
    """`selector` for one step, in which the model was or was not offered `tools`.

    A format that reads final answers would make tool calls abstain, and exact matching would
    split the votes for one tool over the wordings of its arguments.
    """
    expect, stop = selector.sampler.expect, selector.stop
    plain = type(selector.voter) is MajorityVoter and (stop is None or type(stop) is Decided)
    step: StepAnswer
    if expect is None or isinstance(expect, ToolCallAnswer):
        if not plain:
            return selector
        step = StepAnswer(expect or ToolCallAnswer())
    elif tools:
        step = ExpectedStepAnswer(expect, count_unread=plain)
    else:
        return selector
    sampler = _StepSampler(selector.sampler, step)
    voter, stop = (rank_steps, stop and _Majority()) if plain else (selector.voter, stop)
    return BestOfN(sampler, selector.scorer, voter, stop, min_wave=selector.min_wave)


def rank_steps(groups: Sequence[Group], scores: object = ()) -> list[Group]:
    """By the votes for the choice of tools, then for the exact answer, then by shared words."""
    tools = [_tool_names(group.answer) for group in groups]
    pooled: Counter[tuple[str, ...]] = Counter()
    for names, group in zip(tools, groups, strict=True):
        pooled[names] += group.votes
    overlaps = _overlaps(groups)
    # A tie between tools goes to the one drawn first: words only tell apart wordings of one step.
    order = {names: place for place, names in enumerate(pooled)}
    ranks = [
        (-pooled[names], _unread(group), -group.votes, order[names], -overlap)
        for names, group, overlap in zip(tools, groups, overlaps, strict=True)
    ]
    return [groups[i] for i in sorted(range(len(groups)), key=ranks.__getitem__)]


def _unread(group: Group) -> bool:
    """Whether a group only votes for calling no tool, and has no answer of its own."""
    return isinstance(group.answer, Calls) and not group.answer


def _tool_names(answer: Any) -> tuple[str, ...]:
    return tuple(sorted({call["name"] for call in answer})) if isinstance(answer, Calls) else ()


def _overlaps(groups: Sequence[Group]) -> list[float]:
    """Each answer's summed cosine similarity to all the candidates, as sets of words."""
    bags = [set(re.findall(r"\w+", str(group.answer).casefold())) or {""} for group in groups]
    total: dict[str, float] = {}
    for bag, group in zip(bags, groups, strict=True):
        for word in bag:
            total[word] = total.get(word, 0.0) + group.votes / math.sqrt(len(bag))
    # Rounding keeps float noise from breaking a true tie.
    return [round(sum(total[word] for word in bag) / math.sqrt(len(bag)), 6) for bag in bags]


class _Majority(Decided):
    """Stops once one answer has over half of all the votes, which `rank_steps` cannot overturn."""

    def needed(self, progress: Progress) -> int:
        most = max((group.votes for group in progress.tally if not _unread(group)), default=0)
        return max(0, (progress.drawn + progress.remaining) // 2 + 1 - most)


class _StepSampler(Sampler):
    """Another sampler's candidates, with their answers read as steps."""

    def __init__(self, sampler: Sampler, step: StepAnswer) -> None:
        super().__init__(expect=step)
        self.sampler = sampler
        self.default_n = sampler.default_n
        self.independent = sampler.independent
        self.keeps_frequencies = sampler.keeps_frequencies
        self._step = step

    def check(self, params: Mapping[str, Any]) -> None:
        self.sampler.check(params)

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        async with aclosing(self.sampler.candidates(request)) as drawn:
            async for candidate in drawn:
                yield candidate.model_copy(update={"answer": self._step.of(candidate)})
