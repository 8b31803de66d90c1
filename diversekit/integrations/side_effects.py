"""A guard against requests that change something at the provider, as each loser's would too."""

from collections.abc import Mapping
from typing import Any

from ..errors import ConfigError


def refuse_side_effects(params: Mapping[str, Any]) -> None:
    """Refuse MCP servers that the provider calls itself, and conversations that it stores."""
    kinds = [tool.get("type") for tool in params.get("tools") or () if isinstance(tool, Mapping)]
    if params.get("mcp_servers") or any(str(kind).startswith("mcp") for kind in kinds):
        raise ConfigError(
            "The provider would run this MCP server's tools for every candidate, not only for "
            "the winner. Connect the server to the agent instead."
        )
    if params.get("conversation") or params.get("openai_conversation_id"):
        raise ConfigError(
            "The provider would add every candidate to this stored conversation, not only the "
            "winner. Send the history with each request instead."
        )
