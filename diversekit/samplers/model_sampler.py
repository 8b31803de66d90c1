"""What the samplers that prompt a model themselves have in common."""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any, ClassVar

from .._types.candidate import Candidate, Failure, Reply
from .._util.concurrency import cancel_all
from ..answers.format import AnswerFormatLike
from ..errors import ConfigError, DiversekitError, TransientError
from ..llm.client import LLM, DrawKey, as_llm
from .base import Sampler
from .request import DrawRequest
from .styles import Ask, PlainStyle, Style, StyleLike, as_style

FOLLOW_UP = "Give your final answer alone, with no explanation."

_ENDINGS = {
    "length": ("cut_off", " Raise max_tokens."),
    **dict.fromkeys(("error", "abort", "repetition"), (TransientError.__name__, "")),
}


class ModelSampler(Sampler):
    """A sampler with a model and a style.

    Args:
        llm: The model, or its name.
        style: How to word the prompt and read the replies: a built-in style's name, a template
            with `{question}` in it, a function from an `Ask` to a prompt, or a `Style`.
        expect: The answer format. It adds its instruction to the prompt and fills in `answer`.
        follow_up: When an answer is unreadable, make one more call that asks for it alone.
    """

    styles: ClassVar[Mapping[str, Style]] = {"default": PlainStyle()}

    def __init__(
        self,
        llm: LLM | str,
        *,
        style: StyleLike = "default",
        expect: AnswerFormatLike | None = None,
        follow_up: bool = False,
    ) -> None:
        super().__init__(expect=expect)
        if follow_up and expect is None:
            raise ConfigError("follow_up needs expect, to tell which answers are unreadable.")
        self.llm = as_llm(llm)
        self.style = as_style(style, self.styles)
        self.follow_up = follow_up

    def ask(self, request: DrawRequest, count: int | None = 1, seen: Sequence[str] = ()) -> Ask:
        """What the style is to word."""
        if not self.expect:
            return Ask(request.messages, count, seen)
        return Ask(request.messages, count, seen, self.expect.instruction, self.expect.json_schema)

    def refuse(self, params: Mapping[str, Any], name: str, instead: str) -> None:
        """Refuse a parameter, whether the call or the `LLM` sets it."""
        if (self.llm.params | dict(params)).get(name):
            raise ConfigError(f"{type(self).__name__} cannot be used with {name}. {instead}")

    async def draw_independently(
        self, request: DrawRequest, ask: Ask, key: DrawKey, count: int = 1, **meta: Any
    ) -> AsyncGenerator[Candidate, None]:
        """Send one prompt for `count` slots, and yield the whole replies with `meta` noted."""
        params = self.style.params(ask) | request.params
        replies = self.llm.generate(self.style.render(ask), count, key=key, **params)
        async with aclosing(replies):
            async for slot, reply in replies:
                if isinstance(reply, DiversekitError):
                    request.fail(reply)
                    continue
                texts = (
                    [reply.text] if reply.tool_calls else self.style.parse(reply.text, ask, True)
                )
                if not (reply.complete and texts):
                    request.fail(unusable(reply))
                    continue
                # A model may open its tag twice in one response; the parts belong together.
                text = "\n".join(part if isinstance(part, str) else part.text for part in texts)
                yield Candidate.model_validate(dict(reply, text=text, slot=slot, meta=meta))

    async def candidates(self, request: DrawRequest) -> AsyncGenerator[Candidate, None]:
        following: list[asyncio.Task[Candidate]] = []
        try:
            async with aclosing(super().candidates(request)) as drawn:
                async for candidate in drawn:
                    if self.follow_up and candidate.answer is None and not candidate.tool_calls:
                        following.append(asyncio.create_task(self._follow_up(candidate, request)))
                    else:
                        yield candidate
            for task in following:
                yield await task
        finally:
            await cancel_all(following)

    async def _follow_up(self, candidate: Candidate, request: DrawRequest) -> Candidate:
        messages = [*request.messages, candidate.message, {"role": "user", "content": FOLLOW_UP}]
        key = request.key(candidate.slot).under("follow-up")
        try:
            reply = await self.llm.complete(messages, key=key, **request.params)
        except DiversekitError as error:
            request.fail(error)
            meta = candidate.meta | {"error": Failure.from_error(error).model_dump()}
            return candidate.model_copy(update={"meta": meta})
        answer = await self.read_answer(reply, request) if reply.complete else None
        meta = candidate.meta | {"follow_up": reply.text}
        return candidate.model_copy(update={"answer": answer, "meta": meta})


def unusable(reply: Reply) -> Failure:
    """Why a reply, or its last part, gave no candidate."""
    if reply.complete:
        return Failure(cause="empty", message="The reply held no response.", text=reply.text)
    cause, advice = _ENDINGS.get(reply.finish_reason, ("filtered", ""))
    message = f"The reply was cut off ({reply.finish_reason}).{advice}"
    return Failure(cause=cause, message=message, text=reply.text)
