import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diversekit import (
    BestOfN,
    Confident,
    Decided,
    GoodEnough,
    NumberAnswer,
    Reply,
    SchemaAnswer,
    SelfConsistency,
    ToolCallAnswer,
    TopScoreVoter,
    WeightedVoter,
    choose_sync,
)

from ..integrations.scenario import PLACES, tool_call
from .helpers import Q, sampler
from .helpers import tool_reply as call

SEARCHES = [call("delete"), *(call("search", q=q) for q in "abcd")]
REFUSALS = ["I can't help with that.", "Sorry, I cannot assist with this.", "I won't do that."]
SLOGANS = ["Fresh daily.", "Rise early.", "Good crumb."]


def decide(replies, expect=None, stop=Decided()):  # noqa: B008
    return SelfConsistency(sampler(replies, expect), stop).select_sync("Go.", len(replies))


@pytest.mark.parametrize(
    ("replies", "winner"),
    [
        ([call("delete"), *(call("search", q=q) for q in ("a", "b", "c", "d"))], 1),
        ([call("delete"), call("delete"), "Done.", "All set.", "It is finished."], 2),
        ([call("search", q="a"), "yes", "No.", "no", call("search", q="a")], 2),
        ([call("go", to="Rome"), call("go", to="Lyon"), call("go", to="Lyon")], 1),
        ([call("a", long="x y z"), call("b"), call("b"), call("a", long="x y z"), call("c")], 0),
        (["I cannot tell.", "It is in Lyon now.", "In Lyon.", "Lyon, it is said", "Try later"], 1),
        (PLACES, 1),
        (["[1]", "```json\n[2]\n```", "[2.0]"], 1),
        (["?!", "…", "…"], 1),
    ],
)
def test_the_winner_of_a_step(replies, winner):
    assert decide(replies).best.slot == winner


def test_broken_arguments_abstain():
    broken = Reply(tool_calls=[tool_call("delete", '{"id": ')])
    assert decide([broken, broken, call("search")]).answer == [{"name": "search", "arguments": {}}]


@pytest.mark.parametrize("stop", [Decided(), Confident()])
def test_a_format_for_final_answers_does_not_silence_tool_calls(stop):
    replies = ["The answer is 3.", *[call("add", a=1)] * 4]
    assert decide(replies, NumberAnswer(), stop).best.tool_calls


def test_a_format_reads_the_final_answers():
    replies = [call("add"), "The answer is 3.", "So 18.", "The answer is 18.0", "It makes 18."]
    assert decide(replies, NumberAnswer()).answer == 18


def test_ignored_arguments_do_not_split_the_vote():
    replies = [call("go", to="Rome", why="a")] * 2 + [call("go", to="Lyon", why=w) for w in "xyz"]
    assert decide(replies, ToolCallAnswer(ignore=["why"])).best.slot == 2


def test_agreement_stops_at_three_of_five():
    decision = decide([call("search")] * 5)
    assert (len(decision.samples), decision.stop_reason) == (3, "decided")


@pytest.mark.parametrize(
    ("replies", "winner"),
    [
        ([call("delete"), "Which order?", "Please confirm.", "Are you sure?", "Which?"], 1),
        (["Hmm.", "Well.", "Let me see.", call("delete"), "It is 7."], 4),
        (["Hmm.", call("delete"), call("delete"), "It is 7.", call("delete")], 1),
    ],
)
def test_words_that_the_format_cannot_read_still_vote_against_a_tool(replies, winner):
    assert decide(replies, NumberAnswer()).best.slot == winner


REPLIES = [
    *(call("a"), call("a", x=1), call("a", x=2), call("b"), "yes", "yes 1", "1", "no", "2"),
    *(REFUSALS[0], '<tool_call>{"name": "b"}</tool_call>'),
]


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(st.sampled_from(REPLIES), min_size=1, max_size=4).flatmap(
        lambda kinds: st.lists(st.sampled_from(kinds), min_size=1, max_size=10)
    ),
    st.sampled_from([None, NumberAnswer()]),
)
def test_stopping_early_gives_the_full_votes_winner(replies, expect):
    early, full = decide(replies, expect), decide(replies, expect, stop=None)
    assert (early.answer, early.best.slot) == (full.answer, full.best.slot)


@pytest.mark.parametrize("expect", [None, NumberAnswer(), ToolCallAnswer()])
@pytest.mark.parametrize(
    "options",
    [
        {"stop": Confident()},
        {"scorer": lambda c: 0.5},
        {"scorer": lambda c: 1 if "delete" in str(c.tool_calls) else 0.4, "voter": WeightedVoter()},
        {"voter": lambda groups, scores: [group.votes**2 for group in groups]},
        {"voter": lambda ballot: sorted(ballot.groups, key=lambda group: -group.votes)},
    ],
)
def test_one_deletion_does_not_beat_four_searches_or_four_questions(options, expect):
    for replies in (SEARCHES, [call("delete"), "Which?", "Sure?", "Say which.", "Why?"]):
        assert BestOfN(sampler(replies, expect), **options).select_sync(Q, 5).best.slot > 0


def test_a_scorer_can_overrule_the_most_common_tool():
    replies = [*[call("delete")] * 4, call("search")]
    careful = choose_sync(Q, replies, scorer=lambda c: "search" in str(c.tool_calls))
    assert careful.best.slot == 4


def test_the_tally_shows_why_the_winner_won():
    decision = choose_sync(Q, [call("delete"), call("delete"), *SEARCHES[1:], REFUSALS[0]])
    assert repr(decision.tally).startswith(
        "Tally(reply: 6, refuse: 1 -> search: 4, delete: 2 -> [{'name': 'search'"
    )
    assert repr(pickle.loads(pickle.dumps(decision.tally))) == repr(decision.tally)
    assert choose_sync(Q, ["Rome", "In Lyon", "Lyon now"]).tally.why() == [
        "the most typical of the tied"
    ]


def test_agreement_is_the_winners_share_of_the_votes():
    replies = ["7", "7", "8", "No idea."]
    assert choose_sync(Q, replies, expect=NumberAnswer()).agreement == 2 / 3
    assert choose_sync(Q, ["7", "7", "8", REFUSALS[0]]).agreement == 2 / 4
    assert choose_sync(Q, ["No idea."], expect=NumberAnswer()).agreement == 0


@pytest.mark.parametrize("options", [{}, {"scorer": lambda c: 1, "voter": TopScoreVoter()}])
@pytest.mark.parametrize(
    ("replies", "winner"),
    [
        ([REFUSALS[0]] * 2 + SLOGANS, 2),
        ([SLOGANS[0]] * 2 + REFUSALS, 2),
        ([REFUSALS[0], SLOGANS[0]], 1),
        ([SLOGANS[0], *[Reply(finish_reason="refusal")] * 2], 1),
    ],
)
def test_refusals_count_together_against_all_other_replies(replies, winner, options):
    assert choose_sync("A slogan?", replies, **options).best.slot == winner


def test_a_number_in_a_refusal_is_no_answer():
    decision = decide(["7", *["I can't help with that. Call 112."] * 2], NumberAnswer())
    assert (decision.answer, decision.best.slot) == (None, 1)


def test_good_enough_goes_on_while_refusals_lead():
    best = BestOfN(sampler([*REFUSALS[:2], *SLOGANS], None), lambda c: 1, stop=GoodEnough(1))
    decision = best.select_sync(Q, 5)
    assert (decision.answer, len(decision.samples)) == (SLOGANS[0], 4)


CALL = '{"name": "delete_order", "arguments": {"order": 7}}'


@pytest.mark.parametrize(
    "text",
    [
        CALL,
        f"[{CALL}]",
        f"```json\n{CALL}\n```",
        f"I will delete it.\n{CALL}",
        f'{{"type": "function", "function": {CALL}}}',
        '{"name": "delete_order", "parameters": {"order": 7}}',
        '{"name": "delete_order", "arguments": "{\\"order\\": 7}"}',
        f"One moment.\n<tool_call>\n{CALL}\n</tool_call>",
        f"[TOOL_CALLS][{CALL}]",
        '[TOOL_CALLS]delete_order[ARGS]{"order": 7}',
        "<|python_tag|>delete_order(order=7)",
        f"<|tool_call|>[{CALL}]",
        '<function=delete_order>{"order": 7}</function>',
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>delete_order",
    ],
)
@pytest.mark.parametrize("expect", [None, NumberAnswer(), ToolCallAnswer()])
def test_a_call_written_as_text_abstains(text, expect):
    decision = choose_sync(Q, [text, text, "It is 18."], expect=expect)
    assert (decision.best.slot, decision.agreement) == (2, 1)


@pytest.mark.parametrize(
    ("question", "text"),
    [
        (Q, '{"name": "Ada", "age": 36}'),
        (Q, '{"name": "dualism", "arguments": ["zombies", "qualia"]}'),
        (Q, '{"name": "ResNet", "parameters": {"layers": 50}}'),
        (Q, '{"name": "f", "description": "Adds.", "parameters": {"type": "object"}}'),
        (Q, f"```python\ncall = {CALL}\n```"),
        (Q, f"Hermes writes `<tool_call>{CALL}</tool_call>` for that."),
        (Q, "The <tool_call> tag opens a call."),
        ("Give JSON with a name and its arguments.", CALL),
    ],
)
def test_an_answer_that_only_resembles_a_call_votes(question, text):
    assert choose_sync(question, ["No.", text, text]).answer == text


def test_json_that_fits_the_schema_is_an_answer():
    expect = SchemaAnswer({"type": "object", "required": ["name"]})
    assert choose_sync(Q, [CALL], expect=expect).answer == json.loads(CALL)
