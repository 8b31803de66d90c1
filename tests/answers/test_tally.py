import pickle

from hypothesis import given, settings
from hypothesis import strategies as st

from diversekit.answers import NumberAnswer, Tally, TextAnswer
from diversekit.answers.format import as_format
from diversekit.answers.tally import Group, Grouping


def tally(answers, same):
    grouping = Grouping(same)
    for position, answer in enumerate(answers):
        if answer is not None:
            grouping.add(answer, position)
    return Tally(grouping.groups)


def vote(expect, *replies):
    return tally([expect.extract(reply) for reply in replies], expect.same).pairs()


def test_the_majority_wins_and_ties_go_to_the_earliest():
    assert vote(TextAnswer(), "A", "A", "A", "B") == [("A", 3), ("B", 1)]
    assert vote(TextAnswer(), "B", "A") == [("B", 1), ("A", 1)]


def test_signs_and_points_split_votes():
    assert vote(NumberAnswer(), "-5", "5", "5") == [(5, 2), (-5, 1)]
    assert vote(NumberAnswer(), "1.5", "15", "15") == [(15, 2), (1.5, 1)]


def test_unreadable_replies_do_not_outvote_readable_ones():
    assert vote(NumberAnswer(), "Hmm.", "Step 1: think.", "Hmm.", "7", "7.0") == [(7, 2)]


def test_repr_and_pickle():
    ranked = Tally([Group("a", [0, 2], 2), Group(5, [1], 2.5)])
    assert repr(ranked) == "Tally(5: 1 (weight 2.5), 'a': 2)"
    assert pickle.loads(pickle.dumps(ranked)) == ranked


def test_answers_are_compared_with_each_groups_first_member():
    assert tally([1, 2, 3, 2], lambda a, b: abs(a - b) <= 1).pairs() == [(1, 3), (3, 1)]


def test_answers_need_not_be_hashable():
    assert tally([[1], {"a": 1}, [1]], as_format(str).same).pairs() == [([1], 2), ({"a": 1}, 1)]


def test_distinct_answers_cost_one_key_each():
    keys = []

    class Counting(NumberAnswer):
        def key(self, answer):
            keys.append(answer)
            return answer

    assert len(tally(range(5000), Counting().same)) == len(keys) == 5000


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([None, 1, 1.0, 1 / 3, 0.333, 0.3333, 0.33, -1, 0])))
def test_looking_up_keys_equals_comparing_in_pairs(answers):
    expect = NumberAnswer()
    assert tally(answers, expect.same) == tally(answers, lambda a, b: expect.same(a, b))
