"""Whether five programs that differ solve more HumanEval tasks than five independent ones.

    python -m tests.benchmarks.programs HumanEval.jsonl.gz --model hosted_vllm/NAME --api-base URL

It runs the model's programs with your permissions, so start it in a container.

"Best of 5" is `choose` with one public test as its scorer: the task's first assertion. The last
column is what independent draws reach for the same tokens, in and out, on the same task. It is read
off a pool of `--pool` draws, and is a lower bound where a method spent more than the whole pool.
"""

import argparse
import ast
import asyncio
import gzip
import json
import math
import random
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path
from statistics import mean

from diversekit import (
    LLM,
    PAPER_DECODING,
    CodeAnswer,
    NoCandidatesError,
    choose,
    lexical_diversity,
    pass_at_k,
    track_usage,
)

from .solutions import DEFAULTS
from .tables import print_table

N = 5
EXPECT = CodeAnswer()
ASK = "Write this Python function. Give only its code, without the docstring or comments.\n\n{}"


@cache
def passes(program):
    with tempfile.TemporaryDirectory() as folder:
        try:
            run = subprocess.run(
                [sys.executable, "-I", "-S", "-"],
                # A limit on CPU time does not depend on how busy the machine is.
                input=f"from resource import *\nsetrlimit(RLIMIT_CPU, (3, 3))\n"
                f"setrlimit(RLIMIT_AS, (2**30, 2**30))\n{program}\nprint('all passed')".encode(),
                cwd=folder,
                env={},
                capture_output=True,
                timeout=60,
            )
        except subprocess.TimeoutExpired:
            return False
    return run.stdout.strip().endswith(b"all passed")


def solves(task, code, test):
    """The task's own text comes first, for its imports and helpers."""
    call = f"check({task['entry_point']})"
    return code is not None and passes("\n".join([task["prompt"], code, test, call]))


def first_test(task):
    tree = ast.parse(task["test"])
    [check] = [node for node in tree.body if getattr(node, "name", None) == "check"]
    uses = (at for at, line in enumerate(check.body) if "candidate(" in ast.unparse(line))
    del check.body[next(uses) + 1 :]
    return ast.unparse(tree)


async def draw(method, task, n, options):
    settings = {"max_tokens": 2048, "thinking": False, "timeout": None, **PAPER_DECODING}
    async with LLM(
        options.model, api_base=options.api_base, cache=options.cache, **settings
    ) as llm:
        with track_usage() as meter:
            try:
                sampler = DEFAULTS[method](llm, expect=EXPECT)
                samples = await sampler.sample(ASK.format(task["prompt"].strip()), n, seed=0)
            except NoCandidatesError as error:
                samples = error.samples
    right = [await asyncio.to_thread(solves, task, a, task["test"]) for a in samples.answers]
    if options.log:
        row = {"method": method, "task": task["task_id"], "texts": samples.texts, "right": right}
        print(
            json.dumps(row | {"missing": [f.cause for f in samples.failures]}),
            file=options.log,
            flush=True,
        )
    return samples, right, meter.usage + meter.replayed


async def best_is_right(task, candidates):
    if not candidates:
        return False
    public = first_test(task)
    decision = await choose(
        task["prompt"], candidates, expect=EXPECT, scorer=lambda c: solves(task, c.answer, public)
    )
    return await asyncio.to_thread(solves, task, decision.answer, task["test"])


def pass_at(right, k):
    """pass@k for any real k, by interpolation, and no further than the pool reaches."""
    k = min(k, len(right))
    low, high = (pass_at_k(right, at) if at else 0 for at in (math.floor(k), math.ceil(k)))
    return low + (high - low) * (k % 1)


async def measure(task, options):
    methods = [method for method in options.methods if method != "independent"]
    (pool, pooled, bought), *others = await asyncio.gather(
        draw("independent", task, options.pool, options),
        *(draw(method, task, N, options) for method in methods),
    )
    # One request reads the prompt once, however many choices it asks for.
    read, written = bought.input_tokens / bought.calls, bought.output_tokens / options.pool
    sets = {"independent": (pool.candidates[:N], pooled[:N], read, N * written)}
    for method, (samples, right, usage) in zip(methods, others, strict=True):
        sets[method] = samples.candidates, right, usage.input_tokens, usage.output_tokens
    figures = {}
    for method, (candidates, right, tokens_in, tokens_out) in sets.items():
        affordable = (tokens_in + tokens_out - read) / written
        figures[method] = {
            "Programs": len({EXPECT.key(c.answer) for c in candidates if c.answer}),
            "Lexical %": 100 * lexical_diversity([c.answer for c in candidates if c.answer]),
            "Right %": 100 * mean(right or [0]),
            "pass@5": 100 * any(right),
            "Best of 5": 100 * await best_is_right(task, candidates),
            "Tokens in": tokens_in,
            "Tokens out": tokens_out,
            "pass@5 minus independent at equal tokens": 100
            * (any(right) - pass_at(pooled, max(0, affordable))),
        }
    return figures


async def main(options):
    with gzip.open(options.tasks) as lines:
        tasks = random.Random(0).sample([*map(json.loads, lines)], 164)[options.skip :][
            : options.limit
        ]
    room = asyncio.Semaphore(options.concurrency)

    async def in_turn(task):
        async with room:
            return await measure(task, options)

    results = await asyncio.gather(*map(in_turn, tasks))
    print_table({method: [each[method] for each in results] for method in results[0]})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--api-base")
    parser.add_argument("--methods", nargs="+", choices=DEFAULTS, default=list(DEFAULTS))
    parser.add_argument("--limit", type=int, default=60)
    parser.add_argument("--skip", type=int, default=0, help="60 gives other tasks, to tune on")
    parser.add_argument("--pool", type=int, default=10, help="independent draws for each task")
    parser.add_argument("--concurrency", type=int, default=20, help="tasks under way at once")
    parser.add_argument("--cache", help="a SQLite file, so that a run resumes")
    parser.add_argument("--log", type=argparse.FileType("w"), help="a file for every set")
    asyncio.run(main(parser.parse_args()))
