"""What a fit refuses before it pays for anything."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import get_args

from ..._types.example import Example
from ...answers import AnswerFormat
from ...errors import ConfigError, check_count
from ..router_file import Procedure


def check_options(
    procedure: str, clusters: int | None, per_cluster: int | None, seed: int | None
) -> None:
    if procedure not in get_args(Procedure):
        raise ConfigError(f"procedure must be one of {get_args(Procedure)}, not {procedure!r}.")
    for name, count in ("clusters", clusters), ("per_cluster", per_cluster):
        if count is not None:
            check_count(name, count)
    if seed is not None and type(seed) is not int:
        raise ConfigError(f"seed must be a whole number, not {seed!r}.")


def check_k(k: int, triggers: Sequence[str]) -> None:
    check_count("k", k)
    if k > len(triggers):
        raise ConfigError(f"k is {k}, but there are only {len(triggers)} triggers. Lower k.")


def check_sets(examples: list[Example], held_out: list[Example], clusters: int | None) -> None:
    if not examples:
        raise ConfigError("There are no examples to fit on.")
    if clusters and len(examples) < clusters:
        raise ConfigError(
            f"{clusters} clusters need at least as many different questions, not {len(examples)}."
        )
    taught = set(map(identity, examples))
    if shared := next((e.question for e in held_out if identity(e) in taught), None):
        raise ConfigError(f"A held-out question is also among the examples: {shared!r:.80}.")


def identity(example: Example) -> str:
    """What two copies of one question share."""
    return "".join(example.question.casefold().split())


async def checked_examples(examples: Iterable[Example], expect: AnswerFormat) -> list[Example]:
    """Each question once, after refusing any that could never be answered rightly."""
    distinct: dict[str, Example] = {}
    for number, example in enumerate(examples, 1):
        if not isinstance(example, Example) or not example.question.strip():
            raise ConfigError(f"Expected Example(question=..., gold=...), not {example!r:.80}.")
        if await expect.read_gold(example.gold, example.question) is None:
            raise ConfigError(
                f"Example {number} ({example.question!r:.60}) needs a gold answer that "
                f"{type(expect).__name__} can read, not {example.gold!r:.40}."
            )
        distinct.setdefault(example.question, example)
        if number % 100 == 0:
            await asyncio.sleep(0)
    return list(distinct.values())
