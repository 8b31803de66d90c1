"""A LangGraph agent whose every step is a vote of five.

    pip install ".[langchain]" langchain langchain-openai
    python examples/agent_langgraph.py [MODEL]

It reads OPENAI_API_KEY, and OPENAI_BASE_URL for a server of your own.
"""

import sys

from langchain.agents import create_agent
from langchain_openai import ChatOpenAI

from diversekit.integrations.langchain import VotingChatModel


def find_order(order: int) -> str:
    """Give the parcel of an order."""
    return {7: "P1"}.get(order, "No such order.")


def track_parcel(parcel: str) -> str:
    """Give the city that a parcel is in."""
    return {"P1": "Lyon"}.get(parcel, "No such parcel.")


name = sys.argv[1] if sys.argv[1:] else "gpt-6-luna"
model = ChatOpenAI(model=name, reasoning_effort="none", use_responses_api=False)
agent = create_agent(VotingChatModel(model, n=5), [find_order, track_parcel])

messages = agent.invoke({"messages": [("user", "Where is order 7?")]})["messages"]
for message in messages:
    if message.type == "ai":
        print(message.response_metadata["diversekit"]["tally"])
print(messages[-1].text)
