"""The options that `sample` and `select` share."""

import asyncio
import json
import signal
from pathlib import Path

import pandas
import pytest
from click.testing import CliRunner

from diversekit.cli import main
from diversekit.testing import ScriptedLLM

from .helpers import bought, echo, loaded

PARALLEL = ("--strategy", "parallel")


@pytest.fixture
def run(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    Path("topics.csv").write_text("id,topic\n1,tea\n2,\n3,rain\n")

    def run(llm, *arguments, **options):
        monkeypatch.setattr("diversekit.cli.options.LLM", lambda *args, **kwargs: llm)
        return CliRunner().invoke(main, [*arguments, "-m", "scripted"], **options)

    return run


def test_a_pipe_gets_one_response_a_line_and_a_terminal_gets_numbers(run, monkeypatch):
    arguments = ("sample", "Hi", "-n2", *PARALLEL)
    assert run(ScriptedLLM(["a\r\nb", "c"]), *arguments).stdout == "a\\nb\nc\n"
    monkeypatch.setattr("diversekit.cli.sample.is_piped", lambda: False)
    assert run(ScriptedLLM(["a", "c"]), *arguments).stdout == "1. a\n2. c\n"


def test_a_file_of_prompts_resumes_and_exports(run):
    arguments = ("sample", "On {topic}", "-i", "topics.csv", *PARALLEL, "--out", "o.jsonl")
    run(llm := echo(), *arguments, "-n1")
    result = run(llm, *arguments, "-n2", "--export", "o.parquet")
    assert (bought(llm), result.stdout, result.exit_code) == (4, "", 0)
    assert "Prompt 2: The row is empty" in result.stderr
    assert "2 of 3 prompts have their responses in o.jsonl; 4 calls" in result.stderr
    assert pandas.read_parquet("o.parquet").to_dict("records") == loaded(Path("o.jsonl"))


def test_select_prints_a_line_for_each_prompt_or_its_row(run):
    arguments = ("select", "On {topic}", "-i", "topics.csv", "--expect", "number")
    assert run(ScriptedLLM("So 7."), *arguments).stdout == "7\n\n7\n"
    rows = run(ScriptedLLM("So 7."), *arguments, "--json").stdout.splitlines()
    assert [(row["id"], row["answer"]) for row in map(json.loads, rows)] == [("1", 7), ("3", 7)]


def test_a_dry_run_counts_the_whole_file(run):
    Path("p.txt").write_text("Hi\n" * 500)
    result = run(llm := echo(), "sample", "-i", "p.txt", *PARALLEL, "--dry-run", "--json")
    assert (json.loads(result.stdout)["fewest"], llm.calls) == (500, [])


@pytest.mark.parametrize("command", ["sample", "select"])
def test_a_prompt_that_names_a_file_is_queried(run, command):
    result = run(llm := echo(), command, "topics.csv")
    assert (result.exit_code, llm.calls) == (2, [])
    assert "--input topics.csv" in " ".join(result.stderr.split())
    assert run(llm, command, "-", "-n1", input="topics.csv").exit_code == 0


def test_schema_system_and_vary(run):
    tone = {"type": "string", "enum": ["calm", "angry"]}
    schema = {"type": "object", "properties": {"tone": tone, "body": {"type": "integer"}}}
    Path("s.json").write_text(json.dumps(schema))

    def reply(call):
        asked = "angry" if "tone: angry" in call.messages[-1]["content"] else "calm"
        return json.dumps({"tone": asked, "body": len(llm.calls)}, indent=1)

    llm = ScriptedLLM(reply, max_n=1)
    vary = ("--vary", "tone", "--vary", "language=en=3,de=1", "-n8")
    result = run(llm, "sample", "Hi", "--schema", "s.json", "--system", "Be kind.", *vary)
    tones = [json.loads(line)["tone"] for line in result.stdout.splitlines()]
    assert sorted(tones) == ["angry"] * 4 + ["calm"] * 4
    assert "4 of 4 cells\ntone: calm 4, angry 4\nlanguage: en 6, de 2" in result.stderr
    assert llm.calls[0].messages[0] == {"role": "system", "content": "Be kind."}


def test_a_large_sparse_grid_is_not_drawn_by_lists(run):
    values = ",".join(map(str, range(15)))
    result = run(llm := echo(), "sample", "Hi", f"--vary=a={values}", f"--vary=b={values}", "-n225")
    assert "225 of 225 cells" in result.stderr
    assert {len(call.messages[-1]["content"].split()) for call in llm.calls} == {6}


@pytest.mark.parametrize("more", [(), ("--out", "more.jsonl")])
@pytest.mark.parametrize("seen", ["seen.txt", "seen.jsonl", "seen.csv"])
def test_seen_responses_are_not_repeated(run, seen, more):
    Path("seen.txt").write_text("Wren\n")
    run(ScriptedLLM("1. Wren"), "sample", "Birds", "-n1", "--out=seen.jsonl", "--export=seen.csv")
    llm = ScriptedLLM("1. Wren\n2. Kite")
    result = run(llm, "sample", "Birds", "-n1", "--seen", seen, "--json", *more)
    assert [candidate["text"] for candidate in json.loads(result.stdout)["candidates"]] == ["Kite"]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["Hi", "--vary", "tone=a,a"],
        ["Hi", "--vary", "tone=a=much"],
        ["Hi", "--schema", "{}", "--expect", "number"],
        ["Hi", "--schema", "missing.json"],
        ["Hi", "--out", "o.csv"],
        ["Hi", "--export", "o.xlsx"],
        ["{topic}", "-i", "topics.csv", "--export", "topics.csv"],
        ["Hi", "--seen", "seen.csv", "--export", "seen.csv"],
    ],
)
def test_a_mistake_is_explained_before_any_call(run, arguments):
    Path("seen.csv").write_text("text\nWren\n")
    result = run(llm := echo(), "sample", *arguments)
    assert ("Error: " in result.stderr, llm.calls) == (True, [])


@pytest.mark.parametrize("prompt", [["tea"], ["{topic}", "-i", "topics.csv"]])
def test_rows_that_cannot_be_exported_are_printed(run, prompt):
    result = run(echo(), "sample", *prompt, "-n1", *PARALLEL, "--export", "topics.csv/rows.csv")
    assert (result.exit_code, "Cannot write" in result.stderr) == (1, True)
    assert json.loads(result.stdout.splitlines()[0])["text"].startswith("tea #")


def test_ctrl_c_exports_what_has_come(run):
    async def reply(call):
        if len(llm.calls) > 2:
            signal.raise_signal(signal.SIGINT)
            await asyncio.Event().wait()
        return f"Reply {'ab'[len(llm.calls) - 1]}."

    llm = ScriptedLLM(reply)
    result = run(llm, "sample", "Hi", "--strategy", "iterative", "--export", "rows.jsonl")
    assert (result.exit_code, len(loaded(Path("rows.jsonl")))) == (1, 2)


@pytest.mark.parametrize("command", [("sample", *PARALLEL), ("select",)])
def test_ctrl_c_without_out_leaves_a_file_to_resume_from(run, monkeypatch, tmp_path, command):
    async def reply(call):
        if len(llm.calls) == 2:
            signal.raise_signal(signal.SIGINT)
            await asyncio.Event().wait()
        return call.messages[-1]["content"].upper()

    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    llm = ScriptedLLM(reply)
    arguments = (*command, "{topic}", "-i", "topics.csv", "-n1", "--max-concurrency=1")
    stopped = run(llm, *arguments)
    [file] = scratch.glob("*/results.jsonl")
    assert (stopped.exit_code, f"--out {file}\n" in stopped.stderr) == (1, True)
    run(llm, *arguments, "--out", str(file))
    assert ([row["text"] for row in loaded(file)], len(llm.calls)) == (["TEA", "RAIN"], 3)
    assert run(llm, *arguments).stdout.split() == ["TEA", "RAIN"]
    assert [*scratch.glob("diversekit-*")] == [file.parent]
