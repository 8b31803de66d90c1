import itertools
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diversekit import ConfigError
from diversekit.answers.tally import Group, Tally
from diversekit.selection import BestOfN, Confident, Decided, GoodEnough, Progress, SelfConsistency
from diversekit.selection.stopping import chance_of_upset

from .helpers import Q, sampler, waves

votes = st.lists(st.sampled_from(["1", "1", "2", "2", "3", "No idea."]), min_size=1, max_size=40)
seeded = settings(derandomize=True, deadline=None, max_examples=150)


@seeded
@given(votes, st.integers(1, 5))
def test_decided_always_gives_the_full_votes_answer(replies, min_wave):
    readable = [int(reply) for reply in replies if reply.isdigit()]
    decision = SelfConsistency(sampler(replies), min_wave=min_wave).select_sync(Q, n=len(replies))
    assert decision.answer == max(readable, key=readable.count, default=None)


@seeded
@given(votes, st.sampled_from([Decided(), Confident(5), Confident(), Confident(300)]))
def test_waves_request_no_more_than_one_at_a_time_would(replies, rule):
    in_waves = SelfConsistency(sampler(replies), rule)
    singly = SelfConsistency(sampler(replies), lambda progress: min(1, rule.needed(progress)))
    for vote in (in_waves, singly):
        vote.select_sync(Q, n=len(replies))
    assert sum(waves(in_waves)) == sum(waves(singly))


@pytest.mark.parametrize(
    ("replies", "options", "expected", "reason"),
    [
        ("7", {}, [20], "decided"),
        ("7", {"stop": None}, [40], "ceiling"),
        ("7", {"stop": Confident()}, [3], "confident"),
        ("7", {"stop": Confident(200)}, [5], "confident"),
        ("7", {"stop": Confident(), "min_wave": 8}, [8], "confident"),
        (["7", "8", *"777"], {"stop": Confident()}, [3, 2], "confident"),
        ("7", {"stop": lambda progress: progress.lead >= 2}, [1, 1], "rule"),
        ("7", {"stop": lambda progress: 30}, [30, 10], "ceiling"),
        ("7", {"stop": lambda progress: 0}, [1], "rule"),
    ],
)
async def test_waves(replies, options, expected, reason):
    vote = SelfConsistency(sampler(replies), **options)
    decision = await vote.select(Q, n=40)
    assert (waves(vote), decision.stop_reason, decision.answer) == (expected, reason, 7)


async def test_confident_gives_up_on_an_even_split():
    decision = await SelfConsistency(sampler(itertools.cycle("1122")), Confident()).select(Q, 1000)
    assert decision.stop_reason == "confident"
    assert len(decision.samples) < 100


def test_the_chance_of_an_upset_is_the_beta_tail():
    assert [chance_of_upset(*pair) for pair in [(3, 0), (4, 1), (9, 9)]] == [1 / 16, 7 / 64, 0.5]


def test_confident_is_quick_at_any_ceiling():
    tally = Tally(Group(i, list(range(i, 1000, 2)), 500) for i in range(2))
    started = time.process_time()
    assert Confident(100_000).needed(Progress(tally, [], 1000, 99_000)) > 0
    assert time.process_time() - started < 0.05


async def test_good_enough_stops_at_the_first_pass():
    best = BestOfN(sampler(["1", "2", "9", "10"]), lambda c: float(c.answer), stop=GoodEnough(9))
    decision = await best.select(Q, n=4)
    assert (decision.answer, decision.stop_reason, waves(best)) == (9, "good_enough", [1, 1, 1])


async def test_a_long_search_takes_few_waves_and_at_most_one_draw_in_a_hundred_too_many():
    best = BestOfN(sampler(["1"] * 1500 + ["9"] * 500), lambda c: c.answer, stop=GoodEnough(9))
    decision = await best.select(Q, n=2000)
    assert decision.answer == 9
    assert len(decision.samples) <= 1516
    assert waves(best)[:100] == [1] * 100
    assert len(waves(best)) < 400


async def test_good_enough_gives_the_best_when_none_passes():
    best = BestOfN(sampler(["1", "3", "2"]), lambda c: float(c.answer), stop=GoodEnough(9))
    decision = await best.select(Q, n=3)
    assert (decision.answer, decision.stop_reason) == (3, "ceiling")


async def test_decided_draws_everything_when_a_score_could_overturn_the_lead():
    best = BestOfN(sampler([*"1111111", "2"]), lambda c: float(c.answer))
    assert ((await best.select(Q, n=8)).answer, waves(best)) == (2, [8])


@pytest.mark.parametrize("build", [lambda: Confident(0.95), lambda: GoodEnough("high")])
def test_a_bad_setting_is_refused(build):
    with pytest.raises(ConfigError):
        build()
