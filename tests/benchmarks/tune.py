"""What `tune` chooses on half of the recorded questions, and how that does on the other half.

python -m tests.benchmarks.tune DATA/recorded
python -m tests.benchmarks.tune DATA/recorded --speed

The chosen selector runs through the engine, on a model that deals recorded replies at random.
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import fmean

from diversekit import LLM, Completion, ConfigError, Example, Reply, Transport, track_usage, tune

from .recorded import load
from .stopping import Recorded, reading

# The six models with all four tasks. The two most accurate are the strong ones.
STRONG = ["Qwen3-30B-A3B-Thinking-2507", "MetaStone-S1-32B"]
CHEAP = ["gpt-oss-20b", "NVIDIA-Nemotron-Nano-9B-v2", "Phi-4-reasoning", "EXAONE-Deep-32B"]
PRICE_RATIO, REPEATS = 10, 20


class Dealer(Transport):
    """Deals a question's recorded replies in a shuffled order, and bills their recorded tokens."""

    max_n = 128

    def __init__(self, rows, seed):
        self.rows, self.random, self.decks = rows, random.Random(seed), {}

    def deal(self, question):
        if not self.decks.get(question):
            row = self.rows[question.partition(" ")[0]]
            replies = list(zip(row["answers"], row["tokens"], strict=True))
            self.decks[question] = self.random.sample(replies, len(replies))
        return self.decks[question].pop()

    async def send(self, call):
        dealt = [self.deal(call.messages[-1]["content"]) for _ in range(call.n)]
        # A request's tokens are shared out by the length of each reply.
        replies = [Reply(text=reading(a, {}), reasoning="." * (n // 100)) for a, n in dealt]
        return Completion(replies, 0, sum(tokens for _, tokens in dealt))


def pair_of(rows, cheap, strong, seed):
    """Both models, and the questions for which both have replies."""
    models = [
        LLM(name, transport=Dealer(rows[name], f"{seed} {name}"), usd_per_million=(price, price))
        for name, price in ((cheap, 1), (strong, PRICE_RATIO))
    ]
    return models, [
        Example(question=question, gold=str(row["gold"]).lower())
        for question, row in sorted(rows[strong].items())
        if rows[cheap].get(question, {}).get("gold") == row["gold"]
    ]


async def measure(selector, examples, strong_rows):
    """Its accuracy, the points that it gains on one strong call, and its share of that cost."""
    rows = [strong_rows[example.question] for example in examples]
    single = fmean(
        fmean(reading(answer, {}) == example.gold for answer in row["answers"])
        for row, example in zip(rows, examples, strict=True)
    )
    price = fmean(fmean(row["tokens"]) for row in rows) * PRICE_RATIO / 1e6
    with track_usage() as meter:
        right = [(await selector.select(e.question)).answer == e.gold for e in examples * REPEATS]
    return 100 * fmean(right), 100 * (fmean(right) - single), meter.usage.cost / len(right) / price


async def one_split(rows, cheap, strong, seed):
    models, examples = pair_of(rows, cheap, strong, seed)
    # Luck in one half is bad luck in the other, so each half of a split has its turn.
    random.Random(f"{cheap} {strong} {seed // 2}").shuffle(examples)
    seen, unseen = examples[seed % 2 :: 2], examples[1 - seed % 2 :: 2]
    report = await tune(models, seen, expect=Recorded())
    single = report.single_calls[1]
    try:
        cheapest = report.cheapest(accuracy=single.accuracy.mean - 0.01)
    except ConfigError:
        cheapest = report.best()
    measured = {}
    for aim, selector in {"best": report.best(usd=single.usd / 2), "cheapest": cheapest}.items():
        if (name := report[selector].name) not in measured:
            measured[name] = await measure(selector, unseen, rows[strong])
        accuracy, gain, cost = measured[name]
        promised = 100 * (report[selector].accuracy.mean - single.accuracy.mean)
        figures = f"{accuracy:.1f}%, {gain:+.1f} points ({promised:+.1f} promised), {cost:.2f}"
        print(f"{aim}, {strong}, half {seed}, {len(unseen)}: {figures}: {name}", flush=True)
        yield aim, (gain, promised, cost)


def summary(results):
    gains, promised, costs = zip(*results, strict=True)
    met = sum(gain >= -1.5 and cost <= 0.5 for gain, _, cost in results)
    return (
        f"{fmean(gains):+.1f} ({min(gains):+.1f} to {max(gains):+.1f}) | {fmean(promised):+.1f} | "
        f"{fmean(costs):.2f} ({min(costs):.2f} to {max(costs):.2f}) | {met} of {len(results)}"
    )


async def held_out(rows, splits):
    results = defaultdict(lambda: defaultdict(list))
    for strong, cheap, seed in product(STRONG, CHEAP, range(2 * splits)):
        async for aim, figures in one_split(rows, cheap, strong, seed):
            results[aim][f"{cheap}, {strong}"].append(figures)
    for aim, pairs in results.items():
        print(f"\n| {aim} | Points gained | Estimated | Cost | Within 1.5 for half |")
        for pair, figures in (pairs | {"All": [f for own in pairs.values() for f in own]}).items():
            print(f"| {pair} | {summary(figures)} |")


async def speed(rows, questions, pool):
    """The second call finds every reply in the folder, so it only reads and replays."""
    models, few = pair_of(rows, CHEAP[0], STRONG[0], 0)
    copies = (few[at % len(few)] for at in range(questions))
    examples = [Example(question=f"{e.question} {at}", gold=e.gold) for at, e in enumerate(copies)]
    with tempfile.TemporaryDirectory() as out:
        for step in ("Drawing and replaying", "Replaying"):
            start = time.process_time()
            report = await tune(models, examples, expect=Recorded(), pool=pool, out=out)
            print(f"{step}: {time.process_time() - start:.1f} s of CPU time, {report.usage}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--splits", type=int, default=4)
    parser.add_argument("--speed", action="store_true", help="time the replay instead")
    parser.add_argument("--questions", type=int, default=1000, help="for --speed")
    parser.add_argument("--pool", type=int, default=16, help="for --speed")
    args = parser.parse_args()
    rows = defaultdict(dict)
    for row in load(args.folder, "boinf"):
        rows[row["model"]][f"{row['task']}/{row['id']}"] = row
    work = speed(rows, args.questions, args.pool) if args.speed else held_out(rows, args.splits)
    asyncio.run(work)


if __name__ == "__main__":
    main()
