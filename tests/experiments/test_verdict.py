"""The verdict, the frontier, and what a report gives beside its tables."""

import csv
import json
import re

import pytest
from click.testing import CliRunner

from diversekit import (
    ConfigError,
    Example,
    NumberAnswer,
    ParallelSampler,
    Reply,
    Report,
    Strategy,
    compare,
    load_examples,
)
from diversekit.cli import main
from diversekit.experiments.report.catalog import METRICS
from diversekit.experiments.report.frontier import Point, frontier
from diversekit.experiments.report.plots import Plot
from diversekit.metrics import Estimate
from diversekit.testing import ScriptedLLM

from .sums import asked, solve, sums


def priced(name, price, wrong=()):
    """One reply, which is right except on the questions in `wrong`."""

    def script(call):
        return "Adding up, the answer is 0." if asked(call) in wrong else solve(call)

    prices = {} if price is None else {"usd_per_million": (0, price)}
    llm = ScriptedLLM(script, model=f"model-{name}", **prices)
    return Strategy(ParallelSampler(llm, expect=NumberAnswer()), n=1)


async def report_on(count=40, **strategies):
    return await compare({k: priced(k, *v) for k, v in strategies.items()}, sums(count))


@pytest.mark.parametrize(
    ("count", "small", "ending"),
    [
        (40, (1, range(20)), r"and is clearly ahead of “small”, which costs 10% as much \(\+50.0 "),
        (40, (1, range(5)), r"does not show that it beats “small”.*differ on only 5 of 40"),
        (12, (1, range(12)), r"does not show that it beats “small”.*too few questions"),
        (40, (99, range(20)), r"nothing costs less; it is clearly ahead of the next, “small”"),
        (40, (99, ()), r"nothing costs less; the run does not show .*differ on none of 40"),
    ],
)
async def test_the_verdict_claims_only_what_the_questions_show(count, small, ending):
    report = await report_on(count, small=small, large=(10,))
    verb = "has" if small[1] else "ties for"
    start = f"“large” {verb} the highest accuracy, 100.0% for $0.0600 per 1,000 questions, "
    assert report.verdict.startswith(start)
    assert re.search(ending, report.verdict)
    for text in str(report), report.render("md"), report.render("html"):
        assert text.index("the highest") < text.index("model-small") < text.index("Frontier")
    assert json.loads(report.render("json"))["runs"][0]["verdict"] == report.verdict


async def test_a_lead_within_chance_names_the_cheapest_such_rival():
    report = await report_on(
        tiny=(1, range(30)), small=(2, range(10, 20)), dud=(3, range(25)), large=(10, range(8))
    )
    assert re.search(
        r"beats “small”, .* 20% as much \(\+5.0 points, 95% interval -", report.verdict
    )
    assert report.frontier == ["tiny", "small", "large"]
    assert "Accuracy against dollars" in report.render("html")


async def test_tokens_stand_in_for_dollars_if_one_price_is_unknown():
    report = await report_on(known=(1, range(20)), unknown=(None,))
    assert "tokens a question" in report.verdict
    assert "unknown: no price is known" in str(report)


async def test_sets_without_golds_are_ranked_by_diversity():
    same, varied = ScriptedLLM("An oak."), ScriptedLLM(["Oak", "Elm", "Ash", "Yew", "Fir"])
    strategies = {"same": ParallelSampler(same), "varied": ParallelSampler(varied)}
    report = await compare(strategies, ["Name a tree."])
    assert report.verdict.startswith("“varied” has the highest lexical diversity")


def point(name, x, y):
    return Point(name, Estimate(mean=x, count=0), Estimate(mean=y, count=0))


def test_the_frontier_drops_whatever_costs_more_for_no_gain():
    points = [point(*p) for p in [("d", 3, 0.9), ("a", 1, 0.4), ("b", 1, 0.5), ("c", 2, 0.5)]]
    assert [p.name for p in frontier(points)] == ["b", "d"]


@pytest.mark.parametrize("costs", [[0], [2e-7], [0, 0.5], [1e-6, 1e-3, 4], [1e-4] * 16])
def test_every_point_lies_inside_its_plot_and_no_labels_share_a_place(costs):
    points = [point(f"strategy {i}", cost, 1.0) for i, cost in enumerate(costs)]
    plot = Plot("", points, METRICS["cost"], METRICS["accuracy"], with_frontier=True)
    marks = plot.marks()
    assert all(56 <= mark.x <= 616 and 16 <= mark.y[1] <= 312 for mark in marks)
    places = [mark.label_at for mark in marks if mark.label]
    assert len(places) == len(set(places)) > 0
    assert plot.x.ticks


@pytest.fixture
async def graded(tmp_path):
    """Of each question's five responses, two are right."""
    rows = [{"id": "=A1", "model": "theirs", "question": "Half of 8?", "answer": "4"}]
    replies = [Reply(text=f"The answer is {n}.", reasoning=f"Hm, {n}?") for n in (4, 3, 3, 4, 3)]
    sampler = ParallelSampler(ScriptedLLM(replies), expect=NumberAnswer())
    return await compare({"p": sampler}, load_examples(rows), n=5, out=tmp_path / "run")


def test_rows_hold_the_data_the_prompt_and_the_reasoning(graded):
    first, *_ = rows = graded.rows()
    assert [row["correct"] for row in rows] == [True, False, False, True, False]
    assert (first["id"], first["data_model"], first["model"]) == ("=A1", "theirs", "scripted")
    assert (first["gold"], first["answer"], first["reasoning"]) == ("4", "4", "Hm, 4?")
    assert first["prompt"] == f"Half of 8?\n\n{NumberAnswer().instruction}"
    assert [row["response_number"] for row in graded.rows(wrong=True)] == [1, 2, 4]
    page = graded.render("html")
    assert page.count("Half of 8?\n\n") == 1
    assert (page.count('<article class="wrong">'), page.count('class="set missed"')) == (3, 1)


async def test_rows_outlive_a_run_that_has_no_folder():
    report = await compare({"p": ParallelSampler(ScriptedLLM("Oak."))}, ["A tree?"], n=2)
    assert [row["text"] for row in report.rows()] == ["Oak.", "Oak."]


def test_pass_at_any_k(graded, tmp_path):
    assert graded.pass_at(3)["p"].mean == pytest.approx(0.9)
    assert graded.pass_at(6) == {}
    loaded = Report.load(tmp_path, pass_at=[3, 1])
    passes = {name: e.mean for name, e in loaded["p"].metrics.items() if "@" in name}
    assert list(passes) == ["pass@1", "pass@2", "pass@3", "pass@4"]
    assert passes["pass@1"] == pytest.approx(0.4)
    assert "pass@3" in str(loaded)
    with pytest.raises(ConfigError, match="k must"):
        graded.pass_at(0)


def test_the_command_exports_the_wrong_responses(graded, tmp_path):
    def export(path):
        return CliRunner().invoke(main, ["report", str(tmp_path), "--wrong", "--export", str(path)])

    assert export(tmp_path / "wrong.csv").exit_code == 0
    with (tmp_path / "wrong.csv").open(encoding="utf-8-sig") as file:
        assert [(row["id"], row["answer"]) for row in csv.DictReader(file)] == [("'=A1", "3")] * 3
    assert "is part of a run" in export(tmp_path / "run/results.jsonl").output


async def test_a_late_wrong_answer_is_among_those_that_the_page_shows():
    examples = [*sums(70), Example(question="What is 7 plus 1?", gold="8")]
    report = await compare({"p": priced("p", 1)}, examples)
    assert "What is 7 plus 1?" in report.render("html")
