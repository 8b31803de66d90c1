import asyncio
import itertools
import json
import random
from collections import Counter

import pytest

from diversekit import (
    AuthError,
    ConfigError,
    DistinctSampler,
    EnumerationSampler,
    FilteredSampler,
    GridSampler,
    JudgeScorer,
    MixtureSampler,
    NoCandidatesError,
    NumberAnswer,
    ParallelSampler,
    Samples,
    SelfConsistency,
    sample_to_file,
)
from diversekit.testing import ScriptedLLM


def counting(**options):
    llm = ScriptedLLM(map(str, itertools.count()), **options)
    return ParallelSampler(llm, expect=NumberAnswer())


def drawn(sampler):
    return sum(call.n for call in sampler.llm.calls)


def even(candidate):
    return candidate.answer % 2 == 0


def with_reason(candidate):
    return even(candidate), "It is odd."


async def raising(candidate):
    if not even(candidate):
        raise ValueError("It is odd.")
    return True


@pytest.mark.parametrize(
    ("accept", "reason"),
    [(even, "It did not pass the filter."), (with_reason, "It is odd."), (raising, "It is odd.")],
)
async def test_gives_n_that_pass_and_keeps_the_rest_with_their_reasons(accept, reason):
    samples = await FilteredSampler(counting(), accept).sample("Pick a number.", 3)
    assert (samples.answers, samples.failures) == ([0, 2, 4], [])
    assert [(each.text, each.message) for each in samples.rejected] == [
        ("1", reason),
        ("3", reason),
    ]


async def test_the_rejected_survive_saving_joining_and_resuming(tmp_path):
    sampler, path = FilteredSampler(counting(), with_reason), tmp_path / "even.jsonl"
    samples = await sampler.sample("Pick a number.", 3)
    (samples + samples).save(tmp_path / "saved.jsonl")
    assert Samples.load(tmp_path / "saved.jsonl").rejected == samples.rejected * 2
    first = await sample_to_file(sampler, "Pick a number.", path, n=3)
    await sample_to_file(sampler, "Pick a number.", path, n=6)
    assert Samples.load(path).rejected[: len(first.rejected)] == first.rejected != []


async def test_a_file_of_many_prompts_keeps_each_ones_rejected(tmp_path):
    sampler, out = FilteredSampler(counting(), with_reason), tmp_path / "even.jsonl"
    earlier = [[], []]
    for n in 2, 2, 4:
        results = await sampler.sample_many(["One?", "Two?"], n=n, out=out)
        for samples, rejected in zip(results, earlier, strict=True):
            assert (len(samples), samples.rejected[: len(rejected)]) == (n, rejected)
        earlier = [samples.rejected for samples in results]
        assert all(earlier)


async def test_a_judge_gives_its_reason_and_is_counted():
    def verdict(call):
        good = "\n1\n" not in call.messages[-1]["content"]
        return json.dumps({"reason": "Too small.", "score": 7 if good else 2})

    judge = ScriptedLLM(verdict)
    samples = await FilteredSampler(counting(), JudgeScorer(judge)).sample("Pick a number.", 2)
    assert (samples.answers, samples[0].meta, samples.usage.calls) == ([0, 2], {"score": 0.7}, 5)
    assert samples.rejected[0].message == "It scored 0.2, below 0.7. Too small."


async def test_a_function_can_score():
    sampler = FilteredSampler(counting(), lambda candidate: candidate.answer, min_score=3)
    assert (await sampler.sample("Pick a number.", 2)).answers == [3, 4]


@pytest.mark.parametrize("n", [5, 5000])
async def test_stops_soon_when_nothing_passes(n):
    sampler = FilteredSampler(inner := counting(), lambda candidate: (False, "Too dull."))
    with pytest.raises(NoCandidatesError, match="Too dull") as raised:
        await sampler.sample("Pick a number.", n)
    assert len(raised.value.samples.rejected) == drawn(inner) <= 64


@pytest.mark.parametrize(("share", "full"), [(0.1, True), (0.02, False)])
async def test_a_strict_filter_is_met_and_a_hopeless_one_is_not(share, full):
    sampler = FilteredSampler(inner := counting(), lambda c: c.answer % round(1 / share) == 0)
    samples = await sampler.sample("Pick a number.", 200)
    assert (len(samples) == 200, len(samples) + len(samples.failures)) == (full, 200)
    assert drawn(inner) <= (2200 if full else 7000)


@pytest.mark.parametrize(
    ("accept", "error"),
    [
        (lambda candidate: candidate.missing, AttributeError),
        (JudgeScorer(ScriptedLLM(lambda call: AuthError("Wrong key."))), AuthError),
    ],
)
async def test_a_test_that_is_broken_passes_nothing_and_is_raised(accept, error):
    with pytest.raises(error):
        await FilteredSampler(inner := counting(), accept).sample("Pick a number.", 3)
    assert drawn(inner) <= 15


async def test_slow_tests_run_at_the_same_time():
    together = asyncio.Barrier(4)

    async def accept(candidate):
        await together.wait()
        return True

    async with asyncio.timeout(10):
        assert len(await FilteredSampler(counting(), accept).sample("Pick a number.", 4)) == 4


@pytest.mark.parametrize(
    "order", [*itertools.permutations(["grid", "filter", "distinct"])], ids=str
)
async def test_the_shares_hold_however_the_wrappers_are_stacked(order):
    chance = random.Random(0)
    sampler = ParallelSampler(ScriptedLLM(lambda call: str(chance.randrange(300))))
    wrappers = {
        "grid": lambda inner: GridSampler(inner, {"a": [1, 2, 3], "b": [1, 2]}),
        "filter": lambda inner: FilteredSampler(inner, lambda c: int(c.text) % 4 == 0),
        "distinct": lambda inner: DistinctSampler(inner, threshold=1),
    }
    for name in order:
        sampler = wrappers[name](sampler)
    samples = await sampler.sample("Pick a number.", 18)
    assert [*Counter(str(c.meta["cell"]) for c in samples).values()] == [3] * 6
    assert all(int(text) % 4 == 0 for text in samples.texts)
    assert samples.rejected


async def test_a_filtered_member_or_list_outlasts_a_run_of_rejections():
    late = FilteredSampler(counting(), lambda candidate: candidate.answer > 30)
    samples = await MixtureSampler([late, counting()]).sample("Pick a number.", 4)
    assert Counter(candidate.meta["member"] for candidate in samples) == {0: 2, 1: 2}

    numbers = itertools.count()
    llm = ScriptedLLM(lambda call: "\n".join(f"{i}. n{next(numbers)}" for i in range(1, 6)))
    listing = FilteredSampler(EnumerationSampler(llm), lambda c: int(c.text[1:]) > 30)
    assert len(await listing.sample("Name one.", 2)) == 2


async def test_a_vote_counts_only_what_passes():
    inner = ParallelSampler(ScriptedLLM(itertools.cycle("112")), expect=NumberAnswer())
    decision = await SelfConsistency(FilteredSampler(inner, even)).select("Pick a number.", 3)
    assert decision.answer == 2


@pytest.mark.parametrize("accept", ["Be kind.", ScriptedLLM("yes"), JudgeScorer, lambda: True])
def test_refuses_what_is_not_a_test(accept):
    with pytest.raises(ConfigError, match="accept"):
        FilteredSampler(counting(), accept)
