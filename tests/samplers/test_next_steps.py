import itertools

from diversekit import (
    BestOfN,
    DistinctSampler,
    IterativeSampler,
    ParallelSampler,
    Reply,
    ToolCallAnswer,
)
from diversekit.testing import ScriptedLLM

PARAMS = {"tools": [{"type": "function", "function": {"name": "search"}}]}
HISTORY = [
    {"role": "user", "content": "Find the bug."},
    {"role": "assistant", "content": None, "tool_calls": []},
    {"role": "tool", "tool_call_id": "a", "content": "Nothing found."},
]
_ids = itertools.count()


def step(name, arguments="{}"):
    function = {"name": name, "arguments": arguments}
    return Reply(tool_calls=[{"id": str(next(_ids)), "type": "function", "function": function}])


def names(samples):
    return [candidate.tool_calls[0]["function"]["name"] for candidate in samples]


async def test_iteration_gives_different_calls_and_leaves_the_history_alone():
    script = [step("search", '{"a":1,"b":2}'), step("search", '{"b": 2, "a": 1}'), step("read")]
    llm = ScriptedLLM(script)
    samples = await IterativeSampler(llm).sample(HISTORY, 2, params=PARAMS)
    assert names(samples) == ["search", "read"]
    *history, note = llm.calls[-1].messages
    assert (llm.calls[0].messages, history, note["role"]) == (HISTORY, HISTORY, "user")
    assert '- search({"a": 1, "b": 2})' in note["content"]


async def test_steps_that_were_seen_are_not_proposed_again():
    sampler = IterativeSampler(
        ScriptedLLM([step("search"), step("search"), step("read")], **PARAMS)
    )
    first = await sampler.sample(HISTORY, 1)
    assert names(await sampler.sample(HISTORY, 1, seen=first)) == ["read"]


async def test_an_agent_with_one_sensible_step_is_not_asked_for_long():
    llm = ScriptedLLM(lambda call: step("search"))
    samples = await IterativeSampler(llm).sample(HISTORY, 5, params=PARAMS)
    assert (names(samples), len(llm.calls), samples.failures[0].cause) == (["search"], 4, "repeat")


async def test_a_scorer_chooses_among_different_steps():
    llm = ScriptedLLM([step("delete"), step("delete"), step("search"), step("read")])
    selector = BestOfN(IterativeSampler(llm), lambda candidate: names([candidate]) == ["search"])
    decision = await selector.select(HISTORY, 3, params=PARAMS)
    assert names(decision.samples) == ["delete", "search", "read"]
    assert names([decision.best]) == ["search"]


async def test_independent_calls_are_compared_without_their_ignored_arguments():
    script = [step("search", '{"why": "a"}'), step("search", '{"why": "b"}'), step("read")]
    inner = ParallelSampler(ScriptedLLM(script), expect=ToolCallAnswer(ignore=["why"]))
    samples = await DistinctSampler(inner, threshold=1).sample(
        HISTORY, 3, params=PARAMS, top_up=False
    )
    assert names(samples) == ["search", "read"]
