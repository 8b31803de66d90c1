"""Questions a second for a vote of at most 40: `Confident` beside its_hub's Beta stopping."""

import asyncio
import random
import time
from collections import Counter
from contextlib import asynccontextmanager, contextmanager, nullcontext
from pathlib import Path
from statistics import mean, median

import diversekit as dk

from ..stopping import CEILING, SHUFFLES, UNREADABLE, Recorded, questions_of
from .mock import mock


@asynccontextmanager
async def ours(model, url, reader, min_wave=1, **params):
    async with dk.LLM(f"hosted_vllm/{model}", api_base=url, max_concurrency=256, **params) as llm:
        await llm._dispatcher.transport.prepare()
        sampler = dk.ParallelSampler(llm, expect=reader)
        vote = dk.SelfConsistency(sampler, dk.Confident(), min_wave=min_wave)

        async def answer(question):
            return (await vote.select(question, CEILING)).answer

        yield answer


@asynccontextmanager
async def its_hub_beta(model, url, reader, **params):
    import its_hub

    lm = its_hub.OpenAICompatibleLanguageModel(url, "no-key", model, **params)
    # With its default orchestrator, it hangs on many questions at once.
    vote = its_hub.BetaSelfConsistency(
        0.95, reader.extract, orchestrator=its_hub.LMOrchestrator(max_concurrency=-1)
    )

    async def answer(question):
        return reader.extract((await vote.ainfer(lm, question, budget=CEILING))["content"])

    try:
        yield answer
    finally:
        await lm.close()


async def race(contender, questions, at_once):
    """The answers, questions a second under load and overall, and the median seconds for one."""
    gate, latencies, ends = asyncio.Semaphore(at_once), [], []
    async with contender as answer:

        async def timed(question):
            async with gate:
                started = time.perf_counter()
                found = await answer(question)
                ends.append(time.perf_counter())
                latencies.append(ends[-1] - started)
                return found

        started = time.perf_counter()
        answers = await asyncio.gather(*map(timed, questions))
    # The last fifth run on a server that is emptying.
    busy = max(1, len(ends) * 4 // 5)
    rates = busy / (ends[busy - 1] - started), len(ends) / (ends[-1] - started)
    return answers, rates, median(latencies)


async def table(contenders, server, questions, golds, alone):
    print("| | Under load | Overall | Right | One alone, s |\n|---|---|---|---|---|")
    for name, (contender, at_once) in contenders.items():
        with server() as (model, url):
            answers, rate, _ = await race(contender(model, url), questions, at_once)
        with server() as (model, url):
            _, _, latency = await race(contender(model, url), questions[:alone], 1)
        right = mean(answer == gold for answer, gold in zip(answers, golds, strict=True))
        print(
            f"| {name} | {rate[0]:.3g} | {rate[1]:.3g} | {right:.1%} | {latency:.1f} |", flush=True
        )


def recorded_votes(folder, count, split="report"):
    """The shuffled replies and the golds of `count` questions, as many from each set."""
    chance, rows = random.Random(0), []
    for name in SHUFFLES:
        rows += chance.choices(questions_of(folder, name, split), k=count // len(SHUFFLES))
    chance.shuffle(rows)
    return [chance.sample(answers, CEILING) for answers, _ in rows], [gold for _, gold in rows]


async def main(options):
    votes, golds = recorded_votes(Path(options.data, "recorded"), options.questions)

    @contextmanager
    def server():
        with mock(votes, options.slots) as url:
            yield "x", url

    reader = Recorded()
    contenders = {
        "diversekit, `Confident()`": (lambda *at: ours(*at, reader), 128),
        "diversekit, `min_wave=8`": (lambda *at: ours(*at, reader, 8), 128),
        "its_hub, 8 questions at once": (lambda *at: its_hub_beta(*at, reader), 8),
        "its_hub, 32 questions at once": (lambda *at: its_hub_beta(*at, reader), 32),
    }
    await table(contenders, server, [f"Question {i}" for i in range(len(votes))], golds, alone=9)
    full = [Counter(v for v in vote if v != UNREADABLE).most_common(1) for vote in votes]
    right = mean(bool(top) and top[0][0] == gold for top, gold in zip(full, golds, strict=True))
    print(f"\nThe full vote of {CEILING} is right on {right:.1%} of these {len(votes)} questions.")


async def real(options):
    if not options.vllm:
        print("Skipped: pass --vllm MODEL URL.")
        return
    examples = dk.load_examples("addsub", folder=Path(options.data, "benchmarks"), limit=6, seed=0)
    questions = [f"{example.question} Answer in one short sentence." for example in examples]
    reader, params = dk.NumberAnswer(instruction=None), {"temperature": 0.7, "max_tokens": 32}
    contenders = {
        "diversekit, `Confident()`": (lambda *at: ours(*at, reader, **params), 12),
        "its_hub": (lambda *at: its_hub_beta(*at, reader, **params), 2),
    }
    golds = [await reader.read_gold(example.gold) for example in examples]
    await table(contenders, lambda: nullcontext(options.vllm), questions, golds, alone=1)
