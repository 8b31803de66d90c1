import csv
import io
import json
from html.parser import HTMLParser

import pytest

from diversekit import (
    ConfigError,
    Example,
    NumberAnswer,
    ParallelSampler,
    Report,
    StorageError,
    Strategy,
    TransientError,
    compare,
)
from diversekit.testing import ScriptedLLM

from .sums import asked, solve, sums

MARKUP = "<script>x</script><img src=x> {{ 7 * 7 }} [red]|\x1b[2J"


def sampler(script, **options):
    return ParallelSampler(ScriptedLLM(script, **options), expect=NumberAnswer())


@pytest.fixture
async def report(tmp_path):
    half = sampler(lambda call: solve(call) if asked(call) % 2 else "The answer is 0.")
    strategies = {"half": half, "all": sampler(solve, api_key="sk-secret")}
    return await compare(strategies, sums(60), out=tmp_path / "sums")


def test_differences_are_paired_and_the_baseline_can_change(report, tmp_path):
    difference = report["all"].differences["accuracy"]
    assert 0.35 < difference.low < difference.mean == 0.5 < difference.high < 0.65
    assert "+50.0*" in str(report)
    assert Report.load(tmp_path, baseline="all")["half"].differences["accuracy"].mean == -0.5
    with pytest.raises(ConfigError, match="half, all"):
        Report.load(tmp_path, baseline="none")


def test_every_format_is_left_in_the_folder_without_the_key(report, tmp_path):
    folder = tmp_path / "sums"
    assert "| all | 100.0 | 0.0 |" in (folder / "report.md").read_text()
    data = json.loads((folder / "report.json").read_text())
    assert data["runs"][0]["strategies"]["half"]["metrics"]["accuracy"]["mean"] == 0.5
    rows = list(csv.DictReader(io.StringIO((folder / "report.csv").read_text())))
    row = next(r for r in rows if (r["strategy"], r["metric"]) == ("all", "accuracy"))
    assert (row["mean"], row["difference"], row["questions"]) == ("1.0", "0.5", "60")
    page = (folder / "report.html").read_text()
    assert "Accuracy against tokens" in page
    assert "Responses to 50 of the questions" in page
    assert not any(b"sk-secret" in path.read_bytes() for path in folder.iterdir())


def test_several_runs_get_an_overview(report, tmp_path):
    both = Report.load(tmp_path / "sums", tmp_path / "sums")
    assert "| Accuracy % | questions | questions |" in both.render("md").partition("##")[0]
    with pytest.raises(ConfigError, match="md, csv, json, html"):
        both.save(tmp_path / "report.pdf")
    with pytest.raises(StorageError, match="holds no run"):
        Report.load(tmp_path / "nowhere")


def test_a_damaged_result_is_named_by_its_line(report, tmp_path):
    log = tmp_path / "sums/results.jsonl"
    log.write_text("junk\n" + log.read_text())
    with pytest.raises(StorageError, match="line 1 of"):
        Report.load(tmp_path)


async def test_text_stays_text_in_every_format():
    name = f"=1+1{MARKUP}"
    strategies = {name: sampler(MARKUP), "down": sampler(lambda call: TransientError(MARKUP))}
    report = await compare(strategies, [Example(question=MARKUP, gold="1")])

    tags, parser = [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page := report.render("html"))
    assert not [tag for tag, attrs in tags if tag == "script" or {"src", "href"} & attrs.keys()]
    assert "&lt;script&gt;x&lt;/script&gt;&lt;img src=x&gt; {{ 7 * 7 }}" in page

    rows = list(csv.reader(io.StringIO(report.render("csv"))))
    assert rows[1][1].startswith("'=1+1")
    assert {len(row) for row in rows} == {13}
    assert "<script>" not in report.render("md")
    assert "\\[red\\]\\|" in report.render("md")
    assert "[red]" in str(report)
    assert "\x1b" not in str(report)


async def test_an_extractor_that_gives_no_steps_is_pointed_out():
    report = await compare({"p": sampler(solve)}, sums(2), flow_llm=ScriptedLLM("Gladly!"))
    assert "gave no steps for 10 responses" in str(report)


async def test_single_replies_are_not_measured_as_sets():
    strategies = {"one": Strategy(sampler(solve), n=1), "five": sampler(solve)}
    report = await compare(strategies, sums(3))
    for text in (str(report), report.render("md")):
        sets = text.partition("Parsed")[2].partition("\n\n")[0]
        assert "five" in sets
        assert "one" not in sets
        assert "Lexical" not in text.partition("Minus one")[2].partition("\n\n")[0]
    alone = await compare({"one": strategies["one"]}, sums(3))
    assert "Lexical" not in str(alone) + alone.render("html")


def test_the_terminal_leaves_detail_and_idle_columns_to_the_files(report):
    for title in ("pass@2", "Tokens in", "Unanswered"):
        assert title in report.render("md")
        assert title not in str(report)


async def test_a_run_without_golds_says_why_it_has_no_accuracy(report):
    assert "--gold-column" in str(await compare({"p": sampler("Oak.")}, ["Name a tree."]))
    assert "--gold-column" not in str(report)
