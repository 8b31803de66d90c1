"""The promises that every sampler keeps."""

import asyncio

import pytest

from diversekit import (
    AuthError,
    Candidate,
    ConfigError,
    EnumerationSampler,
    IterativeSampler,
    NoCandidatesError,
    NumberAnswer,
    ParallelSampler,
    QuotaError,
    Reply,
    Sampler,
    TransientError,
)
from diversekit.testing import ScriptedLLM

CUT_OFF = Reply(text="It was a dark and", finish_reason="length")


@pytest.mark.parametrize("kind", [ParallelSampler, IterativeSampler])
async def test_five_by_default(kind):
    assert (await kind(ScriptedLLM("abcdefg"[i] for i in range(7))).sample("Hi")).texts == [
        *"abcde"
    ]


async def test_parallel_keeps_repeats_and_leaves_the_prompt_alone():
    llm = ScriptedLLM("Wren")
    samples = await ParallelSampler(llm).sample("Name a bird.", n=3, seen=["Wren"])
    assert samples.texts == ["Wren"] * 3
    assert [call.messages for call in llm.calls] == [[{"role": "user", "content": "Name a bird."}]]


async def test_cut_off_and_empty_replies_are_topped_up():
    llm = ScriptedLLM(["a", CUT_OFF, " \n", "b", "c"])
    samples = await ParallelSampler(llm).sample("Hi", n=3)
    assert (samples.texts, samples.failures) == (["a", "b", "c"], [])
    assert [call.n for call in llm.calls] == [3, 2]


async def test_without_top_up_the_missing_are_explained():
    samples = await ParallelSampler(ScriptedLLM(["a", CUT_OFF])).sample("Hi", n=2, top_up=False)
    [failure] = samples.failures
    assert (samples.texts, failure.cause, failure.text) == (["a"], "cut_off", CUT_OFF.text)


async def test_no_candidate_raises_within_bounded_tries_and_keeps_the_text():
    llm = ScriptedLLM(lambda call: CUT_OFF)
    with pytest.raises(NoCandidatesError, match="Raise max_tokens") as caught:
        await ParallelSampler(llm).sample("Hi", n=2)
    assert caught.value.samples.usage.calls == len(llm.calls) == 3
    assert caught.value.samples.failures[0].text == CUT_OFF.text


@pytest.mark.parametrize("kind", [ParallelSampler, IterativeSampler])
async def test_one_failed_call_discards_nothing(kind):
    llm = ScriptedLLM([TransientError("503"), "a", TransientError("503"), "b", "c"], max_n=1)
    assert (await kind(llm).sample("Hi", n=3)).texts == ["a", "b", "c"]


async def test_a_fatal_error_ends_sampling_and_keeps_the_rest():
    llm = ScriptedLLM(["a", "b", QuotaError("No credit."), "never"])
    samples = await IterativeSampler(llm).sample("Hi", n=4)
    assert samples.texts == ["a", "b"]
    assert [failure.cause for failure in samples.failures] == ["QuotaError"] * 2


async def test_sets_are_in_draw_order_and_streams_in_arrival_order():
    def llm():
        delays = iter([0.06, 0.0, 0.03])

        async def reply(call):
            await asyncio.sleep(delay := next(delays))
            return f"{delay}"

        return ScriptedLLM(reply, max_n=1)

    assert (await ParallelSampler(llm()).sample("Hi", n=3)).texts == ["0.06", "0.0", "0.03"]
    async with ParallelSampler(llm()).stream("Hi", n=3) as stream:
        assert [candidate.text async for candidate in stream] == ["0.0", "0.03", "0.06"]
    assert stream.samples.texts == ["0.06", "0.0", "0.03"]
    assert stream.samples.usage.calls == 3


async def test_an_empty_stream_raises_its_cause():
    async with ParallelSampler(ScriptedLLM([QuotaError("No credit.")])).stream("Hi") as stream:
        with pytest.raises(QuotaError):
            await anext(stream)


async def test_a_streams_usage_leaves_out_the_consumers_own_calls():
    llm = ScriptedLLM(f"{i}" for i in range(9))
    async with IterativeSampler(llm).stream("Hi", n=2) as stream:
        async for _ in stream:
            await llm.complete("Something else")
    assert (stream.samples.usage.calls, llm.usage.calls) == (2, 4)


async def test_iteration_shows_earlier_responses_as_turns_and_drops_repeats():
    llm = ScriptedLLM(["Kite", "wren.", "KITE", "Rook"])
    samples = await IterativeSampler(llm).sample("Name a bird.", n=2, seen=["Wren"])
    assert samples.texts == ["Kite", "Rook"]
    turns = [[m["content"] for m in c.messages if m["role"] == "assistant"] for c in llm.calls]
    assert turns[:3] == [["Wren"], ["Wren", "Kite"], ["Kite", "Wren"]]


async def test_a_dropped_repeat_is_not_replayed_from_the_cache(tmp_path):
    llm = ScriptedLLM(["a", "a", "b"], cache=tmp_path / "cache.db")
    assert (await IterativeSampler(llm).sample("Hi", n=2)).texts == ["a", "b"]


@pytest.mark.parametrize("kind", [EnumerationSampler, IterativeSampler])
async def test_a_model_with_one_answer_is_given_up_on(kind):
    llm = ScriptedLLM("Yes")
    samples = await kind(llm).sample("Hi", n=500)
    assert (len(samples), len(samples.failures), samples.failures[0].cause) == (1, 499, "repeat")
    assert len(llm.calls) < 25


@pytest.mark.parametrize("kind", [EnumerationSampler, IterativeSampler])
async def test_prompts_stay_bounded_and_mostly_extend_the_last_one(kind):
    llm = ScriptedLLM(f"1. response {i} " + "word " * 20 for i in range(999))
    await kind(llm).sample("Hi", n=120, seen=["long " * 9000])
    prompts = [str(call.messages) for call in llm.calls]
    assert max(map(len, prompts)) < 11_000
    kept_start = sum(b.startswith(a[:-200]) for a, b in zip(prompts, prompts[1:], strict=False))  # noqa: RUF007
    assert kept_start > 0.9 * len(prompts)


@pytest.mark.parametrize("kind", [ParallelSampler, EnumerationSampler, IterativeSampler])
async def test_history_and_images_pass_through(kind):
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    prompt = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "How many?"}, image]},
    ]
    before, llm = str(prompt), ScriptedLLM("The answer is 3.")
    [candidate] = await kind(llm, expect=NumberAnswer()).sample(prompt, n=1)
    system, user = llm.calls[0].messages
    assert (system, candidate.answer, str(prompt)) == (prompt[0], 3, before)
    assert user["content"][1] == image
    assert NumberAnswer().instruction in user["content"][0]["text"]


async def test_labels_stay_beside_their_images():
    parts = [{"type": "text", "text": "Before:"}, {"type": "image_url"}] * 2
    llm = ScriptedLLM("3")
    await ParallelSampler(llm, expect=NumberAnswer()).sample([{"role": "user", "content": parts}])
    sent = llm.calls[0].messages[0]["content"]
    assert ([part["type"] for part in sent], sent[0]) == (["text", "image_url"] * 2, parts[0])


async def test_a_trickle_of_successes_does_not_keep_the_spending_going():
    llm = ScriptedLLM("ok" if i % 50 == 0 else CUT_OFF for i in range(10**6))
    samples = await ParallelSampler(llm).sample("Hi", n=200)
    assert len(samples) + len(samples.failures) == 200
    assert sum(call.n for call in llm.calls) < 1100


async def test_a_wrong_key_ends_a_fan_out_that_is_waiting_for_its_rate_limit():
    llm = ScriptedLLM(lambda call: AuthError("Wrong key."), max_n=1, rpm=5)
    with pytest.raises(AuthError):
        await asyncio.wait_for(ParallelSampler(llm).sample("Hi", n=300), 5)


async def test_answers_that_differ_only_slightly_are_not_repeats():
    texts = ["5", "5!", "1 2", "12", "-5", "1.2", ".5"]
    assert (await IterativeSampler(ScriptedLLM(texts)).sample("Hi", n=7)).texts == texts


async def test_follow_up_is_made_only_for_unreadable_replies():
    llm = ScriptedLLM(["Hard to say.", "The answer is 4.", "7"])
    samples = await ParallelSampler(llm, expect=NumberAnswer(), follow_up=True).sample("Sum?", n=2)
    assert (samples.answers, samples[0].text, samples.usage.calls) == ([7, 4], "Hard to say.", 2)
    assert llm.calls[1].messages[-2] == {"role": "assistant", "content": "Hard to say."}


async def test_a_failed_follow_up_abstains_and_says_why():
    llm = ScriptedLLM(["Hard to say.", TransientError("503")])
    [candidate] = await ParallelSampler(llm, expect=NumberAnswer(), follow_up=True).sample("?", n=1)
    assert (candidate.answer, candidate.meta["error"]["cause"]) == (None, "TransientError")


async def test_a_reader_that_raises_loses_no_reply(caplog):
    samples = await ParallelSampler(ScriptedLLM(["1", "x"]), expect=int).sample("Hi", n=2)
    assert samples.answers == [1, None]
    assert "invalid literal" in caplog.text


async def test_a_users_sampler_needs_one_method():
    class Counting(Sampler):
        async def draw(self, request):
            while True:
                yield f"The answer is {request.take_slots().slot}."

    class OneAtATime(Sampler):
        async def draw(self, request):
            yield Candidate(text=f"{len(request.seen)}")

    assert (await Counting(expect=NumberAnswer()).sample("Hi", n=3)).answers == [0, 1, 2]
    assert (await OneAtATime().sample("Hi", n=3, seen=["a"])).texts == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("prompt", "options", "named"),
    [
        (" ", {}, "empty"),
        ([], {}, "chat messages"),
        (["Hi"], {}, "role"),
        (None, {}, "chat messages"),
        ("Hi", {"n": 0}, "n must"),
        ("Hi", {"n": 2.5}, "n must"),
        ("Hi", {"n": 10**9}, "100,000"),
        ("Hi", {"seen": "Wren"}, "seen"),
        ("Hi", {"temperature": 1}, "params="),
        ("Hi", {"params": {"max_tokens": "9"}}, "max_tokens"),
        ([{"role": "user", "text": "Hi"}], {}, "content"),
        ("Hi", {"seed": "1"}, "seed"),
        ("Hi", {"params": {"tools": [{}]}}, "ParallelSampler"),
    ],
)
async def test_bad_input_is_refused_before_any_call(prompt, options, named):
    llm = ScriptedLLM([])
    with pytest.raises(ConfigError, match=named):
        await EnumerationSampler(llm).sample(prompt, **options)
    assert llm.calls == []
