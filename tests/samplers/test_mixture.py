import asyncio

import pytest

from diversekit import (
    AuthError,
    ConfigError,
    EnumerationSampler,
    MixtureSampler,
    NumberAnswer,
    ParallelSampler,
    QuotaError,
)
from diversekit.testing import ScriptedLLM


def saying(script, **options):
    return ParallelSampler(ScriptedLLM(script), **options)


async def test_shares_hold_in_every_prefix_whoever_answers_first():
    async def slow(call):
        await asyncio.sleep(0.01)
        return "a"

    sampler = MixtureSampler({saying(slow): 3, saying("b"): 1})
    samples = await sampler.sample("Hi", n=8)
    assert "".join(samples.texts) == "aabaaaba"
    assert samples.usage.calls == 2
    assert [candidate.meta["member"] for candidate in samples[1:3]] == [0, 1]


async def test_waves_of_one_keep_to_the_shares():
    drawing = MixtureSampler([saying("a"), saying("b")]).start("Hi")
    assert [(await drawing.fill(1))[0].text for _ in range(4)] == [*"abab"]


async def test_members_on_one_cached_model_do_not_replay_each_other(tmp_path):
    cached = ScriptedLLM([*"abcd"], cache=tmp_path / "cache.db")
    drawing = MixtureSampler([ParallelSampler(cached), ParallelSampler(cached)]).start("Hi")
    assert [(await drawing.fill(1))[0].text for _ in range(4)] == [*"abcd"]


async def test_the_others_make_up_for_a_member_that_fails():
    broken = EnumerationSampler(ScriptedLLM(lambda call: QuotaError("No credit.")))
    assert (await MixtureSampler([broken, saying("b")]).sample("Hi", n=4)).texts == ["b"] * 4
    with pytest.raises(QuotaError):
        await MixtureSampler([broken, broken]).sample("Hi", n=4)


async def test_a_members_wrong_key_is_not_covered_up():
    broken = saying(lambda call: AuthError("Wrong key."))
    samples = await MixtureSampler([broken, saying("b")]).sample("Hi", n=4)
    assert (samples.texts, samples.failures[0].cause) == (["b", "b"], "AuthError")


async def test_answers_come_from_the_members():
    members = [saying("It is 3.", expect=NumberAnswer()), saying("4", expect=NumberAnswer())]
    assert (await MixtureSampler(members).sample("Hi", n=2)).answers == [3, 4]


@pytest.mark.parametrize(
    "members",
    [[], ["openai/x"], {saying("a"): -1}, [saying("a"), saying("a", expect=NumberAnswer())]],
)
def test_bad_mixtures_are_refused(members):
    with pytest.raises(ConfigError):
        MixtureSampler(members)
