import asyncio
import itertools
import json
import logging
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import Mock

import anthropic
import openai
import pytest

from diversekit import (
    LLM,
    AuthError,
    Budget,
    Confident,
    ConfigError,
    EnumerationSampler,
    Example,
    FatalError,
    NumberAnswer,
    ParallelSampler,
    RequestRejectedError,
    Samples,
    SelfConsistency,
    compare,
    sample_to_file,
)
from diversekit.llm.batch import queue, records, services, transport, wire

from ..batch_server import INPUT_TOKENS, KEY, OUTPUT_TOKENS, ROUTES, BatchServer
from ..server import until

every_route = pytest.mark.parametrize("route", ROUTES)
both_formats = pytest.mark.parametrize("route", ["openai", "anthropic"])
TOOL = {"name": "look.up", "parameters": {"type": "object", "properties": {}}}
SCHEMA = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}


async def _when_idle(self):
    """In place of seconds of silence: until the loop and the records have nothing to do."""
    loop, idle = asyncio.get_running_loop(), 0
    while idle < 10:
        arrivals = self._arrivals
        await queue.on_records_thread(lambda: None)
        await asyncio.sleep(0.002)
        idle = idle + 1 if arrivals == self._arrivals and not loop._ready else 0


real_quiet = queue.Queue._quiet


@pytest.fixture
def service(monkeypatch, tmp_path):
    monkeypatch.setenv(records.FOLDER_VARIABLE, str(tmp_path / "batches"))
    monkeypatch.setattr(queue, "FIRST_POLL_SECONDS", 0.002)
    monkeypatch.setattr(queue.Queue, "_quiet", _when_idle)
    with BatchServer() as running:
        yield running


def billed(service):
    """Both models list $0.10 and $0.50 for a million tokens, and a batch costs half."""
    read, written = service.requests_billed * INPUT_TOKENS, service.replies_billed * OUTPUT_TOKENS
    return pytest.approx((read * 0.1 + written * 0.5) / 2e6)


@every_route
async def test_concurrent_calls_share_one_batch_at_half_the_price(service, route):
    service.reply = lambda body: json.dumps(body["messages"])
    async with service.llm(route, max_concurrency=2, rpm=1, tpm=1, timeout=0.001) as llm:
        sets = await asyncio.gather(*(ParallelSampler(llm).sample(f"<{i}>", 3) for i in range(30)))
    assert service.sizes == [90 if route == "anthropic" else 30]
    assert all(len(s) == 3 and all(f"<{i}>" in t for t in s.texts) for i, s in enumerate(sets))
    assert llm.usage.cost == billed(service)
    assert not service.plain_requests
    assert not [name for name, content in service.files.items() if b'"method"' in content]


async def test_many_prompts_share_one_batch_whatever_the_concurrency(service, tmp_path):
    service.reply = lambda body: body["messages"][0]["content"]
    prompts = [f"<{i}>" for i in range(300)]
    async with service.llm("openai") as llm:
        options = {"out": tmp_path / "sets.jsonl", "concurrency": 4}
        results = await ParallelSampler(llm).sample_many(prompts, n=1, **options)
    assert [row["text"] for row in results.rows()] == prompts
    assert len(service.sizes) <= 5  # The stand-in for silence does not see the reading thread.


async def test_a_price_of_your_own_is_halved_and_an_unknown_one_stays_unknown(service):
    for prices, cost in (((0.1, 0.5), 1e-5), (None, None)):
        async with service.llm("azure", model="azure/mine", usd_per_million=prices) as llm:
            await llm.complete("Hi")
        assert llm.usage.cost == pytest.approx(cost)


@every_route
@pytest.mark.parametrize(
    "params",
    [
        {"max_tokens": 2000, "reasoning_effort": "low", "user": "me"},
        {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "r", "schema": SCHEMA},
            }
        },
        {"tools": [{"type": "function", "function": TOOL}], "reasoning_effort": "none"},
    ],
)
async def test_a_batch_holds_the_request_that_a_plain_call_sends(service, route, params):
    prompt = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Grüß dich"}]
    for batch in (False, True):
        async with service.llm(route, batch=batch) as llm:
            await llm.complete(prompt, **params)
    [(plain, headers)], [batched] = service.plain_requests, service.batches[0].requests.values()
    betas = (h.get("anthropic-beta", "").split(",") for h in (headers, service.batches[0].headers))
    assert sorted(next(betas)) == sorted(next(betas))
    assert batched == {name: value for name, value in plain.items() if name != "stream"}


async def test_anthropics_tool_calls_come_back_under_their_own_names(service):
    def call(body):
        return [{"type": "tool_use", "id": "t1", "name": body["tools"][0]["name"], "input": {}}]

    service.reply = call
    async with service.llm("anthropic") as llm:
        reply = await llm.complete("Go", tools=[{"type": "function", "function": TOOL}])
    assert reply.tool_calls[0]["function"]["name"] == "look.up"


async def test_a_long_prompt_is_marked_for_the_cache_and_still_goes_in_one_batch(service):
    async with service.llm("anthropic") as llm:
        await ParallelSampler(llm).sample("word " * 2000, 4)
    assert service.sizes == [4]
    assert all("cache_control" in str(body) for body in service.batches[0].requests.values())


async def test_azure_is_asked_with_a_fresh_token_each_time(service):
    tokens = Mock(return_value=KEY)
    async with service.llm("azure", api_key=None, azure_ad_token_provider=tokens) as llm:
        await llm.complete("Hi")
    assert tokens.call_count >= 5


@both_formats
async def test_a_list_comes_unstreamed(service, route):
    service.reply = lambda body: "1. Ash\n2. Birch\n3. Cedar\n4. Douglas fir"
    async with service.llm(route) as llm:
        samples = await EnumerationSampler(llm).sample("Name a tree.", 3)
    assert samples.texts == ["Ash", "Birch", "Cedar"]
    assert (service.sizes, samples.usage.cost) == ([1], billed(service))


@every_route
async def test_failed_and_expired_requests_go_into_one_more_batch(service, route):
    faults = iter([500, "expired", None, 529, "expired"])
    service.fault = lambda body: next(faults, None)
    async with service.llm(route) as llm:
        replies = await asyncio.gather(*(llm.complete(f"Q{i}") for i in range(10)))
    assert (service.sizes, len({reply.text for reply in replies})) == ([10, 4], 10)
    assert llm.usage.cost == billed(service)


@both_formats
@pytest.mark.parametrize(
    ("fault", "error", "words"),
    [(400, RequestRejectedError, "This request failed"), ("cancelled", FatalError, "cancelled")],
)
async def test_what_was_rejected_or_cancelled_is_not_sent_again(
    service, route, fault, error, words
):
    service.fault = lambda body: fault if "bad" in str(body) else None
    async with service.llm(route) as llm:
        calls = llm.complete("good"), llm.complete("bad")
        good, bad = await asyncio.gather(*calls, return_exceptions=True)
    assert (good.text, type(bad), service.sizes) == ("reply 1", error, [2])
    assert words in str(bad)


@every_route
async def test_a_wrong_key_is_named_and_not_shown(service, route, caplog):
    caplog.set_level(logging.DEBUG, "diversekit")
    async with service.llm(route, api_key="sk-the-wrong-key") as llm:
        with pytest.raises(AuthError) as raised:
            await llm.complete("Hi")
    ours = [record.getMessage() for record in caplog.records if record.name == "diversekit"]
    assert "the-wrong-key" not in f"{raised.value} {ours}"


@every_route
async def test_a_batch_whose_creation_went_unanswered_is_found(service, route):
    troubles = iter(["lost", None, 503, 429])
    service.trouble = lambda method, path: next(troubles, None) if "batches" in path else None
    async with service.llm(route) as llm:
        await asyncio.gather(llm.complete("A"), llm.complete("B"))
    assert service.sizes == [2]


@both_formats
async def test_a_batch_that_was_not_created_is_sent_again(service, route):
    troubles = iter([429, 500])
    service.trouble = lambda method, path: next(troubles, None) if method == "POST" else None
    async with service.llm(route) as llm:
        assert (await llm.complete("A")).text == "reply 1"


@pytest.mark.parametrize(("limit", "value"), [("most_requests", 4), ("most_bytes", 5000)])
async def test_batches_keep_within_the_providers_limits(service, monkeypatch, limit, value):
    monkeypatch.setattr(services.OpenAIService, limit, value)
    service.paused = True
    async with service.llm() as llm:
        calls = asyncio.gather(*(llm.complete(f"{i}{'x' * 1000}") for i in range(10)))
        await until(lambda: sum(service.sizes) == 10)
        assert limit != "most_bytes" or max(map(len, service.files.values())) <= value
        service.paused = False
        await calls
    assert service.sizes == [4, 4, 2]


async def test_a_full_queue_at_the_provider_makes_smaller_batches(service):
    service.most_queued = 12
    async with service.llm(retries=0) as llm:
        await asyncio.gather(*(llm.complete(f"Q{i}") for i in range(40)))
    assert service.sizes == [40, 20, 10, 10, 10, 10]
    assert service.requests_billed == 40


@pytest.mark.parametrize(("under_way", "seconds"), [(0, 2), (3, 16), (20, 600)])
async def test_each_batch_under_way_doubles_the_silence(monkeypatch, under_way, seconds):
    slept = []

    async def sleep(delay):
        slept.append(delay)

    waiting = queue.Queue("model", None, None)
    waiting._following = dict.fromkeys(range(under_way))
    monkeypatch.setattr(asyncio, "sleep", sleep)
    await real_quiet(waiting)
    assert sum(slept) == seconds


async def test_a_close_vote_takes_three_rounds(service):
    answers = itertools.cycle("12")
    service.reply = lambda body: f"The answer is {next(answers)}."
    async with service.llm() as llm:
        vote = SelfConsistency(ParallelSampler(llm, expect=NumberAnswer()), Confident())
        decisions = await asyncio.gather(*(vote.select(f"Q{i}", 40) for i in range(5)))
    assert service.sizes == [5, 5, 5]
    assert [len(decision.samples) for decision in decisions] == [40] * 5


async def test_a_large_set_takes_two_rounds(service):
    async with service.llm() as llm:
        assert len(await ParallelSampler(llm).sample("Q", 5000)) == 5000
    assert len(service.batches) == 2


async def test_a_runs_concurrency_does_not_split_it(service):
    service.reply = lambda body: "The answer is 1."
    examples = [Example(question=f"Q{i}", gold=1) for i in range(150)]
    async with service.llm() as llm:
        report = await compare({"all": ParallelSampler(llm)}, examples, n=2)
    assert (service.sizes, report.complete) == ([150], True)


@both_formats
async def test_a_budget_holds(service, route):
    budget = Budget(usd=0.0005)
    async with service.llm(route, budget=budget, max_tokens=OUTPUT_TOKENS) as llm:
        prompts = [f"{i} {'word ' * INPUT_TOKENS}" for i in range(200)]
        await asyncio.gather(*map(llm.complete, prompts), return_exceptions=True)
    assert llm.usage.cost == billed(service)
    assert 0.0004 < llm.usage.cost <= 0.0005 + 1.01e-5
    assert service.sizes[0] >= 10
    assert service.sizes == sorted(service.sizes, reverse=True)


async def test_a_budget_without_max_tokens_is_warned_of_once(service, caplog):
    transport.warn_of_small_batches.cache_clear()
    async with service.llm(budget=Budget(usd=5)) as llm:
        await asyncio.gather(llm.complete("A"), llm.complete("B"))
    assert caplog.text.count("Set max_tokens") == 1


@both_formats
async def test_a_set_that_was_interrupted_takes_up_its_batch(service, route, tmp_path):
    """The file has used up its slots by then, so the draws are not the same ones."""
    service.paused, path = True, tmp_path / "set.jsonl"
    async with service.llm(route) as llm:
        first = asyncio.create_task(sample_to_file(ParallelSampler(llm), "Q", path, n=6))
        await until(
            lambda: any(
                queue._following
                for queue in (llm._dispatcher.transport._queues.get() or {}).values()
            )
        )
        first.cancel()
        await asyncio.wait([first])
    service.paused = False
    async with service.llm(route) as llm:
        await sample_to_file(ParallelSampler(llm), "Q", path, n=6)
        await sample_to_file(ParallelSampler(llm), "Q", path, n=12)
    assert len(set(Samples.load(path).texts)) == service.replies_billed == 12


VOTES = """
import asyncio, json, sys
from diversekit import LLM, NumberAnswer, ParallelSampler, SelfConsistency
from diversekit.llm.batch import queue

queue.QUIET_SECONDS, queue.FIRST_POLL_SECONDS = 0.1, 0.01
llm = LLM(**json.loads(sys.argv[1]), batch=True)
vote = SelfConsistency(ParallelSampler(llm, expect=NumberAnswer()))

async def main():
    decisions = await asyncio.gather(*(vote.select(f"secret {i}", 5) for i in range(4)))
    print(json.dumps([text for decision in decisions for text in decision.samples.texts]))

asyncio.run(main())
"""


@both_formats
async def test_a_killed_process_pays_for_nothing_twice(service, route, tmp_path):
    """It dies as its second round is created, before it can have recorded the batch's id."""
    numbers, first_round = itertools.count(), 12
    service.reply = lambda body: f"The answer is {next(numbers)}."
    command = [sys.executable, "-c", VOTES, json.dumps(service.options(route))]

    def kill_in_round_two(method, path):
        if method == "POST" and path.endswith("batches") and service.replies_billed >= first_round:
            service.trouble = lambda method, path: None
            process.kill()
            process.wait()

    service.trouble = kill_in_round_two
    with subprocess.Popen(command) as process:
        assert process.wait() != 0
    journals = list(Path(os.environ[records.FOLDER_VARIABLE]).glob("*/*.jsonl"))
    assert not [p for p in journals if "secret" in p.read_text() or KEY in p.read_text()]
    texts = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert len(texts) == len(set(texts)) == service.replies_billed > first_round
    assert not [path for path in journals if path.exists()]  # So the next run draws afresh.


def test_a_batch_is_left_to_the_process_that_holds_it(tmp_path):
    claim = records.Claim("request", "draw")
    batch = records.Records(tmp_path).begin([claim])
    assert records.Records(tmp_path).take(claim) is None
    batch.journal.release()
    heir = records.Records(tmp_path)
    assert heir.take(claim).custom_id == batch.items[0].custom_id
    assert heir.take(claim) is None


@pytest.mark.parametrize(
    "model", ["hosted_vllm/m", "local/m", "gemini/gemini-3.8-flash", "openai/responses/gpt-6-luna"]
)
async def test_other_routes_are_refused(model):
    with pytest.raises(ConfigError, match="batch=True"):
        await LLM(model, batch=True).complete("Hi")


def test_a_pickled_model_still_batches():
    llm = pickle.loads(pickle.dumps(LLM("openai/gpt-6-luna", batch=True)))
    assert type(llm._dispatcher.transport).__name__ == "BatchTransport"


def test_the_providers_own_clients_accept_the_mock(service):
    messages = [{"role": "user", "content": "Hi"}]
    strict = {"api_key": KEY, "_strict_response_validation": True}
    with anthropic.Anthropic(base_url=service.url, **strict) as client:
        params = {"model": "claude-haiku-5-5", "max_tokens": 9, "messages": messages}
        batch = client.messages.batches.create(requests=[{"custom_id": "a", "params": params}])
        while client.messages.batches.retrieve(batch.id).processing_status != "ended":
            pass
        [line] = client.messages.batches.results(batch.id)
    assert line.result.message.content[0].text == "reply 1"
    with openai.OpenAI(base_url=f"{service.url}/v1", **strict) as client:
        url, body = "/v1/chat/completions", {"model": "gpt-6-luna", "messages": messages}
        line = json.dumps({"custom_id": "a", "method": "POST", "url": url, "body": body})
        file = client.files.create(file=("in.jsonl", line.encode()), purpose="batch")
        batch = client.batches.create(input_file_id=file.id, endpoint=url, completion_window="24h")
        while (batch := client.batches.retrieve(batch.id)).status != "completed":
            pass
        assert "reply 2" in client.files.content(batch.output_file_id).text


async def test_a_cancel_while_results_are_being_read_loses_none(service, monkeypatch):
    reading, go_on, read = threading.Event(), threading.Event(), wire.Wire.response

    def read_slowly(self, body):
        reading.set()
        go_on.wait(60)
        return read(self, body)

    monkeypatch.setattr(wire.Wire, "response", read_slowly)
    async with service.llm("openai") as llm:
        calls = [asyncio.create_task(llm.complete(f"<{i}>")) for i in range(4)]
        await until(reading.is_set)
        for call in calls:
            call.cancel()
        await asyncio.wait(calls)
        go_on.set()
        await asyncio.gather(*(llm.complete(f"<{i}>") for i in range(4)))
    assert service.sizes == [4]


@both_formats
async def test_a_race_buys_no_spares_from_a_batch(service, route):
    service.reply = lambda body: "7"
    async with service.llm(route) as llm:
        vote = SelfConsistency(ParallelSampler(llm, expect=NumberAnswer()), Confident(), spare=9)
        usage = (await vote.select("How many?", 40)).usage
    assert (service.replies_billed, usage.calls, usage.cost) == (3, 3, billed(service))
