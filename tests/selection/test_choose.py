import runpy
from pathlib import Path

import pytest

from diversekit import (
    ConfigError,
    ConsensusVoter,
    MajorityVoter,
    SelectionError,
    TopScoreVoter,
    Voter,
    WeightedVoter,
    choose,
    choose_sync,
)
from diversekit._types.candidate import Candidate
from diversekit.answers import NumberAnswer

from .helpers import Q, sampler, tool_reply

SCORES = {"so 1": 0.1, "thus 1": 0.2, "it is 1": 0.1, "so 2": 0.6, "thus 2": 0.5, "so 3": 0.9}


class Rarest(Voter):
    def vote(self, groups, scores):
        return sorted(groups, key=lambda group: group.votes)


@pytest.mark.parametrize(
    ("voter", "best"),
    [
        (Rarest(), "so 3"),
        (MajorityVoter(), "thus 1"),
        (WeightedVoter(), "so 2"),
        (TopScoreVoter(), "so 3"),
        (lambda groups, scores: [-group.votes for group in groups], "so 3"),
        (lambda groups, scores: sorted(groups, key=lambda g: abs(g.votes - 2)), "so 2"),
    ],
)
def test_voters(voter, best):
    options = {"expect": NumberAnswer(), "scorer": lambda c: SCORES[c.text], "voter": voter}
    assert choose_sync(Q, list(SCORES), **options).best.text == best


async def test_negative_weights_are_an_error():
    with pytest.raises(SelectionError, match="negative"):
        await choose(Q, ["a", "b"], scorer=lambda c: -1, voter=WeightedVoter())


@pytest.mark.parametrize(
    ("replies", "winner"),
    [
        (["west", "north", "middle"], "middle"),
        (["middle", "west", "north", "north", "north", "north"], "north"),
        (["north", "west"], "north"),
        (["west"], "west"),
    ],
)
async def test_consensus_picks_the_reply_nearest_the_rest(replies, winner):
    places = {"west": [1, 0], "north": [0, 1], "middle": [1, 1]}
    voter = ConsensusVoter(lambda texts: [places[text] for text in texts])
    assert (await choose(Q, replies, voter=voter)).answer == winner


@pytest.mark.model
async def test_consensus_with_the_default_embedder():
    replies = ["Buy a new laptop.", "Restart the router.", "Turn your router off and on again."]
    assert "router" in (await choose(Q, replies, voter=ConsensusVoter())).answer


async def test_replies_come_in_any_form():
    replies = [
        "<think>Is it 5?</think>It is 4.",
        {"role": "assistant", "content": [{"type": "text", "text": "6"}]},
        Candidate(text="So 6.", answer=99),
        Candidate(text="First, 4", finish_reason="length"),
    ]
    decision = await choose(Q, replies, expect=NumberAnswer())
    assert (decision.answer, decision.samples.answers) == (6, [4, 6, 6, None])


async def test_messages_vote_with_their_tool_calls():
    messages = [tool_reply(name, f"call_{i}").message for i, name in enumerate("abb")]
    assert (await choose(Q, messages)).best.message == messages[1]


async def test_samples_keep_their_answers_and_are_not_billed_again():
    samples = await sampler(["It is 4.", "So 5.", "We get 5."]).sample(Q, n=3)
    decision = await choose(Q, samples)
    assert (decision.answer, decision.usage.calls, decision.samples) == (5, 0, samples)


@pytest.mark.parametrize("replies", [[], "one text", [5], [{"answer": 5}]])
async def test_what_is_not_a_list_of_replies_is_refused(replies):
    with pytest.raises(ConfigError):
        await choose(Q, replies)


@pytest.mark.parametrize(
    "message",
    [
        lambda order: {"content": "", "tool_calls": [{"name": "refund", "args": {"order": order}}]},
        lambda order: {
            "content": [
                {"type": "text", "text": "On it."},
                {"type": "tool_use", "id": "1", "name": "refund", "input": {"order": order}},
            ]
        },
    ],
    ids=["langchain", "anthropic"],
)
async def test_the_arguments_of_other_clients_tool_calls_count(message):
    decision = await choose("Refund it.", [message(8), message(7), message(7)])
    assert decision.answer == [{"name": "refund", "arguments": {"order": 7}}]


async def test_a_reader_that_raises_on_one_reply_abstains_on_it():
    decision = await choose("How many?", ["many", "1", "1"], expect=int)
    assert decision.tally.pairs() == [(1, 2)]


async def test_the_example_votes_on_what_programs_output():
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples/vote_on_programs.py"))
    programs = [
        "def median(x): return sorted(x)[len(x) // 2]",
        "def median(x): raise SystemExit",
        "def median(x): raise SystemExit(1)",
        "from statistics import median\nprint('outputs: mine')",
        "def median(x): return (sorted(x)[len(x) // 2] + sorted(x)[~(len(x) // 2)]) / 2",
    ]
    expect = example["ProgramOutput"](example["run_in_subprocess"])
    decision = await choose("Median?", [f"```python\n{p}\n```" for p in programs], expect=expect)
    assert [group.members for group in decision.tally] == [[3, 4], [0]]
