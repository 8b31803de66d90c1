"""Data in the layouts of well-known data sets, and as libraries hold and write it."""

import datetime
import json
from collections import Counter

import datasets
import numpy as np
import openpyxl
import pandas
import pytest

from diversekit import ConfigError, StorageError, load_examples
from diversekit.answers import ChoiceAnswer, MathAnswer, NumberAnswer, TextAnswer

from .test_files import load, pairs  # noqa: F401

# ruff: noqa: F811

TREES = "Which?\nAnswer Choices:\n(A) oak\n(B) elm\n(C) ash"
ROWS = [
    {"id": "07", "question": "Which?", "choices": ["oak", "elm", "ash"], "answer": "B"},
    {"id": "08", "question": "Which?", "choices": ["oak", "elm", "ash"], "answer": "C"},
]
SYSTEM = {"role": "system", "content": "Answer in Roman numerals."}
USER = {"role": "user", "content": "3+4?"}


def lines(*rows):
    return "\n".join(map(json.dumps, rows))


@pytest.mark.parametrize(
    "form",
    [
        *("dicts", "frame", "dataset", "stream", "parquet", "csv", "numpy.csv", "xlsx", "lists"),
        *("columns", "index", "split", "records", "table"),
    ],
)
def test_every_holder_of_a_table_gives_the_same_examples(tmp_path, form):
    frame = pandas.DataFrame(ROWS)
    arrays = frame.assign(choices=frame.choices.map(lambda x: np.array(x, dtype=object)))
    path = tmp_path / f"a.{form if form.endswith(('parquet', 'csv', 'xlsx')) else 'json'}"
    source = {
        "dicts": lambda: iter(ROWS),
        "frame": lambda: arrays.set_index("id"),
        "dataset": lambda: datasets.Dataset.from_list(ROWS),
        "stream": lambda: datasets.Dataset.from_list(ROWS).to_iterable_dataset(),
        "parquet": lambda: frame.to_parquet(path),
        "csv": lambda: frame.to_csv(path),
        "numpy.csv": lambda: arrays.to_csv(path),
        "xlsx": lambda: frame.to_excel(path),
        "lists": lambda: path.write_text(json.dumps(frame.to_dict("list"))) and None,
    }.get(form, lambda: frame.to_json(path, orient=form))()
    examples = load_examples(path if source is None else source)
    assert pairs(examples) == [(TREES, "B"), (TREES, "C")]
    assert [example.row["id"] for example in examples] == ["07", "08"]
    assert examples.expect == ChoiceAnswer()


def test_what_is_not_one_table_is_refused():
    with pytest.raises(ConfigError, match="one split"):
        load_examples(datasets.DatasetDict(test=datasets.Dataset.from_list(ROWS)))
    with pytest.raises(StorageError, match="Row 2: no question"):
        load_examples(pandas.DataFrame({"question": ["A?", None]}))


def test_a_workbook_is_read_as_it_is_shown(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read the next sheet."])
    sheet = book.create_sheet("Quiz")
    day = datetime.date(2024, 1, 2)
    for row in ["Week 1"], [], ["Question", "Answer", "Set"], ["Sum?", 0.1 + 0.2, day], ["B?", 7.0]:
        sheet.append(row)
    book.save(path := tmp_path / "a.xlsx")
    examples = load_examples(path)
    assert pairs(examples) == [("Sum?", "0.3"), ("B?", "7")]
    assert examples[0].row["Set"] == "2024-01-02"
    book.copy_worksheet(sheet)
    book.save(path)
    with pytest.raises(StorageError, match=r"sheets \['Quiz', 'Quiz Copy'\]"):
        load_examples(path)


def test_a_right_answer_and_wrong_ones_become_shuffled_options(load):
    header = "Question,Correct Answer,Incorrect Answer 1,Incorrect Answer 2\n"
    content = header + "".join(f"Tree {i}?,oak,tin,zinc\n" for i in range(60))
    examples = load("a.csv", content)
    assert all(f"({e.gold}) oak" in e.question and ") zinc" in e.question for e in examples)
    assert min(Counter(e.gold for e in examples)[letter] for letter in "ABC") > 10
    listed = {"question": "Tree 0?", "correct_answer": "oak", "incorrect_answers": ["zinc", "tin"]}
    assert pairs(load("a.json", lines(listed))) == pairs(examples[:1])


@pytest.mark.parametrize(
    ("options", "golds", "letters"),
    [
        ({"endings": ["oak", "elm"]}, ["1", "0"], "BA"),
        ({"ending0": "oak", "ending1": "elm"}, [1.0, 0.0], "BA"),
        ({"option1": "oak", "option2": "elm"}, ["1", "2"], "AB"),
        ({"choices": ["1", "12", "2"]}, [12, 2], "BC"),
        ({"choices": ["2", "1", "5"]}, [0, 1], "AB"),
        ({"choices": {"text": ["2", "3", "4"], "label": ["1", "2", "3"]}}, ["2"], "B"),
        ({"choices": [{"label": "B", "text": "elm"}, {"label": "A", "text": "oak"}]}, ["elm"], "B"),
    ],
)
def test_the_golds_together_show_how_a_number_names_an_option(options, golds, letters):
    examples = load_examples([{"question": "Which?", **options, "label": gold} for gold in golds])
    assert "".join(example.gold for example in examples) == letters


def test_a_number_that_fits_several_readings_needs_the_user_to_choose(load):
    content = "question,A,B,C,answer\nHalf of 2?,2,3,1,1\n"
    with pytest.raises(StorageError, match=r"line 2.*text or an index from 0 or an index from 1"):
        load("a.csv", content)
    golds = [load("a.csv", content, gold_as=way)[0].gold for way in ("text", "index0", "index1")]
    assert golds == ["C", "B", "A"]


def test_a_table_without_a_header_is_read_by_position(load):
    content = "Which?;oak;elm;ash;B\nWhich?;oak;elm;ash;C"
    assert pairs(load("a.csv", content, columns="question,A,B,C,answer"))[0] == (TREES, "B")
    with pytest.raises(StorageError, match="does not have 2 columns"):
        load("a.csv", content, columns=["question", "answer"])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", lines({"question": "Who?", "answer": ["Twain", "Clemens"]})),
        ("a.json", lines({"question": "Who?", "answers": {"text": ["Twain", "Clemens", "Twain"]}})),
        ("a.json", lines({"q": "Who?", "answer": {"value": "Twain", "aliases": ["Clemens"]}})),
        ("a.csv", "question,answer\nWho?,\"['Twain', 'Clemens']\""),
        ("a.csv", "Question,Correct Answers,Incorrect Answers\nWho?,Twain; Clemens,Poe; Frost"),
        ("a.csv", "Question,Correct Answers,Best Answer\nWho?,Clemens; Twain,Twain"),
    ],
)
def test_several_golds(load, name, content):
    examples = load(name, content)
    assert (examples[0].question, examples[0].golds) == ("Who?", ["Twain", "Clemens"])
    assert examples.expect == TextAnswer()


def test_a_list_stays_one_gold_where_it_is_the_answer(load):
    assert load("a.csv", 'question,answer\nDomain?,"[2, 5]"')[0].golds == ["[2, 5]"]
    assert load("a.csv", "q,answer\nSplit?,['a']\nJoin?,a")[0].golds == ["['a']"]
    row = {"question": "Sort.", "answer": ["a", "b"]}
    assert load_examples([row], expect=str.split)[0].golds == [["a", "b"]]


@pytest.mark.parametrize(
    "row",
    [
        {"system_prompt": SYSTEM["content"], "question": "3+4?", "answer": "VII"},
        {"messages": [SYSTEM, USER], "answer": "VII"},
        {"system": SYSTEM["content"], "messages": [SYSTEM, USER], "answer": "VII"},
        {"input": [SYSTEM, USER], "ideal": "VII"},
        {"messages": str([SYSTEM, USER]), "answer": "VII"},
        [SYSTEM, USER, {"role": "assistant", "content": "VII"}],
    ],
)
def test_system_prompts_and_chats_are_kept(load, row):
    for content in lines(row), lines(row, row):
        example = load("a.jsonl", content)[0]
        assert (example.prompt, example.question, example.gold) == ([SYSTEM, USER], "3+4?", "VII")


@pytest.mark.parametrize(
    ("golds", "expect"),
    [
        (["1", "2", "3", "4", r"\frac{1}{2}"], MathAnswer()),
        (["7", "x^2", "(1, 2)", "p - q"], MathAnswer()),
        (["1", "1/2", "$3"], NumberAnswer()),
        (["Paris", "Rome", r"C:\temp", "E=mc^2"], TextAnswer()),
    ],
)
def test_formulas_among_the_golds_choose_mathematics(golds, expect):
    assert load_examples({"problem": "Find it.", "answer": g} for g in golds).expect == expect


def test_bad_rows_are_skipped_on_request(load, caplog):
    content = "question;answer\nA?;1,5\nB?;2;3\n;4\nC?;\nD?;5\nE?;6\nF?;lots\nTotal;12,5"
    examples = load("a.csv", content, skip_bad=True, limit=9)
    assert pairs(examples) == [("A?", "1.5"), ("D?", "5"), ("E?", "6")]
    assert sorted(message.split("line ")[1][0] for message in examples.skipped) == [*"34589"]
    assert "Skipped 5 of 8 rows" in caplog.text
    assert pairs(load("a.jsonl", '{"q": "A\n{"q": "B?"}', skip_bad=True)) == [("B?", None)]
    with pytest.raises(StorageError, match="no question"):
        load("a.jsonl", lines({"x": 1}), skip_bad=True)


def test_a_larger_limit_holds_a_smaller_one_even_after_the_data_grew():
    rows = [{"question": f"Is {i} odd?"} for i in range(100)]
    small, large, grown = (
        {example.key for example in load_examples(source, limit=limit)}
        for source, limit in [(rows[:90], 10), (rows[:90], 30), (rows[::-1], 40)]
    )
    assert small < large < grown
