"""How many times a long prompt is paid for, on a mock with Anthropic's caching rules."""

import diversekit as dk
from diversekit import Call

from ...fake_model import reply_to
from ...server import Server
from ...wire_formats import PromptCache

WORDS, N = 10_000, 8
DOCUMENT = "\n\n".join(["word " * 99 + "end."] * (WORDS // 100))
QUESTION = "What is 9 + 9?"
PROMPTS = (
    f"{DOCUMENT}\n\n{QUESTION}",
    [{"role": "system", "content": DOCUMENT}, {"role": "user", "content": QUESTION}],
)


def jobs(llm):
    numbers = dk.ParallelSampler(llm, expect=dk.NumberAnswer())
    return {
        "`ParallelSampler`": dk.ParallelSampler(llm).sample,
        "`IterativeSampler`": dk.IterativeSampler(llm).sample,
        "`PlannedSampler`": dk.PlannedSampler(llm).sample,
        "A vote in waves": dk.SelfConsistency(numbers, dk.Confident()).select,
        "`BestOfN` with a judge": dk.BestOfN(dk.ParallelSampler(llm), dk.JudgeScorer(llm)).select,
    }


def reply(received):
    schema = received.body.get("output_config", {}).get("format") or received.body.get(
        "output_format"
    )
    params = {"response_format": {"json_schema": schema}} if schema else {}
    return reply_to(Call(received.body["messages"], params)).text


async def main(options):
    print("| Job | Requests | Prompts paid for | As a system prompt |\n|---|---|---|---|")
    with Server() as server:
        server.reply, server.latency, server.seconds_per_piece = reply, lambda received: 0.2, 0.01
        for name in jobs(dk.LLM("openai/any")):
            cells = []
            for prompt in PROMPTS:
                server.prompt_cache = PromptCache()
                async with server.llm("anthropic/claude-haiku-5-5") as llm:
                    await jobs(llm)[name](prompt, n=N)
                cells.append(f"{server.prompt_cache.paid / WORDS:.2f}")
            print(f"| {name} | {llm.usage.calls} | {' | '.join(cells)} |")
