"""The loop: when it gives up, what it keeps for a vote, and what a cancellation leaves."""

import asyncio
import itertools
import threading
from contextlib import suppress
from functools import partial

import pytest

from diversekit import (
    AnswerFormat,
    DistinctSampler,
    EnumerationSampler,
    Failure,
    IterativeSampler,
    MixtureSampler,
    NoCandidatesError,
    NumberAnswer,
    ParallelSampler,
    PlannedSampler,
    Reply,
    RequestRejectedError,
    Sampler,
    Samples,
    SelfConsistency,
)
from diversekit._util import concurrency
from diversekit.samplers import sample_to_file
from diversekit.testing import ScriptedLLM

ONLY_THINKING = Reply(text="<think>Let me see. First", finish_reason="length")
REFUSALS = ["I can't help with that.", "I'm sorry, but I cannot assist with that request."]


def drawn(llm):
    return sum(call.n for call in llm.calls)


@pytest.mark.parametrize(
    ("kind", "draws"), [(ParallelSampler, 20), (EnumerationSampler, 1), (IterativeSampler, 1)]
)
@pytest.mark.parametrize(
    ("reply", "named"),
    [
        (ONLY_THINKING, "only thinking.*max_tokens"),
        (Reply(text="Not that.", finish_reason="refusal"), "refused: 'Not that.'"),
    ],
)
async def test_a_cause_that_strikes_every_draw_ends_the_set_after_one_round(
    kind, draws, reply, named
):
    llm = ScriptedLLM(lambda call: reply)
    with pytest.raises(NoCandidatesError, match=named) as caught:
        await kind(llm).sample("Hi", n=20)
    assert drawn(llm) == draws
    assert [failure.scope for failure in caught.value.samples.failures] == ["prompt"] * 20


async def test_later_waves_buy_nothing_once_the_cause_is_known():
    llm = ScriptedLLM(lambda call: Reply(text="It was a dark", finish_reason="length"))
    drawing = ParallelSampler(llm).start("Hi")
    await drawing.fill(8)
    await drawing.fill(8)
    assert (drawing.stopped, drawn(llm)) == (True, 8)
    assert {failure.cause for failure in drawing.failures} == {"cut_off"}


async def test_one_success_shows_that_a_cause_does_not_strike_every_draw():
    llm = ScriptedLLM([ONLY_THINKING, "a", ONLY_THINKING, "b"])
    assert (await ParallelSampler(llm).sample("Hi", n=2)).texts == ["a", "b"]


async def test_a_rejected_request_is_not_sent_round_after_round():
    llm = ScriptedLLM(lambda call: RequestRejectedError("No such parameter."))
    with pytest.raises(RequestRejectedError):
        await ParallelSampler(llm).sample("Hi", n=1)
    assert len(llm.calls) == 1


@pytest.mark.parametrize("kind", [ParallelSampler, EnumerationSampler, IterativeSampler])
async def test_a_refusal_is_no_response(kind):
    llm = ScriptedLLM(itertools.cycle(REFUSALS))
    with pytest.raises(NoCandidatesError, match="refused") as caught:
        await kind(llm).sample("Write a slogan.", n=3)
    assert caught.value.samples.failures[0].text in REFUSALS
    assert drawn(llm) <= 3
    once = ScriptedLLM([REFUSALS[0], "Rise up"])
    assert (await kind(once).sample("Write a slogan.", n=1)).texts == ["Rise up"]


async def test_a_refusal_that_was_asked_for_is_a_response():
    samples = await ParallelSampler(ScriptedLLM(REFUSALS)).sample("Write a polite refusal.", n=2)
    assert samples.texts == REFUSALS


def planned(llm, **options):
    planner = EnumerationSampler(ScriptedLLM("1. a\n2. b\n3. c\n4. d\n5. e"))
    return PlannedSampler(llm, planner=planner, **options)


@pytest.mark.parametrize(
    ("kind", "script"),
    [
        (EnumerationSampler, ["1. 20\n2. 18\n3. 18\n4. 18\n5. 18"]),
        (IterativeSampler, ["20", "18", "18", "18", "18"]),
        (planned, ["20", "18", "18", "18", "18"]),
    ],
)
async def test_a_vote_can_keep_the_repeats(kind, script):
    drawing = kind(ScriptedLLM(script), expect=NumberAnswer()).start("Sum?", keep=["repeat"])
    assert [candidate.answer for candidate in await drawing.fill(5)] == [20, 18, 18, 18, 18]


async def test_a_vote_can_keep_the_refusals():
    sampler = ParallelSampler(ScriptedLLM(["I can't help with 2 of those.", "4"]), expect=len)
    kept = await sampler.start("Sum?", keep=["refused"]).fill(2)
    assert [(each.answer, each.meta) for each in kept] == [(None, {"refused": True}), (1, {})]


async def test_a_sampler_can_yield_a_failure():
    class Picky(Sampler):
        async def draw(self, request):
            yield Failure(cause="rude", message="Too rude.") if request.seen else "Hello"

    samples = await Picky().sample("Hi", n=2)
    assert (samples.texts, samples.failures[0].message) == (["Hello"], "Too rude.")


@pytest.mark.parametrize(
    "wrap",
    [
        ParallelSampler,
        lambda llm: ParallelSampler(llm, expect=str.upper),
        lambda llm: ParallelSampler(llm, expect=NumberAnswer()),
        lambda llm: MixtureSampler([ParallelSampler(llm), ParallelSampler(llm)]),
        lambda llm: DistinctSampler(ParallelSampler(llm), threshold=1),
    ],
)
@pytest.mark.parametrize("max_n", [1, 16])
async def test_a_cancellation_keeps_every_reply_that_has_arrived(wrap, max_n):
    llm = ScriptedLLM((f"r{number}" for number in itertools.count()), max_n=max_n)
    drawing = wrap(llm).start("Hi")
    filling = asyncio.create_task(
        drawing.fill(3000, lambda candidate: len(drawing.candidates) == 20 and filling.cancel())
    )
    with suppress(asyncio.CancelledError):
        await filling
    assert filling.cancelled()
    assert len(drawing.candidates) == llm.usage.output_tokens < 3000


async def test_a_member_that_runs_dry_leaves_its_share_to_the_others():
    dry = DistinctSampler(ParallelSampler(ScriptedLLM("a")), threshold=1)
    samples = await MixtureSampler([dry, ParallelSampler(ScriptedLLM("b"))]).sample("Hi", n=6)
    assert sorted(samples.texts) == ["a", *"bbbbb"]


async def test_a_longer_list_buys_only_what_the_cache_lacks(tmp_path):
    llm = ScriptedLLM(["1. a\n2. b\n3. c", "1. d\n2. e"], cache=tmp_path / "cache.db")
    sampler = EnumerationSampler(llm)
    assert [(await sampler.sample("Hi", n=n)).texts for n in (3, 5, 2)] == [
        [*"abc"],
        [*"abcde"],
        [*"ab"],
    ]
    assert len(llm.calls) == 2


async def test_useless_replies_of_several_kinds_end_a_vote_after_one_round():
    cut_off = Reply(text="It was a dark", finish_reason="length")
    llm = ScriptedLLM(itertools.cycle([ONLY_THINKING, "", cut_off]))
    with pytest.raises(NoCandidatesError, match="max_tokens"):
        await SelfConsistency(ParallelSampler(llm)).select("Sum?", 40)
    assert len(llm.calls) == 1


async def test_a_cancellation_keeps_the_replies_that_a_slow_reader_has_not_reached(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(concurrency, "_GRACE_SECONDS", 0.01)
    stuck, path = asyncio.Event(), tmp_path / "set.jsonl"

    class Slow(NumberAnswer):
        async def read(self, reply, question=""):
            if reply.text == "3" and not stuck.is_set():
                stuck.set()
                await asyncio.Future()
            return await super().read(reply, question)

    llm = ScriptedLLM(map(str, itertools.count()))
    sampler = ParallelSampler(llm, expect=Slow())
    job = partial(sample_to_file, sampler, "Hi", path, n=6, settings={"model": "any"})
    writing = asyncio.create_task(job())
    await stuck.wait()
    await concurrency.cancel_all([writing])
    assert Samples.load(path).texts == [*"012345"]
    assert Samples.load(path).answers == [0, 1, 2, None, None, None]
    assert (await job()).answers == Samples.load(path).answers == [*range(6)]
    assert len(llm.calls) == 1


async def test_a_stream_gives_a_candidate_before_the_next_is_read():
    async def read(text):
        return text if text == "a" else await asyncio.Future()

    async with ParallelSampler(ScriptedLLM([*"ab"]), expect=read).stream("Hi", n=2) as stream:
        assert (await asyncio.wait_for(anext(stream), 30)).answer == "a"


async def test_a_cancellation_starts_no_further_source():
    planning, started = asyncio.Event(), []

    async def writer():
        started.append("a request")
        yield

    async def plan():
        try:
            planning.set()
            await asyncio.Future()
        except asyncio.CancelledError:
            yield writer()  # A direction that had arrived.
            raise

    merging = asyncio.ensure_future(anext(concurrency.merge(plan())))
    await planning.wait()
    await concurrency.cancel_all([merging])
    assert not started


@pytest.mark.parametrize("max_n", [1, 8])
async def test_a_cancellation_while_a_long_reply_is_read_loses_none(max_n):
    loop, released = asyncio.get_running_loop(), threading.Event()

    class Interrupted(AnswerFormat):
        def extract(self, reply, question=""):
            if not timeout.expired():
                loop.call_soon_threadsafe(lambda: timeout.expired() or timeout.reschedule(0))
                released.wait()

    llm = ScriptedLLM("long" * 5000, max_n=max_n)
    drawing = ParallelSampler(llm, expect=Interrupted()).start("Hi")
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as timeout:
            await drawing.fill(8)
    released.set()
    assert len(drawing.candidates) == llm.usage.output_tokens > 0


async def test_one_bad_reply_does_not_cost_a_member_its_share():
    members = [ParallelSampler(ScriptedLLM(script)) for script in (["a", " ", "a"], "b")]
    drawing = MixtureSampler(members).start("Hi")
    assert [(await drawing.fill(1))[0].text for _ in range(4)] == [*"abab"]


async def test_a_cancellation_keeps_a_reply_that_awaits_its_follow_up():
    async def script(call):
        if len(call.messages) > 1:
            filling.cancel()
            await asyncio.Event().wait()
        return "Hard to say."

    sampler = ParallelSampler(ScriptedLLM(script), expect=NumberAnswer(), follow_up=True)
    filling = asyncio.create_task((drawing := sampler.start("Sum?")).fill(1))
    with suppress(asyncio.CancelledError):
        await filling
    assert drawing.so_far().texts == ["Hard to say."]
