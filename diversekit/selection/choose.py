"""Selection among replies that were drawn elsewhere."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias, TypedDict, Unpack

from pydantic import BaseModel

from .._types.candidate import Candidate, Reply
from .._types.messages import Prompt, as_messages, question_of, text_of
from .._types.samples import Samples
from .._types.usage import track_usage
from .._util.sync import run_sync
from .._util.thinking import split_thinking
from ..answers.format import AnswerFormat, AnswerFormatLike, as_format
from ..errors import ConfigError
from .count import Count, keeping, scorer_and_voter
from .decision import Decision
from .scorers.base import ScorerLike
from .voters import VoterLike

ReplyLike: TypeAlias = str | Mapping[str, Any] | BaseModel
"""A text, an assistant message (a dict, or a client's own object), or a `Candidate`."""


class ChooseOptions(TypedDict, total=False):
    """The options of `choose` and `choose_sync`."""

    expect: AnswerFormatLike | None
    """Reads the answers. Without it, candidates keep those that they have."""
    scorer: ScorerLike | None
    voter: VoterLike | None


class _AlreadyRead(AnswerFormat):
    """Compares the answers that candidates came with, by equality."""

    def extract(self, reply: str, question: str = "") -> None:
        return None


async def choose(
    prompt: Prompt,
    replies: Iterable[ReplyLike],
    *,
    expect: AnswerFormatLike | None = None,
    scorer: ScorerLike | None = None,
    voter: VoterLike | None = None,
) -> Decision:
    """Pick one of the replies that you have already, as `BestOfN` would.

    Args:
        prompt: What the replies answer.
        replies: Texts, assistant messages, candidates or `Samples`.
        expect: Reads the answers. Without it, candidates keep those that they have.
        scorer: Rates each reply.
        voter: By default the top score wins, or without a scorer the majority.
    """
    question = question_of(as_messages(prompt))
    scorer, voter = scorer_and_voter(scorer, voter)
    if isinstance(replies, str | Mapping):
        raise ConfigError("replies must be a list of replies, not a single one.")
    candidates = [_as_candidate(reply, slot) for slot, reply in enumerate(replies)]
    if not candidates:
        raise ConfigError("There are no replies to choose among.")
    if expect is not None:
        expect = as_format(expect)
        candidates = [await _read(candidate, expect, question) for candidate in candidates]
    elif any(candidate.answer is not None for candidate in candidates):
        expect = _AlreadyRead()
    samples = replace(replies if isinstance(replies, Samples) else Samples(), candidates=candidates)
    count = Count(prompt, expect, scorer, voter)
    with track_usage() as meter:
        await count.prepare()
        with keeping(lambda: samples):
            await count.add(candidates)
            return count.decide(samples, meter.usage, "ceiling")


def choose_sync(
    prompt: Prompt, replies: Iterable[ReplyLike], **options: Unpack[ChooseOptions]
) -> Decision:
    """`choose` for scripts and notebooks."""
    return run_sync(choose(prompt, replies, **options))


async def _read(candidate: Candidate, expect: AnswerFormat, question: str) -> Candidate:
    answer = await expect.read_or_abstain(candidate, question) if candidate.complete else None
    return candidate.model_copy(update={"answer": answer})


def _as_candidate(reply: ReplyLike, slot: int) -> Candidate:
    if isinstance(reply, Reply):
        return reply if isinstance(reply, Candidate) else Candidate(**dict(reply), slot=slot)
    message = reply.model_dump() if isinstance(reply, BaseModel) else reply
    if isinstance(message, str):
        message = {"content": message}
    if not isinstance(message, Mapping) or not message.keys() & {"content", "tool_calls"}:
        raise ConfigError(f"A reply is a text, a message or a Candidate, not {reply!r:.80}.")
    reasoning, text = split_thinking(text_of(message))
    calls = message.get("tool_calls") or _tool_uses(message.get("content"))
    return Candidate(text=text, reasoning=reasoning, tool_calls=calls, slot=slot)


def _tool_uses(content: Any) -> list[dict[str, Any]]:
    """The tool calls of an Anthropic message, which holds them among its content."""
    return [
        {
            "id": part.get("id"),
            "type": "function",
            "function": {"name": part["name"], "arguments": json.dumps(part["input"])},
        }
        for part in (content if isinstance(content, list) else ())
        if isinstance(part, Mapping) and part.get("type") == "tool_use"
    ]
