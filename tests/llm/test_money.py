"""Usage is true, a budget holds, and a long prompt is paid for about once."""

import asyncio
from contextlib import suppress

import pytest

from diversekit import (
    Budget,
    BudgetExceededError,
    Candidate,
    EnumerationSampler,
    IterativeSampler,
    JudgeScorer,
    ParallelSampler,
    PlannedSampler,
    TransientError,
    Usage,
)
from diversekit.llm.transport import schema_format

from ..server import Refusal, until
from ..wire_formats import PromptCache

LUNA, HAIKU, FLASH = "openai/gpt-6-luna", "anthropic/claude-haiku-5-5", "gemini/gemini-3.8-flash"
LONG = "\n\n".join(["word " * 99 + "end."] * 50)
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo="}}


def never(piece):
    return False


def at_once(piece):
    return True


@pytest.mark.parametrize(
    ("model", "details"),
    [
        (LUNA, {"cached": 4000, "written": 500, "hidden": 300}),
        (HAIKU, {"cached": 4000, "written": 500}),
        (FLASH, {"cached": 4000, "hidden": 300}),
        ("deepseek/deepseek-flash", {"cached": 4000, "hidden": 300}),
        ("azure/gpt-6-luna", {"cached": 4000, "hidden": 300}),
        ("openrouter/some/model", {"cached": 4000, "hidden": 300, "cost": 0.0015}),
    ],
)
async def test_a_stream_costs_what_a_whole_reply_does_even_if_we_had_enough(server, model, details):
    server.details, server.prompt_tokens = details, lambda received: 5000
    server.reply = lambda received: "one two three"
    usages = []
    for watch in None, never, at_once:
        async with server.llm(model) as llm:
            await llm.complete("Hi", watch=watch)
        usages.append(llm.usage.model_dump())
    assert usages[1] == pytest.approx(usages[0]) == usages[2]
    assert (llm.usage.input_tokens, llm.usage.cached_tokens) == (5000, 4000)
    assert llm.usage.reasoning_tokens == details.get("hidden", 0)
    assert 0 < llm.usage.cost < (llm._dispatcher.transport.price(5000, 303) or 0.0016)


@pytest.mark.parametrize(
    ("model", "is_vllm", "metered"),
    [("hosted_vllm", True, True), ("hosted_vllm", False, False), (LUNA, True, False)],
)
async def test_a_runaway_reply_is_stopped_all_the_same(server, model, is_vllm, metered):
    server.script(f"{'word' * 25} " * 4000)
    server.faults("stall_stream")
    server.is_vllm = is_vllm
    llm = server.llm(model)
    reply = await llm.complete("Hi", watch=at_once)
    assert reply.finish_reason == "stopped"
    assert llm.usage.unmetered_calls == (not metered)
    assert llm.usage.cost is None or llm.usage.estimated_cost == llm.usage.cost > 800 * 0.5e-6


@pytest.mark.parametrize(
    ("model", "schema", "streams"),
    [("hosted_vllm", True, True), (LUNA, False, True), (LUNA, True, False), (FLASH, False, False)],
)
async def test_no_stream_where_nobody_waits_and_stopping_saves_nothing(
    server, model, schema, streams
):
    shape = schema_format({"type": "object", "properties": {}}) if schema else None
    await server.llm(model).complete("Hi", watch=never, live=False, response_format=shape)
    assert server.requests[0].stream == streams


async def test_a_budget_sees_hidden_reasoning_in_lists(server):
    server.details = {"hidden": 3000}
    server.reply = lambda received: "1. wren\n2. kite\n3. rook"
    llm = server.llm(LUNA, budget=Budget(usd=0.01))
    with suppress(BudgetExceededError):
        for _ in range(20):
            await EnumerationSampler(llm).sample("Name a bird.", n=1)
    assert len(server.requests) == 7
    assert llm.usage.cost == pytest.approx(7 * 3000 * 0.5e-6, rel=0.02)


@pytest.mark.parametrize("route", [LUNA, HAIKU, FLASH])
@pytest.mark.parametrize("fault", ["reset", "garbage", "no_usage", Refusal(429), Refusal(500)])
async def test_a_lost_reply_is_charged_and_a_rejected_request_is_not(server, route, fault):
    server.faults("reset" if fault == "no_usage" and route != LUNA else fault)
    llm = server.llm(route, retries=0, budget=Budget(usd=5))
    with suppress(TransientError):
        await llm.complete("Hi")
    assert llm.usage.cost == llm.usage.estimated_cost == llm.budget.spent.usd
    assert (llm.usage.cost > 0) == isinstance(fault, str)


async def test_a_timeout_is_charged_all_that_it_may_have_written(server):
    server.faults("hang")
    llm = server.llm(LUNA, retries=0, timeout=0.01, max_tokens=20_000)
    with pytest.raises(TransientError):
        await llm.complete("Hi")
    assert llm.usage.cost == pytest.approx(20_000 * 0.5e-6, rel=0.01)
    assert "about $0.0100" in str(llm.usage)


@pytest.mark.parametrize(
    ("content", "size"),
    [([{"type": "text", "text": "Caption it."}, IMAGE], 25_000), ("文" * 9000, 18_000)],
    ids=["image", "CJK"],
)
async def test_a_budget_holds_for_dense_prompts_under_concurrency(server, content, size):
    server.prompt_tokens, server.latency = lambda received: size, lambda received: 0.02
    llm = server.llm("hosted_vllm", max_tokens=100, budget=Budget(tokens=5 * size))
    calls = (llm.complete([{"role": "user", "content": content}]) for _ in range(30))
    await asyncio.gather(*calls, return_exceptions=True)
    assert 5 * size <= llm.usage.total_tokens <= 6 * size + 100


@pytest.mark.parametrize(
    ("model", "easy_first"), [(LUNA, True), ("hosted_vllm", False), ("hosted_vllm", True)]
)
async def test_a_budget_holds_for_long_reasoning(server, model, easy_first):
    llm = server.llm(model, budget=Budget(tokens=500_000))
    if easy_first:
        server.reply = lambda received: "Hello" if model == LUNA else "<think>Easy.</think>Hello"
        await llm.complete("Hi")
    server.details = {"hidden": 30_000}
    await ParallelSampler(llm).sample("Hi", n=500)
    assert 500_000 <= llm.usage.total_tokens < 530_100


def test_usage_from_before_the_new_fields_loads_and_adds():
    old = Usage.model_validate_json(
        '{"calls": 1, "input_tokens": 9, "output_tokens": 5, "cost": null}'
    )
    total = old + Usage(cached_tokens=4, reasoning_tokens=2)
    assert str(total) == "1 call, 9 tokens in (4 cached), 5 out (2 thinking)"


@pytest.fixture
def prompts_paid(server):
    server.prompt_cache = PromptCache()
    server.latency = lambda received: 0.05
    return lambda: server.prompt_cache.paid / len(LONG.split())


@pytest.mark.parametrize("kind", [IterativeSampler, ParallelSampler])
@pytest.mark.parametrize("in_system", [False, True])
async def test_eight_samples_pay_for_about_two_prompts(server, prompts_paid, kind, in_system):
    prompt = [{"role": "system", "content": LONG}, {"role": "user", "content": "Go."}]
    samples = await kind(server.llm(HAIKU)).sample(prompt if in_system else LONG, n=8)
    assert len(samples) == len(server.requests) == 8
    assert prompts_paid() < 2.0
    assert samples.usage.cached_tokens >= 7 * 5000


@pytest.mark.parametrize(
    "prompt",
    [
        LONG,
        " ".join(LONG.split()) + " \r\n",
        [{"role": "system", "content": LONG}, {"role": "user", "content": "Go."}],
    ],
    ids=["paragraphs", "one line of a Windows file", "system"],
)
async def test_a_planner_and_its_writers_share_a_long_task(server, prompts_paid, prompt):
    birds = "1. wren\n2. kite\n3. rook\n4. owl\n5. tern\n6. lark\n7. crow\n8. swan"
    server.reply = lambda received: (
        birds if "8 different" in received.prompt else received.prompt[-9:]
    )
    samples = await PlannedSampler(server.llm(HAIKU)).sample(prompt, n=8)
    assert (len(samples), len(server.requests)) == (8, 9)
    assert prompts_paid() < 2.2


async def test_the_rest_wait_only_until_the_first_reply_begins(server, prompts_paid):
    server.script(*["word " * 20] * 4)
    server.faults("stall_stream")
    sampling = asyncio.create_task(ParallelSampler(server.llm(HAIKU)).sample(LONG, n=4))
    await until(lambda: len(server.requests) == 4)
    sampling.cancel()
    assert [request.stream for request in server.requests] == [True, False, False, False]


@pytest.mark.parametrize("model", [HAIKU, LUNA])
async def test_prompts_that_differ_at_the_end_share_their_beginning(server, prompts_paid, model):
    llm, prompts = server.llm(model), [f"{LONG}\n\nTake direction {i}." for i in range(8)]
    await asyncio.gather(*map(llm.complete, prompts))
    assert prompts_paid() < 2.0
    assert sorted(request.prompt for request in server.requests) == prompts


async def test_a_judge_reads_a_long_task_about_once(server, prompts_paid):
    server.reply = lambda received: '{"reason": "Fine.", "score": 7}'
    candidates = [Candidate(text=f"Answer {i}") for i in range(8)]
    assert await JudgeScorer(server.llm(HAIKU)).score(LONG, candidates) == [0.7] * 8
    assert prompts_paid() < 2.2


async def test_a_prompt_that_is_sent_once_or_is_short_is_not_marked(server, prompts_paid):
    llm = server.llm(HAIKU)
    await asyncio.gather(llm.complete(f"A {LONG}"), llm.complete(f"B {LONG}"))
    await ParallelSampler(llm).sample("Hi", n=3)
    assert "cache_control" not in str(server.requests)
    assert not any(request.stream for request in server.requests)


async def test_a_first_request_that_fails_lets_the_rest_go(server, prompts_paid):
    server.faults(Refusal(500))
    samples = await ParallelSampler(server.llm(HAIKU, retries=0)).sample(LONG, n=4)
    assert len(samples) == 4


async def test_a_users_own_mark_stands_alone_and_a_text_about_marks_is_none(server, prompts_paid):
    llm, mark = server.llm(HAIKU), {"cache_control": {"type": "ephemeral"}}
    await ParallelSampler(llm).sample(f"{LONG}\n\nExplain {mark}.", n=8)
    assert prompts_paid() < 2.0
    parts = [{"type": "text", "text": "Read this.", **mark}, {"type": "text", "text": LONG}]
    await ParallelSampler(llm).sample([{"role": "user", "content": parts}], n=2)
    assert str(server.requests[-1].body).count("cache_control") == 1
