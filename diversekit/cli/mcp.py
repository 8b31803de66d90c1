"""`diversekit mcp`."""

import click

from ..integrations.mcp import DEFAULT_MAX_N, mcp_server
from ..llm import LLM
from ..selection import Selector
from .options import agreement_option, models_options, selector_option, spare_option


@click.command()
@click.option(
    "--max-n",
    type=click.IntRange(min=1),
    default=DEFAULT_MAX_N,
    show_default=True,
    help="The most responses that one tool call may ask for.",
)
@selector_option
@agreement_option
@spare_option
@models_options
def mcp(
    llms: list[LLM],
    saved: Selector | None,
    max_n: int,
    agreement: float | tuple[float, ...] | None,
    spare: int | None,
) -> None:
    """Serve diverse responses and voted answers to an MCP client, over stdio.

    With several -m, a vote is a cascade through them.
    """
    mcp_server(llms, max_n=max_n, agreement=agreement, spare=spare, selector=saved).run("stdio")
