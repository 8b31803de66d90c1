"""Answer with a quick race, and let the model work in steps only where the replies disagree.

python examples/cascade.py [MODEL [API_BASE]]
"""

import asyncio
import sys

from diversekit import LLM, Cascade, NumberAnswer, ParallelSampler, SelfConsistency

QUESTIONS = ["What is 12 + 30?", "What is 347 * 29 - 58 * 61?"]


async def main(
    model: str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct", api_base: str | None = None
) -> None:
    async with LLM(model, api_base=api_base, max_tokens=400, thinking=False) as llm:
        quick = ParallelSampler(llm, expect=NumberAnswer(instruction="Give the number alone."))
        careful = ParallelSampler(llm, expect=NumberAnswer(instruction="Work it out in steps."))
        cascade = Cascade(
            [SelfConsistency(quick, n=5, spare=2), SelfConsistency(careful, n=3)],
            agreement=[0.8, 0.6],
        )
        decisions = await cascade.select_many(QUESTIONS)

    for question, decision in zip(QUESTIONS, decisions, strict=True):
        answer = "ask a person" if decision.stop_reason == "declined" else decision.answer
        print(f"{question} {answer} (stage {decision.stage}; {decision.usage})")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
