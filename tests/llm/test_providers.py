"""Every provider's route, over real HTTP."""

import asyncio
import time

import litellm
import pytest

from diversekit import (
    LLM,
    AuthError,
    ConfigError,
    EnumerationSampler,
    ModelNotFoundError,
    ParallelSampler,
    PromptTooLongError,
    QuotaError,
    RequestRejectedError,
    UnreachableError,
)
from diversekit.llm.litellm.endpoint import Endpoint

from ..server import ROUTES, Choice, Refusal, Server, until

every_route = pytest.mark.parametrize("route", ROUTES)


@every_route
async def test_n_samples_in_the_fewest_requests_with_true_usage(server, route):
    samples = await ParallelSampler(server.llm(route)).sample("Name a bird.", n=4)

    assert sorted(samples.texts) == [f"reply {i}" for i in (1, 2, 3, 4)]
    assert (
        samples.usage.calls
        == len(server.requests)
        == (4 if route in ("anthropic", "ollama") else 1)
    )
    assert samples.usage.input_tokens == server.input_tokens
    assert samples.usage.output_tokens == server.output_tokens
    assert (samples.usage.cost is None) == (route in ("hosted_vllm", "ollama"))
    assert samples.usage.cost != 0


@every_route
async def test_streamed_list_with_true_usage(server, route):
    server.script("1. wren\n2. kite\n3. rook")
    async with EnumerationSampler(server.llm(route)).stream("Name a bird.", n=3) as stream:
        assert [candidate.text async for candidate in stream] == ["wren", "kite", "rook"]

    samples = stream.samples
    assert server.requests[0].stream
    assert samples.usage.input_tokens == server.input_tokens
    assert samples.usage.output_tokens == server.output_tokens
    assert (samples.usage.cost is None) == (route in ("hosted_vllm", "ollama"))


@every_route
async def test_cut_off_last_item_is_asked_for_again(server, route):
    server.script(Choice("1. wren\n2. ki", "length"), "1. rook")
    samples = await EnumerationSampler(server.llm(route)).sample("Name a bird.", n=2)
    assert samples.texts == ["wren", "rook"]


@every_route
async def test_broken_stream_keeps_its_finished_items(server, route):
    server.script("1. wren\n2. kite\n3. " + "long " * 30, "1. rook")
    server.faults("stall_stream")
    async with EnumerationSampler(server.llm(route)).stream("Name a bird.", n=3) as stream:
        async for candidate in stream:
            if candidate.text == "kite":
                server.drop_connections()
    samples = stream.samples
    assert samples.texts == ["wren", "kite", "rook"]
    assert samples.usage.unmetered_calls == 1


@every_route
@pytest.mark.parametrize("fault", [Refusal(429), Refusal(500), Refusal(503), "reset", "garbage"])
async def test_transient_faults_are_retried_and_counted(server, route, fault):
    server.faults(fault)
    llm = server.llm(route)
    assert (await llm.complete("Hi")).text == "reply 1"
    assert (llm.usage.calls, llm.usage.unmetered_calls) == (len(server.requests), 1) == (2, 1)


@every_route
async def test_retry_after_is_honoured(server, route):
    arrivals = []
    faults = iter([Refusal(429, headers={"Retry-After": "0.3"}), None])
    server.fault = lambda received: arrivals.append(time.monotonic()) or next(faults)
    await server.llm(route).complete("Hi")
    assert arrivals[1] - arrivals[0] >= 0.3


@every_route
@pytest.mark.parametrize(
    ("refusal", "error"),
    [
        (Refusal(401, "Incorrect API key: sk-test-key"), AuthError),
        (Refusal(404, "The model does not exist"), ModelNotFoundError),
        (Refusal(429, "insufficient_quota"), QuotaError),
        (Refusal(400, "This model's maximum context length is 8 tokens"), PromptTooLongError),
    ],
)
async def test_hopeless_errors_fail_at_once_without_the_key(server, route, refusal, error):
    server.fault = lambda received: refusal
    with pytest.raises(error) as caught:
        await EnumerationSampler(server.llm(route)).sample("Hi", n=3)
    assert len(server.requests) == 1
    assert "sk-test-key" not in str(caught.value)
    assert caught.value.__cause__ is None


@every_route
async def test_dead_server(route):
    with Server() as server:
        llm = server.llm(route)
    with pytest.raises(UnreachableError, match="that the server is running"):
        await ParallelSampler(llm).sample("Hi", n=1)
    assert llm.usage.calls == 3


@every_route
async def test_key_from_the_environment_stays_away_from_other_servers(server, route, monkeypatch):
    for name in ("OPENAI", "ANTHROPIC", "GEMINI", "HOSTED_VLLM", "OLLAMA"):
        monkeypatch.setenv(f"{name}_API_KEY", "sk-from-the-environment")
    await server.llm(route, api_key=None).complete("Hi")
    assert "sk-from-the-environment" not in str(server.requests[0])


async def test_key_from_the_environment_goes_to_the_server_paired_with_it(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-from-the-environment")
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/v1")
    await LLM("openai/gpt-4o-mini").complete("Hi")
    await server.llm("openai", api_key=None).complete("Hi")
    assert {r.headers["Authorization"] for r in server.requests} == {
        "Bearer sk-from-the-environment"
    }


@pytest.mark.parametrize("route", ["openai", "hosted_vllm"])
async def test_only_what_the_user_set_is_sent(server, route):
    await ParallelSampler(server.llm(route)).sample("Hi", n=1)
    await ParallelSampler(server.llm(route, top_k=20)).sample(
        "Hi", n=2, params={"temperature": 0.5}
    )
    plain, tuned = (request.body for request in server.requests)
    assert plain.keys() == {"model", "messages"}
    assert (tuned["n"], tuned["top_k"], tuned["temperature"]) == (2, 20, 0.5)


@pytest.mark.parametrize(
    ("route", "name"),
    [("anthropic", "seed"), ("anthropic", "presence_penalty"), ("gemini", "repetition_penalty")],
)
async def test_a_rejected_parameter_is_named_before_any_call(server, route, name):
    llm = server.llm(route, **{name: 1})
    with pytest.raises(ConfigError, match=name):
        await ParallelSampler(llm).sample("Hi")
    assert llm.usage.calls == len(server.requests) == 0


@every_route
async def test_litellms_own_parameters_are_not_refused(server, route):
    llm = server.llm(route, metadata={"job": "a"}, extra_headers={"X-Job": "a"})
    assert (await llm.complete("Hi")).complete


async def test_the_hosts_litellm_settings_change_nothing(server, monkeypatch):
    monkeypatch.setattr(litellm, "drop_params", True)
    monkeypatch.setattr(litellm, "num_retries", 3)
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    llm = server.llm("openai", temperature=0.7)
    first = await llm.complete("Hi")
    await asyncio.sleep(0.05)  # LiteLLM writes its cache in the background.
    assert (await llm.complete("Hi")).text != first.text
    server.faults(Refusal(400))
    with pytest.raises(RequestRejectedError):
        await llm.complete("Hi")
    assert [request.body["temperature"] for request in server.requests] == [0.7] * 3
    with pytest.raises(ConfigError, match="temperature"):
        await LLM("openai/o3", api_base=f"{server.url}/v1", temperature=0.7).complete("Hi")


@pytest.mark.parametrize("provider", ["hosted_vllm", "openai"])
@pytest.mark.parametrize("path", ["", "/v1"])
async def test_an_address_without_v1_is_pointed_out(server, provider, path):
    server.fault = lambda received: Refusal(404, "Not Found")
    with pytest.raises(ModelNotFoundError) as caught:
        await LLM(f"{provider}/small", api_base=server.url + path).complete("Hi")
    assert ("usually ends in /v1" in str(caught.value)) == (not path)


async def test_a_name_without_a_provider_says_what_to_write():
    with pytest.raises(ModelNotFoundError, match="hosted_vllm/"):
        await LLM("Qwen/Qwen3-4B").complete("Hi")


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "choice",
    [
        Choice("Wren", message={"reasoning_content": "hmm"}),
        Choice("Wren", message={"reasoning": "hmm"}),
        Choice("Wren", message={"reasoning": "hmm", "reasoning_content": None}),
        Choice("<think>hmm</think>Wren"),
        Choice("<thinking>hmm</thinking>\nWren"),
        Choice("\n<think>\nhmm\n</think>\n\nWren"),
        Choice("hmm\n</think>\n\nWren"),
    ],
)
async def test_thinking_is_split_from_the_answer(server, choice, streamed):
    server.script(choice)
    reply = await server.llm().complete("Hi", watch=(lambda piece: False) if streamed else None)
    assert (reply.reasoning, reply.text) == ("hmm", "Wren")


@pytest.mark.parametrize(
    "bad",
    [
        Choice(None),
        Choice("<think>and on"),
        Choice("half", "abort"),
        Choice("x", "error"),
    ],
)
async def test_null_and_broken_off_replies_are_replaced(server, bad):
    server.script(bad, "Wren")
    assert (await ParallelSampler(server.llm()).sample("Hi", n=1)).texts == ["Wren"]


@pytest.mark.parametrize("streamed", [False, True])
async def test_missing_usage_is_counted_apart_and_never_invented(server, streamed):
    server.faults("no_usage")
    llm = server.llm()
    await llm.complete("Hi", watch=(lambda piece: False) if streamed else None)
    assert (llm.usage.calls, llm.usage.unmetered_calls, llm.usage.total_tokens) == (1, 1, 0)


@pytest.mark.parametrize("route", ["openai", "hosted_vllm"])
async def test_tool_calls_and_logprobs_come_through(server, route):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    server.script(Choice(None, "tool_calls", {"tool_calls": [call]}, logprobs=[-0.5, -1.0]))
    [candidate] = await ParallelSampler(server.llm(route, logprobs=True)).sample("Hi", n=1)
    assert candidate.message == {"role": "assistant", "content": None, "tool_calls": [call]}
    assert candidate.logprobs == [-0.5, -1.0]


@pytest.mark.parametrize("route", ["openai", "hosted_vllm"])
async def test_replicas_share_the_work_and_a_dying_one_loses_no_sample(route):
    with Server() as first, Server() as second:
        first.max_n = second.max_n = 1
        bases = [f"{first.url}/v1", f"{second.url}/v1"]
        async with LLM(ROUTES[route][0], api_base=bases, max_concurrency=8) as llm:
            sampler = ParallelSampler(llm)
            assert len(await sampler.sample("Hi", n=30)) == 30
            assert first.requests and second.requests  # noqa: PT018

            second.fault = lambda received: "hang"
            sampling = asyncio.create_task(sampler.sample("Hi", n=60, top_up=False))
            await until(lambda: second.in_flight)
            await asyncio.to_thread(second.__exit__)
            assert len(await sampling) == 60


@pytest.mark.parametrize(
    "name", ["ANTHROPIC_AUTH_TOKEN", "AZURE_CLIENT_SECRET", "AWS_BEARER_TOKEN_BEDROCK"]
)
def test_any_credential_from_the_environment_is_kept_out_of_errors(monkeypatch, name):
    monkeypatch.setenv(name, "made-up-credential")
    assert Endpoint("some/model").redact("Bad: made-up-credential.") == "Bad: ***."
