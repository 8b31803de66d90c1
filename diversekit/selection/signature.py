"""Looks at a user's function before any sample is paid for."""

import inspect
from collections.abc import Callable
from typing import Any

from ..errors import ConfigError


def arguments_of(role: str, function: Callable[..., Any], *forms: list[str]) -> list[str]:
    """The first of these lists of arguments that `function` can be called with."""
    try:
        signature = inspect.signature(function, follow_wrapped=False)
    except ValueError:  # Some built-ins have no signature.
        return forms[0]
    for form in forms:
        try:
            signature.bind(*form)
        except TypeError:
            continue
        # A function of (groups) has left out the scores, and does not mean a ballot.
        if form is forms[0] or not signature.parameters.keys() & forms[0]:
            return form
    wanted = " or ".join(f"({', '.join(form)})" for form in forms)
    raise ConfigError(f"{role} must take {wanted}, not {signature}.")
