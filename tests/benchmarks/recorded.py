"""Recorded replies, with a stable split into questions to tune on and questions to report on."""

import gzip
import hashlib
import json
from pathlib import Path

SPLITS = ("tune", "report", "all")


def split_of(row):
    """The half that a row's question belongs to, whichever file or model it comes with."""
    identity = row.get("question") or f"{row['task']}/{row.get('id', row['answers'])}"
    # Salted, because the files may themselves have been sampled by a hash of the question.
    return SPLITS[hashlib.sha256(f"split:{identity}".encode()).digest()[0] % 2]


def load(folder, name, split="all"):
    """The rows of `folder`/`name`.jsonl.gz that belong to `split`."""
    if split not in SPLITS:
        raise ValueError(f"split must be one of {SPLITS}, not {split!r}.")
    with gzip.open(Path(folder) / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [row for row in map(json.loads, lines) if split in ("all", split_of(row))]
