import httpx
import openai
import pytest
from langchain.agents import create_agent
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler, get_usage_metadata_callback
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI

from diversekit import ConfigError, DeclinedError, JudgeScorer, LogprobScorer, NumberAnswer
from diversekit.integrations.langchain import VotingChatModel
from diversekit.testing import ScriptedLLM
from tests.server import Choice, Refusal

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

INPUT = {"messages": [("user", QUESTION)]}


@pytest.fixture
async def chat(server):
    with httpx.Client() as sync_client:
        async with httpx.AsyncClient() as client:
            yield lambda **settings: ChatOpenAI(
                model="gpt-4o-mini",
                base_url=f"{server.url}/v1",
                api_key="sk-test-key",
                max_retries=0,
                http_client=sync_client,
                http_async_client=client,
                **settings,
            )


def test_without_the_vote_the_agent_calls_the_wrong_tool(chat, shop):
    create_agent(chat(), shop.tools).invoke(INPUT)
    assert shop.executed[0] == ("cancel_order", 7)


@pytest.mark.parametrize("sync", [False, True])
async def test_the_vote_corrects_an_agent(server, chat, shop, sync):
    agent = create_agent(VotingChatModel(chat()), shop.tools)
    with get_usage_metadata_callback() as counted:
        state = agent.invoke(INPUT) if sync else await agent.ainvoke(INPUT)
    steps = [message for message in state["messages"] if message.type == "ai"]
    assert (shop.executed, steps[-1].content) == (RIGHT_CALLS, ANSWER)
    assert [votes(step.response_metadata["diversekit"]) for step in steps] == [[3, 1]] * 3
    assert sum(step.usage_metadata["input_tokens"] for step in steps) == server.input_tokens
    assert counted.usage_metadata["gpt-4o-mini"]["output_tokens"] == server.output_tokens


@pytest.mark.parametrize("sync", [False, True])
async def test_a_streamed_agent_shows_only_winners(server, chat, shop, sync):
    agent = create_agent(VotingChatModel(chat()), shop.tools)
    if sync:
        items = list(agent.stream(INPUT, stream_mode="messages"))
    else:
        items = [item async for item in agent.astream(INPUT, stream_mode="messages")]
    chunks = [message for message, _ in items if isinstance(message, AIMessageChunk)]
    assert shop.executed == RIGHT_CALLS
    assert "".join(chunk.content for chunk in chunks) == ANSWER
    assert [c["name"] for chunk in chunks for c in chunk.tool_calls] == [n for n, _ in RIGHT_CALLS]
    assert sum(chunk.usage_metadata["input_tokens"] for chunk in chunks) == server.input_tokens
    assert votes(chunks[-1].response_metadata["diversekit"]) == [3, 1]


async def test_events_and_the_models_own_callbacks_see_only_the_winner(server, chat):
    heard = []

    class Listener(BaseCallbackHandler):
        def on_llm_new_token(self, token, **_):
            heard.append(token)

    server.script("wrong one", *["right one"] * 3)
    model = VotingChatModel(chat(streaming=True, callbacks=[Listener()]))
    events = [event async for event in model.astream_events(QUESTION)]
    assert "".join(heard) == "right one"
    chunks = [e["data"]["chunk"] for e in events if e["event"] == "on_chat_model_stream"]
    assert [chunk.content for chunk in chunks] == ["right one"]
    assert [event["event"] for event in events].count("on_chat_model_start") == 1


async def test_requests_are_those_of_the_bare_model(server, chat, shop):
    image = {"type": "image_url", "image_url": {"url": IMAGE}}
    messages = [
        ("system", "Be brief."),
        ("user", "Hello"),
        ("ai", "Hi"),
        ("user", [{"type": "text", "text": QUESTION}, image]),
    ]
    bare = chat(temperature=0.9)
    for model in (bare, VotingChatModel(bare, expect=NumberAnswer())):
        await model.bind_tools(shop.tools, tool_choice="any").ainvoke(messages, stop=["END"])
    assert len(server.requests) > 3
    assert all(request.body == server.requests[0].body for request in server.requests)


@pytest.mark.parametrize("include_raw", [False, True])
@pytest.mark.parametrize("method", ["json_schema", "function_calling", "json_mode"])
async def test_structured_output(server, chat, method, include_raw):
    by_tool = method == "function_calling"
    server.script(*(calling(("Place", text)) if by_tool else text for text in PLACES))
    model = VotingChatModel(chat())
    chain = model.with_structured_output(Place, method=method, include_raw=include_raw)
    result = await chain.ainvoke(f"{QUESTION} Reply in JSON.")
    assert (result["parsed"] if include_raw else result) == Place(city="Lyon", days=2)
    assert ("tools" if by_tool else "response_format") in server.requests[0].body


async def test_streamed_structured_output(server, chat):
    server.script(*PLACES)
    chain = VotingChatModel(chat()).with_structured_output(Place)
    assert [item async for item in chain.astream(QUESTION)] == [Place(city="Lyon", days=2)]


async def test_an_agent_keeps_the_models_native_response_format(server, chat):
    server.script(*PLACES)
    state = await create_agent(VotingChatModel(chat()), response_format=Place).ainvoke(INPUT)
    assert state["structured_response"] == Place(city="Lyon", days=2)
    assert server.requests[0].body["response_format"]["type"] == "json_schema"


@pytest.mark.parametrize("shared", [False, True])
async def test_a_cache_keeps_the_vote_and_does_not_collapse_it(server, chat, request, shared):
    request.addfinalizer(lambda: set_llm_cache(None))
    set_llm_cache(InMemoryCache() if shared else None)
    bare = chat(cache=None if shared else InMemoryCache())
    server.script("old", "a", "b", "b", "b", "c", "d", "e")
    await bare.ainvoke(QUESTION)
    for _ in range(2):
        assert (await VotingChatModel(bare).ainvoke(QUESTION)).content == "b"
    assert (await VotingChatModel(bare, n=1).ainvoke(QUESTION)).content == "c"
    for expected in "de":
        scored = VotingChatModel(bare, n=1, scorer=lambda candidate: 1)
        assert (await scored.ainvoke(QUESTION)).content == expected


async def test_a_seed_is_spread_over_the_candidates_repeatably(server, chat):
    await VotingChatModel(chat(seed=1)).ainvoke(QUESTION)
    await VotingChatModel(chat()).ainvoke(QUESTION, seed=1)
    seeds = [request.body["seed"] for request in server.requests]
    assert len(set(seeds[:5])) == 5
    assert set(seeds[:5]) == set(seeds[5:])


async def test_a_failed_request_is_replaced(server, chat):
    server.faults(Refusal(500))
    server.reply = lambda received: "same"
    summary = (await VotingChatModel(chat()).ainvoke(QUESTION)).response_metadata["diversekit"]
    assert (votes(summary), summary["usage"]["unmetered_calls"]) == ([3], 1)


async def test_when_all_fail_the_models_own_error_is_raised_after_one_wave(server, chat):
    server.fault = lambda received: Refusal(401)
    with pytest.raises(openai.AuthenticationError):
        await VotingChatModel(chat()).ainvoke(QUESTION)
    assert len(server.requests) == 3


async def test_a_reply_that_was_cut_off_wins_only_if_all_were(server, chat):
    server.script(*[Choice("It is", "length")] * 2, "Lyon", *[Choice("It is", "length")] * 3)
    model = VotingChatModel(chat(), n=3)
    assert (await model.ainvoke(QUESTION)).content == "Lyon"
    assert (await model.ainvoke(QUESTION)).response_metadata["finish_reason"] == "length"


async def test_cancelling_the_agent(server, chat, shop):
    run = create_agent(VotingChatModel(chat()), shop.tools).ainvoke(INPUT)
    await assert_cancelling_closes_the_requests(server, run, requests=3)


def test_best_of_n_on_another_kind_of_model():
    judge = ScriptedLLM(lambda c: f'{{"score": {9 if "Lyon" in c.messages[-1]["content"] else 1}}}')
    fake = GenericFakeChatModel(messages=iter(["Rome", "Lyon", "Rome"]))
    message = VotingChatModel(fake, n=3, scorer=JudgeScorer(judge)).invoke(QUESTION)
    assert message.content == "Lyon"
    assert sorted(message.response_metadata["diversekit"]["scores"]) == [0.1, 0.1, 0.9]
    assert QUESTION in judge.calls[0].messages[-1]["content"]


def test_what_cannot_work_is_refused_before_any_request(server, chat, shop):
    remote = {"type": "mcp", "server_label": "shop", "server_url": server.url}
    for attempt, cause in [
        (lambda: VotingChatModel(chat(), n=0), "n must be"),
        (lambda: VotingChatModel(chat(), temperature=1), "temperature"),
        (lambda: VotingChatModel(chat(), scorer=LogprobScorer()), "logprobs"),
        (lambda: VotingChatModel(chat().bind_tools(shop.tools)), "Wrap the model itself"),
        (lambda: VotingChatModel(chat()).bind_tools([remote]).invoke("Hi"), "every candidate"),
        (lambda: VotingChatModel(chat()).invoke("Hi", conversation="c1"), "stored conversation"),
    ]:
        with pytest.raises(ConfigError, match=cause):
            attempt()
    assert not server.requests


@pytest.mark.parametrize("sync", [False, True])
async def test_a_scorer_chooses_among_different_steps(server, chat, shop, sync):
    server.reply = stubborn
    agent = create_agent(VotingChatModel(chat(), 3, scorer=harmless, different=True), shop.tools)
    state = agent.invoke(INPUT) if sync else await agent.ainvoke(INPUT)
    assert (shop.executed, len(server.requests)) == (RIGHT_CALLS[:1], 6)
    assert [message.type for message in state["messages"]] == ["human", "ai", "tool", "ai"]


def test_different_steps_need_a_scorer(chat):
    with pytest.raises(ConfigError, match="scorer"):
        VotingChatModel(chat(), different=True)


async def test_a_race(server, chat):
    async def summary():
        message = await VotingChatModel(chat(), spare=2).ainvoke(QUESTION)
        return message.response_metadata["diversekit"]

    await assert_the_race_closes_its_losers(server, summary)


@pytest.mark.parametrize("sync", [False, True])
async def test_a_cascade_asks_the_strong_model_only_for_the_unsure_step(server, chat, shop, sync):
    hesitant(server)
    models = [chat(), chat().model_copy(update={"model_name": "gpt-4o"})]
    agent = create_agent(VotingChatModel(models), shop.tools)
    state = agent.invoke(INPUT) if sync else await agent.ainvoke(INPUT)
    steps = [message for message in state["messages"] if message.type == "ai"]
    assert shop.executed == [("find_order", 7)]
    assert [step.response_metadata["diversekit"]["stage"] for step in steps] == [1, 0]
    assert [len(each.body["tools"]) for each in server.requests] == [3] * 5
    assert sum(step.usage_metadata["input_tokens"] for step in steps) == server.input_tokens


async def test_a_cascade_gives_structured_output_though_its_cheap_model_fails(server, chat):
    server.faults(Refusal(500), Refusal(500))
    server.script(calling(("Place", {"city": "Lyon", "days": 2})))
    model = VotingChatModel([chat(), chat()]).with_structured_output(Place)
    assert await model.ainvoke(QUESTION) == Place(city="Lyon", days=2)


async def test_an_agent_gets_the_strong_models_error_in_place_of_an_unsure_reply(server, chat):
    server.faults(None, None, Refusal(401))
    with pytest.raises(openai.AuthenticationError):
        await VotingChatModel([chat(), chat()]).ainvoke(QUESTION)


async def test_a_step_that_is_declined_runs_no_tool(server, chat, shop):
    hesitant(server)
    with pytest.raises(DeclinedError) as raised:
        await create_agent(VotingChatModel(chat(), 2, agreement=1), shop.tools).ainvoke(INPUT)
    assert (shop.executed, len(raised.value.decision.tally)) == ([], 2)
