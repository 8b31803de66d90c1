import numpy as np

from diversekit.ddprompt.fit.comparison import summarise
from diversekit.ddprompt.rates import ranking, raw_rates, shrunk_rates
from tests.benchmarks.ddprompt_fit import WORLDS, simulate


def test_a_small_cluster_follows_the_others_unless_its_evidence_is_strong():
    large = (np.random.default_rng(0).random((3, 100, 2)) < [0.8, 0.5]).astype(float)
    lucky = np.array([[0.0, 1.0], [1.0, 1.0]])
    assert ranking(raw_rates([*large, lucky]).by_cluster[-1]) == [1, 0]
    assert ranking(shrunk_rates([*large, lucky]).by_cluster[-1]) == [0, 1]
    assert ranking(shrunk_rates([*large, np.tile(lucky, (20, 1))]).by_cluster[-1]) == [1, 0]


def test_a_large_cluster_counts_for_more_than_its_sample():
    tables = [np.array([[1.0, 0.0]] * 20), np.array([[0.0, 1.0]] * 10)]
    for estimate in (raw_rates, shrunk_rates):
        assert ranking(estimate(tables).overall) == [0, 1]
        assert ranking(estimate(tables, [20, 500]).overall) == [1, 0]


def test_meeting_only_easy_questions_earns_nothing():
    table = np.array([[1, 1]] * 8 + [[0, 1]] * 2 + [[np.nan, 0]] * 20)
    assert ranking(raw_rates([table]).overall) == [0, 1]
    assert ranking(shrunk_rates([table]).overall) == [1, 0]


def test_the_adaptive_fit_is_close_to_the_exhaustive_one():
    runs = [simulate(seed, *WORLDS["strong, 100 each"]) for seed in range(20)]
    adaptive, exhaustive = (
        np.mean([r[name] for r in runs], 0) for name in ("adaptive", "exhaustive")
    )
    assert adaptive[0] > exhaustive[0] - 0.5
    assert adaptive[1] <= 7


def test_the_interval_of_the_gain_covers_the_truth():
    random = np.random.default_rng(0)
    cells = [(True, True), (True, False), (False, True), (False, False)]
    draws = random.choice(4, (500, 60), p=[0.7, 0.08, 0.03, 0.19])
    gains = [summarise([cells[cell] for cell in draw], 5).gain for draw in draws]
    assert 0.93 < np.mean([gain.low <= 0.05 <= gain.high for gain in gains]) < 0.99
