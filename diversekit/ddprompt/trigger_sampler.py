"""Trigger sentences, which lead a model into reasoning, and draws that take turns among them."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from .._types.candidate import Candidate, Failure, Reply
from .._types.messages import Message, rewrite_question
from .._util.concurrency import merge
from ..answers import AnswerFormat, ChoiceAnswer, NumberAnswer, YesNoAnswer
from ..answers._parsing.options import options_in
from ..answers.format import AnswerFormatLike
from ..errors import ConfigError, DiversekitError, TransientError
from ..llm import LLM
from ..llm.client import DrawKey
from ..samplers import Ask, DrawRequest, Style
from ..samplers.base import Outcome, unfinished
from ..samplers.model_sampler import ModelSampler

Wording: TypeAlias = Literal["default", "paper"]


TRIGGERS = (
    "Let's think step by step.",
    "We should think about this step by step.",
    "First,",
    "Before we dive into the answer,",
    "Proof followed by the answer.",
    "Let's think step by step in a realistic way.",
    "Let's think step by step using common sense and knowledge.",
    "Let's think like a detective step by step.",
    "Let's think about this logically.",
    "Let's think step by step. First,",
    "Let's think",
    "Let's solve this problem by splitting it into steps.",
    "The answer is after the proof.",
    "Let's be realistic and think step by step.",
)
"""The data of Table 3 in the DDPrompt paper (Mu et al.).

The same 14, in the same order, are in `main.py` of Kojima et al.'s `zero_shot_cot` repository.
"""


def checked_triggers(triggers: Iterable[str]) -> tuple[str, ...]:
    """Refuse anything but different strings. The empty string stands for no trigger."""
    listed = () if isinstance(triggers, str) else tuple(triggers)
    if not listed or not all(isinstance(trigger, str) for trigger in listed):
        raise ConfigError(f"triggers must be a list of sentences, not {triggers!r:.80}.")
    if len(set(listed)) < len(listed):
        raise ConfigError(f"The trigger {max(listed, key=listed.count)!r} is listed twice.")
    return listed


class TriggerSampler(ModelSampler):
    """Adds a trigger sentence to the question: of k triggers, slot i uses number i mod k.

    Args:
        llm: The model, or its name.
        triggers: The sentences. The empty string asks without one.
        expect: The answer format.
        style: By default the trigger ends the user's message, and a second call is made only for
            an unreadable answer. `"paper"` is Kojima et al.'s protocol: `Q: ... A: trigger`, then
            always a second call for the answer; or, without a trigger, one call for the answer.
    """

    def __init__(
        self,
        llm: LLM | str,
        triggers: Sequence[str] = TRIGGERS[:1],
        *,
        expect: AnswerFormatLike | None = None,
        style: Wording = "default",
    ) -> None:
        if style not in ("default", "paper"):
            raise ConfigError(f"style must be 'default' or 'paper', not {style!r}.")
        super().__init__(
            llm,
            style=KojimaStyle() if style == "paper" else "default",
            expect=expect,
            follow_up=style == "default" and expect is not None,
        )
        self.triggers = checked_triggers(triggers)
        self.default_n = len(self.triggers)
        self.independent = len(self.triggers) == 1

    def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        return self.draw_in_turn(request, self.triggers)

    def draw_in_turn(
        self, request: DrawRequest, triggers: Sequence[str], **meta: Any
    ) -> AsyncGenerator[Outcome, None]:
        """Fill the next slots, with one request for all those that share a trigger."""
        count, k = request.wanted or len(triggers), len(triggers)
        first = request.take_slots(count).slot
        slots = range(first, first + count)
        return merge(
            self._draw(request, triggers[s % k], slots[s - first :: k], meta) for s in slots[:k]
        )

    async def _draw(
        self, request: DrawRequest, trigger: str, slots: range, meta: dict[str, Any]
    ) -> AsyncGenerator[Outcome, None]:
        # Each trigger numbers its own draws, so that they are consecutive and share a request.
        key = request.key(slots.start // slots.step)
        meta = {"trigger": trigger, **meta}
        if isinstance(self.style, KojimaStyle):
            keys = (key.at(key.slot + turn) for turn in range(len(slots)))
            drawn = merge(self._draw_as_kojima(request, trigger, each, meta) for each in keys)
        else:
            ask = self.ask(request)
            ask = replace(ask, instruction="\n\n".join(filter(None, (ask.instruction, trigger))))
            drawn = self.draw_replies(request, ask, key, len(slots), **meta)
        async with aclosing(drawn):
            async for each in drawn:
                if isinstance(each, Candidate):
                    each = each.model_copy(update={"slot": slots[each.slot - key.slot]})
                yield each

    async def _draw_as_kojima(
        self, request: DrawRequest, trigger: str, key: DrawKey, meta: dict[str, Any]
    ) -> AsyncGenerator[Outcome, None]:
        """As in the original, a reply that reached `max_tokens` is used as far as it goes."""
        cue = answer_cue(self.expect, request.question)

        async def continue_from(opening: str) -> Reply:
            messages = self.style.render(Ask(request.messages, instruction=opening))
            reply = await self.llm.complete(messages, key=key, **request.params)
            if reply.finish_reason in ("error", "abort"):
                raise TransientError(f"The server broke off its reply ({reply.finish_reason}).")
            return reply

        try:
            final = await continue_from(trigger or cue[0].upper() + cue[1:])
        except DiversekitError as error:
            yield Failure.from_error(error)
            return
        candidate = Candidate(**dict(final), answer=None, slot=key.slot, meta=meta)
        try:
            if trigger:
                final = await continue_from(f"{trigger} {final.text.strip()}\nTherefore, {cue}")
                meta = meta | {"follow_up": final.text}
        except DiversekitError as error:
            yield unfinished(candidate, error, request)
        else:
            answer = await self.read_answer(final, request)
            yield candidate.model_copy(update={"answer": answer, "meta": meta})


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
