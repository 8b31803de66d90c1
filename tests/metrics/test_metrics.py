import itertools
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diversekit import ConfigError
from diversekit._types.candidate import Candidate
from diversekit.metrics import bootstrap, lexical_diversity, pass_at_k, semantic_diversity
from diversekit.metrics.flow import parse_steps

SENTENCE = "one two three four five six"


def test_lexical_diversity_is_the_mean_over_five_lengths():
    shares = [6 / 10, 5 / 8, 4 / 6, 3 / 4, 2 / 2]
    assert lexical_diversity(["a b c d e", "a b c d f"]) == pytest.approx(sum(shares) / 5)
    assert lexical_diversity([SENTENCE] * 4) == 0.25


def test_lexical_diversity_splits_as_the_papers_code_does():
    assert lexical_diversity(["It is  1.5.\nSo", "It is 15So"], max_n=3) == 0.5
    assert lexical_diversity(["Oak", "oak"], max_n=1) == 1
    assert lexical_diversity(["Oak", "elm"]) == 0.2
    assert lexical_diversity([SENTENCE, " "]) == lexical_diversity([]) == 0


def test_thinking_is_left_out():
    texts = [f"<think>plan {i}</think>\n{SENTENCE}" for i in range(2)]
    candidates = [Candidate(text=SENTENCE, reasoning=f"plan {i}") for i in range(2)]
    assert lexical_diversity(texts) == lexical_diversity(candidates) == 0.5


def test_text_without_spaces_is_scored_by_character():
    near = lexical_diversity(["今天天气很好，我们去公园。", "今天天气很好，我们去学校。"])
    far = lexical_diversity(["今天天气很好，我们去公园。", "小猫正在沙发上安静地睡觉。"])
    assert 0.5 < near < 0.7 < 0.9 < far


def test_the_tokeniser_can_be_replaced():
    assert (
        lexical_diversity([SENTENCE, SENTENCE.upper()], tokenize=lambda t: t.lower().split()) == 0.5
    )
    with pytest.raises(ConfigError, match="not one string"):
        lexical_diversity(SENTENCE)


@pytest.mark.parametrize(
    ("texts", "score"), [("", 0), ("a", 1), ("aaa", 1), ("abc", 3), ("aabb", 2), ("aabc", 8**0.5)]
)
async def test_vendi_score_counts_meanings(texts, score):
    def embed(texts):
        return [[float(text == letter) for letter in "abc"] for text in texts]

    assert await semantic_diversity(list(texts), embed) == pytest.approx(score)


@pytest.mark.parametrize("k", [1, 2, 3, 5])
def test_pass_at_k_agrees_with_counting_every_subset(k):
    correct = [True, False, False, True, False]
    hits = sum(map(any, itertools.combinations(correct, k)))
    assert pass_at_k(correct, k) == pytest.approx(hits / math.comb(5, k))
    with pytest.raises(ConfigError, match="k must be"):
        pass_at_k(correct, 6)


@pytest.mark.parametrize("count", [400, 10_000])
def test_intervals_have_the_width_that_theory_gives(count):
    estimate = bootstrap([0, 1] * (count // 2))
    assert estimate.mean == 0.5
    assert estimate.high - estimate.low == pytest.approx(1.96 / count**0.5, rel=0.1)


def test_pairing_finds_a_difference_that_separate_intervals_hide():
    noise = random.Random(0)
    worse = [noise.random() for _ in range(50)]
    better = [value + 0.02 + 0.01 * noise.random() for value in worse]
    assert bootstrap(better).low < bootstrap(worse).high
    assert 0.02 < bootstrap(better, worse).low < 0.03
    assert bootstrap([1]).low is None
    with pytest.raises(ConfigError, match="pair"):
        bootstrap(better, worse[1:])


@pytest.mark.parametrize(
    ("line", "step"),
    [
        ("9 × 2 = 18", "9*2=18"),
        ("Income from 9 eggs: 9 * 2 = 18", "9*2=18"),
        ("9x2=18", "9*2=18"),
        ("2. 9 eggs * $2.00 = $18.", "9*2=18"),
        ("- \\(9 \\times 2 = 18\\)", "9*2=18"),
        ("Step 1: 1,200 ÷ .50 = 2,400", "1200/0.5=2400"),
        ("(3 − 5) * 100 = -200", "(3-5)*100=-200"),
        ("-3 + 5 = 2", "-3+5=2"),
        ("2(3 + 4) = 14", "2*(3+4)=14"),
        ("Total cost = 3 + 4 = 7 (in dollars)", "3+4=7"),
        ("10 / 3 ≈ 3.33", "10/3=3.33"),
        ("3² = 9", "3^2=9"),
        ("**3 ** 2 = 9**", "3^2=9"),
        ("20% * 10.05", "20%*10.05"),
    ],
)
def test_steps_are_normalised(line, step):
    assert parse_steps(line) == [step]


def test_lines_that_are_not_arithmetic_are_dropped():
    assert parse_steps("Steps:\n```\n18\n18 = 18\n2y + 3 = 7\n3 of 4 + 5\nThe answer is -4.") == []


@settings(derandomize=True)
@given(st.text("019 .,x×*-=()$\n"))
def test_normalising_twice_changes_nothing(text):
    steps = parse_steps(text)
    assert parse_steps("\n".join(steps)) == steps
