"""How replies are read when the user gave no answer format."""

import json
from collections.abc import Hashable, Sequence
from typing import Any

from .._types.candidate import Reply
from ..answers import AnswerFormat, TextAnswer, ToolCallAnswer


class WholeText(AnswerFormat):
    """The whole reply is the answer. Case, spacing and a full stop do not split a vote."""

    def extract(self, reply: str, question: str = "") -> str | None:
        return reply.strip() or None

    def key(self, answer: Any) -> Hashable:
        return TextAnswer().key(answer)


def default_format(replies: Sequence[Reply]) -> AnswerFormat:
    """Tool calls if any reply holds one, and otherwise the text."""
    return ToolCallAnswer() if any(reply.tool_calls for reply in replies) else WholeText()


def shown_text(reply: Reply) -> str:
    """All that a reply says and does, for a model that grades it."""
    calls = [
        f"Tool call: {json.dumps(call.get('function', call), ensure_ascii=False, default=str)}"
        for call in reply.tool_calls
    ]
    return "\n".join(filter(None, [reply.text, *calls]))
