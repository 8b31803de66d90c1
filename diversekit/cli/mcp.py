"""`diversekit mcp`."""

import click

from ..integrations.mcp import DEFAULT_MAX_N, mcp_server
from ..llm import LLM
from .options import model_options


@click.command()
@click.option(
    "--max-n",
    type=click.IntRange(min=1),
    default=DEFAULT_MAX_N,
    show_default=True,
    help="The most responses that one tool call may ask for.",
)
@model_options
def mcp(llm: LLM, max_n: int) -> None:
    """Serve diverse responses and voted answers to an MCP client, over stdio."""
    mcp_server(llm, max_n=max_n).run("stdio")
