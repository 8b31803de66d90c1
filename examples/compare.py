"""Which strategy is best on these questions, and what does it cost?

python examples/compare.py [MODEL [API_BASE [QUESTIONS_FILE]]]

The strategies share their replies, and the report shows what each would cost alone.
Stop it, or add a strategy or more questions, and run it again: it buys only what is new.
"""

import asyncio
import sys

from diversekit import (
    LLM,
    Confident,
    ParallelSampler,
    SelfConsistency,
    Strategy,
    compare,
    load_examples,
)


async def main(
    model: str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct",
    api_base: str | None = None,
    questions: str = "quickstart",
) -> None:
    examples = load_examples(questions, limit=10)
    async with LLM(model, api_base=api_base, max_tokens=2000) as llm:
        sampler = ParallelSampler(llm, expect=examples.expect)
        strategies = {
            "one reply": Strategy(sampler, n=1),
            "vote": Strategy(SelfConsistency(sampler), n=7),
            "confident vote": Strategy(SelfConsistency(sampler, stop=Confident()), n=7),
        }
        report = await compare(strategies, examples, out="runs/example")

    print(report)
    print(f"This run spent {llm.usage}.")
    print("The plots and the responses are in runs/example/report.html")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
