"""Times diversekit beside its peers, which must be installed: its-hub[lm] and dspy.

python -m tests.benchmarks.speed DATA [--only SECTION ...]
"""

import argparse
import asyncio
import os

from diversekit.llm.litellm.route import load_litellm

from . import commands, jobs, local, overhead, prompt_cache, queue, streams, votes

SECTIONS = {
    "overhead": overhead.main,
    "streams": streams.main,
    "prompt-cache": prompt_cache.main,
    "commands": commands.main,
    "jobs": jobs.main,
    "votes": votes.main,
    "queue": queue.main,
    "local": local.main,
    "real-votes": votes.real,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder that holds recorded/ and benchmarks/")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=list(SECTIONS))
    parser.add_argument("--questions", type=int, default=600, help="for votes")
    parser.add_argument("--slots", type=int, default=128, help="of the server, for votes")
    parser.add_argument("--vllm", nargs=2, metavar=("MODEL", "URL"), help="for real-votes")
    options = parser.parse_args()
    os.environ["DO_NOT_TRACK"] = "1"
    load_litellm()  # Before a peer can import it with its downloads on.
    for name in options.only:
        print(f"\n## {name}\n", flush=True)
        asyncio.run(SECTIONS[name](options))
