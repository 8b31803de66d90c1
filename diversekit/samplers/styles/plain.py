"""The default styles for one response per reply."""

from ..._types.messages import Message, append_to_question
from .style import Ask, Style

_ANOTHER = "Give a different one."


class PlainStyle(Style):
    """The user's prompt as it is, with the answer format's instruction."""

    def render(self, ask: Ask) -> list[Message]:
        return append_to_question(ask.messages, ask.instruction)


class ChatTurnsStyle(PlainStyle):
    """Earlier responses as the model's own turns: small models copy those pasted into a message."""

    def render(self, ask: Ask) -> list[Message]:
        messages = super().render(ask)
        for text in ask.seen:
            messages.append({"role": "assistant", "content": text})
            messages.append({"role": "user", "content": _ANOTHER})
        return messages
