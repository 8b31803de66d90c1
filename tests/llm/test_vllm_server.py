"""`serve_vllm`, with a small program standing in for the `vllm` command."""

import asyncio
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import Mock

import pytest

from diversekit import MissingExtraError, UnreachableError, serve_vllm

STAND_IN = """
import json, os, sys, time
from http.server import BaseHTTPRequestHandler, HTTPServer

open(os.environ["PID_FILE"], "w").write(str(os.getpid()))
model, host, port = sys.argv[2], sys.argv[-3], int(sys.argv[-1])
if model == "broken":
    sys.exit("CUDA out of memory")
if model == "slow":
    time.sleep(600)

class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        keyed = self.headers.get("Authorization") == "Bearer " + os.environ["VLLM_API_KEY"]
        message = {"role": "assistant", "content": f"{host} {keyed} {' '.join(sys.argv[5:-4])}"}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())
    do_POST = do_GET

HTTPServer((host, port), Handler).serve_forever()
"""


@pytest.fixture
def is_running(tmp_path, monkeypatch):
    program = tmp_path / "vllm"
    program.write_text(f"#!{sys.executable}{STAND_IN}")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setitem(sys.modules, "transformers", None)  # No tokenizer is looked for.
    (tmp_path / "pid").touch()
    monkeypatch.setenv("PID_FILE", str(tmp_path / "pid"))

    def check():
        if not (pid := (tmp_path / "pid").read_text()):  # It was ended before it had begun.
            return False
        state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True)
        return state.stdout.strip()[:1] not in ("", "Z")

    return check


async def test_serves_on_loopback_behind_a_key_and_stops(is_running):
    async with serve_vllm("model", args=["--eager"]) as llm:
        assert (await llm.complete("Hi")).text == "127.0.0.1 True --eager"
        assert is_running()
    assert not is_running()


async def test_a_reasoning_parser_is_chosen_unless_one_is_given(is_running, monkeypatch):
    transformers = Mock()
    transformers.AutoTokenizer.from_pretrained().chat_template = "Think after [THINK]."
    monkeypatch.setitem(sys.modules, "transformers", transformers)
    async with serve_vllm("model") as llm:
        assert (await llm.complete("Hi")).text.endswith("--reasoning-parser mistral")
    async with serve_vllm("model", args=["--reasoning_parser=x"]) as llm:
        assert (await llm.complete("Hi")).text.endswith("True --reasoning_parser=x")


async def test_a_dying_server_shows_its_log(is_running):
    with pytest.raises(UnreachableError, match=r"(?s)status 1.*CUDA out of memory"):
        async with serve_vllm("broken"):
            pass


async def test_stops_a_server_that_never_gets_ready(is_running):
    with pytest.raises(UnreachableError, match="not ready"):
        async with serve_vllm("slow", startup_timeout=1.5):
            pass
    assert not is_running()


async def test_stops_when_cancelled(is_running):
    with pytest.raises(TimeoutError):  # noqa: PT012
        async with asyncio.timeout(None) as deadline, serve_vllm("model"):
            deadline.reschedule(0)
            await asyncio.sleep(60)
    assert not is_running()


def test_stops_even_when_its_owner_is_killed(is_running):
    program = (
        "import asyncio, os, sys, diversekit\n"
        "sys.modules['transformers'] = None\n"
        "async def main():\n"
        "    async with diversekit.serve_vllm('model'): os.kill(os.getpid(), 9)\n"
        "asyncio.run(main())"
    )
    assert (
        subprocess.run([sys.executable, "-c", program], cwd=Path(__file__).parents[2]).returncode
        == -9
    )
    deadline = time.monotonic() + 120
    while is_running() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert not is_running()


async def test_a_missing_command_names_the_extra(monkeypatch):
    monkeypatch.setattr("shutil.which", lambda *args, **kwargs: None)
    with pytest.raises(MissingExtraError, match=r"\[vllm\]"):
        async with serve_vllm("model"):
            pass
