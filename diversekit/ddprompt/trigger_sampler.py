"""Draws that take turns among trigger sentences."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from .._types.candidate import Candidate, Failure, Reply
from .._util.concurrency import merge
from ..answers.format import AnswerFormatLike
from ..errors import ConfigError, DiversekitError, TransientError
from ..llm import LLM
from ..llm.client import DrawKey
from ..samplers import Ask, DrawRequest
from ..samplers.model_sampler import ModelSampler
from .kojima import KojimaStyle, answer_cue
from .triggers import TRIGGERS, checked_triggers

Wording: TypeAlias = Literal["default", "paper"]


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

    def draw(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        return self.draw_in_turn(request, self.triggers)

    def draw_in_turn(
        self, request: DrawRequest, triggers: Sequence[str], **meta: Any
    ) -> AsyncGenerator[Candidate, None]:
        """Fill the next slots, with one request for all those that share a trigger."""
        count, k = request.wanted or len(triggers), len(triggers)
        first = request.take_slots(count).slot
        slots = range(first, first + count)
        return merge(
            self._draw(request, triggers[s % k], slots[s - first :: k], meta) for s in slots[:k]
        )

    async def _draw(
        self, request: DrawRequest, trigger: str, slots: range, meta: dict[str, Any]
    ) -> AsyncGenerator[Candidate, None]:
        # Each trigger numbers its own draws, so that they are consecutive and share a request.
        key = request.key(slots.start // slots.step)
        meta = {"trigger": trigger, **meta}
        if isinstance(self.style, KojimaStyle):
            keys = (key.at(key.slot + turn) for turn in range(len(slots)))
            drawn = merge(self._draw_as_kojima(request, trigger, each, meta) for each in keys)
        else:
            ask = self.ask(request)
            ask = replace(ask, instruction="\n\n".join(filter(None, (ask.instruction, trigger))))
            drawn = self.draw_independently(request, ask, key, len(slots), **meta)
        async with aclosing(drawn):
            async for candidate in drawn:
                yield candidate.model_copy(update={"slot": slots[candidate.slot - key.slot]})

    async def _draw_as_kojima(
        self, request: DrawRequest, trigger: str, key: DrawKey, meta: dict[str, Any]
    ) -> AsyncGenerator[Candidate, None]:
        """As in the original, a reply that reached `max_tokens` is used as far as it goes."""
        cue = answer_cue(self.expect, request.question)

        async def continue_from(opening: str) -> Reply:
            messages = self.style.render(Ask(request.messages, instruction=opening))
            reply = await self.llm.complete(messages, key=key, **request.params)
            if reply.finish_reason in ("error", "abort"):
                raise TransientError(f"The server broke off its reply ({reply.finish_reason}).")
            return reply

        reply = answer = None
        try:
            reply = final = await continue_from(trigger or cue[0].upper() + cue[1:])
            if trigger:
                final = await continue_from(f"{trigger} {reply.text.strip()}\nTherefore, {cue}")
                meta = meta | {"follow_up": final.text}
            answer = await self.read_answer(final, request)
        except DiversekitError as error:
            request.fail(error)
            meta = meta | {"error": Failure.from_error(error).model_dump()}
        if reply:
            yield Candidate(**dict(reply), answer=answer, slot=key.slot, meta=meta)
