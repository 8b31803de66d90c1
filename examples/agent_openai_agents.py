"""An OpenAI Agents SDK agent whose every step is a vote of five.

    pip install . openai-agents
    python examples/agent_openai_agents.py [MODEL]

It reads OPENAI_API_KEY, and OPENAI_BASE_URL for a server of your own.
"""

import asyncio
import sys

from agents import Agent, Runner, function_tool, set_tracing_disabled

from diversekit import LLM, ParallelSampler, SelfConsistency, register_litellm


@function_tool
def find_order(order: int) -> str:
    """Give the parcel of an order."""
    return {7: "P1"}.get(order, "No such order.")


@function_tool
def track_parcel(parcel: str) -> str:
    """Give the city that a parcel is in."""
    return {"P1": "Lyon"}.get(parcel, "No such parcel.")


set_tracing_disabled(True)  # Or the SDK uploads the run to OpenAI, whichever model answers.

llm = LLM(f"openai/{sys.argv[1] if sys.argv[1:] else 'gpt-6-luna'}")
register_litellm("vote", SelfConsistency(ParallelSampler(llm)), n=5)
agent = Agent("Support", model="litellm/diversekit/vote", tools=[find_order, track_parcel])

result = asyncio.run(Runner.run(agent, "Where is order 7?"))
print(llm.usage)
print(result.final_output)
