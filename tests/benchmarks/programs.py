"""Whether five programs that differ solve more HumanEval tasks than five independent ones.

    python -m tests.benchmarks.programs HumanEval.jsonl.gz --model hosted_vllm/NAME --api-base URL

It runs the model's programs with your permissions, so start it in a container.

"Best of 5" is `choose` with one public test as its scorer: the task's first assertion. The later
tables set each method against as many independent draws as its mean tokens would buy for every
task. Those are read off a pool of `--pool` draws, which stands in for any larger number.
"""

import argparse
import ast
import asyncio
import gzip
import json
import random
import subprocess
import sys
import tempfile
from functools import cache, partial
from pathlib import Path
from statistics import mean

import numpy

from diversekit import (
    LLM,
    PAPER_DECODING,
    CodeAnswer,
    EnumerationSampler,
    NoCandidatesError,
    PlannedSampler,
    choose,
    lexical_diversity,
    pass_at_k,
    track_usage,
)

from .solutions import DEFAULTS
from .tables import print_table

N, ORDERS = 5, 8
METHODS = DEFAULTS | {
    "json": partial(EnumerationSampler, style="json"),
    "own-plan": lambda llm, expect: PlannedSampler(
        llm, expect=expect, planner=EnumerationSampler(llm)
    ),
}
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
                sampler = METHODS[method](llm, expect=EXPECT)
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


async def curves(task, pool, right):
    """What 0, 1, 2 and more independent draws reach, on average over the orders of the pool."""
    orders = [random.Random(seed).sample(pool.candidates, len(pool)) for seed in range(ORDERS)]
    sizes = range(1, len(pool) + 1)
    best = [mean([await best_is_right(task, order[:k]) for order in orders]) for k in sizes]
    return {"pass@5": [0, *(pass_at_k(right, k) for k in sizes)], "Best of 5": [0, *best]}


def at(curve, draws):
    return numpy.interp(draws, range(len(curve)), curve)


async def measure(task, options):
    """For each method, its figures; and what each number of independent draws reaches."""
    methods = [method for method in options.methods if method != "independent"]
    (pool, pooled, bought), *others = await asyncio.gather(
        draw("independent", task, options.pool, options),
        *(draw(method, task, N, options) for method in methods),
    )
    reached = await curves(task, pool, pooled)
    # One request reads the prompt once, however many choices it asks for.
    read, written = bought.input_tokens / bought.calls, bought.output_tokens / options.pool
    five = {name: at(curve, N) for name, curve in reached.items()}
    own = {"independent": figures(pool[:N], pooled, five, read, N * written)}
    for method, (samples, right, usage) in zip(methods, others, strict=True):
        solved = {"pass@5": any(right), "Best of 5": await best_is_right(task, samples.candidates)}
        own[method] = figures(samples, right, solved, usage.input_tokens, usage.output_tokens)
    return own, reached


def print_at_equal_tokens(methods, reached):
    def spent(name, side):
        return mean(task[f"Tokens {side}"] for task in methods[name])

    for name, tasks in [*methods.items()][1:]:
        more_input = spent(name, "in") - spent("independent", "in")
        for counted, tokens in ("output", 0), ("input and output", more_input):
            draws = N * (spent(name, "out") + tokens) / spent("independent", "out")
            rival = [{k: 100 * at(curve, draws) for k, curve in each.items()} for each in reached]
            print_table({f"{draws:.1f} independent draws, for its {counted}": rival, name: tasks})


def figures(candidates, right, solved, tokens_in, tokens_out):
    programs = [candidate.answer for candidate in candidates if candidate.answer]
    return {
        "Programs": len(set(map(EXPECT.key, programs))),
        "Lexical": 100 * lexical_diversity(programs),
        "Right": 100 * mean(right or [0]),
        **{name: 100 * share for name, share in solved.items()},
        "Tokens in": tokens_in,
        "Tokens out": tokens_out,
    }


async def main(options):
    with gzip.open(options.tasks) as lines:
        tasks = [*map(json.loads, lines)]
    tasks = random.Random(0).sample(tasks, len(tasks))[options.skip :][: options.limit]
    room = asyncio.Semaphore(options.concurrency)

    async def in_turn(task):
        async with room:
            return await measure(task, options)

    own, reached = zip(*await asyncio.gather(*map(in_turn, tasks)), strict=True)
    methods = {name: [each[name] for each in own] for name in own[0]}
    print_table(methods)
    print_at_equal_tokens(methods, reached)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("--model", required=True)
    parser.add_argument("--api-base")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(DEFAULTS))
    parser.add_argument("--limit", type=int, default=80)
    parser.add_argument("--skip", type=int, default=64, help="the first 64 are for tuning")
    parser.add_argument("--pool", type=int, default=16, help="independent draws for each task")
    parser.add_argument("--concurrency", type=int, default=20, help="tasks under way at once")
    parser.add_argument("--cache", help="a SQLite file, so that a run resumes")
    parser.add_argument("--log", type=argparse.FileType("w"), help="a file for every set")
    asyncio.run(main(parser.parse_args()))
