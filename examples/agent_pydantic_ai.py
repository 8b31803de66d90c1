"""A Pydantic AI agent whose every step is a vote of five.

    pip install ".[pydantic-ai]" "pydantic-ai-slim[openai]"
    python examples/agent_pydantic_ai.py [MODEL]

It reads OPENAI_API_KEY, and OPENAI_BASE_URL for a server of your own.
"""

import sys

from pydantic_ai import Agent

from diversekit.integrations.pydantic_ai import VotingModel

name = sys.argv[1] if sys.argv[1:] else "gpt-6-luna"
# Over Chat Completions, OpenAI takes tools only with reasoning switched off.
settings = {"openai_reasoning_effort": "none"}
agent = Agent(VotingModel(f"openai-chat:{name}", n=5), model_settings=settings)


@agent.tool_plain
def find_order(order: int) -> str:
    """Give the parcel of an order."""
    return {7: "P1"}.get(order, "No such order.")


@agent.tool_plain
def track_parcel(parcel: str) -> str:
    """Give the city that a parcel is in."""
    return {"P1": "Lyon"}.get(parcel, "No such parcel.")


result = agent.run_sync("Where is order 7?")
for message in result.all_messages():
    if message.kind == "response":
        print(message.metadata["diversekit"]["tally"])
print(result.output)
