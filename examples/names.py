"""Ten different names, then five more.

python examples/names.py [MODEL [API_BASE]]
"""

import asyncio
import sys

from diversekit import LLM, EnumerationSampler, IterativeSampler, ParallelSampler

QUESTION = "Name a bird. Give only the name."


async def main(
    model: str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct", api_base: str | None = None
) -> None:
    async with LLM(model, api_base=api_base, max_tokens=2000) as llm:
        independent = await ParallelSampler(llm).sample(QUESTION, n=10)
        print("Asked ten times:", independent.texts, independent.usage, sep="\n  ")

        listed = await EnumerationSampler(llm).sample(QUESTION, n=10)
        print("Asked for ten:", listed.texts, listed.usage, sep="\n  ")

        print("Five more, one by one:")
        async with IterativeSampler(llm).stream(QUESTION, n=5, seen=listed) as candidates:
            async for candidate in candidates:
                print(" ", candidate.text)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
