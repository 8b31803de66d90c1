import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diversekit import ConfigError, MissingExtraError
from diversekit.answers import MathAnswer
from diversekit.answers._parsing import math_process

MATH = MathAnswer(timeout=30)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (r"So $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        (r"\boxed{\{1, 2\}}", r"\{1, 2\}"),
        (r"The roots are \boxed{1} and \boxed{2}.", "1, 2"),
        (r"\boxed{1} is wrong. It is \boxed{2}.", "2"),
        (r"The answer is $2\sqrt{2}$.", r"2\sqrt{2}"),
        (r"The answer is $3$ when $x = 1$.", "3"),
        (r"Thus the area equals \(4\pi\).", r"4\pi"),
        ("The area is\n\\[\n4\\pi\n\\]", r"4\pi"),
        (r'{"answer": "\\frac{1}{2}"}', r"\frac{1}{2}"),
        (r'{"answer": "\frac{1}{2}"}', r"\frac{1}{2}"),
        ("2*sqrt(2)", r"2*\sqrt{2}"),
        ("There are 12 ways.", "12"),
        (r"<think>\boxed{1}</think>x+1", "x+1"),
        (r"So \boxed{\frac{1}{", None),
        ("I cannot solve $x^5 = x + 1$.", None),
        ("Hmm", None),
        ("", None),
    ],
)
def test_reads(reply, answer):
    assert MATH.extract(reply) == answer


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (r"\frac{1}{2}", "0.5", True),
        (r"2\sqrt{2}", r"\sqrt{8}", True),
        ("(x+1)^2", "x^2+2x+1", True),
        (r"\{1,2\}", r"\{2,1\}", True),
        (r"2\sqrt{2}", "2", False),
        ("-5", "5", False),
        ("0.0000001", "0.0000002", False),
        ("1.6e-19", "3.2e-19", False),
        ("1.6e-19", r"16 \times 10^{-20}", True),
        (r"x = 1.6 \times 10^{-19}", r"x = 3.2 \times 10^{-19}", False),
        (r"1.6 \times 10^{-19} \text{ C}", r"1.7 \times 10^{-19} \text{ C}", False),
        (r"\frac{1}{2^{30}}", r"\frac{1}{2^{31}}", False),
        (r"\frac{1}{2^{30}}", "2^{-30}", True),
        (r"5\text{ million}", r"5\text{ billion}", False),
        (r"5\text{ million}", "5000000", True),
        (r"5\text{ million}", "5", False),
        (r"5\text{ cm}", r"5\text{ km}", False),
        ("5 cm", "5 km", False),
        (r"5\,\mathrm{cm}^2", r"5\text{ cm}^3", False),
        (r"5\text{ cm}", r"5 \text{ centimetres}", True),
        (r"5\text{ ms}", r"5\text{ m}", False),
        (r"5\text{ hours}", r"5\text{ h}", True),
        (r"5\text{ cm}", "5", True),
        ("101_2", "101_{3}", False),
        ("101_2", "101_{2}", True),
        (r"101\text{ (base 2)}", "101_8", False),
        ("0,125", "125", False),
        ("2{,}5", "2.5", True),
        ("- 7", "7", False),
        ("a_1", "a_{1}", True),
        (r"\text{odd}", r"\text{even}", False),
    ],
)
def test_votes(first, second, same):
    assert MATH.same(first, second) is same


@pytest.mark.parametrize("template", ["The answer is {}.", r"\boxed{{{}}}", r"So $\boxed{{{}}}$."])
@pytest.mark.parametrize(
    "pair",
    [("5 meters", "5 kilometers"), ("5 million", "5 billion"), ("101 in base 2", "101 in base 3")],
)
def test_reading_keeps_what_tells_answers_apart(template, pair):
    first, second = (MATH.extract(template.format(answer)) for answer in pair)
    assert None not in (first, second)
    assert not MATH.same(first, second)


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.integers(1, 99), st.integers(1, 99), st.integers(2, 9))
def test_equal_fractions_are_one_vote(over, under, factor):
    reduced = MATH.extract(rf"\boxed{{\frac{{{over}}}{{{under}}}}}")
    assert MATH.same(reduced, MATH.extract(f"The answer is {over * factor}/{under * factor}."))


def test_works_from_threads():
    with ThreadPoolExecutor(4) as pool:
        verdicts = pool.map(lambda n: MATH.same(rf"\sqrt{{{n * n}}}", "3"), range(1, 6))
    assert list(verdicts) == [False, False, True, False, False]


def test_a_power_tower_costs_one_timeout(monkeypatch):
    assert MATH.same("x+x", "2x")
    starts, start = [], math_process.Verifier._start
    monkeypatch.setattr(math_process.Verifier, "_start", lambda self: starts.append(start(self)))
    expect, tower = MathAnswer(timeout=1), "9^{9^{9^{9}}}"
    assert [expect.same(tower, rival) for rival in ("1", "2", "3", tower)] == [False] * 3 + [True]
    assert MATH.same("y+y", "2y")
    assert len(starts) == 1


def test_a_script_without_a_main_guard_leaves_nothing_behind(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        f"import os, sys; sys.path[:] = {sys.path!r}\n"
        "from diversekit import MathAnswer\n"
        "from diversekit.answers._parsing import math_process\n"
        "print(MathAnswer(timeout=30).same('x+x', '2x'))\n"
        "print(math_process.verifier(os.getpid())._process.pid)"
    )
    done = subprocess.run([sys.executable, "-X", "dev", script], capture_output=True, text=True)
    verdict, worker = done.stdout.split()
    assert (verdict, done.stderr) == ("True", "")
    with pytest.raises(ProcessLookupError):
        os.kill(int(worker), 0)


def test_names_the_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "math_verify", None)
    with pytest.raises(MissingExtraError, match="math"):
        MathAnswer()


def test_refuses_a_useless_timeout():
    with pytest.raises(ConfigError, match="timeout"):
        MathAnswer(timeout=0)


@pytest.mark.parametrize("template", ["{}", r"\text{{{}}}", r"\{{\text{{{}}}, 1\}}", "1 + {}"])
def test_never_runs_code(tmp_path, template):
    assert not MATH.same("1", template.format(f"open({str(tmp_path / 'ran')!r},'w')"))
    assert not list(tmp_path.iterdir())
