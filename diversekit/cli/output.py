"""The terminal. Results go to standard output; progress and notes go to standard error."""

import io
import json
import logging
import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click
from pydantic_core import to_jsonable_python

from .._types.samples import Samples
from .._types.usage import Usage
from .._util.tracing import CONTENT, logger

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_LINE_BREAK = re.compile("[\n\u2028\u2029]")


def printable(text: str) -> str:
    """Spell out control characters, so that a model's text cannot drive the terminal."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return _LINE_BREAK.sub(r"\\n", printable(text.strip()))


def is_piped() -> bool:
    return not sys.stdout.isatty()


def note(text: str) -> None:
    click.secho(printable(text), dim=True, err=True)


def write_utf8() -> None:
    """Windows gives redirected output a code page, which cannot hold every reply."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(self.format(record))


@contextmanager
def logging_to_stderr(verbosity: int, batch: bool) -> Iterator[None]:
    """Show the library's records. A batch can take a day, so its news is shown unasked."""
    handler, before = _Notes(), logger.level
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%X"))
    if verbosity or batch:
        logger.setLevel((logging.INFO, logging.DEBUG, CONTENT)[min(verbosity, 2)])
        logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(before)


def print_json(data: Any) -> None:
    click.echo(json.dumps(to_jsonable_python(data), indent=2))


def note_failures(samples: Samples) -> None:
    for message, count in Counter(failure.message for failure in samples.failures).items():
        click.secho(f"{count:,} missing: {printable(message)}", fg="yellow", err=True)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """A bar that goes away when done. Yields `update(done, usage, total, label=, line=)`.

    A `line` is printed to standard output, above the bar.
    """
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    console.quiet = not console.is_terminal  # An older rich ends even a disabled bar with a line.
    text = TextColumn("{task.description}", markup=False)
    details = TextColumn("{task.fields[details]}", markup=False, style="dim")
    bar = Progress(
        *(SpinnerColumn(), text, BarColumn(20), TimeElapsedColumn(), details),
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    )
    task = bar.add_task(label, total=total, details="")

    def update(
        done: int,
        usage: Usage | None = None,
        total: int | None = None,
        *,
        label: str | None = None,
        line: str | None = None,
    ) -> None:
        goal = total or bar.tasks[0].total
        count = f"{done:,}/{goal:,}" if goal else f"{done:,}"
        spent = f"  {usage}" if usage and usage.calls else ""
        bar.update(task, completed=done, total=total, description=label, details=count + spent)
        if line is not None:
            bar.stop()
            click.echo(line)
            bar.start()

    with bar:
        yield update
