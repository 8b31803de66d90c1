"""The CPU time that tracing adds to a call, with a scripted model.

python -m tests.benchmarks.tracing
"""

import asyncio
import logging
import time
import timeit

from diversekit._util.tracing import logger, traced
from diversekit.testing import ScriptedLLM

CALLS = 2000


async def calls():
    llm = ScriptedLLM("Hello")
    for _ in range(CALLS):
        await llm.complete("Hi")


def hook():
    with traced("chat", "model"):
        pass


def measure(listener):
    def microseconds(work, number, each):
        seconds = min(timeit.repeat(work, timer=time.process_time, number=number, repeat=5))
        return seconds / number / each * 1e6

    whole = microseconds(lambda: asyncio.run(calls()), 1, CALLS)
    empty = microseconds(hook, CALLS, 1)
    print(f"{listener}: {whole:.0f} µs a call; an empty trace is {empty:.1f} µs")


def main():
    measure("nobody")
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider

    measure("nobody, with OpenTelemetry imported")
    logger.setLevel(logging.DEBUG)
    measure("debug records, without a handler")
    logger.setLevel(logging.NOTSET)
    trace.set_tracer_provider(TracerProvider())
    measure("spans, without an exporter")


if __name__ == "__main__":
    main()
