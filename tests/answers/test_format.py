import json
import pickle
import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from diversekit import ConfigError
from diversekit._types.candidate import Reply
from diversekit.answers import (
    AnswerFormat,
    ChoiceAnswer,
    MathAnswer,
    NumberAnswer,
    SchemaAnswer,
    TextAnswer,
    ToolCallAnswer,
    YesNoAnswer,
)
from diversekit.answers.format import as_format
from diversekit.answers.registry import FORMATS, describe_format, restore_format

EVERY = [*(kind() for kind in FORMATS.values()), SchemaAnswer({"type": "array"}), ToolCallAnswer()]
every_format = pytest.mark.parametrize("expect", EVERY, ids=lambda expect: type(expect).__name__)
QUESTION = "Which? (A) cat (B) dog"
PIECES = [
    *'1 9,0 .5 - / = e ( ) { } [ ] " \\ $ * _ ` # , . : A (A) B) x one yes no'.split(),  # noqa: SIM905
    *[" ", "\n", "\n ", "```", "\n```\n", "<<", "/*", "\\(", "one ", "1 ", ". ", " (", "A. ", "١"],
    *["\\boxed{", "\\text{", "\\frac{", "answer is ", "answer to ", '"answer":', "<answer>"],
    *["Answer(", "<think>", "</think>", "#### ", "not ", " is ", "\nA) x\nB) y", "\\ud800", "ſix"],
    *[
        "\nQ: 1?",
        "\\boxed{1} ",
        "答案",
        "万",
        "十",
        "1.250 ",
        "**",
        "'</think>",
        "<reasoning>",
        "\\ ",
        "é",
    ],
]


class Point(BaseModel):
    x: int


async def shout(text):
    return text.upper()


class Initial:
    instruction = "One word."

    def extract(self, reply, question):
        return reply + question

    def same(self, reference, other):
        return reference[0] == other[0]


@pytest.mark.parametrize(
    ("function", "answer"),
    [
        (str.strip, "7"),
        (int, 7),
        (json.loads, 7),
        (shout, "7 "),
        (lambda text, asked: text + asked, "7 q"),
        (lambda text, question="": text + question, "7 q"),
        (lambda text, times=2: text * times, "7 7 "),
    ],
)
async def test_functions_are_formats(function, answer):
    assert await as_format(function).read(Reply(text="7 "), "q") == answer


def test_an_async_function_can_be_used_alone():
    assert as_format(shout).extract("a") == "A"


async def test_objects_are_formats():
    expect = pickle.loads(pickle.dumps(as_format(Initial())))
    assert expect.instruction == "One word."
    assert await expect.read(Reply(text="a"), "q") == "aq"
    assert (expect.same("ab", "ac"), expect.same("ab", "b")) == (True, False)


@pytest.mark.parametrize(
    ("expect", "advice"),
    [
        ("number", "NumberAnswer"),
        (NumberAnswer, r"NumberAnswer\(\)"),
        (Point, r"SchemaAnswer\(Point\)"),
        (lambda: 1, "text, question"),
    ],
)
def test_refuses_what_is_not_a_format(expect, advice):
    with pytest.raises(ConfigError, match=advice):
        as_format(expect)


@pytest.mark.parametrize(
    ("expect", "reply", "gold"),
    [
        (NumberAnswer(), "18", "18.0"),
        (NumberAnswer(), "0", 0),
        (NumberAnswer(), "5/6", 0.8333333333333334),
        (NumberAnswer(), "0.0000001", 1e-7),
        (NumberAnswer(), "18", "9 * 2 = 18\n#### 18"),
        (ChoiceAnswer(), "dog", "B"),
        (ChoiceAnswer(), "B", "dog"),
        (YesNoAnswer(), "Yes.", True),
        (YesNoAnswer(), "No.", 0),
        (TextAnswer(), "paris", "Paris"),
        (MathAnswer(), "1/2", 0.5),
        (SchemaAnswer(Point), '{"x": 1}', {"x": 1}),
        (SchemaAnswer(Point), '{"x": 1}', Point(x=1)),
        (SchemaAnswer(Point), '{"x": 1}', '{"x":1}'),
        (ToolCallAnswer(), "Hello.", []),
        (ToolCallAnswer(), {"tool_calls": [{"name": "f"}]}, '{"name": "f", "arguments": {}}'),
        (as_format(lambda text: int(text.split(": ")[1])), "Total: 18", "18"),
    ],
)
async def test_checks_against_gold(expect, reply, gold):
    assert await expect.is_correct(expect.extract(reply, QUESTION), gold, QUESTION)
    assert not await expect.is_correct(None, gold, QUESTION)


@pytest.mark.parametrize("placeholder", ["N/A", "", -1, 0, False, [], "[invalid]"])
async def test_a_readers_placeholder_is_never_correct(placeholder):
    def read(reply, question=""):
        return reply.partition("Total: ")[2] or placeholder

    class Reader(AnswerFormat):
        extract = staticmethod(read)

    assert not await as_format(read).is_correct(read("No idea."), "18")
    assert await as_format(read).is_correct(read("Total: 18"), "18")
    assert await Reader().read_gold("18") is None


@pytest.mark.parametrize("read", [lambda t: "yes" if "yes" in t else "no", lambda t: "yes" in t])
async def test_a_readers_default_may_be_the_gold(read):
    assert await as_format(read).is_correct(read("Never."), "No")


async def test_a_wrong_answer_or_unreadable_gold_is_not_correct():
    assert [await NumberAnswer().is_correct(18, gold) for gold in (-18, None, "?")] == [False] * 3


@pytest.mark.parametrize(
    "expect", [*EVERY, ChoiceAnswer(["x", "y"], instruction=None), ToolCallAnswer(ignore="why")]
)
def test_survives_json_and_pickle(expect):
    assert restore_format(json.loads(json.dumps(describe_format(expect)))) == expect
    assert pickle.loads(pickle.dumps(expect)) == expect


def test_users_code_has_no_description():
    assert describe_format(as_format(int)) is describe_format(SchemaAnswer(Point)) is None
    with pytest.raises(ConfigError, match="does not describe"):
        restore_format({"name": "number", "base": 2})


@every_format
@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=12).map("".join))
def test_any_text_gives_plain_json_that_equals_itself(expect, text):
    for question in (QUESTION, text):
        answer = expect.extract(text, question)
        stored = json.loads(json.dumps(answer, allow_nan=False))
        assert stored == answer
        assert answer is None or expect.same(answer, stored)


@every_format
def test_thinking_is_never_the_answer(expect):
    assert expect.extract("<think>Yes, the answer is (A) 5. [1]\n```\nx = 1\n```", QUESTION) is None


@every_format
@pytest.mark.parametrize("opening", ["", "The answer is 1"])
def test_a_megabyte_of_anything_is_read_quickly(expect, opening):
    for piece in PIECES:
        text = opening + piece * (1_000_000 // len(piece)) + "!"
        started = time.thread_time()
        answer = expect.extract(text, text)
        assert answer is None or expect.key(answer) is not None
        # Quadratic work on a megabyte would take minutes.
        assert time.thread_time() - started < 3, piece
