"""Which model, and how many replies, give the most accuracy for the money on these questions?

python examples/tune.py [CHEAP_MODEL [STRONG_MODEL [QUESTIONS_FILE]]]

It spends a dollar at most. Run again, it buys only the replies that it lacks.
"""

import asyncio
import sys

from diversekit import LLM, Budget, load_examples, save_selector, tune


async def main(
    cheap: str = "openai/gpt-6-luna",
    strong: str = "openai/gpt-6.1-sol",
    questions: str = "quickstart",
) -> None:
    examples = load_examples(questions, limit=200)
    async with LLM(cheap, max_tokens=2000) as small, LLM(strong, max_tokens=2000) as large:
        report = await tune([small, large], examples, pool=8, out="runs/tune", budget=Budget(usd=1))
        print(report)

        selector = report.cheapest()
        save_selector(selector, "runs/tune/selector.json")
        decision = await selector.select(examples[0].prompt)
        print(f"{report[selector].name} answers {decision.answer}: {decision.usage}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
