"""Checks a user's function before any sample is paid for."""

import inspect
from collections.abc import Callable
from typing import Any

from ..errors import ConfigError


def check_takes(role: str, function: Callable[..., Any], *arguments: str) -> None:
    """Refuse a `function` that cannot be called with these `arguments`."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # Some built-ins have no signature.
        return
    try:
        signature.bind(*arguments)
    except TypeError:
        raise ConfigError(f"{role} must take ({', '.join(arguments)}), not {signature}.") from None
