"""Questions a second on a full server, in virtual time, beside its_hub's Beta stopping.

python -m tests.benchmarks.load DATA/recorded --slots 32

The server is that of `speed.mock`, without the HTTP, so no client's CPU counts.
"""

import argparse
import asyncio
import random
from pathlib import Path
from statistics import mean

import diversekit as dk

from ..virtual_time import now, run
from .races import Pool, its_hub_beta, ours
from .recorded import SPLITS
from .speed.mock import MEDIAN_SECONDS
from .speed.votes import recorded_votes

CONTENDERS = {
    "its_hub, 1 question at once": (its_hub_beta, 1),
    "its_hub, 8 at once": (its_hub_beta, 8),
    "`Confident()`": (ours(dk.Confident()), 128),
    "`Confident()`, `spare=2`": (ours(dk.Confident(), spare=2), 128),
}


class Queued(Pool):
    """Each reply waits for a slot, and frees it if it is cancelled."""

    def __init__(self, replies, slots):
        super().__init__(replies)
        self.slots = slots

    async def generate(self):
        async with self.slots:
            return await super().generate()


async def under_load(contender, at_once, votes, slots):
    """The answers, and questions a second while the server is full."""
    chance, ends = random.Random(0), []
    gate, slots = asyncio.Semaphore(at_once), asyncio.Semaphore(slots)

    async def answer(pool):
        async with gate:
            found = await contender(pool)
        ends.append(now())
        return found

    timed = [[(a, MEDIAN_SECONDS * chance.lognormvariate(0, 0.4)) for a in vote] for vote in votes]
    answers = await asyncio.gather(*(answer(Queued(replies, slots)) for replies in timed))
    # Before, it is still taking on the first questions, and afterwards it is emptying.
    first, last = len(ends) // 5, len(ends) * 4 // 5
    return answers, (last - first) / (ends[last] - ends[first])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="report")
    parser.add_argument("--questions", type=int, default=3000)
    parser.add_argument("--slots", type=int, default=32)
    options = parser.parse_args()
    votes, golds = recorded_votes(options.folder, options.questions, options.split)
    print("| | Questions a second | Right |\n|---|---|---|")
    for name, (contender, at_once) in CONTENDERS.items():
        random.seed(0)
        answers, rate = run(under_load(contender, at_once, votes, options.slots))
        right = mean(answer == gold for answer, gold in zip(answers, golds, strict=True))
        print(f"| {name} | {rate:.2f} | {right:.1%} |", flush=True)


if __name__ == "__main__":
    main()
