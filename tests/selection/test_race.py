import asyncio
import random

import pytest

from diversekit import (
    AuthError,
    BestOfN,
    Budget,
    Cascade,
    Confident,
    ConfigError,
    Decided,
    FilteredSampler,
    GoodEnough,
    IterativeSampler,
    MajorityVoter,
    NumberAnswer,
    ParallelSampler,
    Reply,
    SelfConsistency,
    TransientError,
)
from diversekit.llm.litellm.streams import StreamReader

from ..server import until
from ..virtual_time import now, run
from .helpers import Q, sampler, tool_reply

SLOW = [("1", 100)] * 40


def timed(replies, **options):
    """A sampler whose slot i gives `replies[i]`: a line, and the seconds that it takes."""

    async def script(call):
        line, seconds = replies[call.draw[2]]
        await asyncio.sleep(seconds)
        return line

    return sampler(script, **{"max_n": 1} | options)


def decide(selector, n=40, **options):
    """The decision and its wait. No request may outlive it."""

    async def select():
        decision = await selector.select(Q, n, **options)
        assert len(asyncio.all_tasks()) == 1
        return decision, now()

    return run(select())


def test_the_first_to_arrive_decide_and_the_rest_are_cancelled_and_counted():
    drawing = timed([("1", 100), ("7", 1), ("1", 100), ("7", 3), ("7", 2)], max_n=128)
    decision, wait = decide(SelfConsistency(drawing, Confident(), spare=2))
    assert (decision.answer, [c.slot for c in decision.samples], wait) == (7, [1, 3, 4], 3)
    assert (decision.usage.calls, decision.usage.unmetered_calls) == (5, 2)
    assert decision.usage == decision.samples.usage == drawing.llm.usage


def test_a_dissent_starts_more_at_once():
    drawing = timed([("7", 1), ("8", 2), *SLOW[:2], ("7", 1), ("7", 1), ("7", 1), *SLOW])
    decision, wait = decide(SelfConsistency(drawing, Confident(), spare=2))
    assert (decision.tally.pairs(), wait) == ([(7, 4), (8, 1)], 3)


def test_spares_never_pass_the_ceiling():
    drawing = timed([(str(i), i) for i in range(9)])
    decision, _ = decide(SelfConsistency(drawing, spare=16), n=5)
    assert len(drawing.llm.calls) == len(decision.samples) == 5


@pytest.mark.parametrize("spare", [None, 0])
@pytest.mark.parametrize("rule", [Confident(), Decided()], ids=["confident", "decided"])
def test_without_spares_timing_changes_only_the_wait(rule, spare):
    chance, saved = random.Random(0), 0
    cut, refusal = Reply(text="1", finish_reason="length"), "I can't help with that."
    lines = [*"1111112223", "Hmm.", cut, refusal, tool_reply("find", id=1)]

    class Waves(type(rule)):
        fewest = False

    for _ in range(40):
        texts = chance.choices(lines, k=40)
        replies = [(text, chance.uniform(1, 9)) for text in texts]
        early, wait = decide(SelfConsistency(timed(replies), rule, spare=spare), 12)
        waves, longer = decide(SelfConsistency(timed(replies), Waves()), 12)
        assert (early.samples, early.tally, early.best) == (waves.samples, waves.tally, waves.best)
        assert wait <= longer + 1e-9
        saved += longer - wait
    assert saved > 40


@pytest.mark.parametrize("seed", range(12))
def test_replies_that_arrive_in_the_same_instant_keep_their_order(seed):
    chance = random.Random(seed)
    texts = chance.choices([*"1122", Reply(text="1", finish_reason="length")], k=99)

    def vote(rule, spare=None):
        async def script(call):
            for _ in range(chance.randrange(25)):
                await asyncio.sleep(0)
            return texts[call.draw[2]]

        decision, _ = decide(SelfConsistency(sampler(script, max_n=1), rule, spare=spare), 20)
        return decision.samples.candidates, decision.usage

    in_waves = Decided()
    in_waves.fewest = False
    assert [vote(Decided(), spare) for spare in (None, None, None, 0)] == [vote(in_waves)] * 4


def test_a_wave_that_ends_short_leaves_less_room_for_spares():
    cut = Reply(text="1", finish_reason="length"), 1
    drawing = timed([("1", 1), *[cut] * 12, ("1", 1), *SLOW])
    decision, _ = decide(SelfConsistency(drawing, spare=4), n=4)
    # Of the four places, one has its reply and one was given up.
    assert (len(decision.samples.failures), decision.usage.calls) == (1, 13 + 2)


def test_a_cascade_gives_up_on_its_cheap_stage_in_mid_flight():
    cheap = SelfConsistency(timed([("1", 1), ("2", 2), *SLOW]), n=5, spare=3)
    decision, wait = decide(Cascade([cheap, SelfConsistency(timed([("8", 5)]), n=1)]))
    assert (decision.answer, wait, decision.usage.calls) == (8, 7, 6)


def test_the_first_candidate_that_passes_wins():
    async def passes(candidate):
        return candidate.answer == 7

    drawing = timed([("7", 100), ("1", 1), ("7", 2), *SLOW])
    decision, wait = decide(BestOfN(drawing, passes, stop=GoodEnough(1), spare=1))
    assert (decision.best.slot, wait) == (2, 3)


def test_a_filter_can_be_raced():
    async def is_odd(candidate):
        return candidate.answer % 2 == 1

    drawing = FilteredSampler(timed([("2", 1), ("7", 2), ("7", 2), ("7", 3), *SLOW]), is_odd)
    decision, _ = decide(SelfConsistency(drawing, Confident(), spare=1))
    assert (decision.samples.answers, len(decision.samples.rejected)) == ([7, 7, 7], 1)


def test_quick_failures_do_not_end_a_race_that_others_can_finish():
    drawing = timed([(TransientError("Busy."), 1)] * 6 + [("7", 5)] * 3)
    decision, _ = decide(SelfConsistency(drawing, Confident(), spare=6))
    assert (decision.answer, decision.stop_reason, decision.samples.failures) == (
        7,
        "confident",
        [],
    )


def test_without_top_up_a_failure_uses_up_its_place():
    drawing = timed([(TransientError("Busy."), 1), ("1", 2), ("2", 3), ("3", 4), *SLOW])
    decide(SelfConsistency(drawing, spare=2), n=4, top_up=False)
    assert len(drawing.llm.calls) == 4


def test_a_spent_budget_keeps_the_replies_in_flight():
    drawing = timed([("1", 1), ("2", 2), ("2", 3), ("2", 9)], budget=Budget(calls=4))
    decision, _ = decide(SelfConsistency(drawing, Confident(), spare=8))
    assert (decision.samples.answers, decision.stop_reason) == ([1, 2, 2, 2], "interrupted")
    assert decision.usage.calls == 4


def test_a_wrong_key_is_raised_after_one_round():
    drawing = timed([(AuthError("Wrong key."), 1)] * 40)
    with pytest.raises(AuthError):
        decide(SelfConsistency(drawing, Confident(), spare=2))
    assert len(drawing.llm.calls) == 5


def test_cancelling_closes_every_draw():
    async def interrupt():
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(SelfConsistency(timed(SLOW), spare=2).select(Q), 1)
        return len(asyncio.all_tasks())

    assert run(interrupt()) == 1


def test_draws_that_depend_on_each_other_cannot_race():
    with pytest.raises(ConfigError, match="independent"):
        SelfConsistency(IterativeSampler("any/model"), spare=2)
    with pytest.raises(ConfigError, match="spare"):
        SelfConsistency(sampler("1"), spare=-1)


@pytest.mark.parametrize(
    ("route", "fault", "counted", "estimated"),
    [
        ("hosted_vllm", "stall_stream", range(1, 64), [0]),  # It meters a stream as it goes.
        ("anthropic", "stall_stream", [0], range(1, 64)),  # Only the text so far tells.
        ("gemini", "hang", [0], [100]),  # It bills the whole reply.
    ],
)
async def test_the_losers_are_closed_on_the_wire_and_charged(
    server, monkeypatch, route, fault, counted, estimated
):
    server.reply = lambda received: "So " * 63 + "7"
    server.faults(fault, fault)
    readers, add = set(), StreamReader._add

    def spy(reader, delta):
        readers.update([reader] if delta.get("content") else [])
        add(reader, delta)

    monkeypatch.setattr(StreamReader, "_add", spy)

    async def once_all_have_begun(candidate):
        await until(lambda: len(readers) == 5 if fault != "hang" else len(server.requests) == 5)
        return 1

    async with server.llm(route, usd_per_million=(0, 1e6), max_tokens=100, thinking=False) as llm:
        drawing = ParallelSampler(llm, expect=NumberAnswer())
        vote = BestOfN(drawing, once_all_have_begun, MajorityVoter(), Confident(), spare=2)
        usage = (await vote.select(Q, 40)).usage
    await until(lambda: server.disconnects == 2)
    assert [each.stream for each in server.requests] == [fault != "hang"] * 5
    assert (usage.output_tokens - 3 * 64) // 2 in counted
    assert usage.estimated_cost // 2 in estimated
