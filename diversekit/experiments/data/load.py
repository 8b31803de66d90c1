"""`load_examples`: one way in for benchmarks and files."""

from pathlib import Path
from typing import Any, Literal

from ..._util.storage import StrPath
from ...answers.format import AnswerFormatLike
from ...errors import ConfigError, StorageError
from .benchmarks import BENCHMARKS
from .columns import Columns
from .examples import Examples
from .files import read_file

_QUICKSTART = Path(__file__).with_name("quickstart.jsonl")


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
