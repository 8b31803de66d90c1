"""Samples requested against accuracy for each stopping rule, on recorded votes.

python -m tests.benchmarks.stopping DATA/recorded --plot docs/stopping.svg
"""

import argparse
import asyncio
import random
from pathlib import Path

import numpy as np

from diversekit.answers import AnswerFormat
from diversekit.samplers import ParallelSampler
from diversekit.selection import Confident, Decided, SelfConsistency, StopRule
from diversekit.selection.confident import chance_of_upset
from diversekit.testing import ScriptedLLM

from .recorded import SPLITS, load

CEILING = 40
# More shuffles where there are fewer questions and closer votes.
SHUFFLES = {"jhu_gpt35": 48, "rasc_answers": 24, "boinf": 4}
UNREADABLE = "unreadable"
DEFAULT, BASELINE = "Confident()", "Beta 0.95"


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


def beta(confidence):
    return Threshold(lambda top, second: chance_of_upset(top, second) <= 1 - confidence)


def lead(votes):
    return Threshold(lambda top, second: top - second >= votes)


RULES = {
    "Full vote": {"stop": None},
    "Decided()": {},
    BASELINE: {"stop": beta(0.95)},
    DEFAULT: {"stop": Confident()},
    "Confident(), min_wave=4": {"stop": Confident(), "min_wave": 4},
    "Lead 3": {"stop": lead(3)},
}
CURVES = {
    **{f"Confident({patience})": {"stop": Confident(patience)} for patience in (10, 20, 64, 200)},
    **{f"Beta {level}": {"stop": beta(level)} for level in (0.8, 0.9, 0.99)},
    **{f"Lead {votes}": {"stop": lead(votes)} for votes in (2, 5)},
    **{f"Fixed {n}": {"stop": None, "n": n} for n in (3, 5, 10, 20)},
}


def reading(answer, row):
    """The source's own reading, with its ways of saying "unreadable" made one."""
    failed = answer in (None, "", "error", "ERROR", "unextractable")
    no_such_option = row.get("choices") and answer not in row["choices"]
    return UNREADABLE if failed or no_such_option else str(answer).lower()


def shuffled_votes(rows, shuffles):
    generator = random.Random(0)
    for row in rows:
        answers = [reading(answer, row) for answer in row["answers"]]
        for _ in range(shuffles):
            yield generator.sample(answers, CEILING), str(row["gold"]).lower()


async def run(votes, n=CEILING, **options):
    """For each vote: the samples and requests that the model was asked for, and 100 if right."""
    results = []
    for replies, gold in votes:
        llm = ScriptedLLM(replies)
        vote = SelfConsistency(ParallelSampler(llm, expect=Recorded()), **options)
        answer = (await vote.select("?", n)).answer
        results.append((sum(call.n for call in llm.calls), len(llm.calls), 100 * (answer == gold)))
    return np.array(results)


async def measure(folder, split, rules, shuffles=None):
    """`results[rule][set]` has a row for each question: its mean samples, waves and accuracy."""
    results = {name: {} for name in rules}
    for source in SHUFFLES:
        rows = [row for row in load(folder, source, split) if len(row["answers"]) >= CEILING]
        votes = list(shuffled_votes(rows, shuffles or SHUFFLES[source]))
        print(f"{source}: {len(rows)} questions, {len(votes)} votes", flush=True)
        for name, options in rules.items():
            results[name][source] = (await run(votes, **options)).reshape(len(rows), -1, 3).mean(1)
    return results


def overall(by_set):
    return np.mean([rows.mean(0) for rows in by_set.values()], axis=0)


def report(results):
    print(f"\n| Rule | {' | '.join(SHUFFLES)} | Samples | Waves | Accuracy | Points lost |")
    for name, by_set in results.items():
        cells = [f"{rows[:, 0].mean():.1f} / {rows[:, 2].mean():.1f}" for rows in by_set.values()]
        losses = [
            results["Full vote"][source][:, 2] - rows[:, 2] for source, rows in by_set.items()
        ]
        error = np.sqrt(sum(loss.var(ddof=1) / len(loss) for loss in losses)) / len(losses)
        samples, waves, accuracy = overall(by_set)
        lost = f"{np.mean([loss.mean() for loss in losses]):.2f} ± {error:.2f}"
        cells += [f"{samples:.2f}", f"{waves:.1f}", f"{accuracy:.2f}", lost]
        print(f"| {name} | {' | '.join(cells)} |")
    ratio = overall(results[BASELINE])[0] / overall(results[DEFAULT])[0]
    print(f"\n{DEFAULT} requests {ratio:.2f} times fewer samples than {BASELINE}.")


def plot(results, path):
    import matplotlib
    from matplotlib.figure import Figure

    points = {name: overall(by_set)[[0, 2]] for name, by_set in results.items() if "," not in name}
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.axhline(points["Full vote"][1], color="0.5", linestyle=":", label="Full vote of 40")
    colours = {"Fixed": "0.55", "Beta": "#e69f00", "Lead": "#009e73", "Confident": "#0072b2"}
    for family, colour in colours.items():
        curve = sorted(tuple(point) for name, point in points.items() if name.startswith(family))
        label = {"Fixed": "Fixed n", "Lead": "Fixed lead", "Beta": "Beta rule"}.get(family, family)
        axes.plot(*zip(*curve, strict=True), "o-", color=colour, label=label, markersize=4)
    for name, offset in {DEFAULT: (-75, 12), BASELINE: (12, -28), "Decided()": (-24, -28)}.items():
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
    parser.add_argument("--shuffles", type=int, help="of each question; fewer is quicker")
    parser.add_argument("--plot", type=Path, help="sweep each rule's setting too, and draw them")
    args = parser.parse_args()
    rules = RULES | CURVES if args.plot else RULES
    results = asyncio.run(measure(args.folder, args.split, rules, args.shuffles))
    report(results)
    if args.plot:
        plot(results, args.plot)


if __name__ == "__main__":
    main()
