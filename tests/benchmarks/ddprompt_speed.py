"""Routing against the embedder's own batch speed, and clustering and lookup at scale.

python -m tests.benchmarks.ddprompt_speed routing DATA/benchmarks
python -m tests.benchmarks.ddprompt_speed scale [--device gpu]

Times are pairs: by the clock, and CPU time.
"""

import argparse
import asyncio
import statistics
import time

import numpy as np

from diversekit import LocalEmbedder, TriggerRouter, load_examples
from diversekit.ddprompt.index.clustering import CentroidIndex, cluster
from diversekit.embeddings.local import unit_rows
from diversekit.testing import ScriptedLLM


def clocks():
    return np.array([time.perf_counter(), time.process_time()])


async def routing(folder, runs):
    embedder = LocalEmbedder()
    examples = load_examples("svamp", split="all", folder=folder)
    questions = [example.question for example in examples]
    router = await TriggerRouter.fit(
        ScriptedLLM("1"), examples.sample(60), clusters=8, embedder=embedder
    )
    await router.route(questions[0])
    shares = []
    for _ in range(runs):
        start = clocks()
        await asyncio.to_thread(embedder._model.encode, questions)
        middle = clocks()
        await asyncio.gather(*map(router.route, questions))
        alone, routed = middle - start, clocks() - middle
        shares.append(alone / routed)
        print(f"{len(questions)} questions: encode {alone.round(2)} s, route {routed.round(2)} s")
    wall, cpu = map(statistics.median, zip(*shares, strict=True))
    print(
        f"Routing runs at {wall:.0%} of the embedder's speed by the clock, {cpu:.0%} by CPU time."
    )


def scale(device):
    random = np.random.default_rng(0)
    for size in (10_000, 100_000):
        topics = random.normal(size=(12, 384))[random.integers(12, size=size)]
        vectors = unit_rows(topics + random.normal(0, 1.5, topics.shape), size)
        for count in (12, None):
            start = clocks()
            found = cluster(vectors, count, device=device)
            took = (clocks() - start).round(2)
            print(f"{size:,} vectors, clusters={count}: {len(found.members)} in {took} s")
        index, start = CentroidIndex(found.centroids, device), clocks()
        index.nearest(vectors)
        print(f"{size:,} lookups: {(clocks() - start).round(3)} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["routing", "scale"])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--device", choices=["cpu", "gpu"])
    parser.add_argument("--runs", type=int, default=3)
    args = parser.parse_args()
    if args.what == "routing":
        asyncio.run(routing(args.folder, args.runs))
    else:
        scale(args.device)


if __name__ == "__main__":
    main()
