"""Fit a DDPrompt router on a few questions, save it, load it and answer with it.

python examples/ddprompt.py [MODEL [API_BASE]]
"""

import asyncio
import sys

from diversekit import (
    LLM,
    TRIGGERS,
    DDPromptSampler,
    Example,
    FitProgress,
    NumberAnswer,
    SelfConsistency,
    TriggerRouter,
)

# Enough to show the steps. A ranking worth keeping needs hundreds of questions.
EXAMPLES = [
    Example(question="A pen costs $3. What do 7 pens cost?", gold=21),
    Example(question="Ana pays for a $14 book with $20. How much change does she get?", gold=6),
    Example(question="Four tickets cost $36. What does one cost?", gold=9),
    Example(question="A train goes 60 km an hour. How far does it go in 3 hours?", gold=180),
    Example(question="A cyclist rides 48 km at 16 km an hour. How many hours is that?", gold=3),
    Example(question="A bus covers 90 km in 2 hours. How many km an hour is that?", gold=45),
]


def announce(state: FitProgress) -> None:
    if not state.calls:
        print(f"Fitting takes at most {state.most_calls} calls.\n")


async def main(
    model: str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct", api_base: str | None = None
) -> None:
    async with LLM(model, api_base=api_base, max_tokens=200) as llm:
        router = await TriggerRouter.fit(
            llm,
            EXAMPLES,
            expect=NumberAnswer(),
            clusters=2,
            triggers=TRIGGERS[:4],
            k=3,
            on_progress=announce,
        )
        router.save("word-problems.router.json")
        print(router, end="\n\n")

        sampler = DDPromptSampler(llm, TriggerRouter.load("word-problems.router.json"))
        question = "A boat goes 12 km an hour. How far does it go in 4 hours?"
        decision = await SelfConsistency(sampler).select(question)

    for candidate in decision.samples:
        print(f"{candidate.answer} from {candidate.meta}")
    print(f"Answer: {decision.answer} ({decision.usage})")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
