"""Streamed tokens a second, through `EnumerationSampler.stream` and through bare LiteLLM."""

import asyncio
import gc
import time
from contextlib import AsyncExitStack
from functools import partial
from statistics import median

import diversekit as dk
from diversekit.llm.litellm.route import load_litellm

from .mock import LIST_ITEMS, LIST_TOKENS, mock

ROUTES = {
    "vLLM": ("hosted_vllm/x", "/v1"),
    "vLLM's route, one token in a chunk": ("hosted_vllm/x", "/v1"),
    "OpenAI": ("openai/gpt-6-luna", "/v1"),
    "Anthropic": ("anthropic/claude-haiku-5-5", ""),
    "Gemini": ("gemini/gemini-3.8-flash", "/v1beta"),
}


async def ours(llm):
    async with dk.EnumerationSampler(llm).stream("Describe a bird.", n=LIST_ITEMS) as stream:
        assert len([candidate async for candidate in stream]) == LIST_ITEMS
    assert stream.samples.usage.calls == 1


async def bare(model, api_base):
    messages = [{"role": "user", "content": "Describe a bird."}]
    stream = await load_litellm().acompletion(
        model, messages, api_base=api_base, api_key="x", stream=True
    )
    async for _ in stream:
        pass


async def measure(read, at_once):
    """Tokens per CPU second and per second, and the most CPU spent in one turn of the loop."""
    reading = asyncio.gather(*(read() for _ in range(at_once)))
    cpu, wall, stall = time.process_time(), time.perf_counter(), 0.0
    while not reading.done():
        before = time.thread_time()
        await asyncio.wait([reading], timeout=0.005)
        stall = max(stall, time.thread_time() - before)
    reading.result()
    tokens = LIST_TOKENS * at_once
    return tokens / (time.process_time() - cpu), tokens / (time.perf_counter() - wall), stall * 1000


async def main(options, rounds=3):
    async with AsyncExitStack() as stack:
        url = stack.enter_context(mock("lists")).removesuffix("/v1")
        readers = {}
        for name, (model, path) in ROUTES.items():
            extra = {"stream_interval": 1} if "one token" in name else {}
            llm = dk.LLM(model, api_base=url + path, api_key="x", **extra)
            # LiteLLM's cost for a token does not depend on the load, so fewer streams show it.
            at_once = 64 if model.startswith(("hosted_vllm", "openai")) else 4
            readers[name, "ours"] = partial(ours, await stack.enter_async_context(llm)), at_once
            readers[name, "bare"] = partial(bare, model, url + path), 4
        for read, _ in readers.values():
            await read()
        gc.collect()
        gc.freeze()
        runs = [{key: await measure(*how) for key, how in readers.items()} for _ in range(rounds)]
    print("| Route | Tokens per CPU second | Bare LiteLLM | Ratio | Per second | Longest turn |")
    print("|---|---|---|---|---|---|")
    for name in ROUTES:
        (cpu, wall, stall), (theirs, _, _) = (
            map(median, zip(*(run[name, who] for run in runs), strict=True))
            for who in ("ours", "bare")
        )
        cells = f"{cpu:,.0f} | {theirs:,.0f} | {cpu / theirs:.1f} | {wall:,.0f} | {stall:.0f} ms"
        print(f"| {name} | {cells} |")
