"""Vote on many questions at half the price, through the provider's batch service.

python examples/batch.py [MODEL [API_BASE]]

It can take a day. Stop it at any time: run again, it takes up the same batches.
"""

import asyncio
import logging
import sys

from diversekit import LLM, Budget, ParallelSampler, SelfConsistency, load_examples


async def main(model: str = "openai/gpt-6-luna", api_base: str | None = None) -> None:
    examples = load_examples("quickstart")
    budget = Budget(usd=1)
    async with LLM(model, api_base=api_base, batch=True, max_tokens=2000, budget=budget) as llm:
        vote = SelfConsistency(ParallelSampler(llm, expect=examples.expect))
        decisions = await asyncio.gather(*(vote.select(e.question, n=9) for e in examples))

    for example, decision in zip(examples, decisions, strict=True):
        print(f"{decision.answer} (gold {example.gold}), from {len(decision.samples)} samples")
    print(llm.usage)


if __name__ == "__main__":
    logging.basicConfig()
    logging.getLogger("diversekit").setLevel(logging.INFO)  # Shows each batch's id.
    asyncio.run(main(*sys.argv[1:]))
