import sys

import pytest
from mcp import Client, StdioServerParameters

from diversekit import AuthError, Budget
from diversekit.answers.registry import FORMATS
from diversekit.integrations.mcp import mcp_server
from diversekit.testing import ScriptedLLM

from .scenario import assert_cancelling_closes_the_requests, votes


async def test_the_real_client_calls_the_command_over_stdio(server):
    arguments = ["-m", "diversekit", "mcp", "--max-n", "8", "--model", "hosted_vllm/test-model"]
    arguments += ["--api-base", f"{server.url}/v1"]
    server.script("1. Ash\n2. Birch\n3. Cedar\n4. Fir", "So 17.", *["The answer is 18."] * 3)
    async with Client(StdioServerParameters(command=sys.executable, args=arguments)) as client:
        tools = {tool.name: tool.input_schema for tool in (await client.list_tools()).tools}
        names = await client.call_tool(
            "diverse_responses", {"prompt": "Name a tree.", "n": 3, "avoid": ["Birch"]}
        )
        vote = await client.call_tool("voted_answer", {"prompt": "9 + 9?", "expect": "number"})
    assert [schema["properties"]["n"]["maximum"] for schema in tools.values()] == [8, 8]
    assert set(tools["voted_answer"]["properties"]["expect"]["enum"]) == set(FORMATS)
    assert names.structured_content["responses"] == ["Ash", "Cedar", "Fir"]
    assert (vote.structured_content["answer"], votes(vote.structured_content)) == (18, [3, 1])


@pytest.mark.parametrize("tool", ["diverse_responses", "voted_answer"])
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"n": 4}, "less than or equal to 3"),
        ({"n": 0}, "greater than or equal to 1"),
        ({"prompt": " "}, "The prompt is empty"),
    ],
)
async def test_bad_arguments_cost_nothing(tool, arguments, cause):
    llm = ScriptedLLM("Lyon")
    async with Client(mcp_server(llm, max_n=3)) as client:
        result = await client.call_tool(tool, {"prompt": "Where?"} | arguments)
    assert result.is_error
    assert cause in result.content[0].text
    assert not llm.calls


async def test_the_default_n_is_within_the_cap():
    async with Client(mcp_server(ScriptedLLM(["Rome", "Lyon", "Oslo"]), max_n=3)) as client:
        result = await client.call_tool("voted_answer", {"prompt": "Where?"})
    assert (result.structured_content["answer"], result.structured_content["drawn"]) == ("Rome", 3)


async def test_errors_reach_the_client_and_the_budget_spans_calls():
    llm = ScriptedLLM([AuthError("Set the key."), *["Lyon"] * 9], budget=Budget(calls=2))
    async with Client(mcp_server(llm)) as client:
        results = [await client.call_tool("voted_answer", {"prompt": "Where?"}) for _ in range(3)]
    assert [result.is_error for result in results] == [True, False, True]
    assert "Set the key." in results[0].content[0].text
    assert "udget" in results[2].content[0].text


async def test_cancelling_a_call(server):
    async with Client(mcp_server(server.llm())) as client:
        call = client.call_tool("voted_answer", {"prompt": "Where?"})
        await assert_cancelling_closes_the_requests(server, call, requests=1)


async def test_several_models_make_a_cascade_that_may_decline():
    llms = [ScriptedLLM([*"1234"]), ScriptedLLM([*"5567"])]
    arguments = {"prompt": "How many?", "n": 2, "expect": "number"}
    async with Client(mcp_server(llms, agreement=[1, 1], spare=1)) as client:
        results = [await client.call_tool("voted_answer", arguments) for _ in range(2)]
    outcomes = [[r.structured_content[k] for k in ("answer", "stop_reason")] for r in results]
    assert outcomes == [[5, "agreed"], [None, "declined"]]
