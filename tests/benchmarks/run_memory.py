"""Memory and speed of a long run against a scripted model.

python -m tests.benchmarks.run_memory --questions 100000
"""

import argparse
import asyncio
import os
import resource
import tempfile
import time
from pathlib import Path

from diversekit import (
    LLM,
    Completion,
    Example,
    NumberAnswer,
    ParallelSampler,
    Reply,
    Transport,
    compare,
)


class Forgetful(Transport):
    """Unlike `ScriptedLLM`, keeps no record of its calls."""

    async def send(self, call):
        steps = "First add the tens, and then add the ones. " * 5
        replies = [Reply(text=f"{steps}The answer is {100 + i % 2}.") for i in range(call.n)]
        return Completion(replies, 20, 50 * call.n)


def resident_megabytes():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 1e6


async def main(count):
    examples = [Example(question=f"What is {i} plus 100?", gold=str(i + 100)) for i in range(count)]
    sampler = ParallelSampler(LLM("mock", transport=Forgetful()), expect=NumberAnswer())
    start = time.process_time()

    def show(progress):
        if progress.done % (count // 10) == 0:
            seconds = time.process_time() - start
            print(f"{progress.done:>9,} done  {resident_megabytes():6.1f} MB  {seconds:6.1f} s CPU")

    with tempfile.TemporaryDirectory() as folder:
        report = await compare({"parallel": sampler}, examples, out=folder, on_progress=show)
        disk = sum(path.stat().st_size for path in Path(folder).iterdir()) / 1e6
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    seconds = time.process_time() - start
    print(f"{report['parallel'].scored:,} scored; with the report {seconds:.0f} s CPU")
    print(f"peak {peak:.0f} MB; {disk:.0f} MB on disk")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=100_000)
    asyncio.run(main(parser.parse_args().questions))
