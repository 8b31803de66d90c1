import json
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from diversekit import ConfigError
from diversekit._types.candidate import Reply
from diversekit.answers import SchemaAnswer, ToolCallAnswer

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
OBJECTS = st.dictionaries(st.text(), JSON, max_size=3)


class Ticket(BaseModel):
    title: str
    urgency: int


@pytest.mark.parametrize(
    "reply",
    [
        '{"title": "a}", "urgency": 2}',
        'Here:\n```json\n{"title": "a}", "urgency": 2}\n```\nDone [1].',
        'For a 5" disk: {"urgency": 2, "title": "a}"} as asked.',
        'Draft: {"title": "b", "urgency": 1}. Final: {"title": "a}", "urgency": 2}',
        '<think>{"title": "b", "urgency": 1}</think>{"title": "a}", "urgency": 2}',
    ],
)
def test_gives_typed_objects(reply):
    assert SchemaAnswer(Ticket).extract(reply) == Ticket(title="a}", urgency=2)


@pytest.mark.parametrize(
    "reply",
    ["", "No.", '{"title": "a"}', '{"title": "a", "urg', '<think>{"title": "a", "urgency": 1}'],
)
def test_abstains_on_broken_objects(reply):
    assert SchemaAnswer(Ticket).extract(reply) is None


def test_sends_its_schema():
    expect = SchemaAnswer(Ticket)
    assert expect.json_schema == Ticket.model_json_schema()
    assert '"urgency"' in expect.instruction
    assert pickle.loads(pickle.dumps(expect)) == expect


def test_takes_any_type_or_a_schema():
    assert SchemaAnswer(list[int]).extract("Primes: [2, 3]") == [2, 3]
    expect = SchemaAnswer({"type": "object", "required": ["x"]})
    assert [expect.extract(text) for text in ('{"x": 1}', '{"y": 1}')] == [{"x": 1}, None]


@pytest.mark.parametrize(
    "schema", [{"type": "whole"}, {"$ref": "#/$defs/missing"}, {"$ref": "other.json"}, 5, Exception]
)
def test_refuses_unusable_schemas(schema):
    with pytest.raises(ConfigError, match="Schema"):
        SchemaAnswer(schema)


def test_ignored_fields_do_not_split_a_vote():
    first, second = Ticket(title="a", urgency=1), Ticket(title="b", urgency=1)
    assert not SchemaAnswer(Ticket).same(first, second)
    assert SchemaAnswer(Ticket, ignore="title").same(first, second)
    assert SchemaAnswer(Ticket).same(first, first.model_dump())
    with pytest.raises(ConfigError, match="titel"):
        SchemaAnswer(Ticket, ignore="titel")


@settings(derandomize=True, deadline=None)
@given(OBJECTS, st.sampled_from(["{}", "Sure: {} Done.", "```json\n{}\n```"]))
def test_reads_back_any_object(value, template):
    assert SchemaAnswer({"type": "object"}).extract(template.format(json.dumps(value))) == value


def message(*calls, id="call"):
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [
            {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}
            for name, arguments in calls
        ],
    }


def one_vote(first, second, **options):
    expect = ToolCallAnswer(**options)
    return expect.same(expect.extract(first), expect.extract(second))


async def test_reads_the_calls_of_a_reply():
    reply = Reply(tool_calls=message(("find", '{"q": "x"}'), ("beep", ""))["tool_calls"])
    assert await ToolCallAnswer().read(reply) == [
        {"name": "beep", "arguments": {}},
        {"name": "find", "arguments": {"q": "x"}},
    ]


async def test_calling_no_tool_is_a_vote_and_silence_is_not():
    assert await ToolCallAnswer().read(Reply(text="It is sunny.")) == []
    assert await ToolCallAnswer().read(Reply()) is None


@pytest.mark.parametrize("arguments", ['{"q": ', "[1]", '{"q": NaN}', "[" * 100_000])
def test_broken_arguments_abstain(arguments):
    assert ToolCallAnswer().extract(message(("find", arguments))) is None


def test_what_splits_a_vote():
    call = ("f", '{"x": 1}')
    assert one_vote(message(call), message(("f", '{ "x":1.0 }'), id="other"))
    assert not one_vote(message(call), message(("f", '{"x": true}')))
    assert not one_vote(message(call), message(("g", '{"x": 1}')))
    assert not one_vote(message(call), message(call, call))


def test_free_text_arguments_can_be_left_out():
    first, second = (message(("f", {"x": 1, "why": why})) for why in "ab")
    assert one_vote(first, second, ignore=["why"])
    assert one_vote(first, second, ignore="f.why")
    assert not one_vote(first, second, ignore="g.why")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("fg"), OBJECTS), min_size=1, max_size=3))
def test_order_and_layout_never_split_a_vote(calls):
    first = message(*((name, json.dumps(value)) for name, value in calls))
    second = message(*((n, json.dumps(v, indent=1, sort_keys=True)) for n, v in reversed(calls)))
    assert one_vote(first, second)
