import asyncio
import uuid

import litellm
import pytest
from litellm.integrations.custom_logger import CustomLogger
from litellm.litellm_core_utils.logging_worker import GLOBAL_LOGGING_WORKER

from diversekit import (
    AuthError,
    BestOfN,
    Budget,
    Cascade,
    ConfigError,
    EnumerationSampler,
    Fuse,
    JudgeVoter,
    ParallelSampler,
    Reply,
    SelfConsistency,
    UnreachableError,
    register_litellm,
)
from diversekit._util.sync import run_sync
from diversekit.testing import ScriptedLLM
from tests.selection.helpers import sampler, tool_reply
from tests.server import Choice, Refusal

from .scenario import (
    IMAGE,
    PLACES,
    QUESTION,
    Place,
    assert_cancelling_closes_the_requests,
    calling,
    until,
    votes,
)

MESSAGES = [{"role": "user", "content": QUESTION}]
STREAM = {"stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture
def vote_on():
    llms = []

    def register(llm):
        llms.append(llm)
        register_litellm("vote", SelfConsistency(ParallelSampler(llm)), n=5)

    yield register
    for llm in llms:  # Sync calls leave connections on a loop that outlives the test.
        run_sync(llm.aclose())


def ask(name="vote", messages=MESSAGES, **params):
    return litellm.acompletion(f"diversekit/{name}", messages, **params)


@pytest.mark.parametrize("sync", [False, True])
async def test_the_winner_with_the_usage_and_cost_of_all(server, vote_on, sync):
    vote_on(server.llm(usd_per_million=(1, 2)))
    server.script("in Rome", *["in Lyon"] * 3)
    response = litellm.completion("diversekit/vote", MESSAGES) if sync else await ask()
    assert [choice.message.content for choice in response.choices] == ["in Lyon"]
    assert votes(response.diversekit) == [3, 1]
    assert response.usage.total_tokens == server.input_tokens + server.output_tokens
    cost = (server.input_tokens + 2 * server.output_tokens) / 1e6
    assert response._hidden_params["response_cost"] == pytest.approx(cost)


async def test_an_unknown_price_is_not_zero(server, vote_on):
    vote_on(server.llm())
    assert (await ask()).diversekit["usage"]["cost"] is None


@pytest.mark.parametrize("sync", [False, True])
async def test_a_stream_holds_the_winners_parallel_calls_the_tally_and_the_usage(
    server, vote_on, sync
):
    vote_on(server.llm())
    right = [calling(("a", {"x": 1}), ("b", {})) for _ in range(3)]
    server.script(Choice("so many words"), *right)
    if sync:
        chunks = list(litellm.completion("diversekit/vote", MESSAGES, **STREAM))
    else:
        chunks = [chunk async for chunk in await ask(**STREAM)]
    choice = litellm.stream_chunk_builder(chunks).choices[0]
    assert [call.function.name for call in choice.message.tool_calls] == ["a", "b"]
    assert (choice.message.content or None, choice.finish_reason) == (None, "tool_calls")
    assert votes(chunks[0].diversekit) == [3, 1]
    assert chunks[-1].usage.total_tokens == server.input_tokens + server.output_tokens


async def test_the_request_passes_through(server, vote_on):
    vote_on(server.llm(temperature=0.5, top_p=0.9))
    image = {"type": "image_url", "image_url": {"url": IMAGE}}
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": QUESTION}, image]},
    ]
    tools = [{"type": "function", "function": {"name": "a", "parameters": {"type": "object"}}}]
    params = {"tools": tools, "tool_choice": "auto", "temperature": 1, "top_k": 3, "stop": ["END"]}
    await ask(messages=messages, extra_headers={"x-team": "a"}, **params)
    sent = server.requests[0]
    assert sent.body == {"model": "test-model", "messages": messages, "n": 3, "top_p": 0.9} | params
    assert sent.headers["x-team"] == "a"


async def test_typed_output(server, vote_on):
    vote_on(server.llm())
    server.script(*PLACES)
    response = await ask(response_format=Place)
    assert Place.model_validate_json(response.choices[0].message.content).city == "Lyon"
    assert server.requests[0].body["response_format"]["json_schema"]["name"] == "Place"


async def test_the_hosts_cache_and_drop_params_change_nothing(server, vote_on, monkeypatch):
    for name in ("input_callback", "success_callback", "_async_success_callback", "callbacks"):
        monkeypatch.setattr(litellm, name, [])
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    monkeypatch.setattr(litellm, "drop_params", True)
    vote_on(server.llm("anthropic"))
    response = await ask(
        temperature=1, max_tokens=2000, thinking={"type": "enabled", "budget_tokens": 1024}
    )
    assert votes(response.diversekit) == [1] * 5
    assert all({"temperature", "thinking"} <= request.body.keys() for request in server.requests)


@pytest.mark.parametrize("params", [{}, STREAM])
async def test_callbacks_see_one_call_and_no_loser(server, vote_on, monkeypatch, params):
    heard, messages = [], [{"role": "user", "content": str(uuid.uuid4())}]

    class Listener(CustomLogger):
        async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
            if kwargs["messages"] == messages:  # LiteLLM may still be logging earlier tests.
                texts = [choice.message.content for choice in response_obj.choices]
                heard.append((texts, kwargs["response_cost"]))

    for name in ("input_callback", "success_callback", "failure_callback"):
        monkeypatch.setattr(litellm, name, [])
    for name in ("_async_success_callback", "_async_failure_callback"):
        monkeypatch.setattr(litellm, name, [])
    monkeypatch.setattr(litellm, "callbacks", [Listener()])
    vote_on(server.llm("openai"))
    server.script("Rome", *["Lyon"] * 3)
    response = await ask(messages=messages, **params)
    if params:
        assert [chunk async for chunk in response]
    await until(lambda: heard)
    await asyncio.sleep(0.05)
    await GLOBAL_LOGGING_WORKER.flush()
    cost = (server.input_tokens * 0.15 + server.output_tokens * 0.6) / 1e6
    assert heard == [(["Lyon"], pytest.approx(cost))]


async def test_a_seed_is_repeatable_and_does_not_collapse_the_vote(server, vote_on):
    vote_on(server.llm())
    server.max_n = 1
    await ask(seed=3)
    await ask(seed=3)
    seeds = [request.body["seed"] for request in server.requests]
    assert len(set(seeds)) == 5
    assert set(seeds[:5]) == set(seeds[5:])


async def test_a_sampler_gives_the_requests_n_choices():
    register_litellm("ideas", EnumerationSampler(ScriptedLLM("1. Ash\n2. Birch\n3. Cedar\n4. Fir")))
    response = await ask("ideas", n=3)
    expected = [(0, "Ash"), (1, "Birch"), (2, "Cedar")]
    assert [(choice.index, choice.message.content) for choice in response.choices] == expected
    chunks = [chunk async for chunk in await ask("ideas", n=3, stream=True)]
    deltas = [(c.index, c.delta.content) for chunk in chunks for c in chunk.choices]
    assert [delta for delta in deltas if delta[1]] == expected
    assert len((await ask("ideas")).choices) == 1


async def test_if_every_reply_is_cut_off_one_comes_back_as_such(server, vote_on):
    vote_on(server.llm())
    server.reply = lambda received: Choice("It is in", "length")
    response = await ask(max_tokens=3)
    choice = response.choices[0]
    assert (choice.message.content, choice.finish_reason) == ("It is in", "length")
    assert response.usage.completion_tokens == server.output_tokens


async def test_a_filtered_reply_does_not_come_back_as_a_short_one(server, vote_on):
    vote_on(server.llm())
    server.reply = lambda received: Choice("It is in", "content_filter")
    with pytest.raises(litellm.InternalServerError, match="content_filter"):
        await ask()


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (Refusal(401), litellm.AuthenticationError),
        (Refusal(400, "maximum context length is 8"), litellm.ContextWindowExceededError),
        (Refusal(400, "unknown field"), litellm.BadRequestError),
        (Refusal(500), litellm.ServiceUnavailableError),
    ],
)
async def test_errors_are_litellms_own(server, vote_on, fault, error):
    vote_on(server.llm(retries=0))
    server.fault = lambda received: fault
    with pytest.raises(error):
        await ask()


async def test_a_spent_budget_and_the_requests_timeout(server, vote_on):
    vote_on(server.llm(budget=Budget(calls=1)))
    server.fault = lambda received: "hang"
    with pytest.raises(litellm.Timeout):
        await ask(timeout=0.5)
    with pytest.raises(litellm.RateLimitError, match="udget"):
        await ask()


async def test_bad_requests_are_refused_before_any_call(server, vote_on):
    vote_on(server.llm())
    register_litellm("ideas", EnumerationSampler(server.llm()))
    tools = [{"type": "function", "function": {"name": "a"}}]
    for name, params, cause in [
        ("vote", {"n": 3}, "picks one reply"),
        ("ideas", {"n": 1000}, "from 1 to 128"),
        ("ideas", {"tools": tools}, "cannot be used with tools"),
    ]:
        with pytest.raises(litellm.BadRequestError, match=cause):
            await ask(name, **params)
    with pytest.raises(litellm.NotFoundError, match="vote"):
        await ask("typo")
    assert not server.requests


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("diversekit/vote", ParallelSampler("a/b")), "name"),
        (("vote", "openai/gpt-4o"), "selector or a sampler"),
        (("vote", ParallelSampler("a/b"), 0), "n must be"),
    ],
)
def test_bad_registrations(arguments, cause):
    with pytest.raises(ConfigError, match=cause):
        register_litellm(*arguments)


async def test_cancelling(server, vote_on):
    vote_on(server.llm())
    await assert_cancelling_closes_the_requests(server, ask(), requests=1)


async def test_a_cascade_says_its_stage_and_declines_with_an_error_that_is_not_retried():
    scripts = ["a", "b", "c", "d"], ["e", "e", "f", "g"]
    stages = [SelfConsistency(ParallelSampler(ScriptedLLM(s)), n=2, spare=1) for s in scripts]
    register_litellm("vote", Cascade(stages, [1, 1]))
    response = await ask()
    assert (response.choices[0].message.content, response.diversekit["stage"]) == ("e", 1)
    assert response.usage.completion_tokens == 4
    with pytest.raises(litellm.UnprocessableEntityError, match="declined"):
        await ask()


def register_cascade(*scripts):
    register_litellm("vote", Cascade([SelfConsistency(sampler(s, None), n=2) for s in scripts]))


async def test_an_agent_gets_the_last_stages_error_and_not_an_unsure_tool_call():
    register_cascade([tool_reply("delete"), tool_reply("find")], [UnreachableError("Down.")])
    with pytest.raises(litellm.ServiceUnavailableError, match="Down"):
        await ask()


async def test_a_reply_that_was_cut_off_has_the_usage_of_every_stage():
    cut = [Reply(text="So", finish_reason="length")] * 99
    register_cascade(cut[:], cut[:])
    both = (await ask()).usage.completion_tokens
    register_cascade([UnreachableError("Down.")], cut[:])
    assert both > (await ask()).usage.completion_tokens > 0


async def test_a_judges_error_keeps_its_kind_and_a_writers_is_in_the_summary():
    locked = ScriptedLLM(lambda call: AuthError("Wrong key."))
    register_litellm("vote", BestOfN(sampler([*"12"]), voter=JudgeVoter(locked)), n=2)
    with pytest.raises(litellm.AuthenticationError):
        await ask()
    register_litellm("vote", BestOfN(sampler([*"12"]), stop=None, finish=Fuse(locked)), n=2)
    assert (await ask()).diversekit["failures"] == ["Wrong key."]
