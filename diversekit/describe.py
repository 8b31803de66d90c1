"""A configuration as plain JSON, to record it and to notice when it has changed."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

_SECRET = re.compile(r"(^|_)(key|secret|token|password|credentials|headers)(_id)?$")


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
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__qualname__
    if hasattr(value, "settings"):
        settings = value.settings()
    else:
        settings = {k: v for k, v in getattr(value, "__dict__", {}).items() if k[0] != "_"}
    return {"type": type(value).__name__, **describe(settings)}
