"""Runs on a real Ray cluster of two workers. Each run starts them anew, so each checks a lot."""

import asyncio
import copy
import json
import os
import pickle
import re
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest

from diversekit import (
    LLM,
    BestOfN,
    Budget,
    ConfigError,
    EnumerationSampler,
    NumberAnswer,
    ParallelSampler,
    SelfConsistency,
    compare,
    track_usage,
)
from diversekit._cluster.pool import plan_workers
from diversekit.experiments.folder import RunFolder
from diversekit.llm import limits

from ..server import Refusal, until
from .ray_cluster import ENVIRONMENT
from .sums import sums

ROOT = Path(__file__).parents[2]
KEY = f"sk-{secrets.token_hex(12)}"


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch:
        own = {"PYTHONPATH": str(ROOT), "RAY_AUTH_TOKEN": secrets.token_hex(16)}
        for name, value in (ENVIRONMENT | own).items():
            patch.setenv(name, value)
        import ray

        assert not ray._private.ray_constants.ENABLE_RAY_CLUSTER, "Ray was imported too early."
        command = [sys.executable, str(Path(__file__).with_name("ray_cluster.py"))]
        pipe = subprocess.PIPE
        with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
            address, folder = process.stdout.readline().split()
            yield SimpleNamespace(address=address, folder=Path(folder))
            ray.shutdown()


def solve(received):
    number = int(re.findall(r"What is (\d+) plus", received.prompt)[-1])
    text = f"The answer is {number + 100}."
    return f"1. {text}\n2. So: {text}" if received.stream else text


def pid_sampler(llm):
    """Its answers are the ids of the processes that read them."""
    return ParallelSampler(llm, expect=lambda reply, question=None: str(os.getpid()))


def pids(folder):
    return {r.answer for result in RunFolder(folder).results() for r in result.responses}


def results(folder):
    rows = {(r.strategy, r.question): r.model_dump() for r in RunFolder(folder).latest_results()}
    for row in rows.values():
        for timed in row["metrics"], *row["receipts"]:
            timed.pop("seconds", None)
    return rows


def assert_no_key(*folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert files
    assert not [path for path in files if KEY.encode() in path.read_bytes()]


async def test_the_folder_is_a_local_runs_and_resumes_either_way(cluster, server, tmp_path):
    server.reply = solve

    def strategies(llm):
        sampler = ParallelSampler(llm, expect=NumberAnswer())
        return {"vote": SelfConsistency(sampler), "list": EnumerationSampler(llm)}

    async def run(out, llm, **options):
        return await compare(strategies(llm), sums(8), n=2, out=tmp_path / out, **options)

    await run("local", server.llm())
    requests = len(server.requests)
    server.requests.clear()

    llm = server.llm(api_key=KEY, cache=tmp_path / "own.db")
    assert (await run("mixed", llm, budget=Budget(calls=3))).stopped
    seen = []
    with track_usage() as meter:
        options = {"budget": Budget(calls=9), "ray": cluster.address, "on_progress": seen.append}
        assert (await run("mixed", llm, **options)).stopped
    assert len(server.requests) == llm.usage.calls == 12
    assert meter.usage.calls == 9
    assert seen[0].done < seen[-1].done == len(results(tmp_path / "mixed"))
    assert 0 < seen[-1].usage.calls <= 9
    assert (await run("mixed", llm)).complete
    await llm.aclose()

    assert len(server.requests) == requests
    assert {r.headers["Authorization"] for r in server.requests} == {f"Bearer {KEY}"}
    assert results(tmp_path / "mixed") == results(tmp_path / "local")
    assert sorted(os.listdir(tmp_path / "mixed")) == sorted(os.listdir(tmp_path / "local"))
    assert_no_key(tmp_path, cluster.folder)

    # The workers wrote to the LLM's own cache, which is on the driver.
    assert (await run("again", llm)).complete
    await llm.aclose()
    assert len(server.requests) == requests


async def test_limits_and_an_llms_budget_hold_across_workers(
    cluster, server, tmp_path, monkeypatch
):
    monkeypatch.setattr(limits, "MINUTE", 1.0)  # Only here, so no worker could keep this rate.
    llm = server.llm(rpm=6, max_concurrency=3, budget=Budget(calls=24))
    admitted, admit = [], llm._dispatcher.limits._requests.acquire

    asked = []

    async def timed():
        asked.append(time.monotonic())
        await admit()
        admitted.append(time.monotonic())

    llm._dispatcher.limits._requests.acquire = timed
    paused, pause = [], llm._dispatcher.limits.pause
    llm._dispatcher.limits.pause = lambda seconds: paused.append(time.monotonic()) or pause(seconds)
    server.faults(*[None] * 7, Refusal(429, headers={"Retry-After": "3"}))
    server.latency = lambda received: 0.15
    report = await compare(
        {"one": pid_sampler(llm)}, sums(40), n=1, out=tmp_path, ray=cluster.address
    )

    assert "Budget(calls=24) is spent" in report.stopped
    assert len(server.requests) == llm.usage.calls == llm.budget.spent.calls == 24
    assert llm.usage.output_tokens == server.output_tokens
    assert len(pids(tmp_path) - {str(os.getpid())}) == 2
    assert server.most_in_flight <= 3
    assert len(admitted) >= 24
    assert all(at - asked[0] >= index // 6 for index, at in enumerate(admitted))
    # The head of the queue may already have been past the check.
    assert len([at for at in admitted if 0 < at - paused[0] < 3]) <= 1


async def test_a_killed_worker_loses_nothing(cluster, server, tmp_path):
    """One worker is killed when its trials have drawn their samples, and wait for the judge."""
    llm, hanging = server.llm(budget=Budget(calls=100)), []
    release = threading.Event()

    def hang_one_worker(received):
        if received.prompt.startswith("pid") and not release.is_set():
            hanging.append(int(received.prompt.split()[1]))
            return "hang" if hanging[-1] == hanging[0] else None
        return None

    async def scorer(candidate):
        await llm.complete(f"pid {os.getpid()} {candidate.text}")
        return 1.0

    server.fault = hang_one_worker
    best = BestOfN(ParallelSampler(llm), scorer)
    running = asyncio.create_task(
        compare({"best": best}, sums(8), n=2, out=tmp_path, ray=cluster.address)
    )
    await until(lambda: len(hanging) >= 16 or running.done())
    release.set()
    assert len(set(hanging) - {os.getpid()}) == 2
    os.kill(hanging[0], signal.SIGKILL)

    assert (await running).complete
    assert len(list(RunFolder(tmp_path).results())) == 8
    first_calls = [r.prompt for r in server.requests if r.prompt.startswith("What")]
    assert len(first_calls) == len(set(first_calls)) == 8
    lost = hanging.count(hanging[0])
    assert llm.usage.calls == llm.budget.spent.calls == len(server.requests) == 24 + lost
    assert (llm.usage.unmetered_calls, llm.usage.cache_hits) == (lost, lost)
    assert llm.budget._held.calls == 0


async def test_the_runs_budget_covers_a_model_made_on_a_worker(cluster, server):
    url = f"{server.url}/v1"

    async def scorer(candidate):
        async with LLM("hosted_vllm/judge", api_base=url) as judge:
            await judge.complete("Is it good?")
        return 1.0

    best = BestOfN(ParallelSampler(server.llm()), scorer)
    options = {"n": 2, "concurrency": 2, "budget": Budget(calls=7), "ray": cluster.address}
    with track_usage() as meter:
        assert (await compare({"best": best}, sums(9), **options)).stopped
    assert len(server.requests) == meter.usage.calls == 7
    assert "judge" in {r.body["model"] for r in server.requests}


def test_the_command_sends_the_environments_key_and_never_stores_it(cluster, server, tmp_path):
    server.reply = lambda received: "The answer is 84."
    command = [sys.executable, "-m", "diversekit", "run", "-s", "one", "-s", "vote", "--json"]
    command += ["--model", "openai/gpt-4o-mini", "--ray", cluster.address, "--out", "run"]
    settings = {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}
    # Should the address not arrive, the request must still stay on this machine.
    command += ["--api-base", settings["OPENAI_BASE_URL"]]
    done = subprocess.run(
        command, cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["runs"][0]["strategies"]["vote"]["metrics"]["accuracy"]
    assert "Spent 20 calls" in done.stderr  # "one" replays a reply of the vote.
    assert {r.headers["Authorization"] for r in server.requests} == {f"Bearer {KEY}"}
    assert_no_key(tmp_path, cluster.folder)


async def test_strategies_that_cannot_travel_are_refused(cluster, server, tmp_path, monkeypatch):
    lock = threading.Lock()
    held = ParallelSampler(server.llm(), expect=lambda reply, question=None: lock and reply)
    with pytest.raises(ConfigError, match=r"cannot be sent.*lock"):
        await compare({"one": held}, ["Why?"], ray=cluster.address)

    (tmp_path / "only_here.py").write_text("def read(reply, question=None): return reply")
    monkeypatch.syspath_prepend(tmp_path)
    missing = ParallelSampler(server.llm(), expect=__import__("only_here").read)
    with pytest.raises(ConfigError, match=r"No Ray worker could start.*only_here"):
        await compare({"one": missing}, ["Why?"], ray=cluster.address)
    assert not server.requests


@contextmanager
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{unused.getsockname()[1]}"


async def test_many_prompts_run_on_the_workers_and_resume(cluster, server, tmp_path):
    server.reply, out = solve, tmp_path / "sets.jsonl"
    prompts = [example.question for example in sums(6)]
    sampler = pid_sampler(server.llm(budget=Budget(calls=4)))
    first = await sampler.sample_many(prompts, n=2, out=out, ray=cluster.address)
    assert (first.usage.calls, len(first.failures), bool(first.stopped)) == (4, 2, True)
    assert str(os.getpid()) not in {row["answer"] for row in first.rows()}
    rest = await pid_sampler(server.llm()).sample_many(prompts, n=2, out=out)
    assert (len(rest.rows()), len(server.requests)) == (12, 6)

    vote = SelfConsistency(ParallelSampler(server.llm(), expect=NumberAnswer()))
    for n in 1, 3:
        votes = await vote.select_many(prompts, n, out=tmp_path / "v.jsonl", ray=cluster.address)
    assert [decision.answer for decision in votes] == [int(e.gold) for e in sums(6)]
    assert votes.usage.calls == len(server.requests) - 6 == 12


async def test_a_wrong_address_is_refused_at_once(cluster, server):
    strategies = {"one": ParallelSampler(server.llm())}
    await asyncio.to_thread(sys.modules["ray"].shutdown)
    with pytest.raises(ConfigError, match="HOST:PORT"):
        await compare(strategies, ["Why?"], ray="head")
    with closed_port() as address, pytest.raises(ConfigError, match="Cannot join"):
        await compare(strategies, ["Why?"], ray=address)
    assert not server.requests


def test_workers_fit_the_cluster_and_the_model():
    nodes = [{"CPU": 4.0}, {"CPU": 8.0}, {}]
    assert plan_workers(nodes, False, 1000) == [{"num_cpus": 1}] * 12
    assert len(plan_workers(nodes, False, 64)) == 8
    assert plan_workers(nodes, True, 64) == [{"num_cpus": 8}, {"num_cpus": 4}]
    assert plan_workers([*nodes, {"GPU": 3.0}], True, 64) == [{"num_cpus": 0, "num_gpus": 1}] * 3
    assert plan_workers([{}], False, 64) == [{"num_cpus": 1}]


@pytest.mark.parametrize(
    "secret",
    [
        {"api_key": KEY},
        {"extra_headers": {"x-key": KEY}},
        {"extra_body": {"access_token": KEY}},
        {"api_base": f"http://me:{KEY}@127.0.0.1:1/v1"},
    ],
)
def test_an_llm_with_a_key_is_copied_but_never_pickled(secret):
    llm = LLM("hosted_vllm/test-model", **secret)
    assert copy.deepcopy(llm)._dispatcher is llm._dispatcher
    with pytest.raises(ConfigError, match="holds a key") as refusal:
        pickle.dumps(llm)
    assert KEY not in str(refusal.value)


async def test_a_used_llm_is_pickled_with_a_budget_of_its_own(server):
    async with server.llm(api_key=None, rpm=100, budget=Budget(calls=2)) as llm:
        await llm.complete("Hello")
        async with pickle.loads(pickle.dumps(llm)) as twin:
            assert (await twin.complete("Hello")).text == "reply 2"
    assert (llm.budget.spent.calls, twin.budget.spent.calls) == (1, 2)
    assert pickle.loads(pickle.dumps(LLM("local/any"))).model == "local/any"
