"""What one step of an agent answers: tool calls, or else a final answer."""

from collections.abc import Hashable
from typing import Any

from .._types.candidate import Candidate
from ..answers import AnswerFormat, ToolCallAnswer
from ..answers._parsing.json_values import canonical, parse_json
from ..selection.reading import WholeText


class Calls(list[dict[str, Any]]):
    """Tool calls, told apart from a final answer that happens to be a list."""


class StepAnswer(WholeText):
    """Reads tool calls as `calls` does, JSON as data, and anything else as whole text."""

    def __init__(self, calls: ToolCallAnswer) -> None:
        self.calls = calls

    def extract(self, reply: str, question: str = "") -> Any:
        text = reply.strip()
        try:
            data = parse_json(text.removeprefix("```json").strip("`"))
        except ValueError:
            data = None
        return data if isinstance(data, dict | list) else text or None

    def key(self, answer: Any) -> Hashable:
        if isinstance(answer, Calls):
            return Calls, self.calls.key(answer)
        return super().key(answer) if isinstance(answer, str) else canonical(answer)

    def of(self, candidate: Candidate) -> Any:
        """The answer of a candidate that its own sampler has read already."""
        if not candidate.complete:
            return None
        if not candidate.tool_calls:
            return self.final_answer(candidate)
        calls = self.calls.extract(candidate.message)
        return calls and Calls(calls)

    def final_answer(self, candidate: Candidate) -> Any:
        return self.extract(candidate.text)


class ExpectedStepAnswer(StepAnswer):
    """The same, with final answers as the user's own format reads and compares them.

    With `count_unread`, words that the format cannot read still vote for calling no tool.
    """

    slow = True

    def __init__(self, final: AnswerFormat, *, count_unread: bool) -> None:
        super().__init__(ToolCallAnswer())
        self.final = final
        self.count_unread = count_unread

    def same(self, reference: Any, other: Any) -> bool:
        calling = [isinstance(answer, Calls) for answer in (reference, other)]
        if any(calling):
            return all(calling) and self.calls.same(reference, other)
        return self.final.same(reference, other)

    def final_answer(self, candidate: Candidate) -> Any:
        if candidate.answer is None and self.count_unread and candidate.text.strip():
            return Calls()
        return candidate.answer
