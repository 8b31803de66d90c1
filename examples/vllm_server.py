"""Start a vLLM server, sample, and stop it.

python examples/vllm_server.py [MODEL]
"""

import asyncio
import sys

from diversekit import EnumerationSampler, serve_vllm


async def main(model: str = "HuggingFaceTB/SmolLM2-360M-Instruct") -> None:
    async with serve_vllm(model, temperature=0.7) as llm:
        samples = await EnumerationSampler(llm).sample("Name a river.", n=10)
    print(*samples.texts, samples.usage, sep="\n")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
