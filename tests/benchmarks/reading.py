"""How often the answer formats read recorded replies right, beside two common readers.

    python -m tests.benchmarks.reading DATA/recorded [--split tune] [--misses roleplay/number]
    python -m tests.benchmarks.reading tests/benchmarks/replies/held_out.jsonl [--misses KIND]

A reply counts where its source's own reading equals the gold. In roleplay and thoughtsource that
reading is the model's reply to a second call, so it may name an answer that the first never gave.
zeroeval has no readings: there, a reply counts where its JSON's `answer` is the gold's text.

The files in replies/ hold model-written replies that are easy to misread, each with its `expected`
reading. Where that is null, to abstain is right.
"""

import argparse
import asyncio
import json
import logging
import re
import statistics
import time
from collections import Counter, defaultdict
from pathlib import Path

from diversekit.answers import ChoiceAnswer, MathAnswer, NumberAnswer, TextAnswer, YesNoAnswer

from .recorded import SPLITS, load

SOURCES = "roleplay mmlu_pro zeroeval reread_4omini rgym_think jhu_gpt35 thoughtsource".split()  # noqa: SIM905
FORMATS = {
    "number": NumberAnswer,
    "choice": ChoiceAnswer,
    "yesno": YesNoAnswer,
    "text": TextAnswer,
    "math": MathAnswer,
}


def as_float(text):
    try:
        return float(str(text).replace(",", ""))
    except ValueError:
        return None


def close(number, gold):
    return number is not None and abs(number - float(gold.replace(",", ""))) < 1e-6


def json_answer(reply):
    try:
        return str(json.loads(reply[reply.find("{") : reply.rfind("}") + 1])["answer"])
    except (ValueError, KeyError):
        return None


def confirmed(row):
    """The replies that the source read as the gold."""
    readings = row.get("answers") or map(json_answer, row["samples"])
    for index, (reply, reading) in enumerate(zip(row["samples"], readings, strict=True)):
        if row["kind"] == "number":
            agrees = close(as_float(reading), row["gold"])
        else:
            agrees = str(reading).lower() == row["gold"].lower()
        if reply and (agrees or ("correct" in row and row["correct"][index])):
            yield reply


def question_with_options(row):
    if "Answer Choices" in row["question"] or not row.get("choices"):
        return row["question"]
    return "\n".join([row["question"], *(f"({k}) {v}" for k, v in row["choices"].items())])


def last_number(reply):
    numbers = re.findall(r"-?\d[\d,]*(?:\.\d+)?", reply)
    return as_float(numbers[-1]) if numbers else None


def math_verify_agrees(reply, gold):
    from math_verify import parse, verify

    return verify(parse(f"${gold}$"), parse(reply))


async def measure(folder, source, options):
    counts, seconds = defaultdict(Counter), defaultdict(list)
    for row in load(folder, source, options.split):
        kind, gold, question = row["kind"], row["gold"], question_with_options(row)
        if options.misses and options.misses not in f"{source}/{kind}":
            continue
        expect = FORMATS[kind]()
        for reply in confirmed(row):
            started = time.thread_time()
            answer = expect.extract(reply, question)
            seconds[kind].append(time.thread_time() - started)
            right = await expect.is_correct(answer, gold, question)
            outcome = "right" if right else "abstains" if answer is None else "wrong"
            counts[kind][outcome] += 1
            if options.misses and not right:
                print(f"{outcome} {answer!r} for {gold}: {question[-90:]!r} -> {reply[-260:]!r}")
            if kind == "number":
                counts[kind]["last number"] += close(last_number(reply), gold)
            if kind in ("number", "math") and not options.misses:
                counts[kind]["math-verify"] += math_verify_agrees(reply, gold)
    for kind, count in counts.items():
        total = len(seconds[kind])
        shares = [f"{count[name] / total:.2%}" for name in ("right", "wrong", "abstains")]
        shares += [
            f"{count[name] / total:.2%}" if name in count else ""
            for name in ("math-verify", "last number")
        ]
        milliseconds = f"{statistics.median(seconds[kind]) * 1000:.3f}"
        print("|", " | ".join([source, kind, f"{total:,}", *shares, milliseconds]), "|")


def written(path):
    return [json.loads(line) for line in Path(path).read_text(encoding="utf-8").splitlines()]


def outcome_of(case):
    """The reading of a written case, and whether it is right, wrong or abstains."""
    expect, expected = FORMATS[case["format"]](), case["expected"]
    answer = expect.extract(case["reply"], case["question"])
    if answer is None:
        return None, "right" if expected is None else "abstains"
    return answer, "right" if expected is not None and expect.same(expected, answer) else "wrong"


def measure_written(path, misses):
    counts = defaultdict(Counter)
    for case in written(path):
        answer, outcome = outcome_of(case)
        counts[case["kind"]][outcome] += 1
        if misses is not None and misses in case["kind"] and outcome != "right":
            print(f"{outcome} {answer!r} for {case['expected']!r}: {case['reply']!r}")
    print("| Kind | Right | Wrong | Abstains |\n|---|---|---|---|")
    for kind, count in [*counts.items(), ("all", sum(counts.values(), Counter()))]:
        print(f"| {kind} | {count['right']} | {count['wrong']} | {count['abstains']} |")


async def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="a folder of recorded replies, or a file of written ones")
    parser.add_argument("--split", choices=SPLITS, default="report")
    parser.add_argument("--misses", help="print the misread replies of one SOURCE/KIND, or /KIND")
    options = parser.parse_args()
    logging.disable()  # math-verify logs every reply that it cannot parse.
    if options.path.endswith(".jsonl"):
        measure_written(options.path, options.misses)
        return
    print("| Source | Kind | Replies | Right | Wrong | Abstains | math-verify | Last number | ms |")
    print("|---" * 9 + "|")
    for source in SOURCES:
        await measure(options.path, source, options)


if __name__ == "__main__":
    asyncio.run(main())
