"""A data set with a required spread, of which every row passes a check.

python examples/tickets.py [MODEL [API_BASE]]
"""

import asyncio
import sys
from typing import Literal

from pydantic import BaseModel

from diversekit import LLM, EnumerationSampler, FilteredSampler, GridSampler, SchemaAnswer


class Ticket(BaseModel):
    product: Literal["router", "printer"]
    tone: Literal["polite", "angry"]
    message: str


def is_a_sentence(candidate):
    return len(candidate.answer.message.split()) >= 4, "It is too short."


async def main(
    model: str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct", api_base: str | None = None
) -> None:
    async with LLM(model, api_base=api_base, max_tokens=1000) as llm:
        grid = GridSampler(EnumerationSampler(llm, expect=SchemaAnswer(Ticket)))
        sampler = FilteredSampler(grid, is_a_sentence)
        tickets = await sampler.sample("Write a customer's short message to tech support.", n=8)
    tickets.export("tickets.csv")
    print(grid.coverage(tickets))
    print(f"{len(tickets.rejected)} rejected; {tickets.usage}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
