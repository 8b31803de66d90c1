"""What `LLM` does with `n`, seeds, deadlines, cancellation and event loops."""

import asyncio
import gc
import subprocess
import sys

import pytest
from blockbuster import blockbuster_ctx

from diversekit import (
    LLM,
    AuthError,
    ConfigError,
    EnumerationSampler,
    ParallelSampler,
    PromptTooLongError,
    QuotaError,
    RequestRejectedError,
    TransientError,
    track_usage,
)
from diversekit.llm import choices
from diversekit.llm.litellm.endpoint import Endpoint
from diversekit.testing import ScriptedLLM

from ..server import Refusal, until

TIMEOUT = 12345


@pytest.fixture
def expire(monkeypatch):
    """A function that makes the latest deadline of `TIMEOUT` seconds pass now."""
    deadlines, timeout = {}, asyncio.timeout

    def noted(seconds):
        deadlines[seconds] = timeout(seconds)
        return deadlines[seconds]

    monkeypatch.setattr(asyncio, "timeout", noted)
    return lambda: deadlines[TIMEOUT].reschedule(0)


async def test_a_server_that_ignores_n_is_fanned_out_and_remembered(server):
    server.max_n = 1
    sampler = ParallelSampler(server.llm())
    assert len(set((await sampler.sample("Hi", n=4)).texts)) == 4
    await sampler.sample("Hi", n=2)
    assert [request.n for request in server.requests] == [4, 3, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("message", "cap", "sizes"),
    [
        ("'n' must be at most 8", 8, [24, 8, 16, 8, 8]),
        ("n > 1 is not supported", 1, [24, 1, 23] + [1] * 23),
    ],
)
async def test_a_stated_cap_on_n_is_adopted(server, message, cap, sizes):
    server.fault = lambda received: Refusal(400, message) if received.n > cap else None
    sampler = ParallelSampler(server.llm())
    assert len(await sampler.sample("Hi", n=24)) == len(await sampler.sample("Hi", n=24)) == 24
    assert [request.n for request in server.requests] == sizes + [cap] * (24 // cap)


async def sizes_for(server, llm, n):
    """The `n` of each request that one whole set takes."""
    server.requests.clear()
    assert [reply.complete async for _, reply in llm.generate("Hi", n)] == [True] * n
    return [request.n for request in server.requests]


@pytest.mark.parametrize("route", ["openai", "hosted_vllm", "gemini"])
@pytest.mark.parametrize("fault", ["one_choice", "no_choices", Refusal(400, 'Unknown word "n"')])
async def test_one_mishap_does_not_cap_n(server, route, fault):
    llm = server.llm(route)
    for _ in range(3):
        server.faults(fault)
        assert await sizes_for(server, llm, 6) == ([6, 5] if fault == "one_choice" else [6, 1, 5])
    assert await sizes_for(server, llm, 6) == [6]


@pytest.mark.parametrize("route", ["openai", "hosted_vllm"])
async def test_a_server_that_answers_n_with_no_choice_is_asked_for_one(server, route):
    server.fault = lambda received: "no_choices" if received.n > 1 else None
    assert await sizes_for(server, server.llm(route), 4) == [4, 1, 3, 1, 1, 1]


async def test_a_rejected_prompt_that_quotes_n_caps_nothing(server):
    llm = server.llm()
    server.fault = lambda received: Refusal(400, "Flagged: solve for n")
    for _ in range(3):
        assert [type(error) async for _, error in llm.generate("Hi", 4)] == [
            RequestRejectedError
        ] * 4
    assert [request.n for request in server.requests] == [4, 1] * 3
    server.faults()
    assert await sizes_for(server, llm, 4) == [4]


async def test_a_cap_is_lifted_once_the_provider_gives_more(server, monkeypatch):
    monkeypatch.setattr(choices, "RETEST_EVERY", 3)
    llm, server.max_n = server.llm(), 1
    assert await sizes_for(server, llm, 3) == [3, 2, 1]
    server.max_n = None
    assert [await sizes_for(server, llm, 2) for _ in range(4)] == [[1, 1], [1, 1], [2], [2]]


@pytest.mark.parametrize("error", [AuthError, PromptTooLongError, QuotaError])
async def test_a_hopeless_error_ends_unsent_requests_and_keeps_those_in_flight(error):
    failed = asyncio.Event()

    async def script(call):
        if len(llm.calls) > 1:
            return error("no")
        await failed.wait()
        return "paid for"

    llm, outcomes = ScriptedLLM(script, max_n=1, max_concurrency=2), {}
    async for slot, outcome in llm.generate("Hi", 9):
        outcomes[slot] = outcome
        failed.set()
    assert outcomes.pop(0).text == "paid for"
    assert [type(outcome) for outcome in outcomes.values()] == [error] * 8
    assert llm.usage.calls == len(llm.calls) == 2


@pytest.mark.parametrize("error", [ZeroDivisionError, asyncio.CancelledError])
async def test_a_transports_own_exception_reaches_the_caller(error):
    def script(call):
        raise error

    with pytest.raises(error):
        await anext(ScriptedLLM(script, max_n=1).generate("Hi", 3))


@pytest.mark.parametrize("max_n", [1, 3])
async def test_a_cancel_delivers_and_caches_the_replies_that_had_arrived(tmp_path, max_n):
    answered, got = [], []

    async def script(call):
        if len(answered) == 3:
            await asyncio.Event().wait()
        answered.append(call)
        if len(answered) == 3:
            task.cancel()
        return "paid for"

    async def collect():
        async for _, reply in ScriptedLLM(script, max_n=max_n, cache=path).generate("Hi", 6):
            got.append(reply.text)

    path = tmp_path / "cache.db"
    task = asyncio.create_task(collect())
    with pytest.raises(asyncio.CancelledError):
        await task
    assert got == [r.text async for _, r in ScriptedLLM([], cache=path).generate("Hi", 3)]
    assert got == ["paid for"] * 3


async def test_an_unexplained_rejection_of_n_is_found_out(server):
    server.fault = lambda received: Refusal(400, "Bad request") if received.n > 1 else None
    sampler = ParallelSampler(server.llm())
    assert len(await sampler.sample("Hi", n=6)) == 6
    server.requests.clear()
    await sampler.sample("Hi", n=3)
    assert [request.n for request in server.requests] == [1, 1, 1]


async def test_a_bad_request_is_not_retried_or_fanned_out(server):
    server.fault = lambda received: Refusal(400, "unknown field tempreature")
    with pytest.raises(RequestRejectedError, match="tempreature"):
        await ParallelSampler(server.llm()).sample("Hi", n=50)
    assert len(server.requests) == 2


async def test_every_paid_sample_survives_429_503_and_a_failure_for_good(server):
    server.faults(None, Refusal(429), Refusal(503), Refusal(400), "no_choices")
    samples = await ParallelSampler(server.llm("anthropic")).sample("Hi", n=5)
    assert sorted(samples.texts) == [f"reply {i}" for i in range(1, 6)]
    assert samples.failures == []
    assert samples.usage.calls == len(server.requests) == 9
    assert samples.usage.total_tokens == server.input_tokens + server.output_tokens


async def test_what_stays_missing_is_in_failures(server):
    server.max_n = 1
    server.fault = lambda received: Refusal(503) if len(server.requests) > 2 else None
    samples = await ParallelSampler(server.llm(retries=1, max_concurrency=1)).sample("Hi", n=5)
    assert len(samples) == 2
    assert [failure.cause for failure in samples.failures] == ["TransientError"] * 3


async def test_a_retry_after_of_an_hour_is_not_waited_for(server):
    server.faults(Refusal(429, headers={"Retry-After": "3600"}))
    with pytest.raises(TransientError):
        await server.llm().complete("Hi")
    assert len(server.requests) == 1


async def test_timeout_closes_the_request_and_retries(server, expire):
    server.faults("hang")
    reply = asyncio.create_task(server.llm(timeout=TIMEOUT).complete("Hi"))
    await until(lambda: server.in_flight)
    expire()
    assert (await reply).text == "reply 1"
    await until(lambda: server.disconnects == 1)


async def test_timeout_also_ends_a_stream_and_keeps_its_text(server, expire):
    server.script("word " * 9)
    server.faults("stall_stream")
    seen = []
    task = asyncio.create_task(server.llm(timeout=TIMEOUT).complete("Hi", watch=seen.append))
    await until(lambda: seen)
    expire()
    reply = await task
    assert reply.text.startswith("word")
    assert not reply.complete


async def test_cancelling_closes_the_requests_and_counts_them(server):
    server.fault = lambda received: "hang"
    llm = server.llm("anthropic")
    task = asyncio.create_task(ParallelSampler(llm).sample("Hi", n=3))
    await until(lambda: server.in_flight == 3)
    task.cancel()
    await until(lambda: server.disconnects == 3)
    assert (llm.usage.calls, llm.usage.unmetered_calls) == (3, 3)


async def test_leaving_a_stream_closes_the_request(server):
    server.script("".join(f"{i}. bird {i}\n" for i in range(1, 200)))
    server.faults("stall_stream")
    async with EnumerationSampler(server.llm()).stream("Hi", n=40) as stream:
        assert (await anext(stream)).text == "bird 1"
    await until(lambda: server.disconnects == 1)
    assert stream.samples.usage.calls == 1


async def test_seeds_never_overlap_when_choice_i_takes_seed_plus_i():
    async def seeds(llm, **options):
        first = await ParallelSampler(llm).sample("Hi", n=4, **options)
        await ParallelSampler(llm).sample("Hi", n=4, seen=first, **options)
        return [call.params["seed"] + i for call in llm.calls for i in range(call.n)]

    together = await seeds(ScriptedLLM("x"), seed=0)
    assert len(set(together)) == 8
    assert await seeds(ScriptedLLM("x", max_n=1), seed=0) == together
    assert await seeds(ScriptedLLM("x", seed=0)) == together
    assert not set(await seeds(ScriptedLLM("x"), seed=1)) & set(together)


async def test_meters_nest_and_do_not_see_other_tasks():
    sampler = ParallelSampler(ScriptedLLM("two words"))
    with track_usage() as meter:
        one, three = await asyncio.gather(sampler.sample("Hi", n=1), sampler.sample("Hi", n=3))
    assert (one.usage.output_tokens, three.usage.output_tokens) == (2, 6)
    assert meter.usage == one.usage + three.usage == sampler.llm.usage


@pytest.mark.parametrize("route", ["openai", "hosted_vllm"])
def test_one_llm_serves_many_loops_and_leaks_no_socket(server, route):
    sampler = ParallelSampler(server.llm(route, max_concurrency=1))

    async def contend():
        return await asyncio.gather(*(sampler.sample("Hi", n=2) for _ in range(3)))

    for _ in range(3):
        assert [len(samples) for samples in asyncio.run(contend())] == [2, 2, 2]
    gc.collect()
    asyncio.run(until(lambda: server.connections() == 0))


async def test_closing_one_llm_leaves_another_alone(server):
    server.latency = lambda received: received.prompt == "slow" and until(lambda: closed)
    closed = False
    slow = asyncio.create_task(server.llm("openai").complete("slow"))
    await until(lambda: server.in_flight)
    async with server.llm("openai") as llm:
        await llm.complete("Hi")
    closed = True
    assert (await slow).complete
    assert len(server.requests) == 2
    assert (await llm.complete("Hi")).complete


async def test_sync_entry_works_inside_a_running_loop():
    assert ParallelSampler(ScriptedLLM("x")).sample_sync("Hi", n=2).texts == ["x", "x"]


async def test_nothing_blocks_the_loop_or_prints(server, tmp_path, capfd):
    await server.llm().complete("Hi", watch=lambda piece: False)  # LiteLLM's lazy imports.
    capfd.readouterr()
    server.faults(Refusal(503))
    with blockbuster_ctx("diversekit"):
        async with server.llm(cache=tmp_path / "cache.db", rpm=100) as llm:
            assert len(await ParallelSampler(llm).sample("Hi")) == 5
    assert capfd.readouterr().out == ""


async def test_a_key_in_a_header_stays_out_of_errors(server):
    server.faults(Refusal(401, "Unknown key gateway-secret"))
    llm = server.llm(extra_headers={"X-Api-Key": "gateway-secret"}, extra_body={"apiKey": "secret"})
    with pytest.raises(AuthError) as caught:
        await llm.complete("Hi")
    assert "secret" not in f"{caught.value} {llm!r}"


def test_a_forked_child_can_make_calls(server):
    program = f"""
import os, diversekit
def ask():
    llm = diversekit.LLM("hosted_vllm/x", api_base="{server.url}/v1")
    print(diversekit.ParallelSampler(llm).sample_sync("Hi", n=1).texts[0], flush=True)
ask()
if os.fork():
    os.wait()
else:
    ask()
    os._exit(0)"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=200)
    assert done.stdout == b"reply 1\nreply 2\n"


def test_no_key_in_a_repr_or_description():
    llm = LLM("openai/x", api_base="http://me:hunter2@localhost/v1", api_key="sk-secret", top_k=3,
              extra_headers={"Authorization": "sk-other"})  # fmt: skip
    shown = f"{llm!r} {llm.cache_identity} {ParallelSampler(llm).describe()}"
    assert "top_k" in shown
    assert not any(secret in shown for secret in ("sk-secret", "sk-other", "hunter2"))


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"rpm": 0}, "rpm"),
        ({"max_concurrency": 1.5}, "max_concurrency"),
        ({"timeout": 0}, "timeout"),
        ({"api_base": "localhost:8000"}, "api_base"),
        ({"api_base": []}, "api_base"),
        ({"budget": 5}, "Budget"),
        ({"cache": True}, "name a file"),
        ({"n": 3}, "pass n to sample"),
        ({"stop": {"a"}}, "JSON"),
    ],
)
def test_bad_settings_are_named(options, named):
    with pytest.raises(ConfigError, match=named):
        LLM("openai/x", **options)


def test_a_key_in_a_query_is_hidden_whatever_its_name():
    endpoint = Endpoint(
        "azure/x", ("https://host/v1?api-version=2026&sig=hunter2&api-key=hunter3",)
    )
    assert repr(endpoint) == "azure/x at https://host/v1?api-version=2026&sig=***&api-key=***"
    assert endpoint.redact("No route to /v1/chat?token=hunter4") == "No route to /v1/chat?token=***"
