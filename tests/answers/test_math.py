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
        (r"\text{odd}", r"\text{even}", False),
    ],
)
def test_votes(first, second, same):
    assert MATH.same(first, second) is same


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
