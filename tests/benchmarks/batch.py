"""A large run of votes through the mock batch service, with the default waits.

python -m tests.benchmarks.batch [QUESTIONS [ROUTE]]
"""

import asyncio
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time

from diversekit import (
    LLM,
    Confident,
    Example,
    NumberAnswer,
    ParallelSampler,
    SelfConsistency,
    compare,
)
from diversekit.llm.batch.records import FOLDER_VARIABLE


def run(options, questions):
    """In a process of its own, so that the mock's time and memory are not counted."""
    examples = [Example(question=f"What is {i} minus {i - 1}?", gold=1) for i in range(questions)]
    llm = LLM(**options, batch=True)
    vote = SelfConsistency(ParallelSampler(llm, expect=NumberAnswer()), Confident())
    report = asyncio.run(compare({"vote": vote}, examples, n=20))
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"complete: {report.complete}; {llm.usage}")
    print(f"client: {time.process_time():.0f} CPU seconds, {megabytes:.0f} MB at most")


def main(questions="5000", route="openai"):
    from ..batch_server import INPUT_TOKENS, OUTPUT_TOKENS, BatchServer

    chance = random.Random(0)
    with BatchServer() as service, tempfile.TemporaryDirectory() as folder:
        os.environ[FOLDER_VARIABLE] = folder
        service.validates = False
        service.reply = lambda body: f"The answer is {chance.choices([1, 2, 3], [7, 2, 1])[0]}."
        service.fault = lambda body: "expired" if chance.random() < 0.01 else None
        arguments = service.options(route), int(questions)
        client = multiprocessing.get_context("spawn").Process(target=run, args=arguments)
        client.start()
        client.join()
    read, written = service.requests_billed * INPUT_TOKENS, service.replies_billed * OUTPUT_TOKENS
    print(f"batches: {service.sizes}; billed ${(read * 0.1 + written * 0.5) / 2e6:.4f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
