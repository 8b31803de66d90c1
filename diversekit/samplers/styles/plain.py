"""The default styles for one response per reply."""

import re
from collections.abc import Sequence

from ..._types.messages import Message, append_to_question
from .style import Ask, Item, Style

_ANOTHER = "Give a different one."
_ASSENT = r"sure(?: thing)?|ok(?:ay)?|certainly|of course|absolutely|alright|got it|no problem"
_ASSENT += r"|bien sûr|d['’]accord|¡?claro|¡?por supuesto|gerne?|klar|natürlich|certo|конечно"
_ASSENT += r"|хорошо|好的|当然|はい|네"
_HERE = r"here(?:['’]s| is)|how about|(?:en )?voici|aqu[ií]|hier|ecco|вот|这是|这里|こちら|여기"
_MORE = r"\b(?:another|different|one more|autre|ou?tr[oa]|ander|weiter|noch ein|altr[oa]"
_MORE += r"|друг|ещ[её]|다른)|另|別の"
# A model may answer that request before it gives the response: "Sure, here's another one:".
# A longer clause that goes on in the same line is the response's own.
_LEAD_IN = re.compile(
    rf"\s*(?:(?:{_ASSENT}) ?[,.!，、！。] ?)?"
    rf"(?:(?:{_HERE})[^\n:：]{{0,20}}?(?:{_MORE})\w*"
    r"(?:[^\n:：.!?]{0,100}[:：](?= *\n)|(?: [\w-]+){0,2}(?: for you)? ?(?::\s|：))"
    rf"|(?:an? )?(?:{_MORE})(?: one| example| option)?(?::\s|：))\s*(?=\S)",
    re.I,
)


def another_step(earlier: Sequence[str]) -> str:
    """What asks an agent for an alternative to the steps that it has proposed."""
    steps = "\n".join(f"- {step}" for step in earlier)
    return (
        f"These next steps have been proposed, and none has been taken:\n{steps}\n"
        "Take a different next step towards the same goal. Do not mention this message."
    )


class PlainStyle(Style):
    """The user's prompt as it is, with the answer format's instruction."""

    def render(self, ask: Ask) -> list[Message]:
        return append_to_question(ask.messages, ask.instruction)


class ChatTurnsStyle(PlainStyle):
    """Earlier responses as the model's own turns: small models copy those pasted into a message."""

    def render(self, ask: Ask) -> list[Message]:
        messages = super().render(ask)
        if ask.tools and ask.seen:
            # A call cannot be a turn without its result, and as text it would be imitated.
            return [*messages, {"role": "user", "content": another_step(ask.seen)}]
        for text in ask.seen:
            messages.append({"role": "assistant", "content": text})
            messages.append({"role": "user", "content": _ANOTHER})
        return messages

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[Item]:
        lead_in = _LEAD_IN.match(reply)
        # Where an earlier response opens like that too, it is the form that was asked for.
        if lead_in and ask.seen and not any(map(_LEAD_IN.match, ask.seen)):
            reply = reply[lead_in.end() :]
        return super().parse(reply, ask, complete)
