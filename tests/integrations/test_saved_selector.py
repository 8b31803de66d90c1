"""A saved cascade votes alike through the command and through every adapter."""

import json

import pytest
from click.testing import CliRunner
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from mcp import Client
from pydantic_ai import Agent, ModelResponse, RequestUsage, TextPart
from pydantic_ai.models.function import FunctionModel

from diversekit import (
    LLM,
    BestOfN,
    Cascade,
    ConfigError,
    Fuse,
    JudgeScorer,
    LogprobScorer,
    NumberAnswer,
    ParallelSampler,
    SelfConsistency,
    load_selector,
    register_litellm,
    save_selector,
)
from diversekit.cli import main
from diversekit.integrations.langchain import VotingChatModel
from diversekit.integrations.mcp import mcp_server
from diversekit.integrations.pydantic_ai import VotingModel
from diversekit.llm.litellm.route import load_litellm
from diversekit.testing import ScriptedLLM

from ..selection.helpers import sampler

NAMES = "hosted_vllm/cheap", "hosted_vllm/strong"
# Three cheap replies are needed to see that two cannot agree, and then all four strong ones come.
CHEAP, STRONG = ["1", "2", "3"], ["So 7."] * 4


@pytest.fixture
def path(tmp_path, server):
    cheap, strong = (
        ParallelSampler(LLM(name, api_base=f"{server.url}/v1", top_p=0.5), expect=NumberAnswer())
        for name in NAMES
    )
    stages = [SelfConsistency(cheap, n=3), SelfConsistency(strong, None, n=4)]
    save_selector(Cascade(stages, 0.66), tmp_path / "selector.json")
    return tmp_path / "selector.json"


def scripted(path):
    return load_selector(
        path, [ScriptedLLM(CHEAP, model=NAMES[0]), ScriptedLLM(STRONG, model=NAMES[1])]
    )


def outcome(summary):
    return summary["stage"], summary["tally"]


EXPECTED = 1, [{"answer": 7, "votes": 4}]


def select(path, *arguments, **env):
    return CliRunner().invoke(main, ["select", "?", "--selector", str(path), *arguments], env=env)


def test_the_command_needs_only_the_file_and_sends_no_key_to_its_address(path, server):
    server.script(*CHEAP, *STRONG)
    result = select(path, "--json", DIVERSEKIT_API_KEY="secret", DIVERSEKIT_MODEL="openai/other")
    data = json.loads(result.stdout)
    assert (data["answer"], data["stage"], len(data["samples"])) == (7, 1, 4)
    assert {request.body["top_p"] for request in server.requests} == {0.5}
    assert "secret" not in repr([request.headers for request in server.requests])


def test_a_named_model_gets_the_key_and_its_price_and_the_budget_covers_all(path, server):
    server.script(*CHEAP, *STRONG)
    named = ["-m", f"{NAMES[0]}@{server.url}/v1", "--price", "1e6", "0", "--budget-calls", "2"]
    data = json.loads(select(path, *named, "--json", DIVERSEKIT_API_KEY="secret").stdout)
    assert ["secret" in repr(request.headers) for request in server.requests] == [True, True]
    assert data["usage"]["cost"] == data["usage"]["input_tokens"] > 0


@pytest.mark.parametrize("option", [["-n", "3"], ["--expect", "text"], ["--stop", "never"]])
def test_the_command_refuses_a_second_way_to_vote(path, option):
    assert f"Leave out {option[0]}." in select(path, *option).stderr


async def test_langchain(path):
    models = [GenericFakeChatModel(messages=iter(replies)) for replies in (CHEAP, STRONG)]
    message = await VotingChatModel(models, selector=load_selector(path)).ainvoke("?")
    assert outcome(message.response_metadata["diversekit"]) == EXPECTED
    with pytest.raises(ConfigError, match="each stage of the selector: 2, not 1"):
        VotingChatModel(models[0], selector=load_selector(path))
    with pytest.raises(ConfigError, match="Leave out n"):
        VotingChatModel(models, 3, selector=load_selector(path))


async def test_pydantic_ai(path):
    def model(replies):
        return FunctionModel(lambda messages, info: ModelResponse([TextPart(next(replies))]))

    voting = VotingModel([model(iter(CHEAP)), model(iter(STRONG))], selector=load_selector(path))
    assert outcome((await Agent(voting).run("?")).response.metadata["diversekit"]) == EXPECTED


async def test_litellm(path):
    register_litellm("saved", scripted(path))
    response = await load_litellm().acompletion(
        "diversekit/saved", [{"role": "user", "content": "?"}]
    )
    assert outcome(response.diversekit) == EXPECTED


async def test_mcp(path):
    async with Client(mcp_server(ScriptedLLM(""), selector=scripted(path))) as client:
        tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        result = await client.call_tool("voted_answer", {"prompt": "?"})
    assert list(tools["voted_answer"]["properties"]) == ["prompt"]
    assert outcome(result.structured_content) == EXPECTED


def fake(*replies):
    return GenericFakeChatModel(messages=iter(replies))


@pytest.mark.parametrize("part", [{"finish": Fuse("any/model")}, {"scorer": LogprobScorer()}])
def test_a_wrapped_model_refuses_a_part_that_it_cannot_serve_in_any_stage(part):
    selector = Cascade([SelfConsistency(sampler("1")), BestOfN(sampler("1"), **part)])
    with pytest.raises(ConfigError, match="register_litellm"):
        VotingChatModel([fake(), fake()], selector=selector)


def test_an_empty_list_of_models_is_refused():
    with pytest.raises(ConfigError, match="empty"):
        VotingModel([])


async def test_a_later_stages_judge_sees_the_whole_conversation():
    judge, texts = ScriptedLLM('{"score": 5}'), sampler("1", None)
    selector = Cascade([SelfConsistency(texts, n=2), BestOfN(texts, JudgeScorer(judge), n=1)])
    model = VotingChatModel([fake("a", "b"), fake("c")], selector=selector)
    await model.ainvoke([("system", "Be a pirate."), ("user", "?")])
    assert "Be a pirate." in judge.calls[0].messages[-1]["content"]


async def test_mcp_gives_the_answer_of_a_fused_response():
    fusing = BestOfN(sampler([*"12"]), stop=None, n=2, finish=Fuse(ScriptedLLM("So 3.")))
    async with Client(mcp_server(ScriptedLLM(""), selector=fusing)) as client:
        result = (await client.call_tool("voted_answer", {"prompt": "?"})).structured_content
    assert (result["answer"], result["response"]) == (3, "So 3.")


async def test_a_summary_has_the_thinking_and_cached_tokens_of_a_wrapped_model():
    counts = {"input_tokens": 9, "output_tokens": 5}
    details = {"input_token_details": {"cache_read": 4}, "output_token_details": {"reasoning": 3}}
    reply = AIMessage("7", usage_metadata=counts | details | {"total_tokens": 14})
    message = await VotingChatModel(fake(reply), 1).ainvoke("?")

    spent = RequestUsage(**counts, cache_read_tokens=4, details={"reasoning_tokens": 3})
    model = FunctionModel(lambda messages, info: ModelResponse([TextPart("7")], usage=spent))
    response = (await Agent(VotingModel(model, 1)).run("?")).response
    for metadata in (message.response_metadata, response.metadata):
        usage = metadata["diversekit"]["usage"]
        assert (usage["cached_tokens"], usage["reasoning_tokens"]) == (4, 3)
