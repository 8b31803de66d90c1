"""Rate limits and budgets."""

import asyncio
import time

import pytest

from diversekit import Budget, BudgetExceededError, ConfigError, ParallelSampler
from diversekit.llm import limits
from diversekit.llm.dispatch import call_scope
from diversekit.testing import ScriptedLLM

from ..server import Refusal, until


@pytest.fixture
def short_minute(monkeypatch):
    monkeypatch.setattr(limits, "MINUTE", 0.2)


async def test_rpm_holds_and_serves_in_order(short_minute):
    times, started = [], time.monotonic()
    llm = ScriptedLLM(lambda call: times.append(time.monotonic()) or "x", rpm=10, max_concurrency=4)
    await asyncio.gather(*(llm.complete(f"{i}") for i in range(30)))
    assert [call.messages[0]["content"] for call in llm.calls] == [f"{i}" for i in range(30)]
    assert all(at - started >= index // 10 * 0.2 for index, at in enumerate(times))


async def test_tpm_counts_the_true_tokens(short_minute):
    llm = ScriptedLLM("word " * 999, tpm=1000)
    started = time.monotonic()
    for _ in range(4):
        await llm.complete("Hi")
    assert time.monotonic() - started > 0.4


async def test_concurrency_cap(server):
    server.latency = lambda received: until(lambda: server.most_in_flight >= 3)
    await ParallelSampler(server.llm("anthropic", max_concurrency=3)).sample("Hi", n=9)
    assert server.most_in_flight == 3


async def test_retry_after_pauses_other_callers_too(server):
    llm = server.llm()
    server.faults(None, Refusal(429, headers={"Retry-After": "0.6"}))
    await llm.complete("Hi")
    started, refused = time.monotonic(), asyncio.create_task(llm.complete("Hi"))
    await until(lambda: llm.usage.calls == 2)
    await llm.complete("Hi")
    assert time.monotonic() - started >= 0.6
    await refused


async def slowly(call):
    await asyncio.sleep(0.01)
    return "word " * 99


async def test_a_spent_budget_keeps_what_was_paid_for():
    llm = ScriptedLLM(slowly, max_n=1, budget=Budget(calls=3))
    samples = await ParallelSampler(llm).sample("Hi", n=10)
    assert len(samples) == len(llm.calls) == 3
    assert [failure.cause for failure in samples.failures] == ["BudgetExceededError"] * 7
    with pytest.raises(BudgetExceededError, match=r"Budget\(calls=3\)"):
        await ParallelSampler(llm).sample("Hi")


async def test_concurrent_calls_pass_a_token_budget_by_at_most_one():
    llm = ScriptedLLM(slowly, max_n=1, budget=Budget(tokens=450), max_tokens=100)
    samples = await ParallelSampler(llm).sample("Hi", n=50)
    assert 450 <= samples.usage.total_tokens < 550


async def test_one_request_for_many_choices_is_cut_down_to_the_budget():
    llm = ScriptedLLM(slowly, budget=Budget(tokens=450), max_tokens=100)
    samples = await ParallelSampler(llm).sample("Hi", n=100)
    assert 450 <= samples.usage.total_tokens < 560


async def test_dollar_budget_uses_the_price_and_refuses_an_unpriced_model(server):
    with pytest.raises(ConfigError, match="price is unknown"):
        await server.llm(budget=Budget(usd=1)).complete("Hi")
    assert server.requests == []

    llm = server.llm(budget=Budget(usd=5), usd_per_million=(0, 1_000_000))
    with pytest.raises(BudgetExceededError):  # noqa: PT012
        for _ in range(9):
            await llm.complete("Hi")
    assert llm.usage.cost == 6


async def test_calls_without_usage_still_drain_a_budget(server):
    server.fault = lambda received: "no_usage"
    server.max_n = 1
    samples = await ParallelSampler(server.llm(budget=Budget(tokens=40))).sample("Hi", n=50)
    assert 0 < len(samples) < 10


async def test_a_scope_adds_a_budget_over_several_models():
    first, second = ScriptedLLM("x"), ScriptedLLM("y")
    with call_scope(budget=Budget(calls=1)):
        await first.complete("Hi")
        with pytest.raises(BudgetExceededError):
            await second.complete("Hi")
    assert (await second.complete("Hi")).text == "y"


@pytest.mark.parametrize("limits", [{}, {"usd": -1}, {"tokens": "5"}, {"usd": float("nan")}])
def test_a_budget_needs_a_sane_limit(limits):
    with pytest.raises(ConfigError):
        Budget(**limits)
