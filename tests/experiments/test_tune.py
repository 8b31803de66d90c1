import asyncio
import json
import random
from collections import Counter
from itertools import product
from statistics import fmean

import numpy as np
import pytest
from click.testing import CliRunner

from diversekit import (
    Budget,
    Cascade,
    Confident,
    ConfigError,
    Decided,
    DiversekitError,
    Example,
    NumberAnswer,
    ParallelSampler,
    Reply,
    SelfConsistency,
    StorageError,
    TextAnswer,
    ToolCallAnswer,
    count_tune_calls,
    load_selector,
    tune,
)
from diversekit.cli import main
from diversekit.experiments import compare
from diversekit.experiments.folder import RunFolder
from diversekit.experiments.tuning.frontier import Plans, Stage
from diversekit.experiments.tuning.pool import MISSING, Pool, read_question
from diversekit.experiments.tuning.replay import Outcome, Replay
from diversekit.selection.cascade import Agreement
from diversekit.testing import ScriptedLLM

from ..llm.test_batch import service  # noqa: F401

NUMBER = NumberAnswer()


def questions(count, gold=1):
    return [Example(question=f"Question {at} ?", gold=gold) for at in range(count)]


def model(name, chance, price=None, wrong=50, **options):
    """Says 1 with a `chance`, which may depend on the question's number."""
    luck = random.Random(name)

    def reply(call):
        at = int(call.messages[-1]["content"].split()[1])
        right = luck.random() < (chance(at) if callable(chance) else chance)
        return f"So {1 if right else 2 + luck.randrange(wrong)}."

    return ScriptedLLM(reply, model=name, usd_per_million=price and (price, price), **options)


def pair(**options):
    """The cheap model knows three questions in four, and guesses at the rest."""
    return [model("cheap", lambda at: at % 4 > 0, 1, **options), model("strong", 1, 20, **options)]


def bought(llm):
    return sum(call.n for call in llm.calls)


@pytest.fixture(scope="module")
def report():
    return asyncio.run(tune(pair(), questions(40), pool=4))


@pytest.mark.parametrize("max_n", [1, 2, 128])
async def test_the_replay_and_the_engine_agree_in_answer_and_cost(max_n, tmp_path):
    size, luck, examples = 8, random.Random(max_n), questions(12)
    # A request of several replies is shared out by length, which is exact if all are as long.
    texts = ["So it is 1 here.", "So it is 2 here.", "So it is 3 here.", "Hmm so or not so."]
    texts += ["I can't help with that."]
    more = (lambda: " ok" * luck.randrange(9)) if max_n == 1 else str

    def some():
        weights = [luck.random() ** 2 * weight for weight in (3, 2, 1, 1, 1.5)]
        drawn = luck.choices(texts, weights, k=size)
        return [Reply(text=t + more(), reasoning="." * (24 - len(t))) for t in drawn]

    replies = {name: [some() for _ in examples] for name in "ab"}

    def sampler(name):
        left = [iter(own) for own in replies[name]]
        llm = ScriptedLLM(
            lambda call: next(left[int(call.messages[-1]["content"].split()[1])]),
            model=name,
            max_n=max_n,
            usd_per_million=(2, 7) if name == "a" else (30, 50),
        )
        return ParallelSampler(llm, expect=NUMBER)

    pools = {name: SelfConsistency(sampler(name), None, n=size) for name in "ab"}
    await compare(pools, examples, out=tmp_path)
    results = {(r.question, r.strategy): r for r in RunFolder(tmp_path).latest_results()}
    drawn = [
        await read_question(example.question, [results[at, "a"], results[at, "b"]], NUMBER, size)
        for at, example in enumerate(examples)
    ]
    as_drawn = np.tile(np.arange(size), (len(examples), 1, 1))
    a, b = (Replay(Pool.of(own), as_drawn) for own in zip(*drawn, strict=True))

    async def check(selector, outcome):
        decisions = [await selector.select(example.question) for example in examples]
        assert [d.answer == 1 for d in decisions] == outcome[0].tolist()
        assert [d.usage.cost for d in decisions] == pytest.approx(outcome[1][0].tolist())
        assert [d.usage.total_tokens for d in decisions] == outcome[1][1].tolist()
        return decisions

    for n, stop in product((1, 2, 5, 8), (None, Decided(), Confident(), Confident(10))):
        outcome = await a.vote(n, stop)
        decisions = await check(SelfConsistency(sampler("a"), stop, n=n), outcome)
        assert [
            d.answer is None and not d.tally.refused for d in decisions
        ] == outcome.silent.tolist()
        if stop is None:
            winners, _, shares = await a.full_vote(n)
            first = [d.tally[0].members[0] if d.answer else MISSING for d in decisions]
            assert first == winners.tolist()
            agreements = [d.agreement * (d.answer is not None) for d in decisions]
            assert agreements == shares.tolist()
    for (n, share), last in product([(1, 1), (2, 1), (3, 0.66), (5, 0.8), (8, 0.62)], (1, 5)):
        stages = [SelfConsistency(sampler("a"), n=n), SelfConsistency(sampler("b"), n=last)]
        first = await a.vote(n, Agreement(share, n, Decided()))
        await check(Cascade(stages, share), first.then(await b.vote(last, Decided())))


async def test_a_wave_waits_for_its_slowest_reply():
    seconds = np.array([[[0] * 5, [0] * 5, [1] * 5, [1, 4, 2, 8, 16]]], float)
    kinds = np.array([[0, 1, 0, 0, 0]])
    pool = Pool(kinds, kinds == 0, seconds, np.zeros((1, 2)), np.ones(1, int))
    replay = Replay(pool, np.arange(5)[None, None])
    assert (await replay.vote(5, Decided())).spent[2:, 0].tolist() == [4, 4 + 8]
    assert (await replay.vote(5, None)).spent[2:, 0].tolist() == [5, 16]


async def test_the_cheapest_is_a_cascade_that_carries_its_n_and_costs_what_was_said(report):
    selector = report.cheapest(accuracy=0.98)
    option = report[selector]
    assert option.name.endswith("if 2 agree, else strong ×1")
    decisions = [await selector.select(example.question) for example in questions(40)]
    assert fmean(d.answer == 1 for d in decisions) == pytest.approx(option.accuracy.mean, abs=0.05)
    assert fmean(d.usage.cost for d in decisions) == pytest.approx(option.usd, rel=0.1)
    assert [o.accuracy.mean for o in report.single_calls] == [0.75, 1]


def test_best_keeps_to_its_limits(report):
    cheap, strong = report.single_calls
    assert report[report.best(usd=cheap.usd)].name == "cheap ×1"
    assert report[report.best(usd=strong.usd / 2)].accuracy.mean > 0.98
    assert report[report.best(tokens=strong.tokens)].name == "strong ×1"
    with pytest.raises(ConfigError, match=r"The least of each is usd=1\.\de-05"):
        report.best(usd=cheap.usd / 2)
    with pytest.raises(ConfigError, match="keeps to these limits"):
        report.cheapest(seconds=0)
    with pytest.raises(ConfigError, match=r"share from 0 to 1, like 0\.9, not 90"):
        report.cheapest(accuracy=90)


def test_the_report_in_each_form(report):
    assert report.verdict.startswith("Run cheap ×2 if 2 agree, else strong ×1: ")
    levels = {level.agreement: level for level in report.by_agreement["cheap ×4"]}
    assert levels["100%"][1:] == (0.75, 1)
    assert levels["50% or less"].accuracy == 0
    for text in str(report), report.render("md"), report.render("html"):
        assert "selector = Cascade(" in text
        assert "40 questions are too few" in text
    assert report.render("html").count("<svg") == 2
    assert json.loads(report.render("json"))["chosen"]["usd"] == report.chosen.usd


def test_luck_in_choosing_does_not_raise_the_estimate():
    """Each of 200 selectors is truly right half of the time, so the best only looks better."""
    sampler, seen, estimated, zeros = ParallelSampler("any/model"), [], [], np.zeros(100)
    for seed in range(20):
        rights = np.random.default_rng(seed).integers(2, size=(200, 100))
        stages = [
            Stage(
                str(k),
                "m",
                sampler,
                1,
                None,
                None,
                Outcome(own, np.full((4, 100), 1 + k), *[zeros] * 3),
            )
            for k, own in enumerate(rights)
        ]
        top = Plans([stages], [*map(str, range(100))]).frontier("usd")[-1]
        seen.append(rights[int(top.name)].mean())
        estimated.append(fmean(top.by_question))
    assert fmean(seen) > 0.62
    assert fmean(estimated) == pytest.approx(0.5, abs=0.04)


async def test_without_golds_a_vote_is_not_compared_with_its_own_replies():
    """A coin agrees with other tosses half of the time, but with its own vote more often."""
    coin = model("coin", 0.5, 1, wrong=1)
    report = await tune(coin, questions(150, gold=None), expect=NUMBER, pool=6)
    assert report.single_calls[0].accuracy.mean == pytest.approx(0.5, abs=0.04)
    assert report.frontier[-1].accuracy.mean == pytest.approx(0.5, abs=0.06)
    assert "% agreement for" in report.verdict
    assert "not accuracy, but agreement with the vote of 3 other replies of coin" in report.render(
        "md"
    )
    assert "Accuracy" not in report.render("html")


async def test_without_golds_the_last_model_is_the_reference():
    report = await tune(pair(), questions(8, gold=None), expect=NUMBER, pool=2)
    assert [option.accuracy.mean for option in report.single_calls] == [0.75, 1]


async def test_a_grader_takes_the_place_of_golds():
    examples, grader = questions(8, gold=None), lambda response, row: response.answer != 1
    report = await tune(pair(), examples, expect=NUMBER, pool=2, grader=grader)
    assert [option.accuracy.mean for option in report.single_calls] == [0.25, 0]
    with pytest.raises(ConfigError, match=r"The highest is 25\.00%, with cheap ×1"):
        report.cheapest(0.5)


async def test_only_what_is_new_is_bought(tmp_path):
    cheap, strong = pair()
    await tune(cheap, questions(4), pool=2, out=tmp_path)
    await tune([cheap, strong], questions(4), pool=3, out=tmp_path)
    assert (bought(cheap), bought(strong)) == (12, 12)
    grown = await tune([cheap, strong], questions(6), pool=3, out=tmp_path)
    again = await tune([cheap, strong], questions(6)[::-1], pool=3, out=tmp_path)
    assert (bought(cheap), bought(strong), again.usage.calls) == (18, 18, 0)
    assert again.render("json") == grown.render("json") == (tmp_path / "report.json").read_text()


async def test_a_price_that_is_given_later_costs_nothing(tmp_path):
    report = await tune([model("a", 0.5, 1), model("b", 1)], questions(4), pool=2, out=tmp_path)
    assert report.unit == "tokens"
    assert "Not every model has a price" in str(report)
    with pytest.raises(ConfigError, match="usd_per_million"):
        report.best(usd=1)
    report = await tune([model("a", 0.5, 3), model("b", 1, 9)], questions(4), pool=2, out=tmp_path)
    assert report.usage.calls == 0
    assert [1e6 * o.usd / o.tokens for o in report.single_calls] == pytest.approx([3, 9])


async def test_replies_to_another_instruction_are_owned_up_to(tmp_path):
    await tune(model("a", 1), questions(2), pool=2, out=tmp_path)
    report = await tune(model("a", 1), questions(2), pool=2, out=tmp_path, expect=TextAnswer())
    assert report.usage.calls == 0
    assert "they were read again" in report.notes[0]


@pytest.mark.parametrize("name", ["report.md", "selector.json"])
async def test_a_file_that_tune_did_not_write_is_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("Mine.")
    with pytest.raises(StorageError, match=f"{name} would be overwritten"):
        await tune(llm := model("a", 1), questions(2), pool=2, out=tmp_path)
    assert not llm.calls


async def test_the_printed_python_is_not_wrapped():
    report = await tune(model("a", 1, stop=[stop := "end " * 40]), questions(2), pool=2)
    assert repr(stop) in str(report)


async def test_a_spent_budget_gives_a_report_of_what_was_done_and_resumes(tmp_path):
    models, options = pair(), {"pool": 2, "out": tmp_path, "concurrency": 1}
    with pytest.raises(DiversekitError, match=r"two questions at least.*Budget"):
        await tune(models, questions(6), budget=Budget(calls=1), **options)
    report = await tune(models, questions(6), budget=Budget(calls=6), **options)
    assert not report.complete
    assert report.notes[0].startswith("This covers 3 of the 6 questions.")
    assert (await tune(models, questions(6), **options)).complete
    assert [*map(bought, models)] == [12, 12]


async def test_cut_off_replies_are_paid_for_and_a_question_without_any_other_is_wrong():
    turns = Counter()

    def reply(call):
        turns[prompt := call.messages[-1]["content"]] += 1
        is_cut = "Question 0" in prompt or turns[prompt] <= 2
        return Reply(text="So 1.", finish_reason="length" if is_cut else "stop")

    llm = ScriptedLLM(reply, max_n=1)
    report = await tune(llm, questions(4), pool=2)
    [single] = report.single_calls
    assert single.accuracy.mean == 0.75
    assert single.tokens == pytest.approx(llm.usage.total_tokens / 8)
    assert "were cut off" in report.notes[0]


async def test_a_batch_model_has_half_the_price_and_votes_in_one_round(service):  # noqa: F811
    luck = random.Random(0)
    service.reply = lambda body: f"So {luck.choice([1, 1, 1, 2, 3])}."
    async with service.llm("anthropic", usd_per_million=(2, 2)) as llm:
        report = await tune(llm, questions(8), pool=4)
    assert [1e6 * o.usd / o.tokens for o in report.frontier] == pytest.approx(
        [1] * len(report.frontier)
    )
    assert {option.selector.stop for option in report.frontier} == {None}


async def test_models_are_named_by_what_tells_them_apart():
    models = [model("x/m", 1, thinking=on, top_p=1) for on in (False, True)]
    models += [model(name, 1) for name in ("x/same", "y/same")]
    examples = [*questions(2), Example(question="No gold?")]
    report = await tune(models, examples, pool=2)
    names = ["m thinking=False", "m thinking=True", "x/same", "y/same"]
    assert [option.models for option in report.single_calls] == names
    assert report.notes[0] == "Questions without a gold were left out: 1."
    named = await tune({"<b>": models[0]}, questions(2), pool=2)
    assert "&lt;b&gt; ×1" in named.render("html")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"pool": 1}, "pool"),
        ({"pool": 129}, "pool"),
        ({"models": []}, "at least one model"),
        ({"models": ["openai/a", "openai/a"]}, "given twice"),
        ({"examples": questions(1) * 2}, "two questions"),
        ({"examples": ["One?", "Two?"]}, "Give expect"),
        ({"expect": ToolCallAnswer()}, "tool calls"),
    ],
)
async def test_bad_input_is_refused_before_any_call(change, message):
    llm = model("a", 1)
    with pytest.raises(ConfigError, match=message):
        await tune(**{"models": llm, "examples": questions(2)} | change)
    assert not llm.calls


async def test_a_dry_run_counts_each_pool():
    models = pair(max_n=2)
    counts = await count_tune_calls(models, questions(30), pool=8)
    assert {name: count.most for name, count in counts.items()} == {"cheap": 120, "strong": 120}
    assert counts["strong"].usd[1] == pytest.approx(20 * counts["cheap"].usd[1])
    assert not models[0].calls


def test_the_command_saves_a_selector_and_prints_python_that_makes_it(
    server, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sums.csv").write_text(
        "question,answer\n" + "".join(f"Q{i}?,1\n" for i in range(4))
    )
    server.reply = lambda got: "So 1." if got.body["model"] == "large" else "So 2."
    models = [
        "-m",
        "hosted_vllm/small",
        "-m",
        "hosted_vllm/large",
        "--api-base",
        f"{server.url}/v1",
    ]
    models += ["--price", "1", "1", "--price", "9", "9", "--system", "Be brief."]

    def run(*arguments):
        return CliRunner().invoke(main, ["tune", "sums.csv", "--pool=2", *models, *arguments])

    assert json.loads(run("--dry-run", "--json").stdout)["large"]["most"] == 4
    assert not server.requests
    result, saved = run(), "runs/tune-sums/selector.json"
    assert "Run large ×1: 100.0% accuracy" in result.stdout
    assert f"select --selector {saved}" in result.stderr
    assert server.requests[0].body["messages"][0]["content"] == "Be brief."
    exec(json.loads(run("--json").stdout)["chosen"]["python"], made := {})
    assert len(server.requests) == 8
    for selector in made["selector"], load_selector(saved):
        assert selector.select_sync("Q?").answer == 1
    assert "Run small ×1" in run("--accuracy=0").stdout
    assert load_selector(saved).sampler.llm.model == "hosted_vllm/small"
    unmet = run("--usd=0")
    assert (unmet.exit_code, "One call" in unmet.stdout) == (1, True)
    assert "No selector was saved" in unmet.stderr
