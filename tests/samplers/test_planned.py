import asyncio
import tracemalloc

import pytest
from pydantic import BaseModel

from diversekit import (
    Budget,
    ConfigError,
    DistinctSampler,
    EnumerationSampler,
    ParallelSampler,
    PlannedSampler,
    SchemaAnswer,
    TransientError,
)
from diversekit.testing import ScriptedLLM

from ..fake_model import reply_to


def planner(*lists):
    return EnumerationSampler(ScriptedLLM(lists))


def echo(call):
    return "A story on " + call.messages[-1]["content"].rpartition(": ")[2]


async def test_one_response_per_direction_all_at_once():
    everyone = asyncio.Barrier(3)

    async def write(call):
        await everyone.wait()
        return echo(call)

    sampler = PlannedSampler(ScriptedLLM(write), planner=planner("1. fog\n2. ice\n3. war"))
    samples = await asyncio.wait_for(sampler.sample("Write a story.", n=3), 5)
    assert samples.texts == ["A story on fog", "A story on ice", "A story on war"]
    assert [candidate.meta["direction"] for candidate in samples] == ["fog", "ice", "war"]
    assert samples.usage.calls == 4


async def test_more_responses_take_new_directions():
    sampler = PlannedSampler(ScriptedLLM(echo), planner=planner("1. fog", "1. Fog\n2. ice"))
    first = await sampler.sample("Write a story.", n=1)
    assert (await sampler.sample("Write a story.", n=1, seen=first)).texts == ["A story on ice"]


async def test_a_failed_response_is_replaced():
    writer = ScriptedLLM([TransientError("503"), "b", "c"])
    sampler = PlannedSampler(writer, planner=planner("1. fog\n2. ice", "1. war"))
    assert (await sampler.sample("Write a story.", n=2)).texts == ["b", "c"]


async def test_when_broad_ideas_run_out_it_narrows_earlier_ones():
    def plan(call):
        return "1. at sea" if '"fog"' in call.messages[-1]["content"] else "1. fog"

    sampler = PlannedSampler(ScriptedLLM(echo), planner=EnumerationSampler(ScriptedLLM(plan)))
    samples = await sampler.sample("Write a story.", n=2)
    assert [candidate.meta["direction"] for candidate in samples] == ["fog", "fog > at sea"]


async def test_a_budget_that_ends_midway_loses_no_response():
    llm = ScriptedLLM(reply_to, budget=Budget(calls=30))
    samples = await PlannedSampler(llm).sample("Write a story.", n=100)
    assert len(samples) == sum(call.watch is None for call in llm.calls) > 0
    assert samples.failures[-1].cause == "BudgetExceededError"


async def test_a_cached_set_replays_without_a_call(tmp_path):
    sampler = PlannedSampler(ScriptedLLM(reply_to, cache=tmp_path / "cache.db"))
    first, again = [await sampler.sample("Write a story.", n=50) for _ in range(2)]
    assert (again.texts, again.usage.calls) == (first.texts, 0)


async def test_typed_objects_and_a_planner_that_is_spared_the_schema():
    class Ticket(BaseModel):
        title: str

    llm = ScriptedLLM(reply_to)
    planned = PlannedSampler(llm, expect=SchemaAnswer(Ticket))
    samples = await DistinctSampler(planned, key=lambda c: (c.answer.title,)).sample(
        "A ticket.", n=4
    )
    assert [type(answer) for answer in samples.answers] == [Ticket] * 4
    assert ["response_format" in call.params for call in llm.calls] == [False] + [True] * 4


async def test_ten_times_the_items_cost_ten_times_as_much_and_no_prompt_grows():
    async def cost(n):
        llm = ScriptedLLM(reply_to)
        tracemalloc.start()
        samples = await PlannedSampler(llm).sample("Write a story.", n=n)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len({candidate.meta["direction"] for candidate in samples}) == n
        assert max(len(str(call.messages)) for call in llm.calls) < 1000
        assert len(samples.cursor.slots) == 2
        return samples.usage.total_tokens, peak

    small, large = await cost(30), await cost(300)
    assert large[0] < 13 * small[0]
    assert large[1] < 13 * small[1]


def test_expect_belongs_to_the_writer():
    with pytest.raises(ConfigError, match="expect"):
        PlannedSampler(ParallelSampler(ScriptedLLM("x")), expect=int)
