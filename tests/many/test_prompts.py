"""The forms that many prompts come in."""

import itertools
import json

import datasets
import pandas
import pytest

from diversekit import Budget, ConfigError, ParallelSampler, StorageError

from .helpers import echo

ROWS = [{"id": "007", "topic": "tea"}, {"id": "008", "topic": 'a, "b"\nc'}]


async def sent(prompts, **options):
    llm = echo()
    results = await ParallelSampler(llm).sample_many(prompts, n=1, concurrency=1, **options)
    return [call.messages[-1]["content"] for call in llm.calls], results


@pytest.mark.parametrize("form", ["list", "frame", "dataset", "stream", "csv", "jsonl", "parquet"])
async def test_rows_in_any_form_keep_their_columns(form, tmp_path):
    frame, path = pandas.DataFrame(ROWS), tmp_path / f"rows.{form}"
    source = {
        "list": lambda: ROWS,
        "frame": lambda: frame.set_index("id"),
        "dataset": lambda: datasets.Dataset.from_list(ROWS),
        "stream": lambda: datasets.Dataset.from_list(ROWS).to_iterable_dataset(),
        "csv": lambda: frame.to_csv(path, index=False, sep=";", encoding="utf-8-sig") or path,
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True) or str(path),
        "parquet": lambda: frame.to_parquet(path) or path,
    }[form]()
    prompts, results = await sent(source, template="On {topic}.")
    assert prompts == [f"On {row['topic']}." for row in ROWS]
    assert [{name: row[name] for name in ("id", "topic")} for row in results.rows()] == ROWS


async def test_strings_chats_and_rows_need_no_template(tmp_path):
    chat = [{"role": "user", "content": "B"}]
    prompts, _ = await sent(["A {x}", chat, {"messages": chat, "id": 1}, {"Question": "C", "n": 2}])
    assert prompts == ["A {x}", "B", "B", "C"]
    (path := tmp_path / "lines.txt").write_bytes(b"\xef\xbb\xbfOne\r\n\r\nTwo, three\r\n")
    assert (await sent(path))[0] == ["One", "Two, three"]
    pandas.DataFrame({"messages": [chat]}).to_parquet(path := tmp_path / "chats.parquet")
    assert (await sent(pandas.read_parquet(path)))[0] == ["B"]


@pytest.mark.parametrize(
    ("template", "prompt"),
    [
        ("{a} and {b c}", "{b c} {0} and [1, 2]"),
        ('{a} as {"k": {"j": 1}}', '{b c} {0} as {"k": {"j": 1}}'),
        ("{a} {{a:.2f}} {b:.2f} {a: int}", "{b c} {0} {a:.2f} {b:.2f} {a: int}"),
        ("{a.__class__} {a!r} {{a}} {} {a}", "{a.__class__} {a!r} {a} {} {b c} {0}"),
        ([{"role": "user", "content": "{b c}"}], "[1, 2]"),
        (lambda row: row["a"].upper(), "{B C} {0}"),
    ],
)
async def test_text_stays_text_in_a_template(template, prompt):
    assert (await sent([{"a": "{b c} {0}", "b c": [1, 2]}], template=template))[0] == [prompt]


@pytest.mark.parametrize(
    ("prompts", "options", "message"),
    [
        (ROWS, {"template": "On {topik}."}, "has {topik}, but the columns"),
        (ROWS, {"template": "Sum this up."}, "names none of the columns"),
        (ROWS, {"template": "On {topic}, {id:>5}."}, "To format a value"),
        (ROWS, {}, "Cannot tell which"),
        ([{"instruction": "Add.", "input": "1, 2"}], {}, "Cannot tell which"),
        ({"topic": ["tea"]}, {}, "not dict"),
        (["A"], {"temperature": 1}, "pass params="),
        (["A"], {"seed": "1"}, "seed must"),
        (["A"], {"out": "rows.csv"}, "call export"),
    ],
)
async def test_a_mistake_in_the_job_is_refused_before_any_call(prompts, options, message):
    with pytest.raises(ConfigError, match=message):
        await ParallelSampler(llm := echo()).sample_many(prompts, **options)
    assert not llm.calls


async def test_a_broken_file_is_refused_before_any_call(tmp_path):
    (path := tmp_path / "p.jsonl").write_text((json.dumps("A") + "\n") * 200 + "{oops\n")
    sampler = ParallelSampler(llm := echo())
    with pytest.raises(StorageError, match="line 201"):
        await sampler.sample_many(path)
    with pytest.raises(StorageError, match="use a list"):
        await sampler.sample_many("Name a bird.")
    assert not llm.calls


@pytest.mark.parametrize("form", [lambda frame: frame, lambda frame: frame.to_dict("records")])
async def test_an_empty_cell_fails_alone_and_is_never_sent_as_nan(tmp_path, form):
    frame = pandas.DataFrame({"topic": ["tea", None, " "], "at": pandas.to_datetime([0, None, 0])})
    prompts, results = await sent(form(frame), template="On {topic}.", out=tmp_path / "out.jsonl")
    assert (prompts, list(results.failures)) == (["On tea."], [1, 2])


async def test_an_endless_iterator_is_read_only_as_far_as_needed():
    numbers = itertools.count()
    sampler = ParallelSampler(echo(budget=Budget(calls=5)))
    results = await sampler.sample_many(map(str, numbers), n=1, concurrency=2)
    assert (len(results.rows()), next(numbers) < 100) == (5, True)


async def test_an_iterator_that_raises_loses_nothing(tmp_path):
    def prompts():
        yield "A"
        raise OSError("The database went away.")

    assert (await sent(prompts()))[1].stopped == "The database went away."
    with pytest.raises(OSError, match="went away"):
        await sent(prompts(), out=(out := tmp_path / "out.jsonl"))
    assert (await sent(["A"], out=out))[0] == []


async def test_a_row_that_has_only_its_id_fails_alone():
    prompts, results = await sent([{"id": "a", "prompt": "A"}, {"id": "b"}, {"prompt": "C"}])
    assert (prompts, list(results.failures)) == (["A", "C"], [1])
    assert (await sent([{"topic": "A"}, {"topic": "B"}]))[0] == ["A", "B"]


async def test_a_header_in_another_case_is_named_as_the_cause(tmp_path):
    (path := tmp_path / "p.csv").write_text("ID,TOPIC\n1,tea\n")
    with pytest.raises(ConfigError, match=r"has {topic}, but the columns are \['ID', 'TOPIC'\]"):
        await sent(path, template="On {topic}.")


async def test_system_joins_a_chats_own_system_message():
    chat = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hi"}]
    await ParallelSampler(llm := echo()).sample_many([chat], n=1, system="Be kind.")
    assert [message["content"] for message in llm.calls[0].messages] == [
        "Be kind.\n\nBe brief.",
        "Hi",
    ]
