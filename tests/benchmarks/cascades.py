"""A cascade against one reply of its strong model, which costs ten times as much.

python -m tests.benchmarks.cascades DATA/recorded

The cheap stage's `n` and `agreement` are chosen on one half of the questions, as the most accurate
that cost at most half as much as the strong model, and tested on the other half. Then the halves
change places.
"""

import argparse
import random
from pathlib import Path

import numpy as np

import diversekit as dk

from ..virtual_time import now, run
from .races import Pool, difference, recorded_replies, sampler_of
from .recorded import load

PRICE = 10
SHUFFLES = {"tune": 8, "report": 32}
SETTINGS = [(2, 1), (3, 0.6), (3, 1), (4, 0.75), (4, 1)]
STRONG = {"boinf": "Qwen3-30B-A3B-Thinking-2507", "autotts": "Qwen3-8B"}
CHEAP = {
    "boinf": ["gpt-oss-20b", "NVIDIA-Nemotron-Nano-9B-v2", "Phi-4-reasoning", "Qwen3-14B"],
    "autotts": ["Qwen3-1.7B"],
}


def pairs_of(folder, source, cheap, strong, split):
    """The two models' rows for each question that both have answered."""
    rows = {(row["model"], row["task"], row["id"]): row for row in load(folder, source, split)}
    keys = [key[1:] for key in rows if key[0] == cheap and (strong, *key[1:]) in rows]
    return [(rows[cheap, *key], rows[strong, *key]) for key in keys]


async def replay(pairs, n, agreement, shuffles):
    """For each question, the means of what `main` unpacks."""
    chance, results = random.Random(0), []
    for rows in pairs:
        (cheap, right), (strong, also_right) = map(recorded_replies, rows)
        right |= also_right
        for _ in range(shuffles):
            drawn = chance.sample(cheap, 8), chance.sample(strong, 1)
            pools, started = [*map(Pool, drawn)], now()
            stages = [
                dk.SelfConsistency(sampler_of(p), n=k) for p, k in zip(pools, (n, 1), strict=True)
            ]
            decision = await dk.Cascade(stages, agreement).select("Which?")
            replies = {each.stage: len(each.samples) for each in [decision, *decision.others]}
            [(answer, tokens)] = drawn[1]
            accuracies = (100 * (a in right) for a in (drawn[0][0][0], answer, decision.answer))
            by_call = replies[0] / PRICE + replies.get(1, 0)
            by_token = pools[0].tokens / PRICE + pools[1].tokens
            results.append([*accuracies, by_call, by_token, now() - started, tokens])
    return np.reshape(results, (len(pairs), shuffles, -1)).mean(axis=1)


def best_setting(pairs):
    means = {each: run(replay(pairs, *each, SHUFFLES["tune"])).mean(axis=0) for each in SETTINGS}
    affordable = [each for each in SETTINGS if means[each][3] <= 0.5]
    if not affordable:
        return min(SETTINGS, key=lambda each: means[each][3])
    return max(affordable, key=lambda each: means[each][2])


def show(label, results):
    cheap, strong, cascade, by_call, by_token, wait, tokens = results.mean(axis=0)
    print(
        f"| {label} | {len(results)} | {cheap:.1f} | {strong:.1f} | {cascade:.1f} "
        f"| {difference(results[:, 2], results[:, 1])} | {by_call:.2f} | {by_token / tokens:.2f} "
        f"| {wait / tokens:.2f} |",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    print("| | Questions | Cheap | Strong | Cascade | Points | Cost by call | By token | Wait |")
    print("|---" * 9 + "|")
    for source, cheap in ((name, each) for name in CHEAP for each in CHEAP[name]):
        halves = [pairs_of(folder, source, cheap, STRONG[source], split) for split in SHUFFLES]
        tested = []
        for tuning, testing in (halves, halves[::-1]):
            setting = best_setting(tuning)
            tested.append(run(replay(testing, *setting, SHUFFLES["report"])))
            show(f"A half, with n and agreement {setting}", tested[-1])
        show(f"**{cheap}**", results := np.concatenate(tested))
        tasks = np.array([row["task"].rstrip("0123456789") for row, _ in halves[1] + halves[0]])
        for task in sorted({*tasks}):
            show(task, results[tasks == task])


if __name__ == "__main__":
    main()
