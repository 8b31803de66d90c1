"""What identifies a job: an edit is noticed, nothing else is, and no secret is recorded."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from diversekit import (
    BestOfN,
    Candidate,
    EnumerationSampler,
    ParallelSampler,
    Strategy,
    compare,
    sample_to_file,
)
from diversekit._util.describe import describe, secrets_in
from diversekit.samplers.styles import PlainStyle
from diversekit.testing import ScriptedLLM

# Each defines a scorer `f`, and is edited by putting the second text for the first at the `@@`.
EDITS = [
    ("f = lambda c: @@len(c.text)", "", "-"),
    ("f = lambda c: len(c.text) @@ 3", "<", ">"),
    ("f = lambda c: sum(x == @@ for x in c.text)", "'a'", "'b'"),
    ("f = lambda c: c.text in @@", "{'a', 'b', 'c'}", "{'a', 'b', 'd'}"),
    ("f = lambda c: len(c.text.encode().strip(@@))", "b'a'", "b'b'"),
    ("f = lambda c: len(c.text.split(@@=None))", "sep", "other"),
    ("def f(c, weight=@@): return weight", "1", "2"),
    ("def f(c, *, weight=@@): return weight", "1", "2"),
    ("f = (lambda w: lambda c: w.get(c.text))(@@)", "{'a': 1}", "{'a': 2}"),
    ("LIMIT = @@\nf = lambda c: len(c.text) < LIMIT", "1", "2"),
    ("def g(n): return n and g(n - 1) + @@\nf = lambda c: g(2)", "1", "2"),
    ("WORD = re.compile(@@)\nf = lambda c: bool(WORD.match(c.text))", "'a'", "'b'"),
    ("f = functools.partial(lambda w, c: w, @@)", "1", "2"),
    ("f = functools.partial(lambda c, key: key in c.text, key=@@)", "'a'", "'b'"),
    ("f = functools.partial(lambda c: @@)", "1", "2"),
    ("g = functools.cache(lambda t: @@)\nf = lambda c: g(c.text)", "1", "2"),
    ("g = operator.itemgetter(@@)\nf = lambda c: g([1, 2])", "0", "1"),
    ("class A:\n def __call__(self, c): return @@\nf = A()", "1", "2"),
    ("class A:\n W = @@\n def m(self, c): return self.W\nf = A().m", "1", "2"),
    ("class A:\n def m(self, c): return self._w\na = A(); a._w = @@; f = a.m", "1", "2"),
    (
        "class A:\n @property\n def w(self): return @@\n"
        "class B(A):\n def __call__(self, c): return self.w\nf = B()",
        "1",
        "2",
    ),
    (
        "@dataclasses.dataclass(slots=True)\nclass A:\n w: int\n"
        " def __call__(self, c): return self.w\nf = A(@@)",
        "1",
        "2",
    ),
    ("class E(enum.Enum):\n A = 1\n B = 2\ne = E.@@\nf = lambda c: e.value", "A", "B"),
    ("class A:\n def __init__(self): self.w = @@\nf = lambda c: A().w", "1", "2"),
    ("class A:\n def __len__(self): return @@\na = A(); f = lambda c: len(a)", "1", "2"),
    ("@dataclasses.dataclass(frozen=True)\nclass A:\n w: int = @@\nf = lambda c: A().w", "1", "2"),
]
STATEFUL = [
    "log = []\nf = lambda c: log.append(c.text)",
    "memo = {}\ndef f(c):\n memo[c.text] = 1",
    "n = 0\ndef f(c):\n global n\n n += 1",
    "def g():\n n = 0\n def f(c):\n  nonlocal n\n  n += 1\n return f\nf = g()",
    "class A:\n n = 0\n def __call__(self, c): self.n += 1\nf = A()",
    "class A:\n def __call__(self, c): self.log.append(1)\nf = A(); f.log = []",
    "n = itertools.count()\nf = lambda c: next(n)",
]


def scorer(source):
    imports = "import dataclasses, enum, functools, itertools, operator, re\n"
    exec(imports + source, scope := {"__name__": __name__})
    return scope["f"]


def fingerprints():
    return [describe(scorer(source.replace("@@", old))) for source, old, _ in EDITS]


@pytest.mark.parametrize(("source", "old", "new"), EDITS)
def test_an_edit_is_noticed_and_a_move_or_a_comment_is_not(source, old, new):
    before = describe(scorer(source.replace("@@", old)))
    moved = "\n\n" + source.replace("@@", old).replace("\n", "  # Why.\n\n")
    assert describe(scorer(moved)) == before
    assert describe(scorer(source.replace("@@", new))) != before


def test_a_docstring_is_no_edit():
    first, second = (scorer(f"def f(c):\n '{text}'\n return 1") for text in ("One.", "Two."))
    assert describe(first) == describe(second)


@pytest.mark.parametrize("source", STATEFUL)
def test_what_a_function_counts_or_remembers_is_no_edit(source):
    before = describe(function := scorer(source))
    function(Candidate(text="a"))
    assert describe(function) == before


def test_another_process_agrees():
    program = f"import json, {__name__} as t; print(json.dumps(t.fingerprints()))"
    output = subprocess.check_output(
        [sys.executable, "-c", program],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"PYTHONHASHSEED": "7"},
    )
    assert json.loads(output) == fingerprints()


@pytest.mark.parametrize("role", ["scorer", "voter", "stop", "expect"])
async def test_a_run_notices_an_edit_in_any_role(tmp_path, role, caplog):
    def run(sign):
        own = {
            "scorer": lambda candidate: sign,
            "voter": lambda groups, scores: [sign] * len(groups),
            "stop": lambda progress: progress.drawn > sign,
            "expect": lambda text: text[:sign],
        }
        chosen = {role: own[role]}
        sampler = ParallelSampler(ScriptedLLM("oak"), expect=chosen.pop("expect", None))
        return compare({"s": BestOfN(sampler, **chosen)}, ["A?"], out=tmp_path)

    await run(1)
    assert (await run(1)).complete
    assert not caplog.text
    await run(-1)
    assert "Changed since the last run" in caplog.text


def test_our_objects_are_described_by_what_was_chosen(monkeypatch):
    llm = ScriptedLLM("x")
    expected = {"type": "EnumerationSampler", "llm": describe(llm)}
    assert describe(EnumerationSampler(llm, style="paper")) == expected | {"style": "paper"}
    monkeypatch.setitem(EnumerationSampler.styles, "default", PlainStyle())
    assert describe(EnumerationSampler(llm)) == expected


def test_text_is_shown_only_for_known_parameters():
    known = {"top_k": 5, "stop": ["END"], "extra_body": {"guided_regex": "a+", "seed": 1}}
    assert (describe(known), list(secrets_in(known))) == (known, [])
    other = {"extra_query": {"code": "s1"}, "extra_body": {"who": ["s2"]}, "api_token": "s3"}
    assert list(secrets_in(other)) == ["s1", "s2", "s3"]
    assert describe(other) == describe(other | {"api_token": "rotated"})
    assert describe(other) != describe(other | {"extra_body": {"who": ["another"]}})


async def test_no_secret_reaches_a_repr_or_a_file(tmp_path):
    class Own:
        def __init__(self):
            self.login = "hush-1"

        def __call__(self, candidate):
            return 1

    llm = ScriptedLLM("oak", extra_query={"code": "hush-2"})
    strategy = Strategy(BestOfN(ParallelSampler(llm), Own()), params={"signature": "hush-3"})
    await compare({"s": strategy}, ["A?"], out=tmp_path)
    await sample_to_file(ParallelSampler(llm), "A?", tmp_path / "a.jsonl", n=1)
    await sample_to_file(ParallelSampler(llm), "A?", tmp_path / "b", n=1, settings={"x": "hush-4"})
    assert "hush" not in repr(llm)
    assert [path.name for path in tmp_path.iterdir() if b"hush" in path.read_bytes()] == []
