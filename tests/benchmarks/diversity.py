"""Distinct valid responses, tokens and time for each way of asking, on a real model.

    python -m tests.benchmarks.diversity short --model MODEL --api-base URL --wordnet FOLDER

Methods run one at a time. A suite's prompts are sent together, except in `latency` and `long`.
"""

import argparse
import asyncio
import contextlib
import json
import subprocess
import time
from pathlib import Path
from statistics import mean

from diversekit import (
    LLM,
    EnumerationSampler,
    IterativeSampler,
    LocalEmbedder,
    NoCandidatesError,
    ParallelSampler,
    PlannedSampler,
    track_usage,
)

from .wordnet import WordNet


def naming(things):
    # "Give only the answer" makes independent samples as cheap as they can be.
    return {f"Name {thing}. Give only the answer.": roots for thing, roots in things.items()}


SHORT = naming(
    {
        "a bird": ["bird"],
        "a vegetable": ["vegetable", "veggie"],
        "a musical instrument": ["musical_instrument"],
        "a chemical element": ["chemical_element"],
        "a national capital": ["national_capital"],
        "a language": ["natural_language"],
        "a kind of tree": ["tree"],
        "a mammal": ["mammal"],
    }
)
EVERYDAY = naming(
    {
        "a fish": ["fish"],
        "an insect": ["insect"],
        "a metal": ["metallic_element", "alloy"],
        "a river": ["river"],
        "a country in Europe": ["European_country"],
        "a part of the body": ["body_part"],
        "a piece of clothing": ["clothing", "footwear"],
        "a drink": ["beverage"],
    }
)
HUNDRED = naming({"an animal": ["animal"], "a city": ["city", "municipality"], "a food": ["food"]})
PARAGRAPHS = dict.fromkeys(
    [
        "Write one short paragraph that opens a mystery novel.",
        "Write one short paragraph that pitches a new mobile app.",
        "Write one short paragraph describing a weekend trip.",
    ]
)
# A list's paragraphs come out half as long as lone ones unless the prompt states their length.
LATENCY = dict.fromkeys(
    [
        "In one paragraph of about 40 words, suggest a way to spend a rainy Sunday.",
        "In one paragraph of about 40 words, describe an invention for the kitchen.",
    ]
)
# Prompts, n, and the tokens allowed for one response.
SUITES = {
    "long": (dict.fromkeys([*PARAGRAPHS][:2]), 10, 400),
    "latency": (LATENCY, 10, 250),
    "everyday": (EVERYDAY, 10, 40),
    "short": (SHORT, 10, 40),
    "hundred": (HUNDRED, 100, 40),
    "paragraphs": (PARAGRAPHS, 6, 200),
}

METHODS = {
    "independent": ParallelSampler,
    "high-temperature": ParallelSampler,
    "paper-enumeration": lambda llm: EnumerationSampler(llm, style="paper"),
    "paper-iteration": lambda llm: IterativeSampler(llm, style="paper"),
    "verbalized-sampling": None,
    "enumeration": EnumerationSampler,
    "numbered": lambda llm: EnumerationSampler(llm, style="numbered"),
    "compact": lambda llm: EnumerationSampler(llm, style="compact"),
    "iteration": IterativeSampler,
    "planned": PlannedSampler,
}


async def run_ours(name, llm, prompts, n, room, options):
    sampler = METHODS[name](llm)
    is_list = isinstance(sampler, EnumerationSampler)
    room *= 2 if name.startswith("paper") and room < 100 else 1  # Its tags.
    params = {
        "temperature": 1.2 if name == "high-temperature" else options.temperature,
        "max_tokens": min(n * room, 1500) if is_list else room,
    }
    # Topping up is our own addition, so the baselines do without, except for the paper's list,
    # whose length the model decides.
    top_up = name not in ("independent", "high-temperature", "paper-iteration")

    async def texts(prompt):
        with contextlib.suppress(TimeoutError, NoCandidatesError):
            stream = sampler.stream(prompt, n, seed=options.seed, top_up=top_up, params=params)
            async with asyncio.timeout(options.seconds), stream:
                async for _ in stream:
                    pass
        return stream.samples.texts

    started = time.perf_counter()
    with track_usage() as meter:
        if options.suite in ("latency", "long"):
            sets = [await texts(prompt) for prompt in prompts]
        else:
            sets = await asyncio.gather(*map(texts, prompts))
    return {"sets": sets, "seconds": time.perf_counter() - started, **meter.usage.model_dump()}


def run_peer(prompts, n, room, options):
    k = min(n, 10)  # Its paper also gets a large set from many short lists.
    job = {"prompts": prompts, "n": n, "k": k, "max_tokens": k * (room + 20)}
    job |= {"api_base": options.api_base, "model": options.model.removeprefix("hosted_vllm/")}
    command = [options.peer_python, "-P", Path(__file__).with_name("verbalized_peer.py")]
    done = subprocess.run(command, input=json.dumps(job), capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return json.loads(done.stdout)


async def distinct_paragraphs(prompt, texts, embedder):
    """Those of 20 words or more, near the prompt in meaning, and not near an earlier one."""
    texts = [text for text in texts if len(text.split()) >= 20]
    question, *vectors = await embedder.embed([prompt, *texts])
    kept = []
    for vector in vectors:
        if vector @ question > 0.1 and all(vector @ other < 0.75 for other in kept):
            kept.append(vector)
    return len(kept)


async def main(options):
    prompts, n, room = SUITES[options.suite]
    if not any(prompts.values()):
        judge = LocalEmbedder("sentence-transformers/all-mpnet-base-v2")

        async def count(prompt, texts):
            return await distinct_paragraphs(prompt, texts, judge)
    else:
        wordnet = WordNet(options.wordnet)
        member = {prompt: wordnet.category(*roots) for prompt, roots in prompts.items()}

        async def count(prompt, texts):
            return len(set(map(member[prompt], texts)) - {None})

    print(f"| Method | Distinct valid of {n} | Per 1,000 generated | Out | In | Seconds |")
    print("|---|---|---|---|---|---|")
    async with LLM(options.model, api_base=options.api_base) as llm:
        await llm.complete("Hi", max_tokens=1)
        for name in options.methods:
            if METHODS[name]:
                result = await run_ours(name, llm, list(prompts), n, room, options)
            elif options.peer_python:
                result = run_peer(list(prompts), n, room, options)
            else:
                continue
            counts = [await count(*pair) for pair in zip(prompts, result["sets"], strict=True)]
            out, read = (result[kind] / len(prompts) for kind in ("output_tokens", "input_tokens"))
            rate = 1000 * mean(counts) / max(out, 1)
            row = f"{mean(counts):.1f} | {rate:.0f} | {out:.0f} | {read:.0f}"
            print(f"| {name} | {row} | {result['seconds']:.0f} |", flush=True)
            if options.log:
                with open(options.log, "a") as log:
                    print(json.dumps({"method": name, "counts": counts, **result}), file=log)


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("--model", required=True)
    parser.add_argument("--api-base")
    parser.add_argument("--wordnet", default="/usr/share/wordnet", help="Debian's wordnet-base")
    parser.add_argument("--peer-python", help="a Python that has verbalized-sampling")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--temperature", type=float, help="not sent unless given")
    parser.add_argument(
        "--seconds", type=float, default=600, help="then a method keeps what it has"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--log", help="append every response to this JSON Lines file")
    return parser.parse_args()


if __name__ == "__main__":
    asyncio.run(main(parse_arguments()))
