"""Vote on a word problem, and stop as soon as the vote is stable.

python examples/vote.py [MODEL [API_BASE]]
"""

import asyncio
import sys

from diversekit import LLM, Confident, NumberAnswer, ParallelSampler, SelfConsistency

QUESTION = (
    "A baker makes 4 trays of 12 rolls and sells 30 of the rolls. How many rolls are left? "
    "Work it out in a few short steps."
)


async def main(
    model: str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct", api_base: str | None = None
) -> None:
    async with LLM(model, api_base=api_base, max_tokens=2000) as llm:
        vote = SelfConsistency(ParallelSampler(llm, expect=NumberAnswer()), stop=Confident())
        decision = await vote.select(QUESTION, n=40)

    print(decision.best.text, end="\n\n")
    print(f"Answer: {decision.answer}")
    print(f"Votes: {dict(decision.tally.pairs())}")
    print(f"Drew {len(decision.samples)} of at most 40 ({decision.stop_reason}): {decision.usage}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
