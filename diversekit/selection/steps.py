"""What each reply votes for. A reply is one step: it refuses, calls tools, or gives an answer."""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

from .._types.candidate import Candidate
from ..answers import AnswerFormat, TextAnswer, ToolCallAnswer
from ..answers._parsing.json_values import canonical, parse_json
from ..answers._parsing.refusals import is_refusal
from ..answers.tally import Group, Grouping
from ..answers.tool_call import is_written_call

NO_TOOL = "no tool"
"""The action of a reply in words. That of any other is the names of the tools that it calls."""

_CALLS, _TEXT = ToolCallAnswer(), TextAnswer()


class _WholeText(AnswerFormat):
    """Compares JSON as data, and other text apart from case, spacing and a full stop."""

    def extract(self, reply: str, question: str = "") -> str | None:
        return reply.strip() or None

    def key(self, answer: Any) -> Hashable:
        data = answer.removeprefix("```json").strip("`\n")
        if data.startswith(("{", "[")):
            with suppress(ValueError):
                return canonical(parse_json(data))
        return _TEXT.key(answer)


_WHOLE_TEXT = _WholeText()


class Steps:
    """Sorts candidates, in draw order, by what they do and then by their answers."""

    def __init__(self, question: str, expect: AnswerFormat | None) -> None:
        self.answers: list[Any] = []
        """Each candidate's answer, or `None`."""
        self.refusals: list[int] = []
        self.unread: list[int] = []
        """Replies in words that give no readable answer. They still neither refuse nor act."""
        self._question = question
        self._expect = expect
        self._reads_calls = isinstance(expect, ToolCallAnswer)
        self.final_format = _WHOLE_TEXT if expect is None or self._reads_calls else expect
        """What compares the replies in words."""
        self._groupings: dict[str, Grouping] = {}

    def groups(self) -> dict[str, list[Group]]:
        """Copies of the groups of equal answers, by action."""
        return {
            action: [Group(g.answer, [*g.members], g.weight) for g in grouping.groups]
            for action, grouping in self._groupings.items()
        }

    def is_free(self, action: str) -> bool:
        """Whether no format reads an action's answers, so that unequal ones may still be alike."""
        return action != NO_TOOL or self.final_format is _WHOLE_TEXT

    def extend(self, wave: Sequence[Candidate]) -> None:
        for candidate in wave:
            self.answers.append(self._cast(candidate, len(self.answers)))

    def _cast(self, candidate: Candidate, position: int) -> Any:
        """Cast a candidate's vote, unless it abstains, and return its answer."""
        text = candidate.text.strip()
        if not candidate.complete and candidate.finish_reason != "refusal":
            return None
        if is_refusal(candidate, self._question):
            self.refusals.append(position)
            return None if self._expect else text or None
        if candidate.tool_calls:
            calls = candidate.answer if self._reads_calls else _CALLS.extract(candidate.message)
            if calls:
                action = " + ".join(sorted({call["name"] for call in calls}))
                self._add(action, _CALLS, calls, position)
            return calls
        fits_schema = self._expect and self._expect.json_schema and candidate.answer is not None
        if not fits_schema and is_written_call(text, self._question):
            return None
        final = (text or None) if self.final_format is _WHOLE_TEXT else candidate.answer
        if final is not None:
            self._add(NO_TOOL, self.final_format, final, position)
        elif text:
            self.unread.append(position)
        return candidate.answer if self._expect else final

    def _add(self, action: str, compared_by: AnswerFormat, answer: Any, position: int) -> None:
        if action not in self._groupings:
            self._groupings[action] = Grouping(compared_by.same)
        self._groupings[action].add(answer, position)


def most_typical(tied: Sequence[Group], groups: Sequence[Group]) -> Group:
    """Of the `tied`, the first with the highest cosine similarity to all, as sets of words."""
    bags = {g.members[0]: {*re.findall(r"\w+", str(g.answer).casefold())} or {""} for g in groups}
    totals: dict[str, float] = defaultdict(float)
    for group, bag in zip(groups, bags.values(), strict=True):
        share = group.votes / math.sqrt(len(bag))
        for word in bag:
            totals[word] += share

    def similarity(group: Group) -> float:
        bag = bags[group.members[0]]
        # Rounding keeps float noise from breaking a true tie.
        return round(sum(map(totals.__getitem__, bag)) / math.sqrt(len(bag)), 6)

    return max(tied, key=similarity)
