"""`JudgeVoter` beside `JudgeScorer` and a random pick, with a real model as the judge.

    python -m tests.benchmarks.judges DATA --model hosted_vllm/NAME --api-base URL

LLMBar's pairs carry its authors' preference. The other set is GPT-3.5's three recorded replies to
GSM8K and SVAMP questions, where some are right and some wrong. The judges read no answer format,
so they get no help from a count of equal answers.
"""

import argparse
import asyncio
import json
import random
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from diversekit import (
    LLM,
    JudgeScorer,
    JudgeVoter,
    NumberAnswer,
    SelectionError,
    choose,
    track_usage,
)

from .recorded import load
from .tables import print_table


class Case(NamedTuple):
    prompt: str
    texts: list[str]
    right: list[bool]


def llmbar(data):
    for row in json.loads((data / "more_benchmarks/llmbar_natural.json").read_bytes()):
        yield Case(
            row["input"], [row["output_1"], row["output_2"]], [row["label"] == i for i in (1, 2)]
        )


async def arithmetic(data, split, limit):
    rows = [
        r for r in load(data / "recorded", "roleplay", split) if r["task"] in ("GSM8K", "SVAMP")
    ]
    random.Random(0).shuffle(rows)
    cases, expect = [], NumberAnswer()
    for row in rows:
        texts = random.Random(row["question"]).sample(row["samples"], len(row["samples"]))
        answers = [expect.extract(text, row["question"]) for text in texts]
        right = [await expect.is_correct(answer, row["gold"]) for answer in answers]
        if None not in answers and len(set(right)) == 2:
            cases.append(Case(row["question"], texts, right))
    return cases[:limit]


async def judged(case, log, **judge):
    """A judge that gives no verdict earns what a random pick does."""
    with track_usage() as meter:
        try:
            decision = await choose(case.prompt, case.texts, seed=0, **judge)
        except SelectionError:
            decision = None
    usage = meter.usage + meter.replayed
    figures = {
        "Right %": 100 * (case.right[decision.best.slot] if decision else mean(case.right)),
        "Tied %": 100 * bool(decision and decision.tied),
        "No verdict %": 100 * (decision is None),
        "Calls": usage.calls,
        "Tokens in": usage.input_tokens,
        "Tokens out": usage.output_tokens,
    }
    if log:
        row = {"judge": [*judge], **case._asdict(), "reasons": decision and decision.reasons}
        print(json.dumps(row | figures), file=log, flush=True)
    return figures


async def main(options):
    settings = {"temperature": 0, "max_tokens": 400, "thinking": False, "timeout": None}
    llm = LLM(options.model, api_base=options.api_base, cache=options.cache, **settings)
    sets = {
        "llmbar": [*llmbar(options.data)],
        "arithmetic": await arithmetic(options.data, options.split, options.limit),
    }
    judges = {"JudgeScorer": {"scorer": JudgeScorer(llm)}, "JudgeVoter": {"voter": JudgeVoter(llm)}}
    runs = {
        (name, label): asyncio.gather(*(judged(case, options.log, **judge) for case in sets[name]))
        for name in options.sets
        for label, judge in judges.items()
    }
    for name in options.sets:
        chance = [100 * mean(case.right) for case in sets[name]]
        print(f"\n{name}: {len(chance)} cases, a random pick is right in {mean(chance):.1f}%\n")
        rows = {label: await runs[name, label] for label in judges}
        print_table(rows)
        print_table({"Random": [{"Right %": each} for each in chance]} | rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--api-base")
    parser.add_argument("--sets", nargs="+", default=["llmbar", "arithmetic"])
    parser.add_argument("--split", choices=["report", "tune"], default="report")
    parser.add_argument("--limit", type=int, default=60, help="how many arithmetic questions")
    parser.add_argument("--cache", help="a SQLite file, so that a run resumes")
    parser.add_argument("--log", type=argparse.FileType("w"), help="a file for every verdict")
    asyncio.run(main(parser.parse_args()))
