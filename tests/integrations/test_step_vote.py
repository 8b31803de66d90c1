import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diversekit import (
    Confident,
    Decided,
    NumberAnswer,
    ParallelSampler,
    Reply,
    SelfConsistency,
    ToolCallAnswer,
)
from diversekit.integrations.step_vote import for_step
from diversekit.testing import ScriptedLLM

from .scenario import PLACES, tool_call


def call(name, **arguments):
    return Reply(tool_calls=[tool_call(name, arguments)], finish_reason="tool_calls")


def decide(replies, expect=None, stop=Decided()):  # noqa: B008
    selector = SelfConsistency(ParallelSampler(ScriptedLLM(replies), expect=expect), stop)
    return for_step(selector, tools=True).select_sync("Go.", len(replies))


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


REPLIES = [call("a"), call("a", x=1), call("a", x=2), call("b"), "yes", "yes sir", "no", "[]"]


@given(st.lists(st.sampled_from(REPLIES), min_size=1, max_size=7))
def test_stopping_early_gives_the_full_votes_winner(replies):
    assert decide(replies).best.slot == decide(replies, stop=None).best.slot


@pytest.mark.parametrize(
    ("module", "missing", "extra"),
    [("langchain", "langchain_core", "langchain"), ("pydantic_ai", "pydantic_ai", "pydantic-ai")],
)
def test_a_missing_extra_is_named_and_nothing_heavy_is_imported(module, missing, extra):
    code = (
        f"import sys; sys.modules[{missing!r}] = None\n"
        "from diversekit import register_litellm\n"
        "assert 'litellm' not in sys.modules\n"
        f"import diversekit.integrations.{module}"
    )
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "MissingExtraError" in error
    assert f'".[{extra}]"' in error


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
