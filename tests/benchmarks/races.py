"""The wait and the tokens of a vote, replayed in virtual time, beside its_hub's Beta stopping.

python -m tests.benchmarks.races DATA/recorded --plot docs/benchmarks/races.svg

A reply takes time in proportion to its recorded tokens, and one that is cancelled is billed up to
that moment. Both libraries run their own code. its-hub must be installed.
"""

import argparse
import asyncio
import random
from pathlib import Path

import numpy as np

import diversekit as dk

from ..virtual_time import now, run
from .recorded import SPLITS, load
from .stopping import CEILING, Recorded, reading

SHUFFLES = {"boinf": 4, "autotts": 32}
SPARES = (0, 2, 3, 6, 16)
WAVES, PEER = "Waves", "its_hub"


class Pool(dk.Transport):
    """Gives one question's recorded replies in turn, a token a second."""

    def __init__(self, replies):
        self.replies, self.tokens = iter(replies), 0

    async def generate(self):
        (answer, tokens), started = next(self.replies), now()
        try:
            await asyncio.sleep(tokens)
            return answer
        finally:
            self.tokens += now() - started

    async def send(self, call):
        answers = await asyncio.gather(*(self.generate() for _ in range(call.n)))
        return dk.Completion([dk.Reply(text=answer) for answer in answers], 1, 1)

    async def agenerate_single(self, messages, **settings):
        """What its_hub calls."""
        return {"role": "assistant", "content": await self.generate()}


def sampler_of(pool):
    return dk.ParallelSampler(dk.LLM("recorded", transport=pool, timeout=None), expect=Recorded())


def ours(stop, **options):
    async def answer(pool):
        vote = dk.SelfConsistency(sampler_of(pool), stop, **options)
        return (await vote.select("Which?", CEILING)).answer

    return answer


async def its_hub_beta(pool):
    import its_hub

    unlimited = its_hub.LMOrchestrator(max_concurrency=-1)
    vote = its_hub.BetaSelfConsistency(0.95, Recorded().extract, orchestrator=unlimited)
    return (await vote.ainfer(pool, "Which?", budget=CEILING))["content"]


CONTENDERS = {
    "Full vote": ours(None),
    PEER: its_hub_beta,
    WAVES: ours(dk.Confident()),
    **{f"`spare={k}`": ours(dk.Confident(), spare=k) for k in SPARES},
}


def recorded_replies(row):
    """Each reply's answer and tokens, and the answers that are right."""
    answers = [reading(answer, row) for answer in row["answers"]]
    marked = {a for a, right in zip(answers, row.get("correct", ()), strict=False) if right}
    return [*zip(answers, row["tokens"], strict=True)], marked or {str(row["gold"]).lower()}


async def replay(contender, rows, shuffles):
    """For each question: the share right, and tokens and wait in multiples of one reply's."""
    chance, results = random.Random(0), []
    random.seed(0)  # its_hub breaks ties at random.
    for row in rows:
        replies, right = recorded_replies(row)
        one = np.mean(row["tokens"])
        for _ in range(shuffles):
            pool, started = Pool(chance.sample(replies, CEILING)), now()
            answer = await contender(pool)
            results.append([100 * (answer in right), pool.tokens / one, (now() - started) / one])
    return np.reshape(results, (len(rows), shuffles, 3)).mean(axis=1)


def difference(accuracies, others):
    """The mean difference over questions, with one standard error."""
    each = accuracies - others
    return f"{each.mean():+.2f} ± {each.std(ddof=1) / len(each) ** 0.5:.2f}"


def plot(results, path):
    import matplotlib
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 3.6), layout="constrained")
    for axes, (source, by_name) in zip(figure.subplots(1, 2), results.items(), strict=True):
        points = {name: each.mean(axis=0)[1:] for name, each in by_name.items()}
        races = [points[f"`spare={k}`"] for k in SPARES]
        axes.plot(*zip(*races, strict=True), "o-", color="#0072b2", markersize=4)
        labels = {str(k or "spare=0"): point for k, point in zip(SPARES, races, strict=True)}
        for name, colour in {WAVES: "#0072b2", PEER: "#e69f00", "Full vote": "0.55"}.items():
            axes.plot(*points[name], "s", color=colour)
            labels[name] = points[name]
        for name, point in labels.items():
            axes.annotate(
                name, point, (6, -8 if name == "spare=0" else 3), textcoords="offset points"
            )
        axes.set(title=source, xlabel="Tokens, in replies", xlim=(0, 50))
        axes.set(
            ylabel="Wait, in replies", ylim=(0, 1.12 * max(wait for _, wait in points.values()))
        )
        axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "races"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="report")
    parser.add_argument("--quick", action="store_true", help="a quarter of the shuffles")
    parser.add_argument("--plot", type=Path)
    options, results = parser.parse_args(), {}
    for source, shuffles in SHUFFLES.items():
        rows = [row for row in load(options.folder, source, options.split) if any(row["tokens"])]
        by_name = results[source] = {}
        print(f"\n{source}, {len(rows)} questions\n")
        print("| | Right % | Tokens | Wait | Points on its_hub | On waves |\n" + "|---" * 6 + "|")
        for name, contender in CONTENDERS.items():
            by_name[name] = run(replay(contender, rows, shuffles // (4 if options.quick else 1)))
        for name, each in by_name.items():
            right, tokens, wait = each.mean(axis=0)
            gaps = " | ".join(difference(each[:, 0], by_name[to][:, 0]) for to in (PEER, WAVES))
            print(f"| {name} | {right:.1f} | {tokens:.1f} | {wait:.2f} | {gaps} |", flush=True)
    if options.plot:
        plot(results, options.plot)


if __name__ == "__main__":
    main()
