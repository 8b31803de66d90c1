import dataclasses
import functools
import hashlib
import json
import threading
from collections import Counter
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from diversekit import StorageError
from diversekit.experiments import load_examples
from diversekit.experiments.data import BENCHMARKS
from diversekit.experiments.data.benchmarks import PinnedFile

ROWS = [{"sQuestion": f" Twice {i}? ", "lSolutions": [2.0 * i]} for i in range(10)]


@pytest.fixture
def published(tmp_path, monkeypatch):
    """MultiArith's place is taken by ten rows on a local server."""
    site = tmp_path / "site"
    site.mkdir()
    (site / "rows.json").write_text(content := json.dumps(ROWS))
    server = HTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=site)
    )
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    url = f"http://127.0.0.1:{server.server_port}/rows.json"
    file = PinnedFile("rows.json", url, hashlib.sha256(content.encode()).hexdigest())
    benchmark = dataclasses.replace(BENCHMARKS["multiarith"], test=file)
    monkeypatch.setitem(BENCHMARKS, "multiarith", benchmark)
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield site / "rows.json"
    server.shutdown()
    server.server_close()


def test_a_download_is_cached(published):
    everything = load_examples("MultiArith", split="all")
    assert (everything[3].question, everything[3].gold) == ("Twice 3?", "6")
    published.unlink()
    assert len(load_examples("multiarith")) == 7
    assert len(load_examples("multiarith", split="train")) == 3


def test_a_damaged_cache_is_downloaded_again(published, tmp_path):
    first = load_examples("multiarith")
    (tmp_path / "cache/benchmarks/rows.json").write_text("[]")
    assert load_examples("multiarith") == first


def test_changed_bytes_are_refused_and_not_cached(published, tmp_path):
    published.write_text("[]")
    for options in ({}, {"folder": published.parent}):
        with pytest.raises(StorageError, match="SHA-256"):
            load_examples("multiarith", **options)
    assert not (tmp_path / "cache").exists()


def test_a_folder_needs_no_download(published, tmp_path):
    folder = published.rename(tmp_path / "rows.json").parent
    assert len(load_examples("multiarith", folder=folder)) == 7
    with pytest.raises(StorageError, match=r"404.*folder=DATA"):
        load_examples("multiarith")


@pytest.mark.parametrize(
    ("name", "row", "ending", "gold"),
    [
        ("gsm8k", {"question": "Sum?", "answer": "<<1+1=2>>2\n#### 2,000"}, "Sum?", "2000"),
        ("svamp", {"Body": "Ten owls.", "Question": "Half?", "Answer": 5.0}, "owls. Half?", "5"),
        (
            "aqua",
            {"question": "Sum?", "options": ["A)2(3)", "B)7"], "correct": "B", "rationale": "So."},
            "(A) 2(3)\n(B) 7",
            "B",
        ),
        (
            "csqa",
            {"question": {"stem": "Tree?", "choices": [{"text": "elm"}]}, "answerKey": "A"},
            "(A) elm",
            "A",
        ),
        (
            "strategyqa",
            {"input": "Is ice hot?", "target_scores": {"Yes": 0, "No": 1}, "target": "No. Cold."},
            "hot?",
            "no",
        ),
        ("last_letters", {"question": "Join?", "answer": "ab"}, "Join?", "ab"),
        ("tracking", {"input": "Al has ", "target_scores": {"x": 0, "y": 1}}, "(B) y", "B"),
    ],
)
def test_each_layout(name, row, ending, gold):
    example = BENCHMARKS[name].parse(row)
    assert example.question.endswith(ending)
    assert example.gold == gold


def test_date_options_are_shuffled_and_the_gold_follows():
    scores = {"right": 1, "early": 0, "late": 0}
    rows = [{"input": f"Day {i}?", "target_scores": scores} for i in range(300)]
    examples = list(map(BENCHMARKS["date"].parse, rows))
    assert all(f"({example.gold}) right" in example.question for example in examples)
    assert max(Counter(example.gold for example in examples).values()) < 130
    assert examples == list(map(BENCHMARKS["date"].parse, rows))
