"""What each hosted provider does in its own way."""

import asyncio
import json

import pytest
from pydantic import BaseModel

from diversekit import (
    LLM,
    AuthError,
    EnumerationSampler,
    NoCandidatesError,
    ParallelSampler,
    TransientError,
)
from diversekit.llm.litellm.endpoint import Endpoint
from diversekit.llm.transport import schema_format

from ..server import Choice, Refusal, Server

LUNA, HAIKU, FLASH = "openai/gpt-6-luna", "anthropic/claude-haiku-5-5", "gemini/gemini-3.8-flash"
ROUTER, DEEPSEEK = "openrouter/some/model", "deepseek/deepseek-flash"
both_ways = pytest.mark.parametrize("watch", [None, lambda piece: False], ids=["whole", "streamed"])


@both_ways
@pytest.mark.parametrize(
    ("model", "finish", "reported"),
    [
        ("hosted_vllm", "repetition", "repetition"),
        ("hosted_vllm", "error", "error"),
        ("hosted_vllm", "abort", "abort"),
        ("hosted_vllm", "eos_token", "stop"),
        (DEEPSEEK, "insufficient_system_resource", "error"),
        (HAIKU, "model_context_window_exceeded", "length"),
        (HAIKU, "refusal", "refusal"),
        (FLASH, "malformed_function_call", "error"),
        (FLASH, "recitation", "content_filter"),
        ("ollama/any-model", "length", "length"),
    ],
)
async def test_every_ending_is_told(server, model, finish, reported, watch):
    server.script(Choice("Half of", finish))
    reply = await server.llm(model).complete("Hi", watch=watch)
    assert reply.finish_reason == reported
    assert reply.text == "Half of" or reported == "content_filter"


@both_ways
@pytest.mark.parametrize(
    ("model", "answer", "text"),
    [
        (LUNA, Choice(None, message={"refusal": "Not that."}), "Not that."),
        (FLASH, Choice("", "blocked"), ""),
        (
            ROUTER,
            Refusal(403, "Your input was flagged", fields={"metadata": {}}),
            "Your input was flagged",
        ),
        (
            "azure/gpt-6-luna",
            Refusal(400, "Filtered.", fields={"code": "content_filter"}),
            "Filtered.",
        ),
    ],
)
async def test_a_refusal_has_its_text_and_is_not_bought_again(
    server, tmp_path, model, answer, text, watch
):
    server.faults(answer) if isinstance(answer, Refusal) else server.script(answer)
    async with server.llm(model, cache=tmp_path / "replies.db") as llm:
        for _ in range(2):
            reply = await llm.complete("Hi", watch=watch)
            assert reply.finish_reason == "refusal"
            assert text in reply.text
    assert len(server.requests) == 1


async def test_moderation_ends_a_set_at_once_but_another_403_is_about_the_key(server):
    server.faults(Refusal(403, "This model requires moderation."), Refusal(403, "Forbidden"))
    sampler = ParallelSampler(server.llm(ROUTER))
    with pytest.raises(NoCandidatesError, match="requires moderation"):
        await sampler.sample("Hi", n=5)
    with pytest.raises(AuthError):
        await sampler.sample("Hi", n=1)


@both_ways
async def test_geminis_wait_is_read_from_the_body(server, watch):
    details = [{"quota": "x" * 3000}, {"@type": "google.rpc.RetryInfo", "retryDelay": "37s"}]
    server.faults(Refusal(429, "Quota exceeded.", fields={"details": details}))
    with pytest.raises(TransientError) as caught:
        await server.llm(FLASH, retries=0).complete("Hi", watch=watch)
    assert caught.value.retry_after == 37


async def test_a_request_too_large_for_the_rate_limit_is_split(server):
    def fault(received):
        message = f"Request too large on tokens per min: Limit 3000, Requested {received.n}000."
        return Refusal(429, message) if received.n > 3 else None

    server.fault = fault
    assert len(await ParallelSampler(server.llm(LUNA)).sample("Hi", n=6)) == 6
    assert [request.n for request in server.requests] == [6, 3, 3]


class Leg(BaseModel):
    default: int = 1


class Trip(BaseModel):
    legs: list[Leg]
    note: str | None = None


class Prices(BaseModel):
    by_name: dict[str, int]


@pytest.mark.parametrize(
    ("model", "shape", "strict"),
    [(LUNA, Trip, True), (LUNA, Prices, None), ("hosted_vllm", Trip, None)],
)
async def test_a_schema_is_strict_where_that_is_needed_and_possible(server, model, shape, strict):
    await server.llm(model).complete("Hi", response_format=shape)
    [request] = server.requests
    spec = request.body["response_format"]["json_schema"]
    assert spec.get("strict") == strict
    assert not strict or spec["schema"]["$defs"]["Leg"]["required"] == ["default"]


async def test_openai_is_asked_in_words_for_a_root_that_is_no_object(server):
    await server.llm(LUNA).complete("Hi", response_format=schema_format({"type": "array"}))
    [request] = server.requests
    assert "response_format" not in request.body
    assert '{"type": "array"}' in request.prompt


@pytest.mark.parametrize(
    ("model", "fields"),
    [
        (DEEPSEEK, {"reasoning_content": "Hm."}),
        (ROUTER, {"reasoning_details": [{"type": "reasoning.encrypted", "data": "abc"}]}),
        (LUNA, {"reasoning_items": [{"type": "reasoning", "id": "r", "encrypted_content": "abc"}]}),
    ],
)
async def test_a_tool_call_keeps_the_reasoning_that_the_next_request_needs(server, model, fields):
    call = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    server.script(Choice(None, "tool_calls", {"tool_calls": [call], **fields}))
    [candidate] = await ParallelSampler(server.llm(model)).sample("Hi", n=1)
    assert json.loads(json.dumps(candidate.message)).items() >= fields.items()


@pytest.mark.parametrize(
    "given", [{"azure_ad_token": "entra-token"}, {"azure_ad_token_provider": lambda: "entra-token"}]
)
async def test_azure_takes_a_token_in_place_of_a_key(server, monkeypatch, given):
    for name in "AZURE_API_KEY", "AZURE_OPENAI_API_KEY":
        monkeypatch.setenv(name, "sk-from-the-environment")
    server.faults(None, Refusal(401, "Bad entra-token"))
    llm = server.llm("azure/gpt-6-luna", api_key=None, **given)
    await llm.complete("Hi")
    assert server.requests[0].headers["Authorization"] == "Bearer entra-token"
    assert "sk-from-the-environment" not in str(server.requests)
    with pytest.raises(AuthError) as caught:
        await llm.complete("Hi")
    assert "entra-token" not in f"{caught.value} {llm!r}"


def test_no_placeholder_displaces_bedrocks_signing(monkeypatch):
    from litellm.llms.bedrock.base_aws_llm import bedrock_bearer_token

    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "from-the-environment")
    endpoint = Endpoint.checked("bedrock/a", "http://127.0.0.1:1", None)
    assert bedrock_bearer_token(endpoint.key_for("bedrock")) is None


async def test_ollama_is_asked_nothing_else_and_gets_room_for_a_long_prompt(server):
    llm = server.llm("ollama/unlisted:4b")
    await llm.complete("Hi")
    await llm.complete("word " * 5000, watch=lambda piece: False)
    await asyncio.sleep(0.05)  # LiteLLM prices a call in the background too.
    assert server.other_paths == []
    assert [request.body["options"].get("num_ctx") for request in server.requests] == [None, 16384]


async def test_replicas_get_different_seeds_and_stream_like_one_server():
    with Server() as first, Server() as second:
        first.reply = second.reply = lambda received: Choice("1. wren\n2. ki", "repetition")
        async with LLM("hosted_vllm/a", api_base=[f"{s.url}/v1" for s in (first, second)]) as llm:
            for _ in range(4):
                samples = await EnumerationSampler(llm).sample("Hi", n=2, top_up=False)
                assert samples.texts == ["wren"]
    assert len({request.body["seed"] for request in first.requests + second.requests}) == 4


@pytest.mark.parametrize("model", [LUNA, HAIKU])
async def test_a_connection_that_drops_while_we_wait_for_usage_loses_no_text(server, model):
    server.script("word " * 20)
    server.faults("stall_stream")
    llm = server.llm(model)
    reply = await llm.complete("Hi", watch=lambda piece: bool(server.drop_connections()))
    assert (reply.text[:4], reply.finish_reason, llm.usage.unmetered_calls) == (
        "word",
        "stopped",
        1,
    )
