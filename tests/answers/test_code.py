import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diversekit.answers import CodeAnswer

CODE = "def double(x):\n    return 2 * x"
read = CodeAnswer().extract


@pytest.mark.parametrize(
    "reply",
    [
        CODE,
        f"Here:\n```python\n{CODE}\n```\nEnjoy.",
        f"Here: ```python\n{CODE}```",
        f"```python\n{CODE}",
        f"~~~\n{CODE}\n~~~",
        f"```python\n{CODE}\n```".replace("\n", "\r\n"),
        "1. Write:\n   ```python\n   def double(x):\n       return 2 * x\n   ```",
        f"```python\n{CODE}\n```\nUse:\n```python\nprint(double(1), double(2), double(3))\n```",
        f"```python\n{CODE}\n```\n```python\ndef test_double():\n    assert double(21) == 42\n```",
        f"```python\ndef double(x):\n    return x + x + x + x\n```\nFixed:\n```py\n{CODE}\n```",
        f"<think>```python\nx = 1\n```</think>\n```python\n{CODE}\n```",
    ],
)
def test_reads(reply):
    assert read(reply) == CODE


@pytest.mark.parametrize(
    "reply", ["", "Sorry", "I cannot do that.", "```python\ndef f(", "```\n```"]
)
def test_abstains(reply):
    assert read(reply) is None


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (CODE, 'def double( x ):\n  """Twice."""\n  return (2*x)  # easy', True),
        ("x = 'a'", 'x = "a"', True),
        ("x = '\\d'", 'x = r"\\d"', True),
        ("x = 'a # b'", "x = 'a # c'", False),
        ("x = 7 // 2", "x = 7 // 3", False),
        ("if x:\n  a()\n  b()", "if x:\n  a()\nb()", False),
        ("int f() { return 1; } // one", "int f()\n{\n  /* 1 */ return 1;\n}", True),
        ("int f() { return 1; }", "int f() { return -1; }", False),
        ("let x=-1;// one", "let x = -1;", True),
        ('let u = "a //b";', 'let u = "a //c";', False),
        ("SELECT a FROM t; -- all", "select a\nfrom t", True),
        ("SELECT 'a' FROM t", "SELECT 'A' FROM t", False),
    ],
)
def test_votes(first, second, same):
    assert CodeAnswer().same(first, second) is same


def test_never_runs_code(tmp_path):
    code = read(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert CodeAnswer().same(code, f"{code} # again")
    assert not list(tmp_path.iterdir())


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["x = 1", "f(x)", "s = '```'"]), min_size=1), st.text("ab '\"#"))
def test_comments_never_split_a_vote(lines, comment):
    bare = read("```\n" + "\n".join(lines) + "\n```")
    commented = read("```\n" + "".join(f"{line}  # {comment}\n\n" for line in lines) + "```")
    assert bare == "\n".join(lines)
    assert CodeAnswer().same(bare, commented)


def test_the_block_that_defines_what_was_asked_for_wins():
    demo = "def demo():\n    for x in range(10):\n        print(x, double(x))"
    assert read(f"```python\n{CODE}\n```\nTry:\n```python\n{demo}\n```", "Write double(x).") == CODE
