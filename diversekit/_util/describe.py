"""A configuration as plain JSON, to record it and to notice when it has changed."""

import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

from .digest import digest

_SECRET = re.compile(r"(key|secret|token|password|credentials|headers|authorization)(.?id)?$", re.I)


def secrets_in(value: Any, *, secret: bool = False) -> Iterator[str]:
    """The texts that `describe` leaves out of some parameters."""
    if isinstance(value, Mapping):
        for name, item in value.items():
            yield from secrets_in(item, secret=secret or bool(_SECRET.search(str(name))))
    elif secret and isinstance(value, str):
        yield from (word for word in value.split() if len(word) >= 8)


def describe(value: Any) -> Any:
    """An object's class and public attributes, to any depth, without anything that holds a key.

    A class that should be described by something else defines `settings()`.
    """
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {
            str(name): describe(item)
            for name, item in value.items()
            if not (_SECRET.search(str(name)) and isinstance(item, str | Mapping))
        }
    if isinstance(value, list | tuple):
        return [describe(item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((describe(item) for item in value), key=str)
    if code := getattr(value, "__code__", None):  # Or all lambdas would look alike.
        constants = [item for item in code.co_consts if isinstance(item, str | int | float)]
        return f"{value.__qualname__} {digest(constants, code.co_names)[:8]}"
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__qualname__
    if hasattr(value, "settings"):
        settings = value.settings()
    else:
        settings = {k: v for k, v in getattr(value, "__dict__", {}).items() if k[0] != "_"}
    return {"type": type(value).__name__, **describe(settings)}
