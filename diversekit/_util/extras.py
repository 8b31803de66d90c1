"""Optional dependencies, imported at first use."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..errors import MissingExtraError, ModelNotFoundError


def require(module: str, *, extra: str) -> Any:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This feature needs {error.name}, which comes with diversekit's `{extra}` extra. "
            f'In a checkout of diversekit, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def loading_model(name: str) -> Iterator[None]:
    """Load a Hugging Face model without its progress bar, and explain a failure."""
    log = require("transformers.utils.logging", extra="local")
    previous = log.set_tqdm_hook(lambda bar, args, kwargs: bar(*args, **kwargs | {"disable": True}))
    try:
        yield
    except (OSError, ValueError) as error:
        raise ModelNotFoundError(
            f"Cannot load {name!r}. Give a Hugging Face model id or a folder. ({error})"
        ) from error
    finally:
        log.set_tqdm_hook(previous)
