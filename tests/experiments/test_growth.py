"""A run buys only what its folder lacks, and each strategy is charged what it would cost alone."""

import asyncio
import itertools
import json

import numpy as np
import pytest

from diversekit import (
    BestOfN,
    Budget,
    Cascade,
    ConfigError,
    EnumerationSampler,
    Example,
    Fuse,
    IterativeSampler,
    MathAnswer,
    NumberAnswer,
    ParallelSampler,
    Reply,
    Report,
    SelfConsistency,
    Strategy,
    TransientError,
    compare,
    count_calls,
)
from diversekit.experiments import folder as folder_module
from diversekit.experiments.folder import RunFolder
from diversekit.testing import ScriptedLLM, ScriptedTransport, made_up_reply

from .sums import asked, solve, sums
from .test_compare import means, parallel


def bought(sampler):
    return sum(call.n for call in sampler.llm.calls)


def results(folder):
    return {(r.strategy, r.question): r for r in RunFolder(folder).latest_results()}


@pytest.mark.parametrize("max_n", [1, 128])
@pytest.mark.parametrize("order", [(1, 3, 9), (9, 3, 1)])
async def test_each_n_shows_its_own_cost_whatever_was_cached(tmp_path, order, max_n):
    options = {"max_n": max_n, "usd_per_million": (1, 5)}
    warm = parallel(cache=tmp_path / "cache.db", **options)
    for n in order * 2:
        alone = means((await compare({"p": parallel(**options)}, sums(2), n=n))["p"])
        cached = means((await compare({"p": warm}, sums(2), n=n))["p"])
        assert cached == pytest.approx(alone | {"seconds": cached["seconds"]})
    assert bought(warm) == 2 * 9


async def test_strategies_that_ask_at_the_same_time_buy_a_reply_once():
    async def slowly(call):
        await asyncio.sleep(0.001)
        return solve(call)

    sampler = parallel(slowly)
    strategies = {f"vote of {n}": SelfConsistency(sampler, n=n) for n in (3, 9, 5)}
    report = await compare(strategies, sums(3), n=20)
    assert [means(report[name])["output_tokens"] for name in strategies] == [2 * 6, 5 * 6, 3 * 6]
    assert {means(report[name])["calls"] for name in strategies} == {1}
    assert bought(sampler) == 3 * 5


async def test_a_strategy_that_waits_for_a_failing_one_buys_for_itself():
    sampler = parallel([TransientError("503"), "So 100."])
    strategies = {name: Strategy(sampler, 1, top_up=False) for name in "ab"}
    report = await compare(strategies, sums(1))
    assert (report["a"].failed, report["b"].scored) == (1, 1)


async def test_different_models_of_one_name_share_nothing(tmp_path):
    right, wrong = parallel(), parallel("It is 7.")
    await compare({"right": right}, sums(2), out=tmp_path)
    for n in 5, 6:
        report = await compare({"wrong": wrong, "right": right}, sums(2), out=tmp_path, n=n)
        assert [means(report[name])["mean_quality"] for name in ("right", "wrong")] == [1, 0]
    assert (bought(right), bought(wrong)) == (12, 12)


async def test_a_strategy_may_move_to_another_server_but_a_new_one_there_is_new(tmp_path):
    first, moved, other = (parallel(api_base=f"http://localhost:{port}") for port in (1, 2, 3))
    await compare({"p": first}, sums(1), out=tmp_path, n=2)
    await compare({"p": moved, "vote": SelfConsistency(moved)}, sums(1), out=tmp_path, n=3)
    await compare({"tuned": other}, sums(1), out=tmp_path, n=3)
    assert (bought(first), bought(moved), bought(other)) == (2, 1, 3)


async def test_a_price_given_later_holds_for_the_replies_already_bought(tmp_path):
    assert "cost" not in means((await compare({"p": parallel()}, sums(1), out=tmp_path))["p"])
    priced = parallel([], usd_per_million=(1e6, 2e6))
    figures = means((await compare({"p": priced}, sums(1), out=tmp_path))["p"])
    assert figures["cost"] == pytest.approx(figures["input_tokens"] + 2 * figures["output_tokens"])


async def test_lists_of_different_lengths_are_different_requests():
    sampler = EnumerationSampler(ScriptedLLM(lambda call: made_up_reply(call, "")))
    report = await compare({"8": Strategy(sampler, 8), "2": Strategy(sampler, 2)}, ["A bird?"])
    assert means(report["2"])["output_tokens"] < means(report["8"])["output_tokens"] / 3


async def test_more_questions_keep_their_seeds_and_fewer_lose_nothing(tmp_path):
    sampler, examples = parallel(), sums(6)
    for chosen in examples[3:5], examples, examples[:1], examples[::-1]:
        report = await compare({"p": sampler}, chosen, out=tmp_path, seed=1, n=1)
        assert (report["p"].scored, report.complete) == (len(chosen), True)
        answers = [results(tmp_path)["p", at].responses[0].answer for at in range(len(chosen))]
        assert answers == [example.gold for example in chosen]
    assert (bought(sampler), (tmp_path / "earlier.jsonl").exists()) == (6, False)

    await compare({"p": (alone := parallel())}, examples[4:5], seed=1, n=1)
    assert alone.llm.calls[0].params == next(c.params for c in sampler.llm.calls if asked(c) == 4)


async def test_only_the_new_replies_of_a_strategy_a_model_or_a_metric_are_bought(tmp_path):
    first, second, flows = parallel(), parallel(model="other"), ScriptedLLM("1+1=2")
    await compare({"p": first}, sums(2), out=tmp_path, n=3)
    strategies = {"p": first, "vote": SelfConsistency(first), "other": Strategy(second, 2)}
    report = await compare(strategies, sums(2), out=tmp_path, n=5, flow_llm=flows)
    assert (bought(first), bought(second), means(report["p"])["flow"]) == (10, 4, 0.2)
    assert RunFolder(tmp_path).header()["models"]["other"] == ["other"]


async def test_a_result_that_was_set_aside_comes_back_without_its_replies(tmp_path, caplog):
    await compare({"p": parallel()}, sums(2), out=tmp_path)
    hot = parallel("It is 7.", temperature=1)
    assert means((await compare({"p": hot}, sums(2), out=tmp_path))["p"])["accuracy"] == 0
    assert "temperature was None and is now 1" in caplog.text
    (tmp_path / "replies.db").unlink()
    assert means((await compare({"p": parallel([])}, sums(2), out=tmp_path))["p"])["accuracy"] == 1


@pytest.mark.parametrize("step", range(5))
async def test_a_kill_while_results_are_sorted_loses_none(tmp_path, monkeypatch, step):
    await compare({"a": parallel(), "b": parallel()}, sums(3), out=tmp_path)
    (tmp_path / "replies.db").unlink()
    steps = itertools.count()

    def dying(write):
        return lambda *args: 1 / 0 if next(steps) == step else write(*args)

    with monkeypatch.context() as patch:
        for name in "write_atomically", "write_document":
            patch.setattr(folder_module, name, dying(getattr(folder_module, name)))
        with pytest.raises(ZeroDivisionError):
            await compare({"b": parallel([])}, sums(3)[::-2], out=tmp_path)
    report = await compare({"a": parallel([]), "b": parallel([])}, sums(3), out=tmp_path)
    assert (report["a"].scored, report["b"].scored) == (3, 3)
    assert [results(tmp_path)["b", at].responses[0].answer for at in (0, 2)] == ["100", "102"]


async def test_a_higher_max_tokens_buys_only_the_replies_that_were_cut_off(tmp_path):
    def run(script, **cap):
        strategy = Strategy(parallel(script, **cap), 3, top_up=False)
        return compare({"p": strategy}, sums(1), out=tmp_path)

    cut = Reply(text="Well", finish_reason="length")
    assert means((await run(["So 100.", cut, cut], max_tokens=5))["p"])["parsed"] == 1
    assert means((await run(["So 100.", cut], max_tokens=50))["p"])["parsed"] == 2
    assert means((await run(["So 100."]))["p"])["parsed"] == 3
    assert means((await run([cut] * 3, max_tokens=2))["p"])["parsed"] == 0


@pytest.mark.parametrize("apart", [{"model": "other"}, {"thinking": True}])
@pytest.mark.parametrize("staged", [False, True])
async def test_one_models_limit_can_rise_while_anothers_stays(tmp_path, caplog, apart, staged):
    for cap in 50, 500:
        stays, rises = parallel("Hmm.", max_tokens=50), parallel(max_tokens=cap, **apart)
        votes = {"stays": SelfConsistency(stays), "rises": SelfConsistency(rises)}
        await compare({"c": Cascade([*votes.values()])} if staged else votes, sums(1), out=tmp_path)
    assert (bought(stays), bought(rises)) == (0, 0)
    assert "max_tokens was 50 and is now 500" in caplog.text


async def test_a_judges_limit_can_rise_too(tmp_path):
    for cap in 50, 500:
        judge = ScriptedLLM('{"score": 5}', model="judge", max_tokens=cap)
        assert (await compare({"p": parallel()}, sums(1), out=tmp_path, judge=judge)).complete
    assert not judge.calls


async def test_two_limits_in_one_run_are_compared_on_their_own_replies(tmp_path):
    sampler = parallel()
    caps = {str(cap): Strategy(sampler, 1, params={"max_tokens": cap}) for cap in (50, 500)}
    for count in 1, 2:
        await compare(caps, sums(count), concurrency=1, out=tmp_path)
    assert bought(sampler) == 4


@pytest.mark.parametrize("kind", [ParallelSampler, IterativeSampler])
@pytest.mark.parametrize("expect", [MathAnswer(), lambda text: text.split()[-1].strip(".")])
async def test_another_answer_format_reads_the_same_replies(tmp_path, kind, expect):
    llm = ScriptedLLM(lambda call: made_up_reply(call, "The answer is 100."))
    await compare({"p": kind(llm, expect=NumberAnswer())}, sums(1), out=tmp_path, n=1)
    report = await compare({"p": kind(llm, expect=expect)}, sums(1), out=tmp_path, n=1)
    assert (len(llm.calls), means(report["p"])["accuracy"]) == (1, 1)
    assert results(tmp_path)["p", 0].prompts == [llm.calls[0].messages]
    assert "they were read again" in report.runs[0].notes[0]
    back = await compare({"p": kind(llm, expect=NumberAnswer())}, sums(1), out=tmp_path, n=1)
    assert not back.runs[0].notes


async def test_an_instruction_of_ones_own_is_another_prompt(tmp_path):
    llm = ScriptedLLM(solve)
    for expect in NumberAnswer(), NumberAnswer(instruction="Be brief."):
        await compare({"p": ParallelSampler(llm, expect=expect)}, sums(1), out=tmp_path)
    assert len(llm.calls) == 2


async def test_another_voter_grader_or_gold_costs_nothing(tmp_path):
    async def accuracy(method, examples=None, **options):
        report = await compare({"p": method}, examples or sums(1), n=3, out=tmp_path, **options)
        return means(report["p"])["accuracy"]

    sampler = parallel(["It is 5.", "It is 5.", "Surely 100."])
    assert await accuracy(sampler) == 0
    assert await accuracy(BestOfN(sampler, lambda candidate: len(candidate.text))) == 1
    assert await accuracy(sampler, grader=lambda response, row: response.answer == 5) == 1
    assert await accuracy(sampler, [sums(1)[0].model_copy(update={"gold": "5"})]) == 1


async def test_seconds_are_those_in_flight_and_are_replayed(tmp_path, monkeypatch):
    loop, skipped = asyncio.get_running_loop(), [0]
    monkeypatch.setattr(loop, "time", lambda real=loop.time: real() + skipped[0])

    class SlowToStart(ScriptedTransport):
        async def prepare(self):
            skipped[0] += 0 if self.calls else 1000

    def answer(call):
        skipped[0] += 100
        return made_up_reply(call, "The answer is 100.")

    llm = ScriptedLLM([], timeout=None)
    llm._dispatcher.transport = SlowToStart(answer)
    for name in "bought", "replayed":
        report = await compare({name: IterativeSampler(llm)}, sums(1), n=3, out=tmp_path)
        assert means(report[name])["seconds"] == pytest.approx(300, abs=50)
    assert llm.usage.calls == 3


async def test_a_short_reply_is_not_booked_the_wait_for_a_long_one_in_its_request():
    sampler = parallel(["So 100.", "It must surely come to 100."])
    report = await compare({str(n): Strategy(sampler, n) for n in (1, 2)}, sums(1), concurrency=1)
    one, two = means(report["1"]), means(report["2"])
    share = one["output_tokens"] / (two["output_tokens"] - one["output_tokens"])
    assert share < 0.5
    assert one["seconds"] == pytest.approx(share * two["seconds"])


async def test_a_gold_and_a_row_may_hold_numpys_values():
    example = Example(question="What is 0 plus 100?", gold=np.int64(100), row={"x": np.arange(2)})
    [row] = (await compare({"p": parallel()}, [example], n=1)).rows()
    assert (row["gold"], row["x"], row["correct"]) == (100, [0, 1], True)


async def test_a_vote_of_one_reply_has_no_figures_of_sets():
    report = await compare({"one": SelfConsistency(parallel(), n=1)}, sums(2))
    assert "Lexical" not in report.render("md")


async def test_a_report_is_not_saved_over_its_run(tmp_path):
    report = await compare({"p": parallel()}, sums(1), out=tmp_path)
    with pytest.raises(ConfigError, match="is part of a run"):
        report.save(tmp_path / "run.json")
    assert Report.load(tmp_path).complete


async def test_a_result_has_each_responses_prompt_model_reasoning_and_cost(tmp_path):
    replies = ["<think>Hmm.</think>It is 1.", Reply(text="We", finish_reason="length"), "So 100."]
    example = Example(question="What is 0 plus 100?", gold="100", system="Be brief.")
    listing = EnumerationSampler(ScriptedLLM("<think>Two.</think>1. oak\n2. elm", model="lister"))
    await compare({"p": parallel(replies), "list": listing}, [example], n=2, out=tmp_path)
    result, listed = results(tmp_path)["p", 0], results(tmp_path)["list", 0]
    assert [(r.reasoning, r.receipt) for r in result.responses] == [("Hmm.", 0), (None, 2)]
    assert [r.finish_reason for r in result.receipts] == ["stop", "length", "stop"]
    assert sum(r.usage.output_tokens for r in result.receipts) == result.usage.output_tokens
    assert result.prompt_of(result.responses[0])[0] == {"role": "system", "content": "Be brief."}
    assert [result.pass_at(k) for k in (1, 2, 7)] == [0.5, 1, 1]
    assert {(listed.model_of(r), r.reasoning) for r in listed.responses} == {("lister", "Two.")}


async def test_a_grader_sees_the_row_and_each_distinct_response_once():
    seen = []

    async def passes(response, row):
        seen.append(response.text)
        return row["needs"] in response.text

    sampler = ParallelSampler(ScriptedLLM(["x = 1", "y = 2", "x = 1"]))
    examples = [Example(question="Set y.", row={"needs": "y"})]
    strategies = {"all": sampler, "best": BestOfN(sampler, lambda c: c.text.count("y"))}
    report = await compare(strategies, examples, n=3, grader=passes)
    assert (means(report["all"])["accuracy"], means(report["best"])["accuracy"]) == (0, 1)
    assert means(report["all"])["pass@2"] == pytest.approx(2 / 3)
    assert sorted(seen) == ["x = 1", "y = 2"]


async def test_a_broken_grader_loses_no_reply(tmp_path):
    sampler = parallel()
    with pytest.raises(ConfigError, match=r"must take \(response, row\)"):
        await compare({"p": sampler}, sums(1), out=tmp_path, grader=lambda text: True)
    with pytest.raises(ConfigError, match="True or False, not None"):
        await compare({"p": sampler}, sums(1), out=tmp_path, grader=lambda response, row: None)
    report = await compare({"p": sampler}, sums(1), out=tmp_path, grader=lambda r, row: row["x"])
    assert "KeyError" in str(report)
    assert (await compare({"p": sampler}, sums(1), out=tmp_path, grader=lambda *_: True)).complete
    assert len(sampler.llm.calls) == 1


async def test_a_judge_scores_responses_without_golds_and_is_paid_apart(tmp_path):
    def verdict(call):
        text = call.messages[-1]["content"]
        return "No idea." if "fir" in text else json.dumps({"score": 8 if "elm" in text else 2})

    sampler, judge = ParallelSampler(ScriptedLLM(["oak", "elm", "fir"])), ScriptedLLM(verdict)
    options = {"strategies": {"p": sampler}, "examples": ["A tree?"], "n": 3, "judge": judge}
    assert (await count_calls(**options))["judging"] == (3, 3)
    assert not (await compare(**options, out=tmp_path, budget=Budget(calls=2))).complete
    assert (await compare(**options, out=tmp_path)).complete
    result = results(tmp_path)["p", 0]
    assert [response.score for response in result.responses] == [0.2, 0.8, None]
    assert [result.metrics[name] for name in ("score", "mean_score", "max_score")] == [
        0.2,
        0.5,
        0.8,
    ]
    assert (result.usage.calls, result.judge_usage.calls, len(judge.calls)) == (1, 3, 3)


async def test_a_cascade_that_declines_has_not_answered(tmp_path):
    stage = SelfConsistency(parallel(["So 100.", "So 7."]), n=2)
    await compare({"c": Cascade([stage], agreement=1)}, sums(1), out=tmp_path)
    figures = means(Report.load(tmp_path)["c"])
    assert (figures["accuracy"], figures["unanswered"]) == (0, 1)


async def test_a_cascades_failed_stage_fails_the_question():
    down = SelfConsistency(parallel(lambda call: TransientError("503")), n=2)
    report = await compare({"c": Cascade([down, SelfConsistency(parallel(), n=1)])}, sums(1))
    assert report["c"].failed == 1


async def test_a_fused_response_is_graded_and_traced_to_its_writer(tmp_path):
    fuse = Fuse(ScriptedLLM("In all, 100.", model="writer"))
    method = BestOfN(parallel(["It is 5.", "It is 6."]), stop=None, finish=fuse)
    await compare({"f": method}, sums(1), n=2, out=tmp_path)
    result = results(tmp_path)["f", 0]
    [chosen] = [response for response in result.responses if response.chosen]
    assert (result.metrics["accuracy"], result.model_of(chosen)) == (1, "writer")


async def test_a_race_draws_its_own_replies():
    sampler = parallel()
    await compare({"all": sampler, "race": SelfConsistency(sampler, spare=2)}, sums(1), n=5)
    assert bought(sampler) >= 5 + 3


async def test_a_report_without_a_folder_keeps_its_rows():
    report = await compare({"p": parallel()}, sums(2), n=3)
    assert len([*report.rows()]) == 6


async def test_measuring_that_strategies_share_is_booked_once(tmp_path):
    judge, flows = ScriptedLLM('{"score": 5}'), ScriptedLLM("1+1=2")
    sampler = parallel(f"So {number}." for number in itertools.count())
    strategies = {"two": Strategy(sampler, 2), "three": Strategy(sampler, 3)}
    for names in ["two"], ["two", "three"]:
        chosen = {name: strategies[name] for name in names}
        report = await compare(chosen, sums(2), out=tmp_path, judge=judge, flow_llm=flows)
    spent = {"judging": judge.usage, "extracting flows": flows.usage}
    for purpose, usage in spent.items():
        assert report.runs[0].overheads[purpose] == usage.model_copy(update={"cache_hits": 0})
        assert usage.calls == 6
