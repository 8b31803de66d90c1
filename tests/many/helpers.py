import itertools
import json

import datasets
import pandas

from diversekit.testing import ScriptedLLM


def echo(**options):
    """A model whose replies all differ, and start with the prompt's first line."""
    numbers = itertools.count()

    def reply(call):
        return f"{call.messages[-1]['content'].splitlines()[0]} #{next(numbers)}"

    return ScriptedLLM(reply, **options)


def bought(llm):
    return sum(call.n for call in llm.calls)


def loaded(path, **options):
    """A file's rows, once pandas and `datasets` have both found exactly those in it."""
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    frame = pandas.read_json(path, lines=True, dtype=False)
    cache = str(path.parent / f"cache-{hash(path.read_bytes())}")
    table = datasets.Dataset.from_json(str(path), cache_dir=cache, **options)
    assert len(frame) == len(table) == len(rows)
    if "text" in frame:
        assert list(frame["text"]) == list(table["text"]) == [row["text"] for row in rows]
    return [{k: v for k, v in row.items() if k != "_diversekit"} for row in rows]
