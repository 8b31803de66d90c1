"""Typed objects that differ in meaning.

python examples/synthetic_data.py [MODEL [API_BASE]]
"""

import asyncio
import sys

from pydantic import BaseModel

from diversekit import LLM, DistinctSampler, PlannedSampler, SchemaAnswer


class Ticket(BaseModel):
    subject: str
    urgent: bool


async def main(
    model: str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct", api_base: str | None = None
) -> None:
    async with LLM(model, api_base=api_base, max_tokens=2000) as llm:
        sampler = DistinctSampler(PlannedSampler(llm, expect=SchemaAnswer(Ticket)))
        tickets = await sampler.sample("Write a customer's support ticket for an online shop.", n=6)
    for ticket in tickets:
        print(f"{ticket.answer!r}\n  from: {ticket.meta['direction']}")
    print(tickets.usage)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
