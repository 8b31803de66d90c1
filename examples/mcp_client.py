"""Start `diversekit mcp` and call both of its tools.

    pip install ".[mcp]"
    python examples/mcp_client.py --model openai/gpt-6-luna

The arguments go to `diversekit mcp`.
"""

import asyncio
import os
import sys

from mcp import Client, StdioServerParameters

CALLS = {
    "diverse_responses": {"prompt": "Suggest a name for a bakery.", "n": 5},
    "voted_answer": {"prompt": "What is 12 times 12?", "expect": "number"},
}


async def main() -> None:
    # A server inherits almost no variables unless told to, and the model's key is among them.
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "diversekit", "mcp", *sys.argv[1:]], env={**os.environ}
    )
    async with Client(server) as client:
        for tool, arguments in CALLS.items():
            result = await client.call_tool(tool, arguments)
            print(tool, result.content[0].text)


asyncio.run(main())
