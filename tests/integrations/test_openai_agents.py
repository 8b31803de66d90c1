import pytest
from agents import Agent, ModelSettings, RunConfig, Runner, function_tool, set_trace_processors
from agents.extensions.models.litellm_model import LitellmModel

from diversekit import ParallelSampler, SelfConsistency, register_litellm

from .scenario import (
    ANSWER,
    PLACES,
    QUESTION,
    RIGHT_CALLS,
    Place,
    assert_cancelling_closes_the_requests,
    until,
)

NO_TRACING = RunConfig(tracing_disabled=True)


@pytest.fixture
def agent(server, shop):
    set_trace_processors([])
    register_litellm("vote", SelfConsistency(ParallelSampler(server.llm())), n=5)
    return Agent(
        name="Support",
        instructions="Be brief.",
        model=LitellmModel("diversekit/vote"),
        model_settings=ModelSettings(include_usage=True),
        tools=[function_tool(tool) for tool in shop.tools],
    )


@pytest.mark.parametrize("streamed", [False, True])
async def test_the_vote_corrects_an_agent(server, shop, agent, streamed):
    if streamed:
        result = Runner.run_streamed(agent, QUESTION, run_config=NO_TRACING)
        raw = [e.data async for e in result.stream_events() if e.type == "raw_response_event"]
        assert "".join(e.delta for e in raw if e.type == "response.output_text.delta") == ANSWER
        assert not any(loser in str(raw) for loser in ("cancel_order", "lost"))
    else:
        result = await Runner.run(agent, QUESTION, run_config=NO_TRACING)
    assert (shop.executed, result.final_output) == (RIGHT_CALLS, ANSWER)
    spent = result.context_wrapper.usage
    assert (spent.input_tokens, spent.output_tokens) == (server.input_tokens, server.output_tokens)


async def test_typed_output(server, agent):
    server.script(*PLACES)
    result = await Runner.run(agent.clone(output_type=Place), QUESTION, run_config=NO_TRACING)
    assert result.final_output == Place(city="Lyon", days=2)


async def test_cancelling_the_agent(server, agent):
    run = Runner.run(agent, QUESTION, run_config=NO_TRACING)
    await assert_cancelling_closes_the_requests(server, run, requests=1)


async def test_cancelling_a_streamed_agent(server, agent):
    server.fault = lambda received: "hang"
    result = Runner.run_streamed(agent, QUESTION, run_config=NO_TRACING)
    await until(lambda: server.in_flight)
    result.cancel()
    await until(lambda: not server.in_flight)
    assert server.disconnects == 1
