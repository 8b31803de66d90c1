"""The adaptive fit against exhaustive ones: held-out accuracy of the vote, and calls.

    python -m tests.benchmarks.ddprompt_fit simulated [--first-seed 1000] [--runs 100]
    python -m tests.benchmarks.ddprompt_fit recorded DATA/recorded [--runs 30]

Both drive the fit's own schedule and estimates on tables of outcomes. `simulated` takes the planted
topics as the clusters; `recorded` embeds and clusters the real questions.
"""

import argparse
import asyncio
from collections import defaultdict

import numpy as np

from diversekit import LocalEmbedder
from diversekit.ddprompt.fit.schedule import Schedule
from diversekit.ddprompt.index.clustering import CentroidIndex, cluster
from diversekit.ddprompt.rates import ranking, raw_rates, shrunk_rates

from .reading import FORMATS, question_with_options
from .recorded import load

# Topics, questions in each, and the spreads in log-odds of a trigger overall and within a topic.
WORLDS = {
    "no topic effect": (4, 50, 0.5, 0.0),
    "weak": (4, 50, 0.5, 0.3),
    "strong": (4, 50, 0.5, 1.0),
    "strong, 100 each": (4, 100, 0.5, 1.0),
    "strong, 12 topics of 20": (12, 20, 0.5, 1.0),
}
UNREADABLE = 0.05
WRONG_ANSWERS = (0.5, 0.25, 0.15, 0.1)


def fits(right, second, k):
    """Each procedure's best k by cluster, and its calls, from tables of outcomes by cluster."""
    triggers, questions = right[0].shape[1], sum(map(len, right))
    schedule = Schedule([len(table) for table in right], triggers, k, adaptive=True)
    while trials := schedule.next_round():
        for trial in trials:
            cell = trial.question, trial.trigger
            calls = 1 + second[trial.cluster][cell]
            schedule.record(trial, right[trial.cluster][cell], calls)
    full = [table.astype(float) for table in right]
    shrunk, once = shrunk_rates(full), triggers + sum(s.sum() for s in second) / questions
    procedures = {
        "adaptive": (shrunk_rates(schedule.outcomes).by_cluster, schedule.calls / questions),
        "exhaustive": (shrunk.by_cluster, once),
        "paper": (raw_rates(full).by_cluster, 2 * triggers),
        "one set": ([shrunk.overall] * len(right), once),
    }
    return {
        name: (np.array([ranking(row)[:k] for row in rates]), calls)
        for name, (rates, calls) in procedures.items()
    }


def vote(ballots):
    """Whether each row's majority is answer 0. Negative answers abstain; ties go to the first."""
    votes = (ballots[:, :, None] == ballots[:, None, :]).sum(axis=2) * (ballots >= 0)
    return ballots[np.arange(len(ballots)), votes.argmax(axis=1)] == 0


def draws_until_decided(ballots):
    """The first count at which the leader cannot be passed, even by a tie."""
    k = ballots.shape[1]
    counts = np.sort((ballots[:, :, None] == np.arange(8)).cumsum(axis=1), axis=2)
    decided = counts[:, :, -1] - counts[:, :, -2] > k - np.arange(1, k + 1)
    return np.where(decided.any(axis=1), decided.argmax(axis=1) + 1, k)


def simulate(seed, topics, size, overall, local, k=5, held_out=1000):
    random = np.random.default_rng(seed)
    quality = random.normal(0, overall, 14) + random.normal(0, local, (topics, 14))
    odds = quality[:, None] + random.normal(0.8, 1.5, (topics, size + held_out, 1))
    right = random.random(odds.shape) < 1 / (1 + np.exp(-odds))
    answers = np.where(right, 0, 1 + random.choice(4, odds.shape, p=WRONG_ANSWERS))
    second = random.random(odds.shape) < UNREADABLE
    results = {}
    for name, (best, calls) in fits(right[:, :size], second[:, :size], k).items():
        ballots = np.vstack([answers[c, size:][:, best[c]] for c in range(topics)])
        asked = draws_until_decided(ballots).mean() * (1 + UNREADABLE)
        results[name] = 100 * vote(ballots).mean(), calls, asked
    return results


async def matrices(rows):
    """Answers as numbers (0 right, -1 unreadable), where a second call is due, and vectors."""
    answers, second = [], []
    for row in rows:
        expect, question = FORMATS[row["kind"]](), question_with_options(row)
        first = [expect.extract(text or "", question) for text in row["samples"]]
        again = [str(text) for text in row.get("restated") or row["answers"]]
        read = [
            expect.extract(b, question) if a is None else a
            for a, b in zip(first, again, strict=True)
        ]
        known = [await expect.read_gold(row["gold"], question), *read]
        same = [
            [g is not None and expect.same(g, a) for g in known] if a is not None else None
            for a in read
        ]
        answers.append([-1 if flags is None else flags.index(True) for flags in same])
        second.append([answer is None for answer in first])
    vectors = await LocalEmbedder().embed([row["question"] for row in rows])
    return np.array(answers), np.array(second), vectors


def replay(seed, answers, second, vectors, k):
    order = np.random.default_rng(seed).permutation(len(answers))
    train, test = np.split(order, [min(240, len(order) // 2)])
    found = cluster(vectors[train], seed=seed)
    samples = [train[sorted(rows)] for rows in found.members]
    labels, _ = CentroidIndex(found.centroids).nearest(vectors[test])
    fitted = fits([answers[s] == 0 for s in samples], [second[s] for s in samples], k)
    results = {}
    for name, (best, calls) in fitted.items():
        ballots = np.take_along_axis(answers[test], best[labels], axis=1)
        asked = draws_until_decided(ballots).mean() * (1 + second.mean())
        results[name] = 100 * vote(ballots).mean(), calls, asked
    return results


def show(name, runs):
    mean = {key: np.mean([run[key] for run in runs], axis=0) for key in runs[0]}
    accuracies = "  ".join(f"{key} {values[0]:.1f}" for key, values in mean.items())
    print(f"{name}: {accuracies}")
    for rival in ("exhaustive", "paper"):
        gaps = [run["adaptive"][0] - run[rival][0] for run in runs]
        margin = 1.96 * np.std(gaps, ddof=1) / len(gaps) ** 0.5
        print(f"    adaptive - {rival}: {np.mean(gaps):+.2f} ± {margin:.2f}", end="")
    _, fitting, asking = mean["adaptive"]
    print(f"    calls a question: fit {fitting:.2f} of {mean['paper'][1]:.0f}, vote {asking:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["simulated", "recorded"])
    parser.add_argument("folder", nargs="?")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=100)
    args = parser.parse_args()
    seeds = range(args.first_seed, args.first_seed + args.runs)
    if args.source == "simulated":
        for name, world in WORLDS.items():
            show(name, [simulate(seed, *world) for seed in seeds])
        return
    sets = defaultdict(list)
    for source in ("roleplay", "reread_4omini", "thoughtsource"):
        for row in load(args.folder, source, "report" if source == "roleplay" else "all"):
            sets[f"{source}, {row['model']}"].append(row)
    for name, rows in sets.items():
        answers, second, vectors = asyncio.run(matrices(rows))
        k = 5 if answers.shape[1] > 4 else 1
        title = f"{name}, {len(rows)} questions, {k} of {answers.shape[1]} prompts"
        show(title, [replay(seed, answers, second, vectors, k) for seed in seeds])


if __name__ == "__main__":
    main()
