"""The options that say how `fit` and `run` read their data."""

import functools
from collections.abc import Callable
from typing import Any

import click

from .options import expect_option

_OPTIONS = {
    "folder": click.option(
        "--data-folder", "folder", metavar="DIR", help="Read benchmarks from here."
    ),
    "question": click.option("--question-column", "question", help="If its name is unusual."),
    "gold": click.option("--gold-column", "gold", help="If its name is unusual."),
    "encoding": click.option("--encoding", default="utf-8", help="Of your own files."),
    "expect": expect_option,
}


def data_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass the command `reading`: their arguments for `load_examples`."""

    @functools.wraps(command)
    def with_reading(**rest: Any) -> None:
        reading = {name: rest.pop(name) for name in _OPTIONS}
        command(reading=reading, **rest)

    decorated: Callable[..., None] = with_reading
    for option in reversed(_OPTIONS.values()):
        decorated = option(decorated)
    return decorated
