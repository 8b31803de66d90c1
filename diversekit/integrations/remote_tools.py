"""A guard against tools that the provider, not the agent, would run."""

from collections.abc import Iterable, Mapping
from typing import Any

from ..errors import ConfigError


def refuse_remote_tools(kinds: Iterable[object]) -> None:
    """Refuse MCP servers that the provider calls itself: it would do so for every candidate."""
    if any(str(kind).startswith("mcp") for kind in kinds):
        raise ConfigError(
            "The provider would run this MCP server's tools for every candidate, not only for "
            "the winner. Connect the server to the agent instead."
        )


def tool_kinds(params: Mapping[str, Any]) -> list[object]:
    """The types of the tools in a request in OpenAI's or Anthropic's format."""
    tools = [tool for tool in params.get("tools") or () if isinstance(tool, Mapping)]
    return [tool.get("type") for tool in tools] + ["mcp"] * bool(params.get("mcp_servers"))
