import os
import subprocess
import sys
from pathlib import Path

import pytest

from .scenario import ANSWER

ROOT = Path(__file__).parents[2]


def run_example(server, name, *arguments):
    env = os.environ | {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "sk-test-key"}
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.check_output(command, env=env | {"PYTHONPATH": str(ROOT)}, text=True)


@pytest.mark.parametrize("host", ["langgraph", "pydantic_ai", "openai_agents"])
def test_the_agent_examples(server, shop, host):
    assert run_example(server, f"agent_{host}.py").splitlines()[-1] == ANSWER
    results = [m["content"] for m in server.requests[-1].body["messages"] if m["role"] == "tool"]
    assert results == ["P1", "Lyon"]


def test_the_mcp_client_example(server):
    server.script("1. Ash\n2. Birch\n3. Cedar\n4. Elm\n5. Fir", *["The answer is 144."] * 3)
    output = run_example(server, "mcp_client.py", "--model", "openai/gpt-6-luna")
    assert '"Fir"' in output
    assert '"answer":144' in output
