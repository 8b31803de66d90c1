"""10,000 concurrent `sample` calls behind a rate limit."""

import asyncio
import time

from diversekit import LLM, ParallelSampler
from diversekit.llm import limits

from .mock import mock

CALLS, PER_WINDOW, WINDOW_SECONDS = 10_000, 2_000, 10.0


async def main(options):
    limits.MINUTE = WINDOW_SECONDS  # The same code, without waiting five real minutes.
    admitted, stalls, idle = [], [], []

    async def watch():
        while True:
            started, cpu, before = time.perf_counter(), time.process_time(), len(admitted)
            for _ in range(50):
                tick = time.perf_counter()
                await asyncio.sleep(0.01)
                stalls.append(time.perf_counter() - tick - 0.01)
            if before == len(admitted):
                idle.append((time.process_time() - cpu) / (time.perf_counter() - started))

    with mock() as url:
        async with LLM("hosted_vllm/x", api_base=url, rpm=PER_WINDOW) as llm:
            sampler, transport = ParallelSampler(llm), llm._dispatcher.transport
            await sampler.sample("Warm up", n=1)
            send = transport.send
            transport.send = lambda call: admitted.append(call.messages[0]["content"]) or send(call)
            watcher, tasks = asyncio.create_task(watch()), []
            for number in range(CALLS):
                tasks.append(asyncio.create_task(sampler.sample(f"{number}", n=1)))
                if number % 100 == 0:  # Starting all in one turn of the loop would be our stall.
                    await asyncio.sleep(0)
            await asyncio.wait(tasks)
            watcher.cancel()
    stalls.sort()
    print("Served in order:", admitted == [f"{number}" for number in range(CALLS)])
    print("Answered:", sum(len(task.result()) for task in tasks))
    print(f"CPU while waiting: {min(idle, default=float('nan')):.1%} of a core")
    print(f"Longest stall: {stalls[-1] * 1000:.0f} ms")
    print(f"99th percentile: {stalls[-len(stalls) // 100] * 1000:.0f} ms")
    print("Stalls over 50 ms:", sum(stall > 0.05 for stall in stalls))
