"""The client's CPU for one set or one decision, against a server that answers at once."""

import asyncio
import gc
import time
from contextlib import AsyncExitStack
from functools import partial
from statistics import median

import diversekit as dk
from diversekit.llm.litellm.route import load_litellm

from .. import adapters
from .mock import mock

QUESTION = "What is 9 + 9?"
MESSAGES = [{"role": "user", "content": QUESTION}]
SIZES = (1, 8, 64)


def ours(llm):
    """Each sampler and selector, as its async and its sync method."""
    numbers = dk.ParallelSampler(llm, expect=dk.NumberAnswer())
    samplers = {
        "ParallelSampler": dk.ParallelSampler(llm),
        "EnumerationSampler": dk.EnumerationSampler(llm),
        "IterativeSampler": dk.IterativeSampler(llm),
        "PlannedSampler": dk.PlannedSampler(llm),
        "DistinctSampler, no embedder": dk.DistinctSampler(dk.ParallelSampler(llm), threshold=1),
        "MixtureSampler of two": dk.MixtureSampler([dk.ParallelSampler(llm)] * 2),
        "GridSampler, four cells": dk.GridSampler(dk.ParallelSampler(llm), {"tone": [*"abcd"]}),
        "FilteredSampler": dk.FilteredSampler(dk.ParallelSampler(llm), lambda candidate: True),
        "TriggerSampler, five triggers": dk.TriggerSampler(
            llm, dk.TRIGGERS[:5], expect=dk.NumberAnswer()
        ),
    }
    selectors = {
        "SelfConsistency": dk.SelfConsistency(numbers),
        "SelfConsistency, Confident": dk.SelfConsistency(numbers, dk.Confident()),
        "SelfConsistency, Confident, spare=3": dk.SelfConsistency(numbers, dk.Confident(), spare=3),
        "Cascade of two": dk.Cascade([dk.SelfConsistency(numbers)] * 2),
        "BestOfN, JudgeScorer": dk.BestOfN(numbers, dk.JudgeScorer(llm)),
        "BestOfN, JudgeVoter": dk.BestOfN(dk.ParallelSampler(llm), voter=dk.JudgeVoter(llm)),
    }
    methods = {name: (s.sample, s.sample_sync) for name, s in samplers.items()}
    return methods | {name: (s.select, s.select_sync) for name, s in selectors.items()}


def peers(url, its_model):
    import dspy
    import its_hub

    ask = partial(load_litellm().acompletion, "hosted_vllm/x", MESSAGES, api_base=url)
    vote = its_hub.SelfConsistency(lambda text: text.rpartition(" ")[2])
    model = dspy.LM("hosted_vllm/x", api_base=url, api_key="x", model_type="chat", cache=False)

    async def dspy_vote(question, n):
        with dspy.context(lm=model, adapter=dspy.ChatAdapter(use_json_adapter_fallback=False)):
            return dspy.majority(
                await dspy.Predict("question -> answer", n=n).acall(question=question)
            )

    return {
        "LiteLLM, one request": (lambda q, n: ask(**{"n": n} if n > 1 else {}), None),
        "LiteLLM, gather": (lambda q, n: asyncio.gather(*(ask() for _ in range(n))), None),
        "its_hub vote": (lambda q, n: vote.ainfer(its_model, q, budget=n), None),
        "dspy.majority": (dspy_vote, None),
    }


async def cpu_ms(call, seconds=0.15):
    """CPU per call, including the logging that LiteLLM leaves to the background."""
    started, calls = time.process_time(), 0
    while time.process_time() - started < seconds:
        await call()
        calls += 1
    await asyncio.sleep(0.02)
    return (time.process_time() - started) / calls * 1000


async def medians(calls, rounds=5):
    """Rounds are interleaved, so that a noisy moment hits everyone alike. The first warms up."""
    times = {key: [] for key in calls}
    for _ in range(rounds + 1):
        gc.collect()
        gc.freeze()  # Or a full collection of every peer's imports lands on whoever is running.
        for key, call in calls.items():
            times[key].append(await cpu_ms(call))
    return {key: median(values[1:]) for key, values in times.items()}


async def main(options):
    import its_hub

    with mock() as url:
        async with AsyncExitStack() as stack:
            llm = await stack.enter_async_context(dk.LLM("hosted_vllm/x", api_base=url))
            its_model = its_hub.OpenAICompatibleLanguageModel(url, "x", "x")
            stack.push_async_callback(its_model.close)
            methods = ours(llm) | peers(url, its_model)
            calls = {
                (name, n): partial(pair[0], QUESTION, n)
                for name, pair in methods.items()
                for n in SIZES
            }
            figures = await medians(calls)
            sync = {name: pair[1] for name, pair in methods.items() if pair[1]}
            figures |= await medians(
                {
                    (name, "sync"): partial(asyncio.to_thread, method, QUESTION, 8)
                    for name, method in sync.items()
                }
            )
    print("| CPU ms | n=1 | n=8 | n=64 | n=8, sync |\n|---|---|---|---|---|")
    for name in methods:
        cells = [figures.get((name, size)) for size in (*SIZES, "sync")]
        print(f"| {name} | " + " | ".join(f"{ms:.2f}" if ms else "" for ms in cells) + " |")
    print()
    await adapters.main(100)
