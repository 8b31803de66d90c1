import asyncio
import itertools
import json
import sqlite3
from contextlib import closing

import pytest

from diversekit import EnumerationSampler, ParallelSampler, Reply, StorageError, Usage, track_usage
from diversekit.llm.cache import ReplyCache
from diversekit.llm.dispatch import call_scope
from diversekit.llm.litellm.route import load_litellm
from diversekit.llm.receipts import Account, Cost, keep_receipts, split, usage_of
from diversekit.testing import ScriptedLLM


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache.db"


def counting(**options):
    return ScriptedLLM((f"reply {i}" for i in itertools.count()), **options)


async def test_off_unless_asked_for():
    sampler = ParallelSampler(counting())
    assert (await sampler.sample("Hi")).texts != (await sampler.sample("Hi")).texts


async def test_replays_each_slot_and_buys_only_the_rest(path):
    async with counting(cache=path) as llm:
        first = await ParallelSampler(llm).sample("Hi", n=3)
    async with ScriptedLLM("new", cache=path) as llm:
        again = await ParallelSampler(llm).sample("Hi", n=5)
    assert again.texts == [*first.texts, "new", "new"]
    assert [call.n for call in llm.calls] == [2]
    assert (again.usage.cache_hits, again.usage.output_tokens) == (3, 2)


async def test_never_collapses_samples(path):
    sampler = ParallelSampler(counting(cache=path, max_n=1))
    first = await sampler.sample("Hi")
    sets = [
        first,
        more := await sampler.sample("Hi", seen=first),
        await sampler.sample("Hi", seen=first + more),
        from_texts := await sampler.sample("Hi", seen=first.texts),
        await sampler.sample("Hi", seen=from_texts),
        await sampler.sample("Hi", seed=1),
        await sampler.sample("Hi", params={"temperature": 1}),
    ]
    assert len({text for samples in sets for text in samples.texts}) == 35


async def test_a_list_that_was_stopped_early_replays_whole(path):
    long_list = "".join(f"{i}. bird {i}\n" for i in range(1, 30))
    first = await EnumerationSampler(ScriptedLLM(long_list, cache=path)).sample("Hi", n=3)
    again = await EnumerationSampler(ScriptedLLM([], cache=path)).sample("Hi", n=3)
    assert again.texts == first.texts == ["bird 1", "bird 2", "bird 3"]


async def test_a_stopped_reply_serves_only_a_watcher_that_stops_too(path):
    def stop_at(word):
        return lambda piece: word in piece

    llm = ScriptedLLM("one two six ten", cache=path)
    assert (await llm.complete("Hi", watch=stop_at("two"))).text == "one two "
    assert (await llm.complete("Hi", watch=stop_at("two"))).finish_reason == "stopped"
    assert len(llm.calls) == 1
    assert (await llm.complete("Hi", watch=stop_at("six"))).text == "one two six "
    assert (await llm.complete("Hi")).text == "one two six ten"
    assert (await llm.complete("Hi", watch=stop_at("two"))).complete
    assert (llm.usage.calls, llm.usage.cache_hits) == (3, 2)

    await llm.complete("Ho", watch=stop_at("two"))
    assert [reply.text async for _, reply in llm.generate("Ho", 1)] == ["one two six ten"]


async def test_cache_as_finds_a_reply_under_a_second_prompt(path):
    llm = counting(cache=path)
    await llm.complete("Give 5.")
    first = await llm.complete("Give 10.", cache_as="Give some.", watch=lambda piece: "1" in piece)
    assert (first.text, first.finish_reason) == ("reply 1", "stopped")
    assert await llm.complete("Give 12.", cache_as="Give some.") == first
    assert (await llm.complete("Give 5.", cache_as="Give some.")).text == "reply 0"
    assert (await llm.complete("Give 12.")).text == "reply 2"


async def test_servers_with_one_model_name_are_kept_apart(path):
    for port in ("1", "2"):
        llm = ScriptedLLM(port, cache=path, api_base=f"http://localhost:{port}")
        assert (await llm.complete("Hi")).text == port


async def test_holds_neither_key_nor_prompt(server, path):
    async with server.llm(cache=path) as llm:
        await llm.complete("a private question")
    assert b"reply 1" in path.read_bytes()
    assert b"sk-test-key" not in path.read_bytes()
    assert b"private" not in path.read_bytes()


async def test_a_journal_reports_what_its_replies_first_cost(path):
    sampler, journal = ParallelSampler(counting()), ReplyCache(path)
    with call_scope(cache=journal, namespace="a"):
        first = await sampler.sample("Hi")
        with track_usage() as meter:
            assert (await sampler.sample("Hi")).texts == first.texts
    assert (meter.usage.calls, meter.replayed) == (0, first.usage)
    with call_scope(cache=journal, namespace="b"):
        assert (await sampler.sample("Hi")).texts != first.texts


async def test_damaged_foreign_and_newer_files_are_refused_untouched(path):
    async def refused(message):
        before = path.read_bytes()
        async with counting(cache=path) as llm:
            with pytest.raises(StorageError, match=message):
                await ParallelSampler(llm).sample("Hi")
        assert (llm.calls, path.read_bytes()) == ([], before)
        path.unlink()

    path.write_text("these are my notes " * 20)
    await refused("not a database")

    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE mine (x)")
    await refused("not a diversekit cache")

    async with counting(cache=path) as llm:
        await llm.complete("Hi")
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 3")
    await refused("Upgrade diversekit")


async def test_a_full_disk_loses_neither_the_reply_nor_earlier_entries(path):
    llm = ScriptedLLM(["small", "large " * 9000], cache=path)
    await llm.complete("first")
    await llm.complete("first")  # Reading waits for the write.
    llm._cache._database.execute("PRAGMA max_page_count = 3")
    assert (await llm.complete("second")).text.startswith("large")
    with pytest.raises(StorageError, match="disk is full"):
        await llm.complete("third")
    await llm.aclose()
    assert (await llm.complete("first")).text == "small"


@pytest.mark.parametrize(("max_n", "calls"), [(128, [1, 1, 1]), (2, [1, 2, 5]), (1, [1, 3, 9])])
@pytest.mark.parametrize("order", [(9, 3, 1), (1, 3, 9)])
async def test_replayed_replies_cost_what_they_would_without_a_cache(path, order, max_n, calls):
    sampler = ParallelSampler(counting(cache=path, max_n=max_n, usd_per_million=(1e6, 3e6)))
    for n in order * 2:
        with track_usage() as meter:
            await sampler.sample("Name a bird.", n)
        usage, requests = meter.usage + meter.replayed, calls[(1, 3, 9).index(n)]
        assert (usage.calls, usage.input_tokens) == (requests, 3 * requests)
        assert (usage.output_tokens, usage.cost) == (2 * n, pytest.approx(3 * requests + 6 * n))
    assert sampler.llm.usage.output_tokens == 18


def test_a_requests_output_is_shared_out_by_length():
    usage = Usage(calls=1, input_tokens=10, output_tokens=100, reasoning_tokens=60, cost=110)
    parts = split(usage, 10, [Reply(text="a"), Reply(text="abc")])
    assert [(p.output_tokens, p.reasoning_tokens, p.cost) for p in parts] == [
        (40, 30, 50),
        (60, 30, 70),
    ]
    assert usage_of([Cost(usage=part, prompt_cost=10, together=2) for part in parts]) == usage


async def test_version_1_booked_a_request_on_its_first_choice(path):
    async with counting(cache=path) as llm:
        await ParallelSampler(llm).sample("Name a bird.", 4)
    with closing(sqlite3.connect(path)) as database, database:
        for slot in range(4):
            usage = {} if slot else {"calls": 1, "input_tokens": 3, "output_tokens": 8}
            entry = json.dumps({"reply": {"text": f"reply {slot}"}, "usage": usage})
            database.execute("UPDATE replies SET entry = ? WHERE slot = ?", (entry, slot))
    for n in 1, 2, 4:
        with track_usage() as meter:
            await ParallelSampler(ScriptedLLM([], cache=path)).sample("Name a bird.", n)
        assert meter.replayed == Usage(calls=1, input_tokens=3, output_tokens=2 * n)


async def test_a_replys_time_leaves_out_what_litellm_does_before_sending(server, monkeypatch):
    loop, skipped = asyncio.get_running_loop(), []
    monkeypatch.setattr(loop, "time", lambda real=loop.time: real() + sum(skipped))

    send = load_litellm().acompletion

    async def slow_start(**arguments):
        skipped.append(300)
        return await send(**arguments)

    monkeypatch.setattr(load_litellm(), "acompletion", slow_start)
    async with server.llm("openai", timeout=None) as llm:
        with keep_receipts(Account()) as account:
            await llm.complete("Hi")
    assert skipped == [300]
    assert 0 < account.seconds < 300
