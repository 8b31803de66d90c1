import asyncio
import itertools
import json

import pytest
from blockbuster import blockbuster_ctx

from diversekit import (
    AuthError,
    BestOfN,
    Budget,
    ConfigError,
    EnumerationSampler,
    Example,
    IterativeSampler,
    JudgeScorer,
    NumberAnswer,
    ParallelSampler,
    PromptTooLongError,
    Reply,
    Report,
    RequestRejectedError,
    SelfConsistency,
    StorageError,
    Strategy,
    TransientError,
    compare,
    count_calls,
    load_examples,
)
from diversekit.testing import ScriptedLLM

from .sums import asked, solve, sums


def parallel(script=solve, **options):
    return ParallelSampler(ScriptedLLM(script, **options), expect=NumberAnswer())


def means(summary):
    return {name: estimate.mean for name, estimate in summary.metrics.items()}


async def test_the_metrics_of_a_set():
    replies = ["The answer is 7.", "The answer is 100.", "So 100.", "I cannot say."]
    report = await compare({"p": parallel(replies)}, sums(1), n=4)
    expected = {
        "accuracy": 1,
        "parsed": 4,
        "min_quality": 0,
        "mean_quality": 0.5,
        "max_quality": 1,
        "pass@2": pytest.approx(5 / 6),
        "distinct_answers": 2,
        "calls": 1,
        "output_tokens": 13,
    }
    figures = means(report["p"])
    assert {name: figures[name] for name in expected} == expected
    assert not {"cost", "pass@8"} & figures.keys()


async def test_a_selectors_choice_is_graded_even_without_a_format_of_its_own():
    sampler = ParallelSampler(ScriptedLLM(itertools.cycle(["It is 5.", "It is 5.", "Surely 100."])))
    longest = BestOfN(sampler, lambda candidate: len(candidate.text))
    report = await compare({"majority": sampler, "longest": longest}, sums(1), n=3, concurrency=1)
    assert means(report["majority"])["accuracy"] == 0
    assert report["longest"].differences["accuracy"].mean == 1


async def test_strategies_share_replies_but_copies_of_a_question_do_not():
    sampler = parallel()
    strategies = {"all": sampler, "vote": SelfConsistency(sampler), "one": Strategy(sampler, n=1)}
    report = await compare(strategies, sums(2) * 2, n=9)
    assert [means(report[name])["parsed"] for name in strategies] == [9, 5, 1]
    assert sum(report[name].usage.output_tokens for name in strategies) == 4 * 15 * 6
    assert (sampler.llm.usage.calls, sampler.llm.usage.output_tokens) == (4, 4 * 9 * 6)


async def test_prompts_without_golds_get_diversity_alone():
    llm = ScriptedLLM("1. oak\n2. elm\n3. fir")
    embed = lambda texts: [[float(t == name) for name in ("oak", "elm", "fir")] for t in texts]  # noqa: E731
    report = await compare({"list": EnumerationSampler(llm)}, ["Name a tree."], semantic=embed)
    assert means(report["list"])["semantic"] == pytest.approx(3)
    assert "accuracy" not in report["list"].metrics


@pytest.mark.parametrize("error", [TransientError("503"), PromptTooLongError("long"), KeyError()])
async def test_a_failed_question_is_not_scored_and_is_retried(tmp_path, error):
    broken = parallel(lambda call: error if asked(call) == 2 else solve(call))
    report = await compare({"p": broken}, sums(5), out=tmp_path)
    assert (report["p"].scored, report["p"].failed, means(report["p"])["accuracy"]) == (4, 1, 1)
    assert not report.complete
    assert f"Question 3, p: {type(error).__name__}" in str(report)

    mended = parallel()
    report = await compare({"p": mended}, sums(5), out=tmp_path)
    assert (report["p"].scored, report["p"].failed, report.complete) == (5, 0, True)
    assert list(map(asked, mended.llm.calls)) == [2]


async def test_a_set_that_a_failed_call_left_short_is_finished_without_paying_twice(tmp_path):
    def run(script):
        sampler = parallel(script, max_n=1)
        return compare({"p": Strategy(sampler, 3, top_up=False)}, sums(1), out=tmp_path)

    assert (await run(["So 100.", TransientError("503"), "So 100."]))["p"].failed == 1
    figures = means((await run(["So 100."]))["p"])
    assert (figures["parsed"], figures["calls"]) == (3, 3)


async def test_a_failed_judge_or_follow_up_fails_the_question():
    judge = ScriptedLLM(['{"score": 9}', TransientError("503")])
    judged = BestOfN(parallel(["So 1.", "So 100."]), JudgeScorer(judge), stop=None)
    llm = ScriptedLLM(["I cannot say.", TransientError("503")])
    following = ParallelSampler(llm, expect=NumberAnswer(), follow_up=True)
    report = await compare({"j": Strategy(judged, 2), "f": Strategy(following, 1)}, sums(1))
    assert (report["j"].failed, report["f"].failed) == (1, 1)


async def test_useless_replies_are_unanswered_not_failed():
    report = await compare(
        {"p": parallel(lambda _: Reply(text="Well", finish_reason="length"))}, sums(2)
    )
    figures = means(report["p"])
    assert (figures["parsed"], figures["accuracy"], figures["unanswered"]) == (0, 0, 1)
    assert report["p"].missing == {"cut_off": 10}


async def test_a_failed_flow_keeps_the_rest_and_is_retried(tmp_path):
    sampler = parallel()
    down = ScriptedLLM(lambda call: TransientError("503"))
    report = await compare({"p": sampler}, sums(2), out=tmp_path, flow_llm=down)
    assert (report["p"].scored, "flow" in report["p"].metrics, report.complete) == (2, False, False)
    report = await compare({"p": sampler}, sums(2), out=tmp_path, flow_llm=ScriptedLLM("1+1=2"))
    assert (means(report["p"])["flow"], means(report["p"])["calls"]) == (0.2, 1)
    assert (len(sampler.llm.calls), report.runs[0].overheads["extracting flows"].calls) == (2, 2)


async def test_a_spent_budget_stops_the_run_and_a_new_one_resumes_it(tmp_path):
    sampler = parallel()
    report = await compare({"p": sampler}, sums(10), out=tmp_path, budget=Budget(calls=4))
    assert (report["p"].scored, report["p"].failed, report["p"].pending) == (4, 0, 6)
    assert "is spent" in report.stopped
    assert (await compare({"p": sampler}, sums(10), out=tmp_path)).complete
    assert len(sampler.llm.calls) == 10


async def test_a_wrong_key_is_raised_at_once_and_a_dead_server_is_not_asked_for_ever():
    sampler = parallel(lambda call: AuthError("wrong key"))
    with pytest.raises(AuthError, match="wrong key"):
        await compare({"p": sampler}, sums(500), concurrency=4)
    assert len(sampler.llm.calls) <= 8
    report = await compare({"p": parallel(lambda call: TransientError("503"))}, sums(500), n=1)
    assert "100 failures in a row" in report.stopped
    assert report["p"].pending > 300


async def test_concurrency_is_bounded_and_progress_is_reported():
    running, peaks, seen = set(), [], []

    async def slowly(call):
        running.add(asked(call))
        peaks.append(len(running))
        await asyncio.sleep(0.02)
        running.remove(asked(call))
        return solve(call)

    await compare({"p": parallel(slowly)}, sums(9), n=1, concurrency=3, on_progress=seen.append)
    assert max(peaks) == 3
    assert [state.done for state in seen] == list(range(10))
    assert (seen[-1].total, seen[-1].usage.calls) == (9, 9)


async def test_a_mistake_that_bought_nothing_can_be_mended_in_the_same_folder(tmp_path):
    rejected = parallel(lambda call: RequestRejectedError("no top_k"), top_k=20)
    assert (await compare({"old": rejected}, sums(3), out=tmp_path))["old"].failed == 3
    report = await compare({"new": parallel()}, sums(2), out=tmp_path)
    assert report.complete
    assert len((tmp_path / "questions.jsonl").read_text().splitlines()) == 2


async def test_a_second_run_on_one_folder_is_refused(tmp_path):
    started = asyncio.Event()

    async def hang(call):
        started.set()
        await asyncio.Event().wait()

    first = asyncio.create_task(compare({"p": parallel(hang)}, sums(1), out=tmp_path))
    await started.wait()
    with pytest.raises(StorageError, match="Another process"):
        await compare({"p": parallel()}, sums(1), out=tmp_path)
    first.cancel()
    await asyncio.wait([first])
    assert (await compare({"p": parallel()}, sums(1), out=tmp_path)).complete


async def test_half_a_line_is_dropped_and_its_reply_replayed(tmp_path):
    await compare({"p": parallel()}, sums(3), out=tmp_path)
    log = tmp_path / "results.jsonl"
    log.write_bytes(log.read_bytes()[:-20])
    assert Report.load(tmp_path)["p"].pending == 1
    assert (await compare({"p": parallel([])}, sums(3), out=tmp_path)).complete
    assert len([json.loads(line) for line in log.read_text().splitlines()]) == 3


@pytest.mark.parametrize("name", ["questions.jsonl", "report.md", "results.jsonl", "run.json"])
async def test_the_users_own_files_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(StorageError, match=name):
        await compare({"p": parallel()}, sums(1), out=tmp_path)
    assert (tmp_path / name).read_text() == "{}"


async def test_an_unreadable_gold_is_refused_with_its_line_before_any_call(tmp_path):
    (tmp_path / "a.csv").write_text("question,answer\nA?,1\nB?,blue")
    with pytest.raises(ConfigError, match=r"line 3: NumberAnswer cannot read the gold 'blue'"):
        await compare({"p": parallel([])}, load_examples(tmp_path / "a.csv"))


@pytest.mark.parametrize(
    ("strategies", "examples"),
    [
        ({}, ["A?"]),
        ({"p": "parallel"}, ["A?"]),
        ({"p": parallel()}, []),
        ({"p": parallel()}, "a.csv"),
        ({"p": parallel()}, [" "]),
    ],
)
async def test_bad_arguments(strategies, examples):
    with pytest.raises((ConfigError, StorageError)):
        await compare(strategies, examples)


async def test_a_seed_gives_each_question_seeds_of_its_own_and_repeats():
    samplers = [parallel(), parallel()]
    for sampler in samplers:
        await compare({"p": sampler}, [Example(question="What is 1 plus 100?")] * 3, seed=0)
    first, second = ({call.params["seed"] for call in s.llm.calls} for s in samplers)
    assert first == second
    assert len(first) == 3


async def test_a_dry_run_counts_calls_and_makes_none():
    sampler = parallel([])
    strategies = {
        "parallel": sampler,
        "list": EnumerationSampler(sampler.llm),
        "paper": EnumerationSampler(sampler.llm, style="paper"),
        "turns": IterativeSampler(sampler.llm),
        "vote": SelfConsistency(sampler),
        "judge": BestOfN(sampler, JudgeScorer(sampler.llm)),
    }
    counts = await count_calls(strategies, sums(1000), n=5)
    assert counts["parallel"] == counts["list"] == counts["paper"] == (1000, 1000)
    assert counts["turns"] == (5000, 5000)
    assert counts["vote"].fewest == 1000 < counts["vote"].most
    assert counts["judge"].most == 6000
    assert sampler.llm.calls == []


async def test_a_run_never_blocks_the_loop(tmp_path):
    with blockbuster_ctx():
        for out in (None, tmp_path, tmp_path):
            assert (await compare({"p": parallel()}, sums(3), out=out)).complete
