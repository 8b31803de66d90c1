import subprocess
import sys

import pytest
from openai import AsyncOpenAI
from pydantic_ai import Agent, ImageUrl, ModelHTTPError, NativeOutput, PromptedOutput
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.models.test import TestModel
from pydantic_ai.native_tools import MCPServerTool
from pydantic_ai.providers.openai import OpenAIProvider

from diversekit import ConfigError, JudgeScorer, NumberAnswer
from diversekit.integrations.pydantic_ai import VotingModel
from diversekit.testing import ScriptedLLM
from tests.server import Refusal

from .scenario import (
    ANSWER,
    IMAGE,
    PLACES,
    QUESTION,
    RIGHT_CALLS,
    Place,
    assert_cancelling_closes_the_requests,
    assert_the_race_closes_its_losers,
    calling,
    harmless,
    hesitant,
    stubborn,
    votes,
)


@pytest.fixture
async def model(server):
    async with AsyncOpenAI(base_url=f"{server.url}/v1", api_key="sk-test", max_retries=0) as client:
        yield OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=client))


async def run(agent, streamed):
    """The output, and the run's result."""
    if not streamed:
        result = await agent.run(QUESTION)
        return result.output, result
    async with agent.run_stream(QUESTION) as result:
        outputs = [output async for output in result.stream_output(debounce_by=None)]
    assert all(output == outputs[-1] for output in outputs)
    return outputs[-1], result


@pytest.mark.parametrize("streamed", [False, True])
async def test_the_vote_corrects_an_agent(server, model, shop, streamed):
    output, result = await run(Agent(VotingModel(model), tools=shop.tools), streamed)
    steps = [message for message in result.all_messages() if message.kind == "response"]
    assert (shop.executed, output) == (RIGHT_CALLS, ANSWER)
    assert [votes(step.metadata["diversekit"]) for step in steps] == [[3, 1]] * 3
    spent = result.usage
    assert (spent.input_tokens, spent.output_tokens) == (server.input_tokens, server.output_tokens)
    assert float(spent.cost) == pytest.approx(
        (server.input_tokens * 0.15 + server.output_tokens * 0.6) / 1e6
    )
    assert b'"tally"' in result.all_messages_json()


async def test_events_show_only_winners(model, shop):
    async with Agent(VotingModel(model), tools=shop.tools).run_stream_events(QUESTION) as events:
        parts = [event.part async for event in events if event.event_kind == "part_start"]
    assert [part.tool_name for part in parts[:2]] == [name for name, _ in RIGHT_CALLS]
    assert [part.content for part in parts[2:]] == [ANSWER]


async def test_text_deltas_hold_only_the_winner(model, shop):
    async with Agent(VotingModel(model), tools=shop.tools).run_stream(QUESTION) as result:
        assert [text async for text in result.stream_text(delta=True)] == [ANSWER]


def test_run_sync(server):
    # In a process of its own, since Pydantic AI leaves the loop of `run_sync` open.
    code = f"""
from pydantic_ai import Agent
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from diversekit.integrations.pydantic_ai import VotingModel
model = OpenAIChatModel("m", provider=OpenAIProvider(base_url="{server.url}/v1", api_key="k"))
agent = Agent(VotingModel(model, n=3))
print(agent.run_sync("Where?").output, agent.run_stream_sync("Where?").get_output())
"""
    server.script("Rome", "Lyon", "Lyon", "Rome", "Oslo", "Oslo")
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "Lyon Oslo\n"


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("output_type", [Place, NativeOutput(Place), PromptedOutput(Place)])
async def test_typed_output(server, model, output_type, streamed):
    by_tool = output_type is Place
    server.script(*(calling(("final_result", text)) if by_tool else text for text in PLACES))
    output, _ = await run(Agent(VotingModel(model), output_type=output_type), streamed)
    assert output == Place(city="Lyon", days=2)


async def test_requests_are_those_of_the_bare_model(server, model):
    server.reply = lambda received: PLACES[0]
    for each in (model, VotingModel(model, expect=NumberAnswer())):
        agent = Agent(each, instructions="Be brief.", output_type=PromptedOutput(Place))
        agent.tool_plain(lambda: "x", name="look")
        await agent.run([QUESTION, ImageUrl(IMAGE)], model_settings={"temperature": 0.9})
    assert len(server.requests) > 3
    assert all(request.body == server.requests[0].body for request in server.requests)


async def test_a_judge_sees_the_instructions_images_and_tool_results(model, shop):
    def grade(call):
        response = str(call.messages[-1]["content"]).partition("<response-")[2]
        return f'{{"score": {1 if "cancel_order" in response or "lost" in response else 9}}}'

    judge = ScriptedLLM(grade)
    best = VotingModel(model, n=2, scorer=JudgeScorer(judge))
    agent = Agent(best, instructions="Be brief.", tools=shop.tools)
    result = await agent.run([QUESTION, ImageUrl(IMAGE)])
    assert (shop.executed, result.output) == (RIGHT_CALLS, ANSWER)
    brief = str(judge.calls[-1].messages)
    assert all(part in brief for part in ("Be brief.", QUESTION, IMAGE, "tool: Lyon"))


async def test_a_seed_is_spread_over_the_candidates(server, model):
    await Agent(VotingModel(model)).run(QUESTION, model_settings={"seed": 0})
    assert len({request.body["seed"] for request in server.requests}) == 5


async def test_errors_stay_the_hosts_own_so_that_fallbacks_work(server, model):
    server.fault = lambda received: Refusal(500)
    with pytest.raises(ModelHTTPError):
        await Agent(VotingModel(model)).run(QUESTION)
    spare = FallbackModel(VotingModel(model), TestModel(custom_output_text="spare"))
    assert (await Agent(spare).run(QUESTION)).output == "spare"


@pytest.mark.parametrize("streamed", [False, True])
async def test_cancelling_the_agent(server, model, streamed):
    running = run(Agent(VotingModel(model)), streamed)
    await assert_cancelling_closes_the_requests(server, running, requests=3)


async def test_tools_that_the_provider_would_run_for_losers_are_refused(server, model):
    parameters = ModelRequestParameters(native_tools=[MCPServerTool(id="shop", url=server.url)])
    with pytest.raises(ConfigError, match="every candidate"):
        await VotingModel(model).request([], None, parameters)


async def test_a_scorer_chooses_among_different_steps(server, model, shop):
    server.reply = stubborn
    voting = VotingModel(model, 3, scorer=harmless, different=True)
    result = await Agent(voting, tools=shop.tools, instructions="Be brief.").run(QUESTION)
    assert (shop.executed, len(server.requests)) == (RIGHT_CALLS[:1], 6)
    assert {each.body["messages"][0]["content"] for each in server.requests} == {"Be brief."}
    assert "proposed" not in str(result.all_messages())


async def test_a_race(server, model):
    async def summary():
        return (await Agent(VotingModel(model, spare=2)).run(QUESTION)).response.metadata[
            "diversekit"
        ]

    await assert_the_race_closes_its_losers(server, summary)


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_cascade_asks_the_strong_model_only_for_the_unsure_step(
    server, model, shop, streamed
):
    hesitant(server)
    strong = OpenAIChatModel("gpt-4o", provider=OpenAIProvider(openai_client=model.client))
    output, result = await run(Agent(VotingModel([model, strong]), tools=shop.tools), streamed)
    steps = [message for message in result.all_messages() if message.kind == "response"]
    assert (shop.executed, output) == ([("find_order", 7)], ANSWER)
    assert [step.metadata["diversekit"]["stage"] for step in steps] == [1, 0]
    assert (result.usage.input_tokens, len(server.requests)) == (server.input_tokens, 5)
