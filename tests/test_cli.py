"""`diversekit sample`, and what all commands share."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from diversekit import Samples
from diversekit.cli import main

from .fake_model import FakeTransport
from .server import Refusal

ROOT = Path(__file__).parents[1]


def arguments(server, *more):
    return [
        "sample",
        "Name a bird.",
        "-m",
        "hosted_vllm/x",
        "--api-base",
        f"{server.url}/v1",
        *more,
    ]


def sample(server, *more, **options):
    return CliRunner().invoke(main, arguments(server, *more), **options)


def test_results_and_usage_go_to_different_streams(server):
    server.script("1. Wren\n2. Kite")
    result = sample(server, "-n", "2", "--param", "top_p=0.9", env={"DIVERSEKIT_API_KEY": "sk-1"})
    assert result.stdout == "Wren\nKite\n"
    assert "1 call" in result.stderr
    assert server.requests[0].body["top_p"] == 0.9
    assert server.requests[0].headers["Authorization"] == "Bearer sk-1"


def test_json_and_a_short_set(server):
    result = sample(server, "--strategy", "iterative", "--json", "--budget-calls", "2")
    printed = json.loads(result.stdout)
    assert [candidate["text"] for candidate in printed["candidates"]] == ["reply 1", "reply 2"]
    assert "3 missing: Budget(calls=2) is spent" in result.stderr


def test_model_text_cannot_drive_the_terminal(server):
    server.script("\x1b]0;title\x07[red]Wren\r")
    result = sample(server, "-n", "1", "--strategy", "parallel", color=True)
    assert r"\x1b]0;title\x07[red]Wren" in result.stdout


def test_an_error_is_one_message(server):
    server.faults(Refusal(401))
    result = sample(server)
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error: hosted_vllm/x at ")


def test_the_default_model_is_announced_before_it_loads(monkeypatch):
    monkeypatch.setattr("diversekit.llm.client.LocalTransport", FakeTransport)
    result = CliRunner().invoke(main, ["sample", "-"], input="Name a bird.")
    assert result.output.startswith("No --model, so running local/HuggingFaceTB/SmolLM2-1.7B")
    assert len(result.stdout.splitlines()) == 5


def test_out_resumes_after_a_budget_and_refuses_another_job(server, tmp_path):
    out = tmp_path / "birds.jsonl"
    job = ("--strategy", "iterative", "--out", str(out), "--seed", "0")
    sample(server, *job, "--budget-calls", "2")
    assert "5 responses" in sample(server, *job).stderr
    assert Samples.load(out).texts == [f"reply {i}" for i in range(1, 6)]
    assert Samples.load(out).usage.calls == len(server.requests) == 5

    before = out.read_bytes()
    assert "another prompt" in sample(server, *job, "--temperature", "1").stderr
    assert out.read_bytes() == before


def test_out_resumes_with_a_larger_n_and_a_larger_max_tokens(monkeypatch, tmp_path):
    monkeypatch.setattr("diversekit.llm.client.LocalTransport", FakeTransport)
    for more in (["-n3", "--max-tokens=50"], ["-n201", "--max-tokens=99"]):
        CliRunner().invoke(main, ["sample", "Hi", "--out", str(tmp_path / "out.jsonl"), *more])
    assert len(Samples.load(tmp_path / "out.jsonl")) == 201


def test_the_key_for_your_own_server_goes_nowhere_else(server):
    keys = {"DIVERSEKIT_API_KEY": "sk-mine", "OPENAI_API_KEY": "sk-openai"}
    env = keys | {"OPENAI_BASE_URL": f"{server.url}/v1"}
    CliRunner().invoke(main, ["sample", "Hi", "-n1", "-m", "openai/gpt-4o-mini"], env=env)
    assert server.requests[0].headers["Authorization"] == "Bearer sk-openai"


def test_out_never_overwrites_another_file(server, tmp_path):
    (out := tmp_path / "notes.jsonl").write_text("my notes")
    assert "not a diversekit samples file" in sample(server, "--out", str(out)).stderr
    assert (out.read_text(), server.requests) == ("my notes", [])


@pytest.mark.parametrize("end", [signal.SIGKILL, signal.SIGINT])
def test_out_survives_a_kill_and_admits_one_writer(server, tmp_path, end):
    out = tmp_path / "birds.jsonl"
    job = ("--strategy", "iterative", "-n", "6", "--out", str(out))
    server.faults(None, None, None, "hang")
    command = [sys.executable, "-m", "diversekit", *arguments(server, *job)]
    with subprocess.Popen(command, cwd=ROOT, stderr=subprocess.DEVNULL) as process:
        while len(server.requests) < 4 and process.poll() is None:
            time.sleep(0.02)
        assert "Another process" in sample(server, *job).stderr
        process.send_signal(end)
    if end == signal.SIGKILL:
        with out.open("a") as file:
            file.write('{"text": "half a li')
    sample(server, *job)
    assert Samples.load(out).texts == [f"reply {i}" for i in range(1, 7)]


def test_import_and_help_load_nothing_heavy():
    program = (
        "import sys; from diversekit.cli import main; main(['--help'], standalone_mode=False)\n"
        "heavy = {'litellm', 'torch', 'numpy', 'faiss', 'openai', 'rich', 'jinja2', 'ray', 'mcp'}\n"
        "sys.exit(str(heavy & sys.modules.keys()) if heavy & sys.modules.keys() else 0)"
    )
    result = subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True
    )
    assert (result.returncode, result.stderr) == (0, "")


def test_redirected_output_survives_a_windows_code_page(server):
    server.reply = lambda received: "鶴 → журавль"
    command = [sys.executable, "-m", "diversekit", "select", *arguments(server)[1:]]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run(command, capture_output=True, check=True, cwd=ROOT, env=environment)
    assert result.stdout.decode().strip() == "鶴 → журавль"
    assert "█" in result.stderr.decode()
