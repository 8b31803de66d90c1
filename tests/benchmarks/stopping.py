"""Samples requested against accuracy for each stopping rule, on recorded votes.

python -m tests.benchmarks.stopping DATA/recorded --plot docs/benchmarks/stopping.svg

The engine votes over a scripted model, which counts what it is asked for. The luck of the shuffles
moves those accuracies by a tenth of a point, as much as the rules differ. So the same rules are
also replayed in NumPy on many more shuffles, once the replay has matched the engine vote for vote.
"""

import argparse
import asyncio
import random
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

from diversekit.answers import AnswerFormat
from diversekit.answers.tally import Group
from diversekit.samplers import ParallelSampler
from diversekit.selection import Confident, Decided, Progress, SelfConsistency, StopRule
from diversekit.selection.stopping import chance_of_upset
from diversekit.testing import ScriptedLLM

from .recorded import SPLITS, load

CEILING = 40
# More shuffles where there are fewer questions and closer votes.
SHUFFLES = {"jhu_gpt35": 48, "rasc_answers": 24, "boinf": 4}
REPLAYS = 1000
UNREADABLE = "unreadable"
FULL, DEFAULT, BASELINE = "Full vote", "Confident()", "Beta 0.95"


class Recorded(AnswerFormat):
    def extract(self, reply, question=""):
        return None if reply == UNREADABLE else reply


class Threshold(StopRule):
    """Stops once `passes(top, second)`, with the same smallest waves and the same exit when the
    winner cannot change as `Confident` has, so that only the criterion differs."""

    def __init__(self, passes):
        self.passes = passes

    def needed(self, progress):
        top, second = progress.top_two
        most = Decided().needed(progress)
        return next((more for more in range(most) if self.passes(top + more, second)), most)


class Fixed(StopRule):
    def __init__(self, n):
        self.n = n

    def needed(self, progress):
        return max(0, self.n - progress.drawn)


def beta(confidence):
    return Threshold(lambda top, second: chance_of_upset(top, second) <= 1 - confidence)


def lead(votes):
    return Threshold(lambda top, second: top - second >= votes)


RULES = {
    FULL: None,
    "Decided()": Decided(),
    BASELINE: beta(0.95),
    "Lead 3": lead(3),
    DEFAULT: Confident(),
}
CURVES = {
    **{f"Confident({patience})": Confident(patience) for patience in (10, 20, 60, 100, 200, 1000)},
    **{f"Beta {level}": beta(level) for level in (0.8, 0.9, 0.99)},
    **{f"Lead {votes}": lead(votes) for votes in (2, 4, 6)},
    **{f"Fixed {n}": Fixed(n) for n in (3, 5, 7, 10, 15, 20, 25)},
}


def reading(answer, row):
    """The source's own reading, with its ways of saying "unreadable" made one."""
    failed = answer in (None, "", "error", "ERROR", "unextractable")
    no_such_option = row.get("choices") and answer not in row["choices"]
    return UNREADABLE if failed or no_such_option else str(answer).lower()


def questions_of(folder, source, split):
    """The recorded answers and the gold of each question that has enough for a full vote."""
    return [
        ([reading(answer, row) for answer in row["answers"]], str(row["gold"]).lower())
        for row in load(folder, source, split)
        if len(row["answers"]) >= CEILING
    ]


async def run_engine(votes, gold, stop, min_wave=1):
    """For each vote: 100 if it is right, and the samples and requests that the model got."""
    results = []
    for replies in votes:
        llm = ScriptedLLM(replies)
        vote = SelfConsistency(ParallelSampler(llm, expect=Recorded()), stop, min_wave=min_wave)
        answer = (await vote.select("?", CEILING)).answer
        results.append((100 * (answer == gold), sum(call.n for call in llm.calls), len(llm.calls)))
    return np.array(results)


@cache
def stopping_table(rule):
    """Whether `rule` stops at [drawn, top, second], if the ceiling is far away."""
    table = np.zeros([CEILING + 1] * 3, bool)
    for drawn, top, second in np.ndindex(table.shape):
        if second <= top <= drawn - second:
            tally = [Group(None, [0] * votes) for votes in (top, second) if votes]
            table[drawn, top, second] = not rule.needed(Progress(tally, [], drawn, 1000))
    return table


def replay(votes, gold, rules):
    """For each rule, the first two columns of `run_engine`."""
    names, codes = np.unique(votes, return_inverse=True)
    # Two columns that nobody voted for stand in for the answers that are yet to come.
    cast = codes.reshape(-1, CEILING, 1) == [*np.flatnonzero(names != UNREADABLE), -1, -1]
    first = np.where(cast.any(1), cast.argmax(1), CEILING).astype(np.int16)[:, None]
    counts = cast.cumsum(1, dtype=np.int16)
    # Ranks by votes, and then by which came first.
    rank = np.where(counts, 64 * counts + CEILING - first, 0)
    second, top = np.moveaxis(np.sort(rank)[..., -2:], -1, 0)
    right = np.append(names[names != UNREADABLE] == gold, [0, 0])[rank.argmax(2)] * (top > 0)
    drawn = np.arange(1, CEILING + 1)
    decided = (top > second + 64 * (CEILING - drawn)) | (drawn == CEILING)
    results = {}
    for name, rule in rules.items():
        stops = drawn == np.full_like(top, CEILING)
        if rule is not None:
            stops |= stopping_table(rule)[drawn, top // 64, second // 64]
        last = (stops if rule is None or isinstance(rule, Fixed) else stops | decided).argmax(1)
        results[name] = np.column_stack([100 * right[np.arange(len(last)), last], last + 1])
    return results


async def measure(folder, split, shuffles):
    """The engine's results and the replay's: a row of means for each rule, set and question."""
    counted, replayed = (defaultdict(lambda: defaultdict(list)) for _ in range(2))
    for source in SHUFFLES:
        rows = questions_of(folder, source, split)
        print(f"{source}: {len(rows)} questions", flush=True)
        few, many = random.Random(0), np.random.default_rng(0)
        for answers, gold in rows:
            votes = [few.sample(answers, CEILING) for _ in range(shuffles or SHUFFLES[source])]
            expected = replay(votes, gold, RULES)
            for name, rule in RULES.items():
                results = await run_engine(votes, gold, rule)
                assert (results[:, :2] == expected[name]).all(), f"The replay of {name} differs."
                counted[name][source].append(results.mean(0))
            results = await run_engine(votes, gold, Confident(), min_wave=4)
            counted[f"{DEFAULT}, min_wave=4"][source].append(results.mean(0))
            copies = np.tile(answers, (REPLAYS if len(set(answers)) > 1 else 1, 1))
            votes = many.permuted(copies, axis=1)[:, :CEILING]
            for name, results in replay(votes, gold, RULES | CURVES).items():
                replayed[name][source].append(results.mean(0))
    return counted, replayed


def overall(by_set):
    return np.mean([np.mean(rows, axis=0) for rows in by_set.values()], axis=0)


def report(title, results):
    print(f"\n{title}\n| Rule | {' | '.join(SHUFFLES)} | Accuracy | Points lost | Samples | Waves")
    for name, by_set in results.items():
        cells = ["{1:.1f} / {0:.1f}".format(*np.mean(rows, axis=0)) for rows in by_set.values()]
        losses = [np.array(results[FULL][s])[:, 0] - np.array(by_set[s])[:, 0] for s in SHUFFLES]
        error = np.sqrt(sum(loss.var(ddof=1) / len(loss) for loss in losses)) / len(losses)
        accuracy, *costs = overall(by_set)
        lost = f"{overall(results[FULL])[0] - accuracy:.2f} ± {error:.2f}"
        print("", name, *cells, f"{accuracy:.2f}", lost, *(f"{c:.2f}" for c in costs), sep=" | ")
    ratio = overall(results[BASELINE])[1] / overall(results[DEFAULT])[1]
    print(f"{DEFAULT} requests {ratio:.2f} times fewer samples than {BASELINE}.")


def plot(results, path):
    import matplotlib
    from matplotlib.figure import Figure

    points = {name: overall(by_set)[::-1] for name, by_set in results.items()}
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(points[FULL][1], color="0.5", linestyle=":", label="Full vote of 40")
    colours = {"Fixed": "0.55", "Beta": "#e69f00", "Lead": "#009e73", "Confident": "#0072b2"}
    for family, colour in colours.items():
        curve = sorted(tuple(point) for name, point in points.items() if name.startswith(family))
        label = {"Fixed": "Fixed n", "Lead": "Fixed lead", "Beta": "Beta rule"}.get(family, family)
        axes.plot(*zip(*curve, strict=True), "o-", color=colour, label=label, markersize=4)
    for name, offset in {DEFAULT: (-75, 12), BASELINE: (12, -28), "Decided()": (18, -24)}.items():
        axes.plot(*points[name], "o", color="black", fillstyle="none", markersize=9)
        line = {"arrowstyle": "-", "shrinkB": 5}
        axes.annotate(name, points[name], offset, textcoords="offset points", arrowprops=line)
    axes.set(xlabel="Samples requested per question", ylabel="Accuracy (%)", xlim=(0, 30))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "stopping"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--split", choices=SPLITS, default="report")
    parser.add_argument("--shuffles", type=int, help="of each question, for the engine")
    parser.add_argument("--plot", type=Path, help="draw the replay's curves in this file")
    args = parser.parse_args()
    counted, replayed = asyncio.run(measure(args.folder, args.split, args.shuffles))
    report("Counted at the model", counted)
    report(f"Replayed on {REPLAYS:,} shuffles", replayed)
    if args.plot:
        plot(replayed, args.plot)


if __name__ == "__main__":
    main()
