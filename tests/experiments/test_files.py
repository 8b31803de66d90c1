import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diversekit import ConfigError, StorageError
from diversekit._types.example import Example
from diversekit.answers import ChoiceAnswer, NumberAnswer, YesNoAnswer
from diversekit.experiments import Examples, load_examples

PAIRS = [("Add 1, then 2?", "3"), ("Halve 25?", "12.5")]
OBJECTS = [{"question": q, "answer": a} for q, a in PAIRS]


def pairs(examples):
    return [(example.question, example.gold) for example in examples]


@pytest.fixture
def load(tmp_path):
    def load(name, content, **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_examples(path, **options)

    return load


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'question,answer\n"Add 1, then 2?",3\nHalve 25?,12.5'),
        (
            "a.CSV",
            '\ufeffId, Gold Answer , Prompt\r\n1, 3, "Add 1, then 2?"\r\n\r\n2,12.5,Halve 25?',
        ),
        ("a.csv", "sep=;\nQuestions\n\nQuestion;Answer;\nAdd 1, then 2?;3;\nHalve 25?;12,5;\n;;\n"),
        ("a.tsv", "problem\ttarget\rAdd 1, then 2?\t3\rHalve 25?\t12.5\r"),
        ("a.json", json.dumps(OBJECTS, indent=2)),
        ("a.json", json.dumps({"name": "mine", "examples": OBJECTS})),
        ("a.json", json.dumps({"questions": [q for q, _ in PAIRS], "answers": ["3", "12.5"]})),
        ("a.tsv", "Q\tA\nAdd 1, then 2?\t3\nHalve 25?\t12.5"),
        ("a.jsonl", "\n".join(json.dumps(row | {"input": float("nan")}) for row in OBJECTS)),
        ("a.jsonl", json.dumps(OBJECTS)),
        ("a.jsonl", "\n".join(json.dumps(row, indent=1) for row in OBJECTS)),
        ("a.jsonl.gz", gzip.compress("\n".join(map(json.dumps, OBJECTS)).encode())),
        ("a.tsv.gz", gzip.compress(b"Q\tA\nAdd 1, then 2?\t3\nHalve 25?\t12.5")),
        ("a.jsonl", "\n\n".join(map(json.dumps, OBJECTS))),
    ],
    ids=lambda value: "gzip" if isinstance(value, bytes) else None,
)
def test_files_as_people_save_them(load, name, content):
    examples = load(name, content)
    assert pairs(examples) == PAIRS
    assert (examples.name, examples.expect) == ("a", NumberAnswer())


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "Name a bird, any bird.\n\n Name a river. \n"),
        ("a.csv", 'prompt\nName a bird, any bird.\n"Name a river."\n'),
        ("a.json", '["Name a bird, any bird.", "Name a river."]'),
    ],
)
def test_prompts_without_golds(load, name, content):
    examples = load(name, content)
    assert [e.question for e in examples] == ["Name a bird, any bird.", "Name a river."]
    assert examples.expect is None


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'question,answer\n"Two\nlines",1\nOne, two?,2', "line 4: 3 cells"),
        ("a.csv", 'question,answer\nA?,1\n"Open,2\nC?,3', "line 3: unexpected end"),
        ("a.csv", "question,answer\nA?,1\nB?,#N/A", "line 3: no gold"),
        ("a.csv", "question,answer\nA?,1\n,2", "line 3: no question"),
        ("a.csv", "question,answer\nA?,1\nB?,2\nC?,3\nD?,4O", "line 5: the gold '4O'"),
        ("a.csv", "question;answer\nA?;7\nB?;1.250", "line 3: the mark in 1.250"),
        ("a.csv", "frage,antwort\nA?,1", "no question column.*frage"),
        ("a.csv", "question,answer,answer\nA?,1,2", "two columns"),
        ("a.csv", "question,answer\n", "no questions"),
        ("a.jsonl", '{"question": "A?"}\n{"question": "B?",\n', "line 2: this is not valid JSON"),
        ("a.json", '[\n{"question": "A?"},\n{"question": 5}\n]', "line 3: no question"),
        ("a.json", '[{"question": "A?"},', "closing bracket"),
        ("a.json", '{"question": "A?", "choices": ["x", "y"], "answer": 1}', "gold_as="),
        ("a.json", '{"question": "A?", "choices": ["1", "2"], "answer": 1}', "gold_as="),
        ("a.json", '{"question": "A?", "choices": ["b", "a"], "answer": "a"}', "as a capital"),
        ("a.csv", "question,A,B,C,D,answer\nA?,x,y,,z,A", "line 2: option C is empty"),
        ("a.csv", 'question,choices\nA?,"[""x"", y]"', "line 2: options must"),
        ("a.csv", "question,answer (gold),answer (model)\nA?,1,2", "cannot tell whether"),
        ("a.json", '{"question": "A?", "answers": [1, 2]}', "not one answer"),
        ("a.json", '{"q": "A?", "choices": ["x", "y"], "answer": ["A", "B"]}', "several options"),
        ("a.csv", "Largest planet?,Mars,Jupiter,B", "no header.*columns="),
        ("a.jsonl", '{"messages": [{"role": "system", "content": "Hi."}]}', "line 1: no question"),
        ("a.jsonl.gz", gzip.compress(b'"A?"\n' * 999)[:-12], "Cannot unpack"),
        ("a.csv.gz", "question\nA?", "Not a gzipped file"),
        ("a.parquet", "question\nA?", "Cannot read"),
        ("a.xls", "question\nA?", "save it as .csv"),
        ("a.json", '{"questions": ["A?", "B?"], "answers": [1]}', "2 'questions' but 1"),
        ("a.tsv", "question\tanswer\nA?\t3\nB?\t1,5", "line 3: .* decimal or a list"),
        ("a.txt", "Caf\xe9?".encode("cp1252"), "encoding="),
        ("a.xlsx", b"PK", "as a workbook"),
    ],
    ids=lambda value: "bytes" if isinstance(value, bytes) else None,
)
def test_a_bad_file_is_refused_with_its_cause(load, name, content, message):
    with pytest.raises(StorageError, match=message):
        load(name, content)


def test_what_is_unclear_loads_once_the_user_has_said_which(load):
    content = "question\tanswer (gold)\tanswer (model)\tnote\tnotes\nA?\t1,5\t2"
    assert load("a.tsv", content, gold="answer (gold)", expect=NumberAnswer())[0].gold == "1.5"


def test_named_columns_and_encoding(load):
    content = "Frage;Lösung\nWie groß?;1.234,5".encode("cp1252")
    examples = load("a.csv", content, question="frage", gold="Lösung", encoding="cp1252")
    assert pairs(examples) == [("Wie groß?", "1234.5")]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "question,A,B,answer\nWhich?,oak,elm,b"),
        ("a.csv", "question,Option A,Option B,answer\nWhich?,oak,elm,Elm"),
        ("a.csv", "question,choice1,choice2,choice3,answer\nWhich?,oak,elm,,elm"),
        ("a.json", '{"question": "Which?", "options": {"B": "elm", "A": "oak"}, "answer": "B"}'),
        ("a.json", '{"question": "Which?", "options": ["A) oak", "B) elm"], "correct": "B"}'),
        ("a.json", '{"question": "Which?", "choices": {"text": ["oak", "elm"]}, "answerKey": "B"}'),
    ],
)
def test_options_join_the_question(load, name, content):
    examples = load(name, content)
    assert pairs(examples) == [("Which?\nAnswer Choices:\n(A) oak\n(B) elm", "B")]
    assert examples.expect == ChoiceAnswer()


def test_context_and_worked_solutions_are_kept(load):
    row = {"context": "Ten owls.", "question": "Half?", "answer": "10 / 2 = 5\n#### 5"}
    assert load("a.jsonl", json.dumps(row)) == [
        Example(question="Ten owls.\n\nHalf?", gold="5", rationale="10 / 2 = 5", row=row)
    ]


def test_a_false_or_zero_gold_is_a_gold(load):
    assert load("a.json", '[{"q": "A?", "label": false}]').expect == YesNoAnswer()
    assert load("a.json", '[{"q": "A?", "label": 0}]')[0].gold == 0


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.sampled_from(["csv", "json", "txt"]), st.text('qa,;"\t\n[]{}:1 '))
def test_any_text_gives_examples_or_a_storage_error(tmp_path_factory, suffix, text):
    path = tmp_path_factory.getbasetemp() / f"any.{suffix}"
    path.write_text(text)
    try:
        examples = load_examples(path)
    except StorageError:
        return
    assert all(example.question.strip() for example in examples)


def test_copies_of_a_question_stay_on_one_side_of_a_split():
    texts = [text for i in range(50) for text in (f"Is {i} odd?", f"is {i} odd ?")]
    train, test = Examples(Example(question=text) for text in texts).split()
    assert (len(train), len(test)) == (30, 70)
    assert not {e.question.split()[1] for e in train} & {e.question.split()[1] for e in test}
    with pytest.raises(ConfigError, match="would be empty"):
        Examples([Example(question="Alone?")]).split()


def test_a_seed_changes_the_sample_but_never_the_split():
    train = load_examples("quickstart", split="train", seed=1)
    samples = [load_examples("quickstart", split="test", limit=5, seed=seed) for seed in (0, 1)]
    assert samples[0] != samples[1]
    assert not any(example in train for sample in samples for example in sample)
    assert all(e in load_examples("quickstart", split="test", limit=9) for e in samples[0])


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(StorageError, match="gsm8k, svamp"):
        load_examples("gsm9k")


def test_a_spreadsheets_total_row_is_not_taken_for_a_question(load):
    with pytest.raises(StorageError, match="line 3: this is a total"):
        load("q.csv", "question,answer\nHalve 8?,4\nTotal,4\n")
