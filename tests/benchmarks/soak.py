"""A seeded soak: a fifth of the requests are faulty, and some callers cancel.

    python -m tests.benchmarks.soak --requests 20000

It fails unless the client's books agree with the server's and nothing leaks.
"""

import argparse
import asyncio
import contextlib
import gc
import itertools
import random
import re
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from diversekit import DiversekitError, EnumerationSampler, IterativeSampler, ParallelSampler
from diversekit.llm import dispatch

from ..server import Refusal, Server

FAULTS = (
    *(Refusal(status) for status in (429, 500, 502, 503)),
    *("hang", "reset", "garbage", "no_choices", "cut_stream"),
)
N = 3


@dataclass
class Account:
    """The server's record of one set."""

    requests: int = 0
    unbilled: int = 0
    tokens: int = 0
    sent: set = field(default_factory=set)


def misbehave(server, seed):
    """Give the server its faults, and return its accounts."""
    accounts, numbers = defaultdict(Account), itertools.count()

    def job_of(received):
        return int(re.search(r"job (\d+)", str(received.body))[1])

    def fault(received):
        server.requests.clear()  # Or the server's own log would pass for a leak.
        account = accounts[job := job_of(received)]
        account.requests += 1
        chance = random.Random(f"{seed} {job} {account.requests}")
        chosen = chance.choice(FAULTS) if chance.random() < 0.2 else None
        account.unbilled += chosen not in (None, "no_choices")
        return chosen

    def reply(received):
        if asked := re.search(r"Give (\d+)", received.prompt):
            count = int(asked[1]) if "Already" not in received.prompt else 1
            return "\n".join(f"{i + 1}. item{next(numbers)}" for i in range(min(count, 2)))
        return f"item{next(numbers)}"

    def on_sent(received, choices, usage):
        account = accounts[job_of(received)]
        account.tokens += sum(usage)
        account.sent.update(re.findall(r"item\d+", " ".join(choice.text for choice in choices)))

    server.fault, server.reply, server.on_sent = fault, reply, on_sent
    return accounts


async def one_set(sampler, job, seed, accounts):
    """Draw a set, check it against the server's account, and return what to count."""
    chance = random.Random(f"{seed} {job}")
    patience = chance.uniform(0, 0.3) if chance.random() < 0.1 else None
    stream = sampler.stream(f"job {job}", N)
    with contextlib.suppress(TimeoutError, DiversekitError):
        async with asyncio.timeout(patience) as deadline, stream:
            async for _ in stream:
                pass
    samples, usage, account = stream.samples, stream.samples.usage, accounts[job]
    # Only a call that we ended ourselves can have been billed without our hearing of it.
    ended_by_us = usage.unmetered_calls > account.unbilled
    if deadline.expired() or ended_by_us:
        assert account.requests <= usage.calls, (job, usage, account)
        assert usage.total_tokens <= account.tokens, (job, usage, account)
        assert usage.total_tokens == account.tokens or usage.unmetered_calls, (job, usage, account)
    else:
        assert (usage.calls, usage.total_tokens) == (account.requests, account.tokens), job
        assert len(samples) + len(samples.failures) == N, job
        surplus = len(samples) == N and isinstance(sampler, EnumerationSampler)
        assert account.sent <= set(samples.texts) or surplus, (job, samples, account)
        del accounts[job]
    outcome = "cancelled" if deadline.expired() else "timed out" if ended_by_us else "exact"
    return Counter({"requests": usage.calls, outcome: 1, "missing": len(samples.failures)})


async def soak(requests, seed=0, timeout=2.0):
    totals, jobs, blocks = Counter(), itertools.count(), []
    with Server() as server:
        accounts = misbehave(server, seed)
        llms = [server.llm(route, timeout=timeout) for route in ("hosted_vllm", "openai")]
        kinds = (ParallelSampler, EnumerationSampler, IterativeSampler)
        samplers = [kind(llm) for kind in kinds for llm in llms]

        async def work(until):
            while totals["requests"] < until:
                job = next(jobs)
                totals.update(await one_set(samplers[job % len(samplers)], job, seed, accounts))

        for share in (0.25, 0.5, 1):
            await asyncio.gather(*(work(requests * share) for _ in range(32)))
            await asyncio.sleep(0.5)  # LiteLLM logs in the background.
            gc.collect()
            blocks.append(sys.getallocatedblocks())
        assert totals["requests"] == sum(llm.usage.calls for llm in llms)
        for llm in llms:
            await llm.aclose()
        await asyncio.sleep(0.3)
        assert (server.connections(), server.in_flight) == (0, 0)
    leftovers = [task.get_coro().__qualname__ for task in asyncio.all_tasks()]
    ours = [name for name in leftovers if "LoggingWorker" not in name]
    assert len(ours) == 1, leftovers
    return totals, blocks


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    dispatch.FIRST_BACKOFF_SECONDS = 0.01
    totals, blocks = asyncio.run(soak(options.requests, options.seed))
    print(dict(totals))
    print("Live memory blocks after a quarter, half and all:", blocks)
    assert blocks[2] < blocks[1] * 1.02, "memory grows"
