"""Runs every example, and every Python block and `diversekit` command in the README and the docs.

A page's blocks share a namespace and a folder, and a fake model answers every call.
"""

import ast
import asyncio
import inspect
import re
import runpy
import shlex
import sys
import textwrap
import types
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from click.testing import CliRunner

import diversekit
from diversekit import LLM, Call
from diversekit.cli import main

from .fake_model import FakeTransport, reply_to

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
# The agent examples need a model that calls tools, and run in tests/integrations.
EXAMPLES = [
    p for p in sorted(ROOT.glob("examples/*.py")) if not p.name.startswith(("agent", "mcp"))
]
BLOCK = re.compile(r"^( *)```(\w+)(?: title=\"(.+)\")?\n(.*?)^\1```", re.M | re.S)

pytestmark = pytest.mark.model  # Some pages embed.


@pytest.fixture(autouse=True)
def fake_world(monkeypatch, tmp_path, server):
    @asynccontextmanager
    async def serve_vllm(model, args=(), **options):
        yield LLM(f"hosted_vllm/{model}", **options)

    monkeypatch.setattr("diversekit.llm.client.LiteLLMTransport", FakeTransport)
    monkeypatch.setattr("diversekit.llm.client.LocalTransport", FakeTransport)
    monkeypatch.setattr(diversekit, "serve_vllm", serve_vllm)
    # For the agent frameworks' own clients.
    server.reply = lambda received: reply_to(Call(received.body["messages"], received.body)).text
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "no-key")
    monkeypatch.setenv("OPENAI_AGENTS_DISABLE_TRACING", "1")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.chdir(tmp_path)


def commands(block):
    for line in block.replace("\\\n", " ").splitlines():
        if line.startswith("diversekit "):
            yield shlex.split(line, comments=True)[1:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_page(page, monkeypatch):
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    with asyncio.Runner() as runner:
        for _, language, title, block in BLOCK.findall(page.read_text()):
            block = textwrap.dedent(block)
            if title:
                Path(title).write_text(block)
            elif language == "python":
                code = compile(block, str(page), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if inspect.iscoroutine(result := eval(code, vars(module))):
                    runner.run(result)
            elif language == "bash":
                for arguments in commands(block):
                    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                    assert result.exit_code == 0, (arguments, result.output)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.strip()
