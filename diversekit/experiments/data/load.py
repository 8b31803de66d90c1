"""`load_examples`: a benchmark, or the user's own questions, checked row by row."""

import logging
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, TypeAlias, get_args

from ..._types.example import Example
from ..._util.rows import RowReader, refuse
from ..._util.storage import StrPath, check_size
from ...answers.format import AnswerFormatLike
from ...errors import ConfigError, StorageError
from .benchmarks import BENCHMARKS
from .columns import Columns
from .entries import Interpreter
from .examples import Examples
from .options import GoldAs

Data: TypeAlias = StrPath | Iterable[Any]
"""A benchmark's name, a file, a DataFrame, a data set, or examples, texts, chats or dicts."""

_QUICKSTART = Path(__file__).with_name("quickstart.jsonl")
_ADVICE = (
    "Pass the question column's name as question= (--question-column). Without a header, name the "
    "columns in order, as in columns=['question', 'A', 'B', 'answer'] (--columns "
    "question,A,B,answer)"
)

logger = logging.getLogger("diversekit")


def load_examples(
    source: Data,
    *,
    split: Literal["train", "test", "all"] | None = None,
    limit: int | None = None,
    seed: int = 0,
    folder: StrPath | None = None,
    question: str | None = None,
    gold: str | None = None,
    gold_as: GoldAs | None = None,
    columns: Sequence[str] | str | None = None,
    expect: AnswerFormatLike | None = None,
    skip_bad: bool = False,
    encoding: str = "utf-8",
) -> Examples:
    """Load a benchmark by name, or your own questions.

    Args:
        source: A CSV, TSV, JSON, JSON Lines or text file, which may be gzipped; a Parquet or xlsx
            file; a DataFrame; one split of a Hugging Face data set; a list of rows;
            `"quickstart"`; or a benchmark: `singleeq`, `addsub`, `multiarith`, `aqua`, `gsm8k`,
            `svamp`, `csqa`, `strategyqa`, `coin_flip`, `last_letters`, `date`, `tracking`.
        split: By default a benchmark's test part, or the whole of your data. GSM8K has a training
            part of its own. Elsewhere it is a fixed 30% of the questions, whatever the `seed`.
        limit: Take a random sample of at most this many. A larger one holds a smaller one.
        seed: Chooses that sample.
        folder: Read benchmarks from here instead of downloading them.
        question: The question's column, if it has an unusual name.
        gold: The gold answer's column, if it has an unusual name.
        gold_as: Whether a gold that is a number is an option's `"text"`, or its place counted from
            0 or 1: `"index0"` or `"index1"`. Needed only where the golds fit several readings.
        columns: The names of the columns, in order, for a table without a header.
        expect: How answers are read. By default the golds decide: numbers, option letters, yes
            and no, mathematics, or short text.
        skip_bad: Leave out bad rows, and list them in the result's `skipped`.
        encoding: The file's encoding.

    Raises:
        StorageError: The data cannot be had, or a row is bad. The message names its line.
    """
    if split not in (None, "train", "test", "all"):
        raise ConfigError(f"split must be 'train', 'test' or 'all', not {split!r}.")
    if gold_as not in (None, *get_args(GoldAs)):
        raise ConfigError(f"gold_as must be one of {get_args(GoldAs)}, not {gold_as!r}.")
    if isinstance(source, str) and source.lower() in BENCHMARKS:
        examples = _benchmark(source.lower(), split or "test", folder, expect)
    elif isinstance(source, Examples):
        examples = _part(source.like(source, expect), split or "all")
    else:
        skipped: list[StorageError] = []
        names, on_bad = Columns(question, gold), skipped.append if skip_bad else refuse
        titles = columns.split(",") if isinstance(columns, str) else columns
        reader = RowReader(names.is_question, _ADVICE, encoding, titles, on_bad)
        own = _own(source, reader, Interpreter(names, expect, gold_as, on_bad), skipped)
        examples = _part(own, split or "all")
    return examples if limit is None else examples.sample(limit, seed=seed)


def load_training(source: str, **options: Any) -> Examples:
    """What to learn from: a benchmark's training part, or the whole of a file."""
    return load_examples(source, split="train" if source.lower() in BENCHMARKS else None, **options)


def _benchmark(
    name: str, split: str, folder: StrPath | None, expect: AnswerFormatLike | None
) -> Examples:
    benchmark = BENCHMARKS[name]
    files = [benchmark.test]
    if benchmark.train:
        files = {"train": [benchmark.train], "test": files, "all": [benchmark.train, *files]}[split]
    rows = (example for file in files for example in benchmark.read(file, folder))
    examples = Examples(rows, name=name, expect=expect or benchmark.expect)
    return examples if benchmark.train else _part(examples, split)


def _part(examples: Examples, split: str) -> Examples:
    if split == "all":
        return examples
    train, test = examples.split()
    return train if split == "train" else test


def _own(
    source: Data, reader: RowReader, interpreter: Interpreter, skipped: list[StorageError]
) -> Examples:
    path = _path(source) if isinstance(source, str | os.PathLike) else None
    rows, expect = list(reader.rows(path or source)), interpreter.expect
    given = [row.fields for row in rows]
    if not path and all(
        isinstance(x, Example) or (isinstance(x, str) and x.strip()) for x in given
    ):
        listed = (Example(question=x) if isinstance(x, str) else x for x in given)
        return Examples(listed, expect=expect)
    entries = interpreter.entries(rows)
    if not entries:
        raise skipped[0] if skipped else StorageError(f"{path} holds no questions.")
    if skipped:
        logger.warning(
            "Skipped %d of %d rows. One of them: %s",
            *(len(skipped), len(skipped) + len(entries), skipped[0]),
        )
    return Examples(
        (entry.example for entry in entries),
        name=Path(path.name.removesuffix(".gz")).stem if path else "questions",
        expect=expect,
        places={entry.example.question: entry.row.place for entry in entries},
        skipped=[str(error) for error in skipped],
    )


def _path(source: StrPath) -> Path:
    path = _QUICKSTART if source == "quickstart" else Path(source).expanduser()
    if not os.path.isfile(path):
        raise StorageError(
            f"{source!s:.200} is neither a file nor one of: quickstart, {', '.join(BENCHMARKS)}."
        )
    check_size(path, os.path.getsize(path))
    return path
