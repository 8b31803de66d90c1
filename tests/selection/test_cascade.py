import asyncio
import itertools
import json

import pytest

from diversekit import (
    AuthError,
    BestOfN,
    Budget,
    Cascade,
    Confident,
    ConfigError,
    Example,
    Fuse,
    GoodEnough,
    JudgeVoter,
    NumberAnswer,
    SelectionError,
    SelfConsistency,
    ToolCallAnswer,
    TransientError,
    UnreachableError,
    compare,
)
from diversekit.testing import ScriptedLLM

from .helpers import Q, sampler, tool_reply, waves

REFUSAL = "I can't help with that."


def stage(script, n, stop=..., **options):
    rule = {} if stop is ... else {"stop": stop}
    return SelfConsistency(sampler(script, usd_per_million=(1, 1), **options), n=n, **rule)


async def test_a_selector_carries_its_n_and_a_call_may_override_it():
    vote = stage("7", 3, stop=None)
    assert [len((await vote.select(Q, n)).samples) for n in (None, 4)] == [3, 4]


async def test_replies_that_agree_spare_the_strong_model():
    cheap, strong = stage("7", 2), stage("8", 1)
    decision = await Cascade([cheap, strong]).select(Q)
    assert (decision.answer, decision.stage, decision.stop_reason) == (7, 0, "agreed")
    assert (waves(cheap), waves(strong), decision.others) == ([2], [], [])


async def test_it_goes_on_as_soon_as_agreement_is_out_of_reach_and_counts_all_usage():
    cheap, strong = stage(["7", "7", "6"], 5), stage("8", 1)
    decision = await Cascade([cheap, strong]).select(Q)
    assert (decision.answer, decision.stage, waves(cheap)) == (8, 1, [2, 1])
    assert decision.usage == cheap.sampler.llm.usage + strong.sampler.llm.usage
    [unsure] = decision.others
    assert (unsure.stop_reason, unsure.tally.pairs()) == ("unsure", [(7, 2), (6, 1)])


@pytest.mark.parametrize(("share", "quorum"), [(0.4, 2), (0.6, 3), (0.8, 4), (1, 5)])
async def test_stopping_early_never_changes_the_outcome(share, quorum):
    for replies in itertools.product(["1", "2", "Hmm."], repeat=5):
        full = await stage(replies, 5, stop=None).select(Q)
        sure = bool(full.tally) and full.tally[0].votes >= quorum
        decision = await Cascade([stage(replies, 5), stage("9", 1)], share).select(Q)
        assert decision.answer == (full.answer if sure else 9), replies


@pytest.mark.parametrize(
    ("script", "expect"),
    [(["7", "Hmm."], NumberAnswer()), ([REFUSAL] * 2, NumberAnswer()), ([REFUSAL] * 2, None)],
)
async def test_abstentions_and_refusals_are_no_agreement(script, expect):
    cascade = Cascade([stage(script, 2, expect=expect), stage("8", 1, expect=expect)])
    assert (await cascade.select(Q)).best.text == "8"


async def test_a_stage_that_has_its_quorum_answers_though_a_call_failed():
    cheap = stage(["7"] * 4 + [TransientError("Busy.")] * 9, 5, stop=None, max_n=1)
    decision = await Cascade([cheap, stage("8", 1)], 0.8).select(Q)
    assert (decision.answer, decision.stop_reason) == (7, "agreed")


@pytest.mark.parametrize("expect", [NumberAnswer(), ToolCallAnswer()])
@pytest.mark.parametrize("words", ["Which order do you mean?", REFUSAL])
async def test_an_unsure_tool_call_never_replaces_the_words_of_the_last_stage(expect, words):
    cheap = stage([tool_reply("delete"), tool_reply("find")], 2, expect=expect)
    decision = await Cascade([cheap, stage(words, 1, expect=expect)]).select(Q)
    assert (decision.best.text, decision.stage) == (words, 1)


async def test_the_refusal_of_the_last_stage_stands():
    decision = await Cascade([stage(["1", "2"], 2), stage(REFUSAL, 1)]).select(Q)
    assert (decision.answer, decision.stage, decision.best.text) == (None, 1, REFUSAL)


async def test_an_unsure_answer_is_better_than_none():
    decision = await Cascade([stage(["1", "2"], 2), stage("Hmm.", 1)]).select(Q)
    assert (decision.answer, decision.stage, decision.stop_reason) == (1, 0, "unsure")


async def test_a_stage_with_confident_answers_on_the_replies_that_it_drew():
    cheap = stage("7", 40, stop=Confident())
    decision = await Cascade([cheap, stage("8", 1)], 0.9).select(Q)
    assert (decision.answer, waves(cheap)) == (7, [3])


@pytest.mark.parametrize(("script", "stage_"), [(["1", "2", "7"], 0), (["1", "1", "1"], 1)])
async def test_a_stage_with_good_enough_answers_only_with_a_pass(script, stage_):
    cheap = BestOfN(sampler(script), lambda c: c.answer == 7, stop=GoodEnough(1), n=3)
    decision = await Cascade([cheap, stage("7", 1)], 0).select(Q)
    assert (decision.answer, decision.stage) == (7, stage_)


async def test_an_unsure_stage_is_neither_judged_nor_fused():
    helper = ScriptedLLM("3")
    for parts in ({"voter": JudgeVoter(helper)}, {"scorer": lambda c: 0, "stop": GoodEnough(1)}):
        cheap = BestOfN(sampler(["1", "2"]), n=2, finish=Fuse(helper), **parts)
        decision = await Cascade([cheap, stage("8", 1)], 0 if "stop" in parts else 1).select(Q)
        assert (decision.answer, decision.others[0].stop_reason, helper.calls) == (8, "unsure", [])


async def test_a_stage_that_answers_is_fused():
    cheap = BestOfN(sampler([*"121"]), stop=None, n=3, finish=Fuse(ScriptedLLM("So 1.")))
    decision = await Cascade([cheap, stage("8", 1)], 0.6).select(Q)
    assert (decision.best.text, decision.usage.calls) == ("So 1.", 2)


async def test_a_judge_that_overrules_the_votes_leaves_the_stage_unsure():
    def for_the_minority(call):
        text = call.messages[-1]["content"]
        return json.dumps({"reason": "", "best": [1 + (text.index("So 2") > text.index("So 1"))]})

    judge = JudgeVoter(ScriptedLLM(for_the_minority))
    cheap = BestOfN(sampler(["So 1", "So 2", "So 1"]), voter=judge, n=3)
    decision = await Cascade([cheap, stage("8", 1)], 0.6).select(Q)
    assert (decision.answer, decision.others[0].answer) == (8, 2)


@pytest.mark.parametrize("name", ["strong", "scripted"])
async def test_a_run_buys_the_strong_reply_once_and_never_takes_a_cheap_one_for_it(tmp_path, name):
    strong = stage("8", 1, model=name)
    strategies = {"cascade": Cascade([stage(["1", "2"], 2), strong])}
    strategies |= {"alone": strong} if name == "strong" else {}
    await compare(strategies, [Example(question=Q, gold="8")], out=tmp_path / "run")
    assert waves(strong) == [1]


async def test_tool_calls_must_agree_in_their_arguments():
    for second, expected in ((1, 0), (2, 1)):
        cheap = stage([tool_reply("find", id=1), tool_reply("find", id=second)], 2)
        decision = await Cascade([cheap, stage([tool_reply("find", id=3)], 1)]).select(Q)
        assert decision.stage == expected


async def test_the_last_stage_may_decline_and_keeps_its_evidence():
    decision = await Cascade([stage(["1", "2"], 2), stage(["3", "4"], 2)], [1, 1]).select(Q)
    assert (decision.answer, decision.stop_reason, decision.stage) == (None, "declined", 1)
    assert decision.tally.pairs() == [(3, 1), (4, 1)]


async def test_a_cheap_stage_that_is_down_is_passed_over(caplog):
    down = stage(lambda call: UnreachableError("No server."), 2)
    decision = await Cascade([down, stage("8", 1)]).select(Q)
    assert (decision.answer, decision.others[0].stop_reason) == (8, "failed")
    assert "No server." in caplog.text


async def test_a_stage_cut_short_is_not_sure():
    cheap = stage("7", 2, max_n=1, budget=Budget(calls=1))
    assert (await Cascade([cheap, stage("8", 1)]).select(Q)).answer == 8


@pytest.mark.parametrize(
    ("agreement", "outcome"), [(1, (1, "interrupted")), ([1, 1], (None, "declined"))]
)
async def test_a_spent_budget_keeps_what_the_cheap_stage_found(agreement, outcome):
    budget = Budget(calls=1)
    stages = [stage(["1", "2"], 2, budget=budget), stage("8", 1, budget=budget)]
    decision = await Cascade(stages, agreement).select(Q)
    assert (decision.answer, decision.stop_reason) == outcome
    assert (decision.stage, decision.samples.failures[0].cause) == (0, "BudgetExceededError")


async def test_a_wrong_key_is_never_covered_up():
    locked = stage(lambda call: AuthError("Wrong key."), 2)
    with pytest.raises(AuthError):
        await Cascade([locked, stage("8", 1)]).select(Q)
    with pytest.raises(SelectionError, match="Wrong key") as raised:
        await Cascade([stage(["1", "2"], 2), locked]).select(Q)
    assert raised.value.samples.texts == ["1", "2"]

    judged = BestOfN(sampler(["3", "4"]), voter=JudgeVoter(locked.sampler.llm), n=2)
    with pytest.raises(SelectionError, match="Wrong key") as raised:
        await Cascade([stage(["1", "2"], 2), judged]).select(Q)
    assert raised.value.samples.texts == ["1", "2", "3", "4"]


async def test_if_every_stage_fails_the_cause_is_raised():
    with pytest.raises(UnreachableError):
        await Cascade([stage(lambda call: UnreachableError("No server."), 2)] * 2).select(Q)


async def test_cancelling_does_not_go_on_to_the_next_stage():
    started, strong = asyncio.Event(), stage("8", 1)

    async def hang(call):
        started.set()
        await asyncio.Future()

    selecting = asyncio.create_task(Cascade([stage(hang, 2), strong]).select(Q))
    await started.wait()
    selecting.cancel()
    await asyncio.wait([selecting])
    assert selecting.cancelled()
    assert not waves(strong)


async def test_a_job_that_is_cancelled_does_not_buy_its_cheap_replies_again(tmp_path):
    started, out = asyncio.Event(), tmp_path / "out.jsonl"

    async def hang(call):
        started.set()
        await asyncio.Future()

    job = asyncio.create_task(
        Cascade([stage([*"12"], 2), stage(hang, 1)]).select_many([Q], out=out)
    )
    await started.wait()
    job.cancel()
    await asyncio.wait([job])
    assert out.read_text() == ""
    [decision] = await Cascade([stage([], 2), stage("8", 1)]).select_many([Q], out=out)
    assert (decision.answer, decision.others[0].samples.texts) == (8, ["1", "2"])
    assert (decision.usage.calls, decision.usage.unmetered_calls) == (3, 1)


async def test_many_prompts_keep_their_stages_in_a_file(tmp_path):
    def cascade(*scripts):
        return Cascade([stage(script, 2) for script in scripts], [1, 1])

    options = {"out": tmp_path / "out.jsonl", "concurrency": 1}
    first = await cascade([*"111212"], [*"3345"]).select_many([*"abc"], **options)
    again = await cascade([], []).select_many([*"abc"], **options)
    for results in (first, again):
        rows = [(row["answer"], row["stage"], row["stop_reason"]) for row in results.rows()]
        assert rows == [(1, 0, "agreed"), (3, 1, "agreed"), (None, 1, "declined")]
        assert results[1].others[0].tally.pairs() == [(1, 1), (2, 1)]
        assert (results[1].usage.calls, results[2].answer) == (2, None)


@pytest.mark.parametrize(
    "arguments",
    [([],), ([sampler("1")],), ([stage("1", 2)] * 2, 80), ([stage("1", 2)] * 2, [1, 1, 1])],
)
def test_bad_arguments_are_refused(arguments):
    with pytest.raises(ConfigError):
        Cascade(*arguments)
