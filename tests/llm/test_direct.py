"""Plain requests to a server of one's own skip LiteLLM, and nobody can tell from the result."""

import asyncio
import gc
import json
import subprocess
import sys

import litellm
import pytest
from aiohttp import web
from litellm.integrations.custom_logger import CustomLogger

from diversekit import DiversekitError, EnumerationSampler, ParallelSampler, track_usage
from diversekit.llm.litellm import direct
from diversekit.llm.transport import schema_format

from ..server import Choice, Refusal, until

SERVERS = ["hosted_vllm/org/model", "openai/org/model"]
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Hi"},
    {"role": "assistant", "content": "Grüße 你好"},
    {"role": "user", "content": "Again"},
]
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]


def went_direct(received):
    return "aiohttp" in received.headers["User-Agent"]


@pytest.fixture
def both_ways(server, monkeypatch):
    """What some work gives and sends: directly, and then through LiteLLM."""

    async def run(route, work, **options):
        seen = []
        for is_direct in True, False:
            monkeypatch.setattr(direct, "_has_hooks", lambda hooked=not is_direct: hooked)
            server.requests.clear()
            async with server.llm(route, retries=0, **options) as llm:
                with track_usage() as meter:
                    try:
                        outcome = await work(llm)
                    except DiversekitError as error:
                        outcome = type(error), getattr(error, "retry_after", None)
            assert {*map(went_direct, server.requests)} == {is_direct}
            sent = [(each.body, each.headers["Authorization"]) for each in server.requests]
            seen.append((outcome, meter.usage, sent))
        return seen

    return run


@pytest.mark.parametrize("route", SERVERS)
@pytest.mark.parametrize(
    "params",
    [
        {"temperature": 0.6, "top_p": 0.9, "top_k": 20, "min_p": 0.1, "max_tokens": 9, "seed": 1},
        {"presence_penalty": 1, "frequency_penalty": 1, "repetition_penalty": 1.1, "stop": ["x"]},
        {"logprobs": True, "top_logprobs": 2, "logit_bias": {"5": -100}},
        {"thinking": False, "extra_body": {"priority": 1}, "max_completion_tokens": 9},
        {"extra_body": {"model": "other", "top_k": 1, "top_p": 0.1}, "top_k": 5, "top_p": 0.5},
        {"thinking": False, "extra_body": {"chat_template_kwargs": {"style": "terse"}}},
        {"response_format": schema_format({"type": "object", "additionalProperties": False})},
    ],
    ids=lambda params: next(iter(params)),
)
async def test_it_sends_what_litellm_would(server, both_ways, route, params):
    server.reply = lambda received: Choice("One", logprobs=[-0.5])
    ours, theirs = await both_ways(
        route, lambda llm: ParallelSampler(llm).sample(CHAT, 2), **params
    )
    assert ours == theirs
    assert ours[0].texts == ["One", "One"]


@pytest.mark.parametrize("route", SERVERS)
async def test_a_list_streams_as_through_litellm(server, both_ways, route):
    server.reply = lambda received: '{"responses": ["Owl", "Wren", "Emu"]}'
    ours, theirs = await both_ways(route, lambda llm: EnumerationSampler(llm).sample("A bird?", 3))
    assert ours == theirs
    assert ours[0].texts == ["Owl", "Wren", "Emu"]
    assert server.requests[0].stream


@pytest.mark.parametrize(
    "choice",
    [
        *(Choice("Text", end) for end in ("length", "max_tokens", "eos_token", "abort", "error")),
        *(Choice("Text", end) for end in ("repetition", "content_filter", "sensitive", None)),
        Choice("<think>Hm</think>Text"),
        Choice("Hm</think>\n\nText"),
        Choice("Text", message={"reasoning": "Hm", "reasoning_content": None}),
        Choice(None, "length", {"reasoning_content": "Hm"}),
        Choice(None, message={"refusal": "No."}),
    ],
    ids=repr,
)
async def test_it_reads_what_litellm_would(server, both_ways, choice):
    server.reply = lambda received: choice
    ours, theirs = await both_ways(SERVERS[0], lambda llm: llm.complete("Hi"))
    assert ours == theirs


@pytest.mark.parametrize(
    "fault",
    [
        *(Refusal(status) for status in (400, 401, 403, 404, 408, 413, 422, 500, 502, 503)),
        Refusal(429, headers={"Retry-After": "7"}),
        Refusal(400, "Rate limit reached."),
        Refusal(400, "This model's maximum context length is 4096 tokens."),
        Refusal(400, "the request exceeds the available context size, try increasing it"),
        Refusal(422, "`inputs` tokens + `max_new_tokens` must be <= 4096."),
        *("reset", "garbage", "no_choices"),
    ],
    ids=repr,
)
async def test_it_fails_as_litellm_would(server, both_ways, fault):
    server.fault = lambda received: fault
    ours, theirs = await both_ways(SERVERS[0], lambda llm: llm.complete("Hi"))
    assert ours == theirs
    assert issubclass(ours[0][0], DiversekitError)


def answer_with(server, make):
    async def respond(*ignored):
        return make()

    server._respond = respond


def body_with(**usage):
    choice = {"index": 0, "message": {"role": "assistant", "content": "Hi"}}
    return {"choices": [choice], "usage": {"prompt_tokens": 3, "completion_tokens": 2} | usage}


@pytest.mark.parametrize(
    ("body", "headers"),
    [
        (body_with(), {"x-litellm-response-cost": "0.25"}),
        (body_with(), {"x-litellm-response-cost": "None"}),
        (body_with(reasoning_tokens=1, cache_read_input_tokens=2), {}),
        (body_with(prompt_tokens="3", completion_tokens="2"), {}),
        (body_with() | {"error": {"message": "", "code": None}}, {}),
        ({"error": "Unexpected endpoint or method."}, {}),
    ],
)
async def test_it_bills_an_odd_response_as_litellm_would(server, both_ways, body, headers):
    answer_with(server, lambda: web.json_response(body, headers=headers))
    ours, theirs = await both_ways(SERVERS[0], lambda llm: llm.complete("Hi"))
    assert ours == theirs
    assert ours[1].output_tokens == (2 if "choices" in body else 0)


async def test_a_stream_that_calls_itself_json_is_read(server):
    def stream():
        event = {"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}]}
        response = web.json_response(text=f"data: {json.dumps(event)}\n\n")
        response.enable_chunked_encoding()
        return response

    answer_with(server, stream)
    async with server.llm(retries=0) as llm:
        assert (await llm.complete("Hi", watch=lambda piece: False)).text == "Hi"


@pytest.mark.parametrize(
    ("status", "text", "shown"),
    [
        (400, json.dumps({"error": {"message": "Clé:\nsk-test-key"}}), "request: Clé:\n***"),
        (429, json.dumps({"error": {"message": "No", "code": "insufficient_quota"}}), "credit"),
        (502, "", "HTTP 502"),
        (200, "<html>Sign in</html>", "Sign in"),
        (200, '{"detail": "No such model"}', "No such model"),
    ],
)
async def test_an_error_gives_the_servers_words_without_the_key(server, status, text, shown):
    answer_with(server, lambda: web.Response(status=status, text=text))
    async with server.llm(retries=0) as llm:
        with pytest.raises(DiversekitError) as raised:
            await llm.complete("Hi")
    assert shown in str(raised.value)


@pytest.mark.parametrize(
    ("route", "prompt", "params"),
    [
        ("openai", "Hi", {}),
        ("openai/gpt-6-in-house", "Hi", {}),
        ("hosted_vllm", "Hi", {"tools": TOOLS}),
        ("hosted_vllm", "Hi", {"extra_headers": {"X-Team": "a"}}),
        ("hosted_vllm", [{"role": "user", "content": [{"type": "text", "text": "Hi"}]}], {}),
    ],
)
async def test_what_litellm_may_change_goes_through_it(server, route, prompt, params):
    async with server.llm(route) as llm:
        await llm.complete(prompt, **params)
    assert not went_direct(server.requests[0])


async def test_the_callback_that_litellm_adds_itself_changes_nothing(server):
    litellm.Cache()  # As its Gemini route does.
    assert "cache" in litellm.success_callback
    async with server.llm(SERVERS[0]) as llm:
        await llm.complete("Hi")
    assert [*map(went_direct, server.requests)] == [True]


async def test_a_programs_callbacks_still_see_each_call(server, monkeypatch):
    calls = []

    class Watcher(CustomLogger):
        def log_pre_api_call(self, model, messages, kwargs):
            calls.append(messages)

    for name in filter(lambda name: "callback" in name, direct._HOOKS):
        monkeypatch.setattr(litellm, name, [Watcher()] if name == "callbacks" else [])
    async with server.llm() as llm:
        await llm.complete("Hi")
    assert calls == [[{"role": "user", "content": "Hi"}]]


@pytest.mark.parametrize(
    ("url", "variables", "is_plain"),
    [
        ("http://gpu:8000/v1", {}, True),
        ("https://gpu/v1", {}, False),
        ("http://me:secret@gpu/v1", {}, False),
        ("http://gpu/v1?key=secret", {}, False),
        ("http://gpu:8000/v1", {"http_proxy": "http://proxy"}, False),
        ("http://gpu:8000/v1", {"http_proxy": "http://proxy", "no_proxy": "gpu"}, True),
    ],
)
def test_certificates_proxies_and_passwords_are_left_to_litellm(
    monkeypatch, url, variables, is_plain
):
    monkeypatch.setattr("os.environ", {"no_proxy": "elsewhere"} | variables)
    assert direct._is_plain_url(url) == is_plain


@pytest.mark.parametrize("route", ["hosted_vllm", "openai"])
async def test_a_dropped_model_closes_its_connections_without_a_word(server, route, caplog):
    await server.llm(route).complete("Hi")
    await asyncio.sleep(0)

    def is_closed():
        gc.collect()
        return not server.connections()

    if route == "hosted_vllm":  # LiteLLM's records hold on to its client for a while.
        await until(is_closed)
    gc.collect()
    assert "Unclosed" not in caplog.text


@pytest.mark.parametrize(
    ("prompt", "has_api_base"),
    [([{"role": "user", "content": [{"type": "text", "text": "Hi"}]}], True), ("Hi", False)],
)
def test_a_late_import_of_litellm_is_outside_the_timeout(server, monkeypatch, prompt, has_api_base):
    monkeypatch.setenv("HOSTED_VLLM_API_BASE", url := f"{server.url}/v1")
    options = {"api_base": url, "api_key": "sk-test"} if has_api_base else {}
    program = (
        "import asyncio, sys, diversekit\n"
        "asyncio.timeout = lambda seconds: sys.exit(f\"Imported: {'litellm' in sys.modules}\")\n"
        f"asyncio.run(diversekit.LLM('hosted_vllm/x', **{options}).complete({prompt!r}))"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "Imported: True" in run.stderr


def test_a_command_for_vllm_never_imports_litellm(server):
    server.reply = lambda received: '{"responses": ["Owl", "Wren"]}'
    arguments = ["sample", "A bird?", "-n2", "-m", f"hosted_vllm/x@{server.url}/v1", "--seed=1"]
    program = (
        "import sys; from diversekit.cli import main\n"
        f"main({arguments}, standalone_mode=False); print('litellm' in sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert run.stdout.split() == ["Owl", "Wren", "False"]
