"""Generation parameters, checked and put in plain JSON."""

import json
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from pydantic import BaseModel

from ..errors import ConfigError, check_count

PAPER_DECODING: Mapping[str, Any] = MappingProxyType(
    {"temperature": 0.6, "top_k": 20, "top_p": 0.95, "repetition_penalty": 1.0}
)
"""The decoding settings of Troshin et al. (2025), for `LLM(model, **PAPER_DECODING)`."""

_MANAGED = {
    "n": "pass n to sample() or select()",
    "stream": "use sampler.stream()",
    "stream_options": "use sampler.stream()",
    "model": "make another LLM",
    "messages": "pass them as the prompt",
    "api_key": "pass it to LLM",
    "api_base": "pass it to LLM",
    "base_url": "pass api_base to LLM",
    "num_retries": "pass retries to LLM",
    "max_retries": "pass retries to LLM",
    "caching": "pass cache to LLM",
}


def checked_params(params: Mapping[str, Any]) -> dict[str, Any]:
    """Refuse parameters that diversekit manages or cannot send."""
    checked = dict(params)
    for name in checked.keys() & _MANAGED.keys():
        raise ConfigError(f"{name!r} is not a generation parameter: {_MANAGED[name]}.")
    for name in ("max_tokens", "max_completion_tokens"):
        if checked.get(name) is not None:
            check_count(name, checked[name])
    shape = checked.get("response_format")
    if isinstance(shape, type) and issubclass(shape, BaseModel):
        checked["response_format"] = schema_format(shape.model_json_schema())
    try:
        json.dumps(checked)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"Generation parameters must be plain JSON data: {error}.") from error
    return checked


def schema_format(schema: dict[str, Any]) -> dict[str, Any]:
    """The `response_format` that asks for JSON in a schema."""
    return {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}
