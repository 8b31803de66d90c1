"""`load_examples`: a benchmark, or a user's own file of questions, checked row by row."""

import io
import re
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ..._types.example import Example
from ..._util.rows import (
    JSON_SUFFIXES,
    LINE_SUFFIXES,
    TABLE_SUFFIXES,
    Row,
    json_rows,
    line_rows,
    table_rows,
)
from ..._util.storage import StrPath, file_errors, read_text
from ...answers import NumberAnswer
from ...answers.format import AnswerFormatLike
from ...errors import ConfigError, StorageError
from .benchmarks import BENCHMARKS
from .columns import Columns
from .examples import Examples, common_kind, kind_of

_QUICKSTART = Path(__file__).with_name("quickstart.jsonl")

_ADVICE = "Name a column 'question', pass its name as question= (--question-column)"

_COMMA_NUMBER = re.compile(r"-?(\d{1,3}([.\s]\d{3})+|\d+)(,\d+)?")
_DECIMAL_COMMA = re.compile(r"-?[\d.]+,(\d{1,2}|\d{4,})")
_AMBIGUOUS_NUMBER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")


def load_examples(
    source: StrPath,
    *,
    split: Literal["train", "test", "all"] | None = None,
    limit: int | None = None,
    seed: int = 0,
    folder: StrPath | None = None,
    question: str | None = None,
    gold: str | None = None,
    expect: AnswerFormatLike | None = None,
    encoding: str = "utf-8",
) -> Examples:
    """Load a benchmark by name, or a CSV, TSV, JSON, JSON Lines or text file.

    Args:
        source: A file, `"quickstart"`, or a benchmark: `singleeq`, `addsub`, `multiarith`, `aqua`,
            `gsm8k`, `svamp`, `csqa`, `strategyqa`, `coin_flip`, `last_letters`, `date`, `tracking`.
        split: By default a benchmark's test part, or the whole of a file. GSM8K has a training
            part of its own. Elsewhere it is a fixed 30% of the questions, whatever the `seed`.
        limit: Take a random sample of at most this many.
        seed: Chooses that sample.
        folder: Read benchmarks from here instead of downloading them.
        question: The question's column, if it has an unusual name.
        gold: The gold answer's column, if it has an unusual name.
        expect: How answers are read. By default the golds decide: numbers, option letters, yes
            and no, or short text.
        encoding: The file's encoding.

    Raises:
        StorageError: The data cannot be had, or a row is bad. The message names its line.
    """
    if split not in (None, "train", "test", "all"):
        raise ConfigError(f"split must be 'train', 'test' or 'all', not {split!r}.")
    if isinstance(source, str) and source.lower() in BENCHMARKS:
        examples = _benchmark(source.lower(), split or "test", folder, expect)
    else:
        path = _QUICKSTART if source == "quickstart" else Path(source).expanduser()
        if not path.suffix and not path.is_file():
            raise StorageError(
                f"{source} is neither a file nor one of: quickstart, {', '.join(BENCHMARKS)}."
            )
        examples = _part(read_file(path, Columns(question, gold), encoding, expect), split or "all")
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


def read_file(
    path: Path, columns: Columns, encoding: str, expect: AnswerFormatLike | None
) -> Examples:
    suffix, name, separator = path.suffix.lower(), str(path), None
    if suffix not in TABLE_SUFFIXES + JSON_SUFFIXES + LINE_SUFFIXES:
        raise StorageError(f"Cannot read {name}: save it as .csv, .tsv, .json, .jsonl or .txt.")
    with file_errors(path, "read"):
        text = read_text(path, encoding)
        lines = partial(io.StringIO, text)
        if suffix in TABLE_SUFFIXES:
            table, separator = table_rows(lines, name, columns.is_question, _ADVICE)
            rows = list(table)
        else:
            rows = (
                json_rows(text, name) if suffix in JSON_SUFFIXES else list(line_rows(lines(), name))
            )
        found = [columns.example(row) for row in rows]
    if not found:
        raise StorageError(f"{name} holds no questions.")
    if suffix in TABLE_SUFFIXES and re.fullmatch(r"(grand )?total:?|sum", found[-1].question, re.I):
        raise StorageError(f"{rows[-1].place}: this is a total, not a question. Delete the row.")
    if isinstance(expect, NumberAnswer | None):
        decimal_commas = any(_DECIMAL_COMMA.fullmatch(str(example.gold)) for example in found)
        if separator == ";" or (decimal_commas and expect):
            found = _with_decimal_points(found, rows)
    if expect is None:
        _refuse_unclear_golds(found, rows)
    if kind := common_kind(found):
        _check_golds(found, rows, kind if expect is None else "text")
    places = {example.question: row.place for example, row in zip(found, rows, strict=True)}
    return Examples(found, name=path.stem, expect=expect, places=places)


def _with_decimal_points(examples: list[Example], rows: list[Row]) -> list[Example]:
    """Spreadsheets separate cells with semicolons where numbers are written 1.234,5."""
    golds = [str(example.gold) for example in examples]
    if not all(map(_COMMA_NUMBER.fullmatch, golds)):
        return examples
    marked = [(row, gold) for row, gold in zip(rows, golds, strict=True) if re.search("[.,]", gold)]
    if marked and all(_AMBIGUOUS_NUMBER.fullmatch(gold) for _, gold in marked):
        row, gold = marked[0]
        raise StorageError(
            f"{row.place}: the mark in {gold} could set off thousands or decimals. Write "
            "thousands without a mark, or add a zero to the decimals."
        )
    return [
        example.model_copy(update={"gold": re.sub(r"[.\s]", "", gold).replace(",", ".")})
        for example, gold in zip(examples, golds, strict=True)
    ]


def _refuse_unclear_golds(examples: list[Example], rows: list[Row]) -> None:
    """Read as short text, these would silently mark right answers wrong."""
    numeric = all(re.fullmatch(r"[-\d.,\s]+", str(example.gold)) for example in examples)
    for row, example in zip(rows, examples, strict=True):
        if isinstance(example.gold, list | dict):
            raise StorageError(
                f"{row.place}: the gold {example.gold!r:.80} is not one answer. Give one, or say "
                "how answers are read with expect=."
            )
        if numeric and _DECIMAL_COMMA.fullmatch(str(example.gold)):
            raise StorageError(
                f"{row.place}: the gold {example.gold} could be a decimal or a list. Say which "
                "with expect= (--expect number or --expect text)."
            )


def _check_golds(examples: list[Example], rows: list[Row], kind: str) -> None:
    for row, example in zip(rows, examples, strict=True):
        if example.gold is None:
            raise StorageError(f"{row.place}: no gold answer, though other rows have one.")
        if kind not in ("text", kind_of(example.gold)):
            raise StorageError(
                f"{row.place}: the gold {example.gold!r:.80} is not of the kind "
                f"{kind!r}, as the others are. Correct it, or say how answers are read "
                "with expect= (--expect)."
            )
