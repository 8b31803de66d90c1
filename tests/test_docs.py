"""Runs every example, and every Python block and `diversekit` command in the README and the docs.

A page's blocks share a namespace and a folder, and a fake model answers every call. An untitled
`text` block straight after a Python block is that block's output, and has to match.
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
# The agent examples need a model that calls tools, and run in tests/integrations.
EXAMPLES = [
    p for p in sorted(ROOT.glob("examples/*.py")) if not p.name.startswith(("agent", "mcp"))
]
BLOCK = re.compile(
    r'^(?P<indent> *)```(?P<language>\w+)(?: title="(?P<title>[^"]+)")?\n(?P<code>.*?)^\1```'
    r"(?:\n\n\1```text\n(?P<output>.*?)^\1```)?",
    re.M | re.S,
)

pytestmark = pytest.mark.model  # Some pages embed.


@pytest.fixture(autouse=True)
def fake_world(monkeypatch, tmp_path, server):
    @asynccontextmanager
    async def serve_vllm(model, args=(), **options):
        yield LLM(f"hosted_vllm/{model}", **options)

    monkeypatch.setattr("diversekit.llm.client.DirectTransport", FakeTransport)
    monkeypatch.setattr("diversekit.llm.client.BatchTransport", FakeTransport)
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


def program(page):
    """The blocks of a page that are run."""
    blocks = BLOCK.finditer(page)
    return [block["code"] for block in blocks if block["language"] in ("python", "bash")]


def pages():
    """Today's pages, and each released page whose code is not still at the start of today's."""
    paths = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
    current = {path.relative_to(ROOT).as_posix(): path.read_text() for path in paths}
    _, *parts = re.split(r"^==> (.+)\n", (ROOT / "tests/released_docs.txt").read_text(), flags=re.M)
    released = {
        f"released/{name}": page
        for name, page in zip(parts[::2], parts[1::2], strict=True)
        if program(page) != program(current.get(name, ""))[: len(program(page))]
    }
    everything = current | released
    return [pytest.param(page, id=name) for name, page in everything.items() if program(page)]


@pytest.mark.parametrize("page", pages())
def test_page(page, monkeypatch, capsys):
    module = types.ModuleType("page")
    monkeypatch.setitem(sys.modules, "page", module)
    with asyncio.Runner() as runner:
        for block in BLOCK.finditer(page):
            source = textwrap.dedent(block["code"])
            if block["language"] == "python":
                code = compile(source, "<page>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                if inspect.iscoroutine(result := eval(code, vars(module))):
                    runner.run(result)
                printed = capsys.readouterr().out
                if block["output"] is not None:
                    assert printed == textwrap.dedent(block["output"]), source
            elif block["language"] == "bash":
                for arguments in commands(source):
                    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
                    assert result.exit_code == 0, (arguments, result.output)


def test_each_public_name_is_in_the_reference_once():
    reference = "".join(path.read_text() for path in ROOT.glob("docs/reference/*.md"))
    names = re.findall(r"^::: diversekit\.(\w+)$", reference, re.M)
    assert sorted(names) == sorted(diversekit.__all__)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda example: example.name)
def test_example(example, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.strip()
