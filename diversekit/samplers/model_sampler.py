"""What the samplers that prompt a model themselves have in common."""

import asyncio
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import Any, ClassVar

from .._types.candidate import Candidate, Failure, Reply
from .._util.concurrency import cancel_all
from ..answers._parsing.refusals import is_refusal
from ..answers.format import AnswerFormatLike
from ..errors import ConfigError, DiversekitError, PromptTooLongError, Scope, TransientError
from ..llm.client import LLM, DrawKey, as_llm
from .base import Outcome, Sampler, unfinished
from .drawing import DrawRequest
from .repeats import Memory
from .styles import Ask, PlainStyle, Style, StyleLike, as_style

FOLLOW_UP = "Give your final answer alone, with no explanation."

_BROKEN_OFF = ("error", "abort", "repetition")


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

    def ask(self, request: DrawRequest, count: int | None = 1, memory: Memory | None = None) -> Ask:
        """What the style is to word."""
        seen = () if not memory else [*memory.texts] if self.style.shows_all_seen else memory.recent
        if not self.expect:
            return Ask(request.messages, count, seen)
        schema = request.schema or self.expect.json_schema
        return Ask(request.messages, count, seen, self.expect.instruction, schema)

    def keeps_repeats(self, request: DrawRequest) -> bool:
        """Whether a response that repeats another word for word still counts."""
        return self.style.keep_repeats or "repeat" in request.keep

    def failure_of(self, failure: Failure, memory: Memory) -> Failure:
        """A prompt that earlier responses have made too long is shortened for the next draw."""
        too_long = isinstance(failure.error, PromptTooLongError) and not self.style.shows_all_seen
        if too_long and memory.narrow():
            return Failure(cause=failure.cause, message=failure.message)
        return failure

    def refuse(self, params: Mapping[str, Any], name: str, instead: str) -> None:
        """Refuse a parameter, whether the call or the `LLM` sets it."""
        if (self.llm.params | dict(params)).get(name):
            raise ConfigError(f"{type(self).__name__} cannot be used with {name}. {instead}")

    async def draw_replies(
        self, request: DrawRequest, ask: Ask, key: DrawKey, count: int = 1, **meta: Any
    ) -> AsyncGenerator[Outcome, None]:
        """Send one prompt for `count` slots. Each whole reply is a candidate, with `meta` noted."""
        params = self.style.params(ask) | request.params
        replies = self.llm.generate(self.style.render(ask), count, key=key, **params)
        async with aclosing(replies):
            async for slot, reply in replies:
                if isinstance(reply, DiversekitError):
                    yield Failure.from_error(reply)
                elif is_refusal(reply, request.question):
                    yield refused(reply, request, slot, meta)
                elif reply.complete and (text := self._response_in(reply, ask)) is not None:
                    yield Candidate.model_validate(
                        dict(vars(reply), text=text, slot=slot, meta=meta)
                    )
                else:
                    yield unusable(reply)

    def _response_in(self, reply: Reply, ask: Ask) -> str | None:
        parts = [reply.text] if reply.tool_calls else self.style.parse(reply.text, ask, True)
        texts = [p if isinstance(p, str) else p.text for p in parts if not isinstance(p, Failure)]
        # A model may open its tag twice in one response; the parts belong together.
        return "\n".join(texts) if texts else None

    def _outcomes(self, request: DrawRequest) -> AsyncGenerator[Outcome | str, None]:
        read = super()._outcomes(request)
        return self._followed_up(read, request) if self.follow_up else read

    async def _followed_up(
        self, read: AsyncGenerator[Outcome | str, None], request: DrawRequest
    ) -> AsyncGenerator[Outcome | str, None]:
        following: dict[asyncio.Task[Candidate], Candidate] = {}
        try:
            async with aclosing(read):
                async for each in read:
                    if isinstance(each, Candidate) and _lacks_an_answer(each):
                        following[asyncio.create_task(self._follow_up(each, request))] = each
                    else:
                        yield each
            for task in list(following):
                yield await task
                del following[task]
        except asyncio.CancelledError:
            await cancel_all(following)
            for task, unread in following.items():  # These replies are paid for.
                yield unread if task.cancelled() else task.result()
            raise
        finally:
            await cancel_all(following)

    async def _follow_up(self, candidate: Candidate, request: DrawRequest) -> Candidate:
        messages = [*request.messages, candidate.message, {"role": "user", "content": FOLLOW_UP}]
        key = request.key(candidate.slot).under("follow-up")
        try:
            reply = await self.llm.complete(messages, key=key, **request.params)
        except DiversekitError as error:
            return unfinished(candidate, error, request)
        answer = await self.read_answer(reply, request) if reply.complete else None
        meta = candidate.meta | {"follow_up": reply.text}
        return candidate.model_copy(update={"answer": answer, "meta": meta})


def _lacks_an_answer(candidate: Candidate) -> bool:
    return candidate.answer is None and not (candidate.tool_calls or candidate.meta.get("refused"))


def refused(reply: Reply, request: DrawRequest, slot: int, meta: dict[str, Any]) -> Outcome:
    """A refusal is a failure, except in a vote, where it counts against the other replies."""
    if "refused" in request.keep:
        return Candidate(**dict(reply), answer=None, slot=slot, meta=meta | {"refused": True})
    message = f"The model refused: {reply.text!r:.200}. Reword the prompt, or use another model."
    scope: Scope = "draw" if reply.complete else "prompt"  # The provider's own verdict will stand.
    return Failure(cause="refused", message=message, text=reply.text, scope=scope)


def unusable(reply: Reply) -> Failure:
    """Why a reply, or its last part, gave no candidate."""
    ending, text = reply.finish_reason, reply.text
    if ending in _BROKEN_OFF:
        error = TransientError(f"The server broke off its reply ({ending}).")
        return Failure.from_error(error).model_copy(update={"text": text})
    if ending == "length" and not text.strip():
        message = "The reply held only thinking when it reached its limit. Raise max_tokens."
        return Failure(cause="cut_off", message=message, scope="prompt")
    if ending == "length":
        message = "The reply was cut off (length). Raise max_tokens."
        return Failure(cause="cut_off", message=message, text=text)
    if not reply.complete:
        return Failure(cause="filtered", message=f"The reply was cut off ({ending}).", text=text)
    held = "only thinking" if reply.reasoning and not text.strip() else "no response"
    return Failure(cause="empty", message=f"The reply held {held}.", text=text)
