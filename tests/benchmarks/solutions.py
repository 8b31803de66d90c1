"""How much the solutions to GSM8K questions differ, for each way of asking, on a real model.

    python -m tests.benchmarks.solutions --model MODEL --api-base URL --data-folder DATA/benchmarks

Every method uses the decoding settings of Troshin et al. (2025), without thinking. The `exact-`
methods need `--prompts`, a folder with that paper's prompts in `parallel.txt`, `enumeration.txt`
and `iterative.txt`. Differences are paired, and taken from the first method.
"""

import argparse
import asyncio
import json
from pathlib import Path
from statistics import mean

from diversekit import (
    LLM,
    PAPER_DECODING,
    EnumerationSampler,
    IterativeSampler,
    NoCandidatesError,
    NumberAnswer,
    ParallelSampler,
    PlannedSampler,
    track_usage,
)
from diversekit.experiments.data import load_examples
from diversekit.experiments.presets.asking import paper_strategies
from diversekit.metrics import computation_flow_diversity, lexical_diversity

from .tables import print_table

N = 5
EXPECT = NumberAnswer()
DEFAULTS = {
    "independent": ParallelSampler,
    "planned": PlannedSampler,
    "enumeration": EnumerationSampler,
    "iterative": IterativeSampler,
}
STRATEGIES = ("parallel", "enumeration", "iterative")
METHODS = [*DEFAULTS, *(f"{words}-{name}" for words in ("paper", "exact") for name in STRATEGIES)]


def draw(method, llm, question, options):
    if method in DEFAULTS:
        return DEFAULTS[method](llm, expect=EXPECT).sample(question, N, seed=options.seed)
    words, name = method.split("-")
    files = options.prompts.glob("*.txt") if words == "exact" else ()
    templates = {file.stem: file.read_text("utf-8").strip() for file in files}
    strategy = paper_strategies(llm, EXPECT, N, templates)[name]
    return strategy.method.sample(question, strategy.n, seed=options.seed, top_up=False)


async def measure(method, example, options, tokenizer, flow_llm):
    # One request at a time for each question lets the server reuse the question's prefix.
    settings = {"max_tokens": options.max_tokens, "max_concurrency": 1, "timeout": None}
    settings |= {"thinking": False, **PAPER_DECODING}
    async with LLM(
        options.model, api_base=options.api_base, cache=options.cache, **settings
    ) as llm:
        with track_usage() as meter:
            try:
                samples = await draw(method, llm, example.question, options)
            except NoCandidatesError as error:
                samples = error.samples
    right = [100 * await EXPECT.is_correct(answer, example.gold) for answer in samples.answers]
    written = sum(len(tokenizer.encode(each.text)) for each in [*samples, *samples.failures])
    usage = meter.usage + meter.replayed
    figures = {
        "Solutions": len(samples),
        "Min": min(right, default=0),
        "Right": mean(right or [0]),
        "Max": max(right, default=0),
        "Lexical": 100 * lexical_diversity(samples),
        "Answers": len(set(samples.answers) - {None}),
        "Words each": mean([len(text.split()) for text in samples.texts] or [0]),
        # llama.cpp reports the tokens of only one of a request's choices.
        "Tokens out": max(usage.output_tokens, written),
        "Tokens in": usage.input_tokens,
        "Lost to the limit": sum(failure.cause == "cut_off" for failure in samples.failures),
    }
    if flow_llm:
        flow = await computation_flow_diversity(samples, flow_llm, question=example.question)
        figures["Flow"] = 100 * flow
    if options.log:
        row = {"method": method, "question": example.question, "texts": samples.texts, **figures}
        with open(options.log, "a", encoding="utf-8") as log:
            print(json.dumps(row), file=log)
    return figures


async def main(options):
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_pretrained(options.tokenizer or options.model.partition("/")[2])
    examples = load_examples(
        "gsm8k", split=options.split, limit=options.limit, folder=options.data_folder
    )
    flow_llm = options.flow_model and LLM(
        options.flow_model,
        api_base=options.flow_api_base or options.api_base,
        cache=options.cache,
        max_concurrency=options.concurrency,
        timeout=None,
        temperature=0,
        max_tokens=256,
        thinking=False,
    )
    room = asyncio.Semaphore(options.concurrency)

    async def in_turn(method, example):
        async with room:
            return await measure(method, example, options, tokenizer, flow_llm)

    runs = {m: asyncio.gather(*(in_turn(m, e) for e in examples)) for m in options.methods}
    print_table({method: await run for method, run in runs.items()})


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--api-base")
    parser.add_argument("--data-folder", required=True)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(DEFAULTS))
    parser.add_argument("--prompts", type=Path, help="a folder with the authors' exact prompts")
    parser.add_argument("--split", choices=["test", "train"], default="test", help="tune on train")
    parser.add_argument("--limit", type=int, default=30)
    parser.add_argument("--max-tokens", type=int, default=2048)
    parser.add_argument("--tokenizer", help="its Hugging Face name, if that is not the model's")
    parser.add_argument("--flow-model", help="measure flow diversity, with this extractor")
    parser.add_argument("--flow-api-base")
    parser.add_argument("--concurrency", type=int, default=30, help="questions under way at once")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cache", help="a SQLite file, so that a run resumes")
    parser.add_argument("--log", help="append every set to this JSON Lines file")
    options = parser.parse_args()
    for words, _, name in (method.partition("-") for method in options.methods):
        if words == "exact" and not (
            options.prompts and (options.prompts / f"{name}.txt").exists()
        ):
            parser.error(f"exact-{name} needs {name}.txt in the folder given as --prompts")
    return options


if __name__ == "__main__":
    asyncio.run(main(parse_arguments()))
