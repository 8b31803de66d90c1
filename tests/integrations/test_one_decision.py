"""The same replies give the same decision through every entry point."""

import itertools
import json
import random

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from openai.types.chat import ChatCompletion
from pydantic_ai import ModelRequest, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.direct import model_request
from pydantic_ai.models.function import FunctionModel

from diversekit import (
    BestOfN,
    Confident,
    Decided,
    NumberAnswer,
    ParallelSampler,
    Reply,
    ToolCallAnswer,
    WeightedVoter,
    choose,
    register_litellm,
)
from diversekit.integrations.host import summarize
from diversekit.integrations.langchain import VotingChatModel
from diversekit.integrations.pydantic_ai import VotingModel
from diversekit.llm.litellm.route import load_litellm
from diversekit.testing import ScriptedLLM

from ..selection.helpers import tool_reply

Q = "Where is order 7?"
CUT_OFF = Reply(text="So far 48", finish_reason="length")
REPLIES = [
    tool_reply("delete", order=7),
    *(tool_reply("search", q=words) for words in ("order 7", "where is order 7", "parcel")),
    *(Reply(text=text) for text in ("It is 18.", "18", "I get 20.", "Which order?", "Which one?")),
    Reply(text="I can't help with that."),
    Reply(text="That is private.", finish_reason="refusal"),
    Reply(text='<tool_call>{"name": "delete", "arguments": {"order": 7}}</tool_call>'),
    CUT_OFF,
]
VOTERS = [
    {},
    {"scorer": lambda c: len(c.text) % 3},
    {"scorer": lambda c: 1 + len(c.text) % 3, "voter": WeightedVoter()},
    {"voter": lambda groups, scores: [group.votes**2 for group in groups]},
]


def calls_of(reply):
    functions = [call["function"] for call in reply.tool_calls]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def as_langchain(reply):
    calls = [{"name": name, "args": args, "id": "1"} for name, args in calls_of(reply)]
    if reply.finish_reason == "refusal":
        return AIMessage("", additional_kwargs={"refusal": reply.text})
    metadata = {"finish_reason": reply.finish_reason}
    return AIMessage(reply.text, tool_calls=calls, response_metadata=metadata)


def as_pydantic_ai(reply):
    if reply.finish_reason == "refusal":
        details = {"refusal": reply.text}
        return ModelResponse([], finish_reason="content_filter", provider_details=details)
    parts = [ToolCallPart(*call) for call in calls_of(reply)] or [TextPart(reply.text)]
    return ModelResponse(parts, finish_reason=reply.finish_reason.removesuffix("s"))


def as_chat_completion(reply):
    choice = {"index": 0, "message": reply.message, "finish_reason": reply.finish_reason}
    if reply.finish_reason == "refusal":
        choice |= {"message": {"role": "assistant", "refusal": reply.text}, "finish_reason": "stop"}
    return ChatCompletion(id="1", choices=[choice], created=0, model="m", object="chat.completion")


def as_litellm(reply):
    return load_litellm().ModelResponse(**as_chat_completion(reply).model_dump())


def as_openai_response(reply):
    part = {"type": "output_text", "text": reply.text}
    if reply.finish_reason == "refusal":
        part = {"type": "refusal", "refusal": reply.text}
    calls = [{"type": "function_call", **call["function"]} for call in reply.tool_calls]
    output = calls or [{"type": "message", "role": "assistant", "content": [part]}]
    return {"output": output, "status": "incomplete" if reply is CUT_OFF else "completed"}


def as_anthropic(reply):
    uses = [{"type": "tool_use", "name": name, "input": args} for name, args in calls_of(reply)]
    reasons = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}
    content = uses or [{"type": "text", "text": reply.text}]
    return {"content": content, "stop_reason": reasons.get(reply.finish_reason, "refusal")}


FORMS = [
    as_langchain,
    as_pydantic_ai,
    as_chat_completion,
    lambda reply: as_chat_completion(reply).choices[0],
    as_litellm,
    as_openai_response,
    as_anthropic,
]


def selector(replies, expect, **options):
    # A sampler asks again for a reply that was cut off, and must then get nothing new.
    llm = ScriptedLLM(itertools.chain(replies, itertools.repeat(CUT_OFF)))
    return BestOfN(ParallelSampler(llm, expect=expect), **options)


async def through_a_selector(replies, **options):
    return summarize(await selector(replies, **options).select(Q, len(replies)))


async def through_litellm(replies, **options):
    register_litellm("one", selector(replies, **options), len(replies))
    messages = [{"role": "user", "content": Q}]
    return (await load_litellm().acompletion("diversekit/one", messages)).diversekit


class Chat(BaseChatModel):
    script: object
    _llm_type = property(lambda self: "scripted")

    def _generate(self, messages, stop=None, **kwargs):
        return ChatResult(generations=[ChatGeneration(message=next(self.script))])

    async def _agenerate(self, messages, stop=None, **kwargs):
        return self._generate(messages)


async def through_langchain(replies, **options):
    model = VotingChatModel(Chat(script=map(as_langchain, replies)), len(replies), **options)
    return (await model.ainvoke(Q)).response_metadata["diversekit"]


async def through_pydantic_ai(replies, **options):
    script = map(as_pydantic_ai, replies)

    async def respond(messages, info):
        return next(script)

    model = VotingModel(FunctionModel(respond), len(replies), **options)
    return (await model_request(model, [ModelRequest.user_text_prompt(Q)])).metadata["diversekit"]


def winner(summary):
    return [entry["answer"] for entry in summary["tally"][:1]]


async def test_any_selector_can_be_a_litellm_model():
    class Second:
        sampler = ParallelSampler(ScriptedLLM(["Rome", "Lyon"]))

        async def select(self, prompt, n=None, **options):
            return await choose(prompt, (await self.sampler.sample(prompt, n, **options))[1:])

    register_litellm("own", Second(), 2)
    response = await load_litellm().acompletion("diversekit/own", [{"role": "user", "content": Q}])
    assert response.choices[0].message.content == "Lyon"


@pytest.mark.parametrize("seed", range(48))
async def test_the_same_replies_give_the_same_decision(seed):
    rng = random.Random(seed)
    replies = rng.choices(rng.sample(REPLIES, 4), k=rng.randint(2, 6))
    replies.insert(rng.randrange(2), rng.choice(REPLIES[:-1]))
    options = {"expect": rng.choice([None, NumberAnswer(), ToolCallAnswer()]), **VOTERS[seed % 4]}

    full = summarize(await choose(Q, replies, **options))
    for form in FORMS:
        summary = summarize(await choose(Q, map(form, replies), **options))
        assert (summary["tally"], summary.get("why")) == (full["tally"], full.get("why"))

    entries = through_a_selector, through_litellm, through_langchain, through_pydantic_ai
    for entry, stop in itertools.product(entries, [None, Decided()]):
        assert winner(await entry(replies, stop=stop, **options)) == winner(full)

    # Confident may stop short of the full vote, and then agrees with a vote on what it drew.
    if not VOTERS[seed % 4]:
        whole = [reply for reply in replies if reply is not CUT_OFF]
        first, *others = [await entry(whole, stop=Confident(), **options) for entry in entries]
        others.append(summarize(await choose(Q, whole[: first["drawn"]], **options)))
        assert all(other["tally"] == first["tally"] for other in others)
