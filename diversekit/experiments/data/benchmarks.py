"""DDPrompt's twelve benchmarks: where each is published, and how its rows are read."""

import hashlib
import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._types.example import Example
from ..._util.storage import StrPath, file_errors, write_atomically
from ...answers import AnswerFormat, ChoiceAnswer, NumberAnswer, TextAnswer, YesNoAnswer
from ...errors import StorageError
from .examples import shuffle_key, with_options
from .rows import json_rows

_GITHUB = "https://raw.githubusercontent.com"
_KOJIMA = f"{_GITHUB}/kojima-takeshi188/zero_shot_cot/5ef330fcdeec0cd26aee27943504f91f8ec1c33c"
_OPENAI = f"{_GITHUB}/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c"

_MAX_BYTES = 2**24


@dataclass(frozen=True)
class PinnedFile:
    path: str
    """Its place in a folder of benchmarks."""
    url: str
    sha256: str

    def read(self, folder: StrPath | None = None) -> str:
        """The text in `folder`, or else in the cache, which is filled at first use."""
        if folder is not None:
            path = Path(folder, self.path)
            return self._checked(_read(path), path)
        from platformdirs import user_cache_path

        cached = user_cache_path("diversekit") / "benchmarks" / self.path
        if cached.is_file() and self._matches(content := _read(cached)):
            return content.decode()
        text = self._checked(self._download(), self.url)
        write_atomically(cached, text)
        return text

    def _download(self) -> bytes:
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import urlopen

        try:
            with urlopen(self.url, timeout=30) as response:
                return bytes(response.read(_MAX_BYTES))
        except (OSError, HTTPException) as error:
            if isinstance(error, HTTPError):
                error.close()
            raise StorageError(
                f"Cannot download {self.url}: {error}. Without a network, save that file as "
                f"DATA/{self.path} and pass folder=DATA (--data-folder DATA)."
            ) from error

    def _matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256

    def _checked(self, content: bytes, origin: StrPath) -> str:
        if not self._matches(content):
            raise StorageError(
                f"{origin} is damaged or is not the benchmark's file: its SHA-256 should be "
                f"{self.sha256}."
            )
        return content.decode()


@dataclass(frozen=True)
class Benchmark:
    expect: AnswerFormat
    parse: Callable[[Any], Example]
    test: PinnedFile
    train: PinnedFile | None = None

    def read(self, file: PinnedFile, folder: StrPath | None) -> list[Example]:
        return [self.parse(row.fields) for row in json_rows(file.read(folder), file.path)]


def _kojima(path: str, sha256: str) -> PinnedFile:
    return PinnedFile(path, f"{_KOJIMA}/dataset/{path}", sha256)


def _number(value: object) -> str:
    return str(value).replace(",", "").removesuffix(".0")


def _word_problem(row: Any) -> Example:
    return Example(question=row["sQuestion"].strip(), gold=_number(row["lSolutions"][0]))


def _svamp(row: Any) -> Example:
    question = f"{row['Body'].strip()} {row['Question'].strip()}"
    return Example(question=question, gold=_number(row["Answer"]))


def _gsm8k(row: Any) -> Example:
    steps, _, gold = row["answer"].rpartition("#### ")
    rationale = re.sub(r"<<.*?>>", "", steps).strip()  # Drops the calculator's annotations.
    return Example(question=row["question"].strip(), gold=_number(gold), rationale=rationale)


def _aqua(row: Any) -> Example:
    options = [option.partition(")")[2].strip() for option in row["options"]]
    question = with_options(row["question"], options)
    return Example(question=question, gold=row["correct"], rationale=row["rationale"])


def _csqa(row: Any) -> Example:
    options = [choice["text"] for choice in row["question"]["choices"]]
    return Example(question=with_options(row["question"]["stem"], options), gold=row["answerKey"])


def _strategyqa(row: Any) -> Example:
    gold = "yes" if row["target_scores"]["Yes"] else "no"
    facts = row["target"].partition(".")[2].strip()
    return Example(question=row["input"].strip(), gold=gold, rationale=facts or None)


def _plain(row: Any) -> Example:
    return Example(question=row["question"], gold=row["answer"])


def _scored_options(question: str, options: list[str], scores: dict[str, int]) -> Example:
    gold = string.ascii_uppercase[[scores[option] for option in options].index(1)]
    return Example(question=with_options(question, options), gold=gold)


def _date(row: Any) -> Example:
    # In the source the right option nearly always comes first.
    options = sorted(row["target_scores"], key=lambda option: shuffle_key(option, row["input"]))
    return _scored_options(row["input"], options, row["target_scores"])


def _tracking(row: Any) -> Example:
    question = f"{row['input'].strip()} ...\nWhich choice completes the last sentence?"
    return _scored_options(question, list(row["target_scores"]), row["target_scores"])


BENCHMARKS = {
    "singleeq": Benchmark(
        NumberAnswer(),
        _word_problem,
        _kojima(
            "SingleEq/questions.json",
            "051507bd2b489c257057b485774a83d2710c23a4bc0f4a58e1822ae2773ef05e",
        ),
    ),
    "addsub": Benchmark(
        NumberAnswer(),
        _word_problem,
        _kojima(
            "AddSub/AddSub.json",
            "21930fa90385c72b5a15f4b9a4dda27276b889ae9ff44285505cdd9fa0a20df8",
        ),
    ),
    "multiarith": Benchmark(
        NumberAnswer(),
        _word_problem,
        _kojima(
            "MultiArith/MultiArith.json",
            "dc9db1b6cc68b1ecc2dec830d15aaf8c9a0932aa31d5ffce88ef3628179d36f4",
        ),
    ),
    "aqua": Benchmark(
        ChoiceAnswer(),
        _aqua,
        _kojima(
            "AQuA/test.json",
            "de41581881ef95c5588c44ddc701c77fd480839241dd422a0d181262af24520c",
        ),
    ),
    "gsm8k": Benchmark(
        NumberAnswer(),
        _gsm8k,
        _kojima(
            "grade-school-math/test.jsonl",
            "3730d312f6e3440559ace48831e51066acaca737f6eabec99bccb9e4b3c39d14",
        ),
        train=PinnedFile(
            "grade-school-math/train.jsonl",
            f"{_OPENAI}/grade_school_math/data/train.jsonl",
            "17f347dc51477c50d4efb83959dbb7c56297aba886e5544ee2aaed3024813465",
        ),
    ),
    "svamp": Benchmark(
        NumberAnswer(),
        _svamp,
        _kojima(
            "SVAMP/SVAMP.json",
            "5be77703a6d891ae476d7c082787ad361392aa02453b132516cdd5f4e7934e3e",
        ),
    ),
    "csqa": Benchmark(
        ChoiceAnswer(),
        _csqa,
        _kojima(
            "CommonsenseQA/dev_rand_split.jsonl",
            "3210497fdaae614ac085d9eb873dd7f4d49b6f965a93adadc803e1229fd8a02a",
        ),
    ),
    "strategyqa": Benchmark(
        YesNoAnswer(),
        _strategyqa,
        _kojima(
            "StrategyQA/task.json",
            "60af9081fed20102fd8bb1e02dc7d9f12238efcba33e4c1a56b4d61cb6409803",
        ),
    ),
    "coin_flip": Benchmark(
        YesNoAnswer(),
        _plain,
        _kojima(
            "coin_flip/coin_flip.json",
            "68cf201737a1463ef6bed5419622805a8934d92bff6a28a9dfbf83be3135ba5a",
        ),
    ),
    "last_letters": Benchmark(
        TextAnswer(),
        _plain,
        _kojima(
            "last_letters/last_letters.json",
            "60e8d092d0a6423d3256e87e0c249b69aefea4cd27985082095fa4e93931fb02",
        ),
    ),
    "date": Benchmark(
        ChoiceAnswer(),
        _date,
        _kojima(
            "Bigbench_Date/task.json",
            "ff716f0e399109146db3a998281c39954907b78268a9b633a95582d63847822f",
        ),
    ),
    "tracking": Benchmark(
        ChoiceAnswer(),
        _tracking,
        _kojima(
            "Bigbench_object_tracking/task.json",
            "74b74d3c8827c0387a3f24ee9efa7edd90b2d53af3daacb9961341af66f750a0",
        ),
    ),
}


def _read(path: Path) -> bytes:
    with file_errors(path, "read"), path.open("rb") as file:
        return file.read(_MAX_BYTES)
