"""DDPrompt's twelve benchmarks: where each is published, and how its rows are read."""

import hashlib
import re
import string
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..._types.example import Example
from ..._util.rows import RowReader
from ..._util.storage import StrPath, file_errors, write_atomically
from ...answers import AnswerFormat, ChoiceAnswer, NumberAnswer, TextAnswer, YesNoAnswer
from ...errors import StorageError
from .examples import shuffle_key, with_options

_GITHUB = "https://raw.githubusercontent.com"
_KOJIMA = f"{_GITHUB}/kojima-takeshi188/zero_shot_cot/5ef330fcdeec0cd26aee27943504f91f8ec1c33c"
_OPENAI = f"{_GITHUB}/openai/grade-school-math/3101c7d5072418e28b9008a6636bde82a006892c"

# In the format of `sha256sum`, which can check a folder of benchmarks against it.
_SUMS = Path(__file__).with_name("SHA256SUMS").read_text(encoding="ascii").splitlines()
_SHA256 = {path: checksum for checksum, path in map(str.split, _SUMS)}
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
        rows = [row.fields for row in RowReader().json_rows(file.read(folder), file.path)]
        return [self.parse(row).model_copy(update={"row": row}) for row in rows]


def _pinned(path: str, url: str = "") -> PinnedFile:
    return PinnedFile(path, url or f"{_KOJIMA}/dataset/{path}", _SHA256[path])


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


_GSM8K = (
    _pinned("grade-school-math/test.jsonl"),
    _pinned("grade-school-math/train.jsonl", f"{_OPENAI}/grade_school_math/data/train.jsonl"),
)

BENCHMARKS = {
    "singleeq": Benchmark(NumberAnswer(), _word_problem, _pinned("SingleEq/questions.json")),
    "addsub": Benchmark(NumberAnswer(), _word_problem, _pinned("AddSub/AddSub.json")),
    "multiarith": Benchmark(NumberAnswer(), _word_problem, _pinned("MultiArith/MultiArith.json")),
    "aqua": Benchmark(ChoiceAnswer(), _aqua, _pinned("AQuA/test.json")),
    "gsm8k": Benchmark(NumberAnswer(), _gsm8k, *_GSM8K),
    "svamp": Benchmark(NumberAnswer(), _svamp, _pinned("SVAMP/SVAMP.json")),
    "csqa": Benchmark(ChoiceAnswer(), _csqa, _pinned("CommonsenseQA/dev_rand_split.jsonl")),
    "strategyqa": Benchmark(YesNoAnswer(), _strategyqa, _pinned("StrategyQA/task.json")),
    "coin_flip": Benchmark(YesNoAnswer(), _plain, _pinned("coin_flip/coin_flip.json")),
    "last_letters": Benchmark(TextAnswer(), _plain, _pinned("last_letters/last_letters.json")),
    "date": Benchmark(ChoiceAnswer(), _date, _pinned("Bigbench_Date/task.json")),
    "tracking": Benchmark(ChoiceAnswer(), _tracking, _pinned("Bigbench_object_tracking/task.json")),
}


def _read(path: Path) -> bytes:
    with file_errors(path, "read"), path.open("rb") as file:
        return file.read(_MAX_BYTES)
