"""Rows, and the files that other programs read."""

import csv
import json

import pandas
import pytest
from pyarrow import parquet
from pydantic import BaseModel

from diversekit import (
    Candidate,
    ConfigError,
    ParallelSampler,
    Samples,
    SchemaAnswer,
    StorageError,
    sample_to_file,
)
from diversekit.testing import ScriptedLLM

from .helpers import echo, loaded


class Ticket(BaseModel):
    text: str
    tone: str
    tags: list[str]


def answering(*answers):
    return Samples([Candidate(text=f"t{at}", answer=answer) for at, answer in enumerate(answers)])


def test_fields_and_cells_are_columns_and_a_taken_name_gets_a_prefix():
    ticket = Ticket(text="Help", tone="calm", tags=["a"])
    candidate = Candidate(text="{}", answer=ticket, meta={"cell": {"tone": "calm", "size": 2}})
    fields = {"answer_text": "Help", "tone": "calm", "tags": ["a"]}
    assert Samples([candidate]).rows() == [{"text": "{}", **fields, "size": 2}]
    candidate.meta["cell"]["tone"] = "angry"
    assert Samples([candidate]).rows()[0]["cell_tone"] == "angry"
    assert answering(7, None).rows() == [
        {"text": "t0", "answer": 7},
        {"text": "t1", "answer": None},
    ]


async def test_the_inputs_columns_keep_their_names_and_a_file_can_feed_the_next_job(tmp_path):
    sampler = ParallelSampler(ScriptedLLM("So 7."), expect=lambda reply: 7)
    rows = [{"text": "Mine", "answer": 1}]
    for _ in range(2):
        first = await sampler.sample_many(rows, n=1, out=tmp_path / "a.jsonl")
        assert first.rows() == [rows[0] | {"response_text": "So 7.", "response_answer": 7}]
    options = {"template": "{response_text}", "out": tmp_path / "b.jsonl"}
    second = await sampler.sample_many(tmp_path / "a.jsonl", n=1, **options)
    assert loaded(options["out"]) == second.rows()
    assert second.rows()[0]["response_response_text"] == "So 7."


async def test_a_column_that_some_rows_lack_never_holds_our_values(tmp_path):
    sampler, out = (
        ParallelSampler(ScriptedLLM("So 7."), expect=lambda reply: 7),
        tmp_path / "o.jsonl",
    )
    rows = [{"prompt": "a"}, {"prompt": "b", "answer": 3}]
    in_memory = await sampler.sample_many(rows, n=1)
    for given in rows, rows[:1]:  # A row that has left the input keeps its columns too.
        await sampler.sample_many(given, n=1, out=out)
        assert loaded(out) == in_memory.rows()
    assert [(row["answer"], row["response_answer"]) for row in loaded(out)] == [(None, 7), (3, 7)]


async def test_an_export_never_replaces_a_file_that_resumes(tmp_path, monkeypatch):
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path))
    results = await ParallelSampler(echo()).sample_many(["a"], n=1, out="~/out.jsonl")
    results[0].save("~/set.jsonl")
    for rows, name in (results, "~/out.jsonl"), (Samples.load("~/set.jsonl"), "~/set.jsonl"):
        with pytest.raises(StorageError, match="Name another file"):
            rows.export(name)
        rows.export("~/rows.jsonl")
    assert sorted(path.stem for path in tmp_path.glob("*.jsonl")) == ["out", "rows", "set"]


@pytest.mark.parametrize("write", [Samples.save, Samples.export])
@pytest.mark.parametrize(
    ("answers", "column"),
    [
        ([1] * 99 + [1.5], [1.0] * 99 + [1.5]),
        ([1] * 99 + ["a"], ["1"] * 99 + ["a"]),
        ([2**53 + 1, 0.5], ["9007199254740993", "0.5"]),
        ([10**30, float("inf")], [str(10**30), None]),
    ],
)
def test_a_column_has_one_type_so_that_it_loads_in_parts(tmp_path, write, answers, column):
    write(answering(*answers), path := tmp_path / "set.jsonl")
    assert [row["answer"] for row in loaded(path, chunksize=200)] == column
    assert write is Samples.export or Samples.load(path).answers == answers


async def test_a_file_of_samples_is_exactly_its_rows_while_it_is_written(tmp_path):
    path, copies = tmp_path / "set.jsonl", []
    llm = ScriptedLLM('{"text": "é\u2028", "tone": "calm", "tags": []}', max_n=1)
    sampler = ParallelSampler(llm, expect=SchemaAnswer(Ticket))
    for n in 2, 4:
        samples = await sample_to_file(
            sampler, "Hi", path, n=n, on_progress=lambda *_: copies.append(path.read_bytes())
        )
    assert loaded(path) == samples.rows()
    for content in copies[0], copies[2]:
        (killed := tmp_path / "killed.jsonl").write_bytes(content)
        assert loaded(killed) == Samples.load(killed).rows()


def test_csv_is_inert_in_a_spreadsheet(tmp_path):
    texts = ["=1+1", " @SUM(A1)", "-2+3", "\tx", "-5", "a;=1\nb", "Grüße"]
    Samples([Candidate(text=t, answer={"=n": -1, "list": [1]}) for t in texts]).export(
        path := tmp_path / "set.csv"
    )
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *rows = csv.reader(file)
    assert header == list(pandas.read_csv(path)) == ["text", "'=n", "list"]
    assert [row[0] for row in rows] == [f"'{text}" for text in texts[:4]] + texts[4:]
    assert rows[0][1:] == ["-1", "[1]"]


def test_parquet_keeps_types(tmp_path, monkeypatch):
    monkeypatch.setattr("diversekit._util.export._ROW_GROUP", 1)
    first = {"n": None, "tags": [], "odd": [1], "none": {}, "ok": True}
    answering(first, first | {"n": 2, "tags": ["a"], "odd": ["b"]}).export(tmp_path / "s.parquet")
    second = {"text": "t1", "n": 2, "tags": ["a"], "odd": '["b"]', "none": "{}", "ok": True}
    assert parquet.read_table(tmp_path / "s.parquet").to_pylist()[1] == second


async def test_half_a_surrogate_pair_spoils_no_file(tmp_path):
    rows, out = [{"prompt": "a", "note": "b\ud800"}], tmp_path / "out.jsonl"
    results = await ParallelSampler(echo()).sample_many(rows, n=1, out=out)
    results.export(path := tmp_path / "rows.parquet")
    assert loaded(out) == parquet.read_table(path).to_pylist()


@pytest.mark.parametrize("out", [None, "out.jsonl"])
async def test_chats_have_their_own_prompts(tmp_path, out):
    sampler, path = ParallelSampler(echo()), tmp_path / "chat.jsonl"
    results = await sampler.sample_many(
        [*"ab"], n=1, system="Be kind.", concurrency=1, out=out and tmp_path / out
    )
    results.export(path, chat=True)
    turns = [("system", "Be kind."), ("user", "b"), ("assistant", "b #1")]
    chat = {"messages": [{"role": role, "content": content} for role, content in turns]}
    assert loaded(path)[1] == chat

    results[1].save(saved := tmp_path / "set.jsonl")
    Samples.load(saved).export(path, chat=True)
    assert json.loads(path.read_text()) == chat
    with pytest.raises(ConfigError, match="prompt="):
        (results[0] + results[1]).export(path, chat=True)
    with pytest.raises(ConfigError, match=r"\.parquet"):
        results.export(tmp_path / "rows.xlsx")
