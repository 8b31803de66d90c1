"""The two prompts of zero-shot chain of thought (Kojima et al., 2022), which the paper uses."""

from .._types.messages import Message, rewrite_question
from ..answers import AnswerFormat, ChoiceAnswer, NumberAnswer, YesNoAnswer
from ..answers._parsing.options import options_in
from ..samplers import Ask, Style


class KojimaStyle(Style):
    """`Q: question`, then `A:` and the instruction, for the model to continue."""

    def render(self, ask: Ask) -> list[Message]:
        return rewrite_question(ask.messages, lambda text: f"Q: {text}\nA: {ask.instruction}")


def answer_cue(expect: AnswerFormat | None, question: str) -> str:
    """The words that the answer is to follow. They start in lower case."""
    if isinstance(expect, NumberAnswer):
        return "the answer (arabic numerals) is"
    if isinstance(expect, YesNoAnswer):
        return "the answer (Yes or No) is"
    if isinstance(expect, ChoiceAnswer) and (letters := list(options_in(question))):
        return f"among {letters[0]} through {letters[-1]}, the answer is"
    return "the answer is"
