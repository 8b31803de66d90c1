import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from diversekit import PAPER_DECODING, Report
from diversekit.cli import main
from diversekit.experiments.data.benchmarks import Benchmark

from ..server import Refusal
from .sums import sums


@pytest.fixture
def model(server):
    return ["--model", "hosted_vllm/test-model", "--api-base", f"{server.url}/v1"]


@pytest.fixture
def cli(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, arguments, catch_exceptions=False)


def test_run_and_report(cli, server, model, caplog):
    server.reply = lambda received: "The answer is 84."
    arguments = ["run", "-s", "one", "-s", "vote", *model]
    assert "Requests in all" in cli(*arguments, "--dry-run").stdout
    assert not server.requests

    result = cli(*arguments)
    assert result.exit_code == 0
    assert "quickstart, 20 questions" in result.stdout
    assert "20 from the cache" in result.stderr
    assert sum(request.body.get("n", 1) for request in server.requests) == 20 * 3
    assert "Spent 0 calls" in cli(*arguments).stderr
    assert cli(*arguments, "--temperature", "1").exit_code == 0
    assert "temperature was None" in caplog.text
    assert "Spent 0 calls" in cli(*arguments).stderr

    folder = "runs/everyday-quickstart"
    assert cli("report", folder).stdout == result.stdout
    data = json.loads(cli("report", folder, "--format", "json").stdout)
    assert data["runs"][0]["strategies"]["vote"]["metrics"]["accuracy"]["mean"] == 0.05
    assert cli("report", folder, "-o", "page.html").exit_code == 0


def test_a_run_grows_by_questions_and_models_and_is_read_again(cli, server, model):
    server.reply = lambda received: "The answer is 84."
    run = ["run", "-s", "one", "--seed", "1", "--system", "Be brief.", *model]
    assert "Spent 2 calls" in cli(*run, "--limit", "2").stderr
    assert "Spent 3 calls" in cli(*run, "--limit", "5").stderr
    assert "Spent 0 calls" in cli(*run, "--limit", "5", "--expect", "text").stderr
    assert "Spent 5 calls" in cli(*run, "--limit", "5", "-m", "hosted_vllm/other").stderr
    assert [r.body["model"] for r in server.requests] == ["test-model"] * 5 + ["other"] * 5
    assert {r.body["messages"][0]["content"] for r in server.requests} == {"Be brief."}
    strategies = Report.load("runs/everyday-quickstart").runs[0].strategies
    assert [*strategies] == ["one (hosted_vllm/test-model)", "one (hosted_vllm/other)"]
    assert "named twice" in cli(*run, *model).stderr


def test_a_judge_scores_data_without_golds(cli, server, model):
    Path("prompts.txt").write_text("Name a tree.")
    server.reply = lambda received: '{"score": 7}' if received.body["model"] == "j" else "Oak."
    judge = ["--judge-model", "hosted_vllm/j", "--judge-api-base", f"{server.url}/v1"]
    result = cli("run", "prompts.txt", "-s", "parallel", *model, *judge, "--rubric", "It is tall.")
    assert result.exit_code == 0
    assert "It is tall." in server.requests[1].body["messages"][0]["content"]
    line = json.loads(Path("runs/everyday-prompts/results.jsonl").read_text())
    assert line["metrics"]["score"] == 0.7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "-s", "ddprompt"], "needs --router"),
        (["run", "-s", "vote", "--router", "r.json"], "is for -s ddprompt"),
        (["run", "--preset", "asking", "--router", "r.json"], "no use"),
        (["run", "--router", "r.json"], "Cannot read r.json"),
        (["run", "--judge-api-base", "http://127.0.0.1:1"], "needs --judge-model"),
        (["sample", "Hi", "-m", "hosted_vllm/other"], "one --model"),
        (["fit", "quickstart", "-m", "hosted_vllm/other"], "one --model"),
    ],
)
def test_no_option_is_dropped_in_silence(cli, server, model, arguments, message):
    assert message in cli(*arguments, *model).stderr
    assert not server.requests


def test_failed_questions_set_the_exit_status(cli, server, model):
    server.fault = lambda received: Refusal(400, "not today")
    result = cli("run", "-s", "one", "--limit", "2", *model)
    assert result.exit_code == 1
    assert "2 failed" in result.stdout
    assert "not today" in result.stdout


def test_a_bad_row_in_the_last_file_stops_the_run_before_any_call(cli, server, model, tmp_path):
    (tmp_path / "b.csv").write_text("question,answer\nA?,1\nB?,blue")
    result = cli("run", "quickstart", "b.csv", "--expect", "number", *model)
    assert "b.csv, line 3" in result.stderr
    assert "are parallel" in cli("run", "-s", "beam", *model).stderr
    assert not server.requests


def test_a_benchmark_lends_only_its_training_part(cli, server, model, monkeypatch):
    monkeypatch.setattr(Benchmark, "read", lambda *arguments: sums(10))
    arguments = ["svamp", "--preset", "ddprompt", "-s", "few-shot", "--train", "svamp"]
    assert cli("run", *arguments, "--demos", "svamp", *model).exit_code == 0
    assert [request.prompt.count("Q: ") for request in server.requests] == [3 + 1] * 7


def test_the_asking_preset_follows_the_paper(cli, server, model):
    def reply(received):
        if "arithmetic steps" in received.prompt:
            return "14 * 6 = 84"
        if "<Solution 1>" in received.prompt:
            return "<Solution 1> A. The answer is 84. </Solution 1><Solution 2> B, 3. </Solution 2>"
        return "<Solution> The answer is 84. </Solution>"

    server.reply = reply
    arguments = ["quickstart", "--preset", "asking", "--limit", "2", "--param", "top_p=0.9"]
    flow = ["--flow-model", "hosted_vllm/flows", "--flow-api-base", f"{server.url}/v1"]
    result = cli("run", *arguments, *model, *flow, "--flow-max-tokens", "99", "-o", "out")
    assert result.exit_code == 0
    report = Report.load("out")
    names = ("parallel", "enumeration", "iterative")
    assert [report[name].metrics["parsed"].mean for name in names] == [5, 2, 5]
    assert [report[name].metrics["flow"].mean for name in names] == [0.2, 0.5, 0.2]
    settings = ("model", "temperature", "top_k", "top_p", "max_tokens")
    assert {tuple(map(request.body.get, settings)) for request in server.requests} == {
        ("test-model", 0.6, 20, 0.9, None),
        ("flows", None, None, None, 99),
    }


def test_the_asking_preset_takes_prompts_from_files(cli, server, model):
    Path("first.txt").write_text("Solve {question} in <Way>...</Way>\n")
    Path("next.txt").write_text("{question} after {solutions} in <New Way>...</New Way>\n")
    server.reply = lambda received: "<Way> The answer is 84. </Way>"
    asking = ["run", "quickstart", "--preset", "asking", "--limit", "1", "--no-flow", *model]
    files = ["--template", "parallel=first.txt", "--template", "iterative=next.txt"]
    assert cli(*asking, *files, "-s", "iterative", "-n", "3").exit_code == 0
    first, _, third = (request.prompt for request in server.requests)
    assert first.startswith("Solve ")
    assert "<Way 2> The answer is 84. </Way 2> in" in third

    Path("bare.txt").write_text("No field.")
    for option, error in [
        ("first.txt", "STRATEGY=FILE"),
        ("beam=first.txt", "not 'beam'"),
        ("parallel=absent.txt", "absent.txt"),
        ("parallel=bare.txt", "{question}"),
    ]:
        assert error in cli(*asking, "--template", option).stderr
    assert "--preset asking" in cli("run", *files, *model).stderr
    assert len(server.requests) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_a_killed_run_resumes_and_pays_again_only_for_calls_in_flight(
    server, model, tmp_path, stop
):
    # Four questions take five calls each. The thirteenth call and all after it never come back.
    server.fault = lambda received: "hang" if len(server.requests) > 12 else None
    arguments = [
        "run",
        "-s",
        "iterative",
        "--limit",
        "4",
        "--concurrency",
        "1",
        "-o",
        str(tmp_path),
        *model,
    ]
    with subprocess.Popen(
        [sys.executable, "-m", "diversekit", *arguments], stderr=subprocess.PIPE
    ) as run:
        while len(server.requests) < 13 and run.poll() is None:
            time.sleep(0.02)
        assert "Another process" in CliRunner().invoke(main, arguments).stderr
        run.send_signal(getattr(signal, stop))
        assert b"Traceback" not in run.communicate()[1]
    assert Report.load(tmp_path)["iterative"].scored == 2

    server.fault = lambda received: None
    assert CliRunner().invoke(main, arguments).exit_code == 0
    assert len(server.requests) == 4 * 5 + 1
    assert Report.load(tmp_path)["iterative"].metrics["calls"].mean == 5


@pytest.mark.parametrize(
    ("model", "sent"),
    [
        ("openai/gpt-6.1-sol", set()),
        ("anthropic/claude-haiku-5-5", set()),
        ("hosted_vllm/open", {"temperature", "top_k", "top_p", "repetition_penalty"}),
    ],
)
def test_a_preset_sends_no_setting_that_the_model_refuses(server, tmp_path, model, sent):
    address = server.url + ("" if "anthropic" in model else "/v1")
    run = ["run", "quickstart", "--preset", "asking", "-s", "parallel", "--no-flow", "--limit", "1"]
    result = CliRunner().invoke(main, [*run, "-m", model, "--api-base", address, "-o", tmp_path])
    assert result.exit_code == 0, result.output
    assert server.requests[0].body.keys() & PAPER_DECODING.keys() == sent
    assert ("does not take the preset's temperature" in result.stdout) == (not sent)
