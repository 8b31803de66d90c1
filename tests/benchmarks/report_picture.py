"""The run behind the picture in docs/reports.md: sixteen strategies on recorded answers.

    python -m tests.benchmarks.report_picture boinf.jsonl.gz FOLDER

Each line of the file has a question's `task`, `id` and `gold`, a `model`, and that model's
`answers` with their `tokens`. The picture is the top of FOLDER/report.html.
"""

import asyncio
import gzip
import json
import random
import re
import sys

from diversekit import (
    LLM,
    ChoiceAnswer,
    Confident,
    Example,
    ParallelSampler,
    Reply,
    SelfConsistency,
    Strategy,
    compare,
)
from diversekit.experiments import Examples
from diversekit.llm import Completion, Transport

TASK = "gpqa_diamond"
MODELS = ("gpt-oss-20b", "Qwen3-30B-A3B-Thinking-2507")


class Recorded(Transport):
    """Draws one of a question's recorded answers by the call's seed, and bills its tokens."""

    max_n = 1

    def __init__(self, rows):
        self.rows = rows

    async def send(self, call):
        row = self.rows[int(re.search(r"Question (\d+)", call.messages[-1]["content"])[1])]
        at = random.Random(call.params["seed"]).randrange(len(row["answers"]))
        return Completion([Reply(text=rf"\boxed{{{row['answers'][at]}}}")], 0, row["tokens"][at])


async def main(path, out):
    with gzip.open(path, "rt") as file:
        rows = [row for row in map(json.loads, file) if row["task"] == TASK]
    recorded = {
        model: {row["id"]: row for row in rows if row["model"] == model} for model in MODELS
    }
    first, second = recorded.values()
    shared = sorted(first.keys() & second.keys())
    examples = [Example(question=f"Question {at}", gold=first[at]["gold"]) for at in shared]
    strategies = {}
    for model in MODELS:
        llm = LLM(model, transport=Recorded(recorded[model]))
        sampler = ParallelSampler(llm, expect=ChoiceAnswer())
        strategies[f"one ({model})"] = Strategy(sampler, 1)
        for n in (3, 5, 9, 15):
            strategies[f"vote {n} ({model})"] = Strategy(SelfConsistency(sampler), n)
        for n in (9, 15):
            vote = SelfConsistency(sampler, stop=Confident())
            strategies[f"confident {n} ({model})"] = Strategy(vote, n)
        strategies[f"all 15 ({model})"] = Strategy(sampler, 15)
    print(await compare(strategies, Examples(examples, name="GPQA Diamond"), seed=0, out=out))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
