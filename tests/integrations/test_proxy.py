"""Runs the proxy example. `litellm[proxy]` pins an older LiteLLM: install it on its own."""

import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import openai
import pytest

from tests.server import Refusal, Server

from .scenario import QUESTION, assert_cancelling_closes_the_requests, calling, votes

pytest.importorskip("litellm_proxy_extras", reason="needs litellm[proxy]")

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "litellm_proxy"
KEY = "sk-a-key-for-this-test-alone"
MESSAGES = [{"role": "user", "content": QUESTION}]


def start_proxy(port, **variables):
    command = [Path(sys.executable).with_name("litellm"), "--config", EXAMPLE / "config.yaml"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_OFFLINE_MODE": "true"}
    return subprocess.Popen(command, env=os.environ | offline | variables | {"PYTHONPATH": ROOT})


@pytest.fixture(scope="module")
def port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def upstream():
    with Server() as running:
        yield running


@pytest.fixture(scope="module")
def url(upstream, port):
    model = {"DIVERSEKIT_MODEL": "hosted_vllm/m", "DIVERSEKIT_API_BASE": f"{upstream.url}/v1"}
    with start_proxy(port, LITELLM_MASTER_KEY=KEY, **model) as proxy:
        try:
            while not listening(port):
                assert proxy.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            proxy.terminate()


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def server(upstream):
    upstream.requests.clear()
    upstream.faults()
    upstream.input_tokens = upstream.output_tokens = upstream.disconnects = 0
    return upstream


@pytest.fixture
async def create(url):
    async with openai.AsyncOpenAI(base_url=url, api_key=KEY, max_retries=0) as client:
        yield client.chat.completions.create


def test_it_does_not_start_without_a_key(port):
    with start_proxy(port, LITELLM_MASTER_KEY="") as proxy:
        try:
            assert proxy.wait(timeout=120) != 0
        finally:
            proxy.terminate()


def test_the_client_example(server, url):
    server.script("9.11", "9.9", "9.9", "9.9", "1. Ash\n2. Birch\n3. Cedar")
    output = subprocess.check_output(
        [sys.executable, EXAMPLE / "client.py", url],
        env=os.environ | {"LITELLM_MASTER_KEY": KEY},
        text=True,
    )
    assert output.splitlines() == [
        "9.9 [{'answer': '9.9', 'votes': 3}, {'answer': '9.11', 'votes': 1}]",
        "['Ash', 'Birch', 'Cedar']",
    ]
    assert KEY not in str(server.requests)


@pytest.mark.parametrize("streamed", [False, True])
async def test_the_vote_corrects_a_tool_call(server, create, streamed):
    server.script(calling(("cancel", {})), *[calling(("find", {"order": 7}))] * 3)
    tools = [{"type": "function", "function": {"name": name}} for name in ("find", "cancel")]
    request = {"model": "vote", "messages": MESSAGES, "tools": tools, "reasoning_effort": "low"}
    if streamed:
        stream = await create(**request, stream=True, stream_options={"include_usage": True})
        parts = [chunk async for chunk in stream]
        calls = [call for p in parts for c in p.choices for call in c.delta.tool_calls or ()]
    else:
        parts = [await create(**request)]
        calls = parts[0].choices[0].message.tool_calls
    assert [call.function.name for call in calls] == ["find"]
    assert votes(parts[0].diversekit) == [3, 1]
    assert parts[-1].usage.total_tokens == server.input_tokens + server.output_tokens
    assert server.requests[0].body["reasoning_effort"] == "low"


async def test_a_wrong_key_reaches_no_model(server, url):
    async with openai.AsyncOpenAI(base_url=url, api_key="sk-wrong", max_retries=0) as client:
        with pytest.raises(openai.APIStatusError):
            await client.chat.completions.create(model="vote", messages=MESSAGES)
    assert not server.requests


async def test_errors_keep_their_status(server, create):
    server.fault = lambda received: Refusal(400, "maximum context length is 8")
    with pytest.raises(openai.BadRequestError, match="does not fit"):
        await create(model="vote", messages=MESSAGES)
    assert len(server.requests) == 1


@pytest.mark.parametrize("streamed", [False, True])
async def test_a_client_that_leaves_cancels_the_vote(server, create, streamed):
    async def call():
        response = await create(model="vote", messages=MESSAGES, stream=streamed)
        async with response:
            return [chunk async for chunk in response]

    await assert_cancelling_closes_the_requests(server, call(), requests=1)
