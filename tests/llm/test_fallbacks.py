"""Calls that work although the provider refuses a schema or streaming."""

import pytest

from diversekit import LLM, RequestRejectedError
from diversekit.llm.transport import schema_format
from diversekit.testing import ScriptedLLM

from ..server import Refusal


def shape(name):
    return schema_format({"type": "object", "properties": {name: {"type": "string"}}})


def formats(server):
    return [request.body.get("response_format", {}).get("type") for request in server.requests]


async def test_which_routes_enforce_a_schema():
    yes = ["hosted_vllm/a", "ollama_chat/a", "openai/gpt-6-luna", "anthropic/claude-haiku-5-5"]
    no = ["local/a", "deepseek/deepseek-v4-flash", "groq/unheard-of"]
    assert [name for name in yes + no if await LLM(name).enforces_schemas()] == yes
    assert await LLM("openai/own", api_base="http://127.0.0.1:1/v1").enforces_schemas()
    assert not await ScriptedLLM("Hi").enforces_schemas()


@pytest.mark.parametrize(
    ("refused", "complaint", "sent"),
    [
        ({"json_schema"}, "This response_format type is unavailable now", ["json_object"] * 2),
        ({"json_schema"}, "Provider returned error", ["json_object"] * 2),
        ({"json_schema", "json_object"}, "Unknown: response_format", ["json_object", None, None]),
    ],
)
async def test_a_rejected_schema_is_dropped_and_remembered(server, refused, complaint, sent):
    server.fault = lambda _: Refusal(400, complaint) if formats(server)[-1] in refused else None
    llm = server.llm()
    for name in "ab":
        assert (await llm.complete("Hi", response_format=shape(name))).complete
    assert formats(server) == ["json_schema", *sent]
    assert '"b": {"type": "string"}' in server.requests[-1].prompt
    assert await llm.enforces_schemas()


async def test_one_invalid_schema_leaves_the_others_enforced(server):
    server.faults(Refusal(400, "Invalid schema for response_format 'response'"))
    llm = server.llm()
    for name in "aab":
        await llm.complete("Hi", response_format=shape(name))
    assert formats(server) == ["json_schema", "json_object", "json_object", "json_schema"]


async def test_nothing_is_learnt_from_a_call_that_fails_anyway(server):
    server.faults(*[Refusal(400, "Bad prompt")] * 2)
    llm = server.llm()
    with pytest.raises(RequestRejectedError, match="Bad prompt"):
        await llm.complete("Hi", response_format=shape("a"))
    await llm.complete("Hi", response_format=shape("a"))
    assert formats(server)[-1] == "json_schema"


async def test_deepseek_is_never_sent_a_schema(server):
    await server.llm("deepseek/deepseek-v4-flash").complete("Hi", response_format=shape("a"))
    assert formats(server) == ["json_object"]


async def test_refused_streaming_is_repeated_whole_and_remembered(server):
    refusal = Refusal(400, "Your organization must be verified to stream this model.")
    server.fault = lambda received: refusal if received.stream else None
    llm = server.llm()
    assert [(await llm.complete("Hi", watch=pytest.fail)).text for _ in "ab"] == [
        "reply 1",
        "reply 2",
    ]
    assert [request.stream for request in server.requests] == [True, False, False]
