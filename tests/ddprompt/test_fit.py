import asyncio

import numpy as np
import pytest

from diversekit import (
    TRIGGERS,
    AuthError,
    Budget,
    BudgetExceededError,
    ConfigError,
    Example,
    NumberAnswer,
    Reply,
    TransientError,
)
from diversekit.ddprompt import FitError
from diversekit.testing import ScriptedLLM

from .world import GOOD, examples, fit, prompt_of, reply, trigger_of


def column(router, trigger):
    rows = [row for cluster in router.clusters for row in cluster.outcomes.values()]
    return {row[TRIGGERS.index(trigger)] for row in rows}


@pytest.mark.parametrize("procedure", ["adaptive", "exhaustive", "paper"])
async def test_each_topic_gets_its_own_triggers(procedure):
    router = await fit(procedure=procedure, clusters=None)
    assert [cluster.size for cluster in router.clusters] == [16, 16, 16]
    for topic, good in GOOD.items():
        assert set((await router.route(f"A new one about {topic}")).triggers) == set(good)


async def test_the_paper_procedure_makes_28_calls_and_ranks_by_raw_accuracy():
    llm = ScriptedLLM(reply)
    router = await fit(llm, procedure="paper", per_cluster=2)
    assert len(llm.calls) == router.usage.calls == 28 * 6
    assert set(router.rates.by_cluster.ravel()) == {0, 1}


@pytest.mark.parametrize("readable", [True, False])
async def test_the_default_keeps_to_the_bound_that_it_states_first(readable):
    llm = ScriptedLLM(reply if readable else "No idea.")
    reports = []
    await fit(llm, on_progress=lambda state: reports.append((state, len(llm.calls))))
    (first, spent), (last, _) = reports[0], reports[-1]
    assert (first.clusters, first.questions, first.most_calls, spent) == (3, 48, 7 * 48, 0)
    assert last.calls == last.usage.calls == len(llm.calls) <= first.most_calls


async def test_a_clear_ranking_ends_the_fit_early():
    router = await fit(data=examples(64))
    assert router.usage.calls < 4 * 3 * 64


@pytest.mark.parametrize(
    ("line", "marks", "calls"),
    [
        (TransientError("busy"), {"."}, 1),
        (Reply(text="The ans", finish_reason="error"), {"."}, 1),
        ("No idea.", {"0"}, 2),
        (Reply(text="The answer is 1", finish_reason="length"), {"0"}, 1),
    ],
)
async def test_a_failed_call_is_missing_and_an_unreadable_reply_wrong(line, marks, calls):
    odd = TRIGGERS[1]
    llm = ScriptedLLM(lambda c: line if trigger_of(c) == odd or len(c.messages) > 1 else reply(c))
    router = await fit(llm, examples(2), procedure="exhaustive")
    assert column(router, odd) == marks
    assert len(llm.calls) == 6 * (13 + calls)
    if marks == {"."}:
        assert router.with_k(14).overall[-1] == odd
        assert "6 trials failed" in str(router)


@pytest.mark.parametrize("procedure", ["exhaustive", "paper"])
async def test_a_failed_second_call_is_missing_too(procedure):
    def script(call):
        if len(call.messages) > 1 or "Hm.\nTherefore" in prompt_of(call):
            return TransientError("busy")
        return "Hm." if trigger_of(call) == "First," else reply(call)

    router = await fit(ScriptedLLM(script), examples(2), procedure=procedure)
    assert column(router, "First,") == {"."}


@pytest.mark.parametrize("error", [AuthError("no"), TransientError("down")])
@pytest.mark.parametrize("each", [1, 100])
async def test_a_model_that_never_answers_is_an_error(error, each):
    llm = ScriptedLLM(lambda call: error)
    with pytest.raises(type(error)):
        await fit(llm, examples(each), procedure="exhaustive")
    assert len(llm.calls) < 700


async def test_a_spent_budget_leaves_a_router_and_a_journal(tmp_path):
    first, second = ScriptedLLM(reply, budget=Budget(calls=120)), ScriptedLLM(reply)
    with pytest.raises(FitError) as caught:
        await fit(first, journal=tmp_path / "journal")
    assert isinstance(caught.value.__cause__, BudgetExceededError)
    known = sum(np.isfinite(cluster.table()).sum() for cluster in caught.value.router.clusters)
    assert known == 120
    resumed, whole = await fit(second, journal=tmp_path / "journal"), await fit()
    assert (resumed.clusters, resumed.usage) == (whole.clusters, whole.usage)
    assert len(second.calls) == whole.usage.calls - 120


async def test_a_cancelled_fit_resumes_without_paying_twice(tmp_path):
    done = []

    def stop_at_100(state):
        done.append(state.calls)
        if state.calls == 100:
            task.cancel()

    task = asyncio.create_task(fit(journal=tmp_path / "journal", on_progress=stop_at_100))
    with pytest.raises(asyncio.CancelledError):
        await task
    llm = ScriptedLLM(reply)
    router = await fit(llm, journal=tmp_path / "journal")
    assert len(llm.calls) <= router.usage.calls - max(done)


async def test_held_out_questions_show_when_routing_helps():
    router = await fit(held_out=examples(8, start=100))
    assert (router.held_out.questions, router.held_out.routed.value) == (24, 1)
    assert router.held_out.gain.low > 0
    assert "Routing beats" in str(router)


async def test_held_out_questions_show_when_it_does_not():
    router = await fit(ScriptedLLM("The answer is 100."), held_out=examples(4, start=100))
    gain = router.held_out.gain
    assert router.held_out.overall.value == 0.25
    assert gain.low < gain.value == 0 < gain.high
    assert "do not show" in str(router)


async def test_a_fit_without_a_right_answer_warns(caplog):
    await fit(data=examples(2))
    assert not caplog.text
    await fit(ScriptedLLM("The answer is 99."), examples(2))
    assert "ranking means nothing" in caplog.text


async def test_a_repeated_question_counts_once():
    router = await fit(data=examples(2) * 3)
    assert sum(cluster.size for cluster in router.clusters) == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": []}, "no examples"),
        ({"data": examples(1), "clusters": 4}, "4 clusters need"),
        ({"data": ["What is 1 + 1?"]}, "Expected Example"),
        ({"data": [Example(question="Why?")]}, "needs a gold"),
        ({"data": [Example(question="Why?", gold="because")]}, "NumberAnswer can read"),
        ({"k": 15}, "only 14 triggers"),
        ({"k": 0}, "k must"),
        ({"clusters": 0}, "clusters must"),
        ({"triggers": "Think."}, "list of sentences"),
        ({"triggers": ["a", "b", "a"]}, "listed twice"),
        ({"procedure": "fast"}, "procedure must"),
        ({"device": "tpu"}, "device must"),
        ({"expect": None}, "expect="),
        ({"held_out": examples(1)}, "also among"),
        ({"held_out": [Example(question=examples(1)[0].question.upper(), gold=1)]}, "also among"),
        ({"embedder": lambda texts: [[float("nan")]] * len(texts)}, "finite"),
    ],
)
async def test_bad_input_is_refused_before_any_call(options, message):
    llm = ScriptedLLM(reply)
    with pytest.raises(ConfigError, match=message):
        await fit(llm, **{"expect": NumberAnswer()} | options)
    assert not llm.calls
