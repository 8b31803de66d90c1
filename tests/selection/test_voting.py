import asyncio
import itertools
import pickle
import threading

import pytest

from diversekit import (
    AuthError,
    BestOfN,
    Confident,
    ConfigError,
    GoodEnough,
    LogprobScorer,
    MajorityVoter,
    NoCandidatesError,
    PlannedSampler,
    RequestRejectedError,
    SelectionError,
    SelfConsistency,
    TopScoreVoter,
    WeightedVoter,
)
from diversekit._types.candidate import Reply
from diversekit.answers import AnswerFormat, NumberAnswer, TextAnswer
from diversekit.llm import LLM, Budget, Completion, Transport
from diversekit.samplers import EnumerationSampler, IterativeSampler, ParallelSampler, Sampler
from diversekit.testing import ScriptedLLM

from .helpers import Q, sampler, tool_reply, waves

CUT_OFF = Reply(text="So far 9", finish_reason="length")


@pytest.mark.parametrize(
    ("replies", "winner", "votes"),
    [
        (["No idea.", "Sorry.", "Hard to say.", "7", "7"], 7, 2),
        (["-5", "5", "5"], 5, 2),
        (["1.5", "15", "15"], 15, 2),
        (["12", "$1,000.00", "1000"], 1000, 2),
        (["Step 1: add.\nStep 2: halve.\nThe answer is 9.", "Step 1: guess.\nIt is 9.", "1"], 9, 2),
        (["4", "3", "3", "4"], 4, 2),
    ],
    ids=["unreadable", "sign", "decimal point", "separators", "step numbers", "tie"],
)
async def test_counts_what_other_libraries_miscount(replies, winner, votes):
    decision = await SelfConsistency(sampler(replies), stop=None).select(Q, n=len(replies))
    assert (decision.answer, decision.tally[0].votes) == (winner, votes)
    assert decision.best.answer == winner


@pytest.mark.parametrize("expect", [None, TextAnswer()])
async def test_the_letter_a_is_not_dropped_as_an_article(expect):
    decision = await SelfConsistency(sampler([*"BAAA"], expect), stop=None).select(Q, n=4)
    assert decision.answer == "A"


async def test_one_rejected_request_discards_nothing():
    script = ["7", RequestRejectedError("400"), "7", "8", "7", "8"]
    decision = await SelfConsistency(sampler(script, max_n=1), stop=None).select(Q, n=5)
    assert (decision.answer, len(decision.samples), decision.usage.calls) == (7, 5, 6)


async def test_a_server_that_ignores_n_still_gives_a_full_vote():
    replies = iter(["1", "2", "2", "2", "3"])

    class OneChoice(Transport):
        async def send(self, call):
            return Completion([Reply(text=next(replies))], 1, 1)

    vote = SelfConsistency(ParallelSampler(LLM("m", transport=OneChoice())), stop=None)
    assert (await vote.select(Q, n=5)).tally.pairs() == [("2", 3), ("1", 1), ("3", 1)]


async def test_the_sync_call_works_inside_a_running_loop():
    assert SelfConsistency(sampler("7")).select_sync(Q).answer == 7


async def test_many_questions_at_once_request_only_what_they_keep():
    vote = SelfConsistency(sampler("7", max_concurrency=4), stop=Confident())
    decisions = await asyncio.gather(*(vote.select(Q, n=40) for _ in range(150)))
    assert sum(waves(vote)) == sum(len(decision.samples) for decision in decisions) == 450
    assert {decision.usage.calls for decision in decisions} == {1}


async def test_a_tie_goes_to_the_first_drawn_not_the_first_to_arrive():
    order = itertools.count()

    async def first_is_slow(call):
        if next(order):
            return "2"
        await asyncio.sleep(0.02)
        return "1"

    assert (await SelfConsistency(sampler(first_is_slow, max_n=1), None).select(Q, 2)).answer == 1


async def test_no_readable_reply_gives_no_answer():
    decision = await SelfConsistency(sampler("No idea.")).select(Q, n=4)
    assert (decision.answer, decision.tally, decision.stop_reason) == (None, (), "ceiling")


async def test_without_a_format_text_is_compared_loosely():
    decision = await SelfConsistency(sampler(["Lyon", "Paris.", " paris"], None)).select(Q, n=3)
    assert decision.tally.pairs() == [("Paris.", 2), ("Lyon", 1)]


async def test_without_a_format_tool_calls_are_compared_and_words_count_against_them():
    calls = [tool_reply("search", f"call_{i}", query="x") for i in range(3)]
    vote = SelfConsistency(sampler(["Hello", "Hi", *calls], None), stop=lambda progress: 1)
    decision = await vote.select(Q, n=5)
    assert decision.tally.pairs() == [
        ([{"name": "search", "arguments": {"query": "x"}}], 3),
        ("Hello", 1),
        ("Hi", 1),
    ]
    assert decision.best.message["tool_calls"] == calls[0].tool_calls


async def test_a_slow_format_is_grouped_off_the_loop():
    threads = set()

    class Slow(AnswerFormat):
        slow = True

        def extract(self, reply, question=""):
            return reply

        def same(self, reference, other):
            threads.add(threading.current_thread())
            return reference == other

    await SelfConsistency(sampler(["a", "b", "b"], Slow())).select(Q, n=3)
    assert threads
    assert threading.current_thread() not in threads


async def test_a_spent_budget_decides_on_what_was_drawn():
    vote = SelfConsistency(sampler(itertools.cycle("112"), budget=Budget(calls=1)))
    decision = await vote.select(Q, n=12)
    assert (decision.answer, len(decision.samples), decision.stop_reason) == (1, 6, "interrupted")
    assert {failure.cause for failure in decision.samples.failures} == {"BudgetExceededError"}


@pytest.mark.parametrize(
    ("line", "error"), [(AuthError("no"), AuthError), (CUT_OFF, NoCandidatesError)]
)
async def test_with_no_candidate_the_cause_is_raised(line, error):
    with pytest.raises(error):
        await SelfConsistency(sampler(itertools.repeat(line))).select(Q, n=8)


async def test_a_run_of_cut_off_replies_does_not_end_a_selection():
    best = BestOfN(sampler([*[CUT_OFF] * 4, "7"]), lambda c: 1, stop=GoodEnough(1))
    assert (await best.select(Q, n=8)).answer == 7


async def test_a_list_is_asked_for_once():
    llm = ScriptedLLM("1. It is 4\n2. We get 5\n3. So 5\n4. Surely 6\n5. About 5")
    vote = SelfConsistency(EnumerationSampler(llm, expect=NumberAnswer()))
    assert [(await vote.select(Q, n=n)).answer for n in (None, 5)] == [5, 5]
    assert len(llm.calls) == 2


@pytest.mark.parametrize("voter", [None, lambda groups, scores: [g.votes for g in groups]])
@pytest.mark.parametrize(
    ("kind", "script"),
    [
        (EnumerationSampler, ["1. 20\n2. 18\n3. 18\n4. 18\n5. 18"]),
        (IterativeSampler, ["20", *["18"] * 4]),
        (PlannedSampler, ["20", *["18"] * 4]),
    ],
)
async def test_a_vote_counts_the_repeats_that_a_set_would_drop(kind, script, voter):
    vote = BestOfN(kind(ScriptedLLM(script), expect=NumberAnswer()), voter=voter, stop=None)
    assert (await vote.select(Q, n=5)).tally.pairs() == [(18, 4), (20, 1)]


async def test_seed_and_params_reach_the_model():
    vote = SelfConsistency(sampler("7"))
    await vote.select(Q, seed=3, params={"temperature": 0.2})
    assert vote.sampler.llm.calls[0].params.keys() == {"seed", "temperature"}


async def test_a_selectors_parts_serve_another_sampler():
    class Host(Sampler):
        independent = True

        async def draw(self, request):
            for _ in range(request.wanted):
                yield "yes"

    vote = SelfConsistency(sampler("7"), stop=Confident())
    decision = await BestOfN(Host(), vote.scorer, vote.voter, vote.stop).select(Q, n=40)
    assert (decision.answer, len(decision.samples)) == ("yes", 3)


async def test_a_broken_voter_hands_back_the_samples():
    with pytest.raises(SelectionError, match="ZeroDivisionError") as raised:
        await BestOfN(sampler("7"), voter=lambda groups, scores: 1 / 0).select(Q, n=3)
    assert pickle.loads(pickle.dumps(raised.value)).samples.texts == ["7"] * 3


class Renamed(MajorityVoter):
    pass


class Contrary(MajorityVoter):
    def vote(self, groups, scores):
        return [-group.votes for group in groups]


class Logged(MajorityVoter):
    ranks_by = "votes"

    async def vote(self, ballot):
        self.ballot = ballot
        return await super().vote(ballot)


@pytest.mark.parametrize(
    ("voter", "answer", "drawn"), [(Renamed(), 7, 3), (Logged(), 7, 3), (Contrary(), 8, 5)]
)
async def test_a_subclass_stops_early_unless_it_may_vote_otherwise(voter, answer, drawn):
    decision = await BestOfN(sampler([*"77778"]), voter=voter).select(Q, n=5)
    assert (decision.answer, len(decision.samples)) == (answer, drawn)


async def test_a_voter_sees_the_whole_ballot():
    voter = Logged()
    await BestOfN(sampler(["Hmm.", "7"]), lambda c: 1, voter, None).select(Q, n=2, seed=3)
    ballot = voter.ballot
    assert (ballot.prompt, ballot.scores, ballot.seed) == (Q, [None, 1], 3)
    assert [ballot.candidates[i].text for i in ballot.groups[0].members] == ["7"]


class NoRepeats(ParallelSampler):
    keeps_frequencies = False


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda llm: SelfConsistency(llm), "takes a sampler"),
        (lambda llm: SelfConsistency(NoRepeats(llm)), "drops the repeats"),
        (lambda llm: SelfConsistency(IterativeSampler(llm), Confident()), "IterativeSampler"),
        (lambda llm: SelfConsistency(ParallelSampler(llm), Confident), "stop must be"),
        (lambda llm: SelfConsistency(ParallelSampler(llm), GoodEnough(1)), "needs a scorer"),
        (lambda llm: SelfConsistency(ParallelSampler(llm), min_wave=0), "min_wave"),
        (lambda llm: BestOfN(ParallelSampler(llm), len, stop=Confident()), "MajorityVoter"),
        (lambda llm: BestOfN(ParallelSampler(llm), len, MajorityVoter(), GoodEnough(1)), "a pass"),
        (lambda llm: BestOfN(ParallelSampler(llm), voter=WeightedVoter()), "needs a scorer"),
        (lambda llm: BestOfN(ParallelSampler(llm), voter=TopScoreVoter), "voter must be"),
        (lambda llm: BestOfN(ParallelSampler(llm), None, Contrary(), Confident()), "ranks_by"),
        (lambda llm: BestOfN(ParallelSampler(llm), llm), "scorer must be"),
        (lambda llm: BestOfN(EnumerationSampler(llm), LogprobScorer()), "logprobs"),
    ],
)
async def test_what_cannot_work_is_refused_before_any_call(build, message):
    llm = ScriptedLLM("7")
    with pytest.raises(ConfigError, match=message):
        await build(llm).select(Q)
    assert not llm.calls


@pytest.mark.parametrize("n", [0, -1, 2.5, 10**9])
async def test_a_bad_ceiling_is_refused(n):
    with pytest.raises(ConfigError, match="n must be"):
        await SelfConsistency(sampler("7"), Confident()).select(Q, n=n)
