"""What `--dry-run` does in every command."""

import asyncio
import logging
from collections.abc import Coroutine, Mapping
from typing import Any, TypeVar

import click

from ..experiments.dry_run import LONG_REPLY_TOKENS, CallCount, total
from .output import note, print_json, printable

T = TypeVar("T")


def quietly(counting: Coroutine[Any, Any, T]) -> T:
    logging.disable(logging.WARNING)  # Any record would be about the stand-in's replies.
    try:
        return asyncio.run(counting)
    finally:
        logging.disable(logging.NOTSET)


def as_data(count: CallCount) -> dict[str, Any]:
    return count._asdict() | {"usd": count.usd}


def show_count(count: CallCount, as_json: bool) -> None:
    if as_json:
        print_json(as_data(count))
    else:
        show_counts({}, count)


def show_counts(parts: Mapping[str, CallCount], whole: CallCount | None = None) -> None:
    whole = whole or total(parts.values())
    rows = [
        (printable(name), _between(f"{count.fewest:,}", f"{count.most:,}"), price_of(count))
        for name, count in [*parts.items(), ("Requests in all", whole)]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for name, requests, price in rows:
        click.echo(f"{name:<{widths[0]}}  {requests:<{widths[1]}}  {price}")
    note("From all replies agreeing to none being readable; retries and top-ups come on top.")
    note_prices(whole)


def price_of(count: CallCount) -> str:
    return _between(*map(_dollars, count.usd)) if count.usd else "price unknown"


def note_prices(count: CallCount) -> None:
    note(
        f"From brief replies to ones that fill --max-tokens, or {LONG_REPLY_TOKENS:,} without it."
        if count.usd
        else "To give the price of a million tokens, add --price IN OUT."
    )


def _dollars(amount: float) -> str:
    """With two digits that count, so that a small price does not read as nothing."""
    places = next((p for p in range(2, 10) if amount >= 10 ** (1 - p)), 2)
    return f"${amount:,.{places}f}"


def _between(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"
