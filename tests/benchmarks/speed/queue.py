"""10,000 concurrent `sample` calls behind a rate limit."""

import asyncio
import gc
import time

from diversekit import LLM, ParallelSampler
from diversekit.llm import limits

from .mock import mock

CALLS, PER_WINDOW, WINDOW_SECONDS = 10_000, 5_000, 25.0


async def main(options):
    limits.MINUTE = WINDOW_SECONDS  # The same code, without waiting real minutes.
    admitted, stalls, idle, collections = [], [], [], {"total": 0.0}

    def time_collection(phase, details):
        collections[phase] = time.perf_counter()
        if phase == "stop":
            collections["total"] += collections["stop"] - collections["start"]

    gc.callbacks.append(time_collection)

    async def watch():
        while True:
            started, cpu, before = time.perf_counter(), time.process_time(), len(admitted)
            for _ in range(50):
                tick, collected = time.perf_counter(), collections["total"]
                await asyncio.sleep(0.01)
                stalls.append((time.perf_counter() - tick - 0.01, collections["total"] - collected))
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
    gc.callbacks.remove(time_collection)
    print("Served in order:", admitted == [f"{number}" for number in range(CALLS)])
    print("Answered:", sum(len(task.result()) for task in tasks))
    print(f"CPU while waiting: {min(idle, default=float('nan')):.1%} of a core")
    for name, times in (
        ("Stalls", [stall for stall, _ in stalls]),
        ("Less garbage collection", [stall - collecting for stall, collecting in stalls]),
    ):
        print(f"{name}: {sum(t > 0.05 for t in times)} over 50 ms, longest {max(times):.3f} s")
