import asyncio
import json
import tracemalloc

import pytest
from pydantic import BaseModel

from diversekit import (
    Budget,
    ChoiceAnswer,
    CodeAnswer,
    ConfigError,
    DistinctSampler,
    EnumerationSampler,
    NoCandidatesError,
    NumberAnswer,
    ParallelSampler,
    PlannedSampler,
    SchemaAnswer,
    TextAnswer,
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


async def test_typed_objects_and_a_planner_that_sees_the_schema_but_is_not_bound_by_it():
    class Ticket(BaseModel):
        title: str

    llm = ScriptedLLM(reply_to)
    planned = PlannedSampler(llm, expect=SchemaAnswer(Ticket))
    samples = await DistinctSampler(planned, key=lambda c: (c.answer.title,)).sample(
        "A ticket.", n=4
    )
    assert [type(answer) for answer in samples.answers] == [Ticket] * 4
    assert ["Ticket" in str(call.params) for call in llm.calls] == [False] + [True] * 4
    assert '"required": ["title"]' in llm.calls[0].messages[-1]["content"]


@pytest.mark.parametrize("on_the_model", [False, True])
async def test_the_planner_reads_about_the_tools_but_cannot_call_them(on_the_model):
    params = {"tools": [{"type": "function", "function": {"name": "find_train"}}]}
    llm = ScriptedLLM(reply_to, **params if on_the_model else {})
    await PlannedSampler(llm).sample("Plan a trip.", n=2, params=None if on_the_model else params)
    assert ["tools" in call.params for call in llm.calls] == [False, True, True]
    assert "find_train" in llm.calls[0].messages[-1]["content"]


async def test_a_plan_is_asked_for_as_any_list_is():
    llm = ScriptedLLM(reply_to)
    await EnumerationSampler(llm).sample("Write a story.", n=2)
    await PlannedSampler(llm).sample("Write a story.", n=2)
    assert llm.calls[1].params == llm.calls[0].params


def listing(*directions):
    return json.dumps({"responses": [{"text": text} for text in directions]})


@pytest.mark.parametrize(
    "bad",
    [
        "def flip(s):\n    return s[::-1]",
        "result = backwards(s)",
        "lambda s: s[::-1]",
        "join(reversed(s",
        "...",
        "Once upon a time there was a fox. " * 7,
    ],
)
async def test_what_is_not_a_direction_is_asked_for_again(bad):
    good = ["a loop, from the end", "use reversed() in C++", "再帰"]
    lists = ScriptedLLM([listing(*(bad + "!" * i for i in range(5))), listing(bad, *good)])
    planner = EnumerationSampler(lists, style="verbalized")
    samples = await PlannedSampler(ScriptedLLM(echo), planner=planner).sample("Flip it.", n=3)
    assert [candidate.meta["direction"] for candidate in samples] == good


async def test_a_planner_that_gives_no_direction_is_named_and_nothing_is_written():
    writer = ScriptedLLM(echo)
    lists = ScriptedLLM([listing(f"{name} = 1", f"{name} = 2") for name in "xyz"])
    sampler = PlannedSampler(writer, planner=EnumerationSampler(lists, style="verbalized"))
    with pytest.raises(NoCandidatesError, match="planner wrote code"):
        await sampler.sample("Write a program.", n=2)
    assert not writer.calls


@pytest.mark.parametrize("expect", [NumberAnswer(), ChoiceAnswer(), CodeAnswer()])
async def test_a_problem_takes_general_methods_before_any_is_planned(expect):
    llm = ScriptedLLM(reply_to)
    sampler = PlannedSampler(llm, expect=expect)
    first = await sampler.sample("Nine twos?")
    assert len(llm.calls) == len(first) == 5
    more = await sampler.sample("Nine twos?", n=25, seen=first)
    assert len({candidate.meta["direction"] for candidate in [*first, *more]}) == 30
    assert [candidate.slot for candidate in [*first, *more]] == list(range(30))


async def test_an_open_request_or_a_given_planner_is_always_planned():
    llm = ScriptedLLM(reply_to)
    assert (await PlannedSampler(llm, expect=TextAnswer()).sample("A bird?", n=2)).usage.calls == 3
    sampler = PlannedSampler(llm, planner=planner("1. fog\n2. ice"), expect=NumberAnswer())
    assert [c.meta["direction"] for c in await sampler.sample("Nine twos?", n=2)] == ["fog", "ice"]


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
