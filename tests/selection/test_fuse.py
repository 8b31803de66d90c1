import re

import pytest

from diversekit import BestOfN, ChoiceAnswer, ConfigError, Fuse, LLMError, NumberAnswer, Reply
from diversekit.testing import ScriptedLLM

from .helpers import Q, sampler, tool_reply


def drafts(call):
    return [
        m[1]
        for m in re.findall(
            r"<draft-(\w+)>\n(.*?)\n</draft-\1>", call.messages[-1]["content"], re.S
        )
    ]


async def test_one_response_is_written_from_the_best_distinct_candidates():
    writer = ScriptedLLM("All of it.")
    drawn = ["a", "ccc", "bb", "ccc"]
    selector = BestOfN(sampler(drawn, None), lambda c: len(c.text), finish=Fuse(writer, most=2))
    chat = [{"role": "system", "content": "Be a pirate."}, {"role": "user", "content": Q}]
    decision = await selector.select(chat, 4)

    [call] = writer.calls
    assert (call.messages[0], drafts(call)) == (chat[0], ["ccc", "bb"])
    assert (decision.answer, decision.best.meta) == ("All of it.", {"fused": True})
    assert (decision.samples.texts, decision.tally[0].answer) == (drawn, "ccc")
    assert (decision.usage.calls, decision.samples.usage.calls) == (2, 1)


async def test_its_answer_is_read_against_the_question_and_not_the_drafts():
    question = "Which is a bird?\nA. Wren\nB. Newt"
    drawn = ["Options:\nA. Newt\nB. Wren\nThe answer is A.", "The answer is B."]
    finish = Fuse(ScriptedLLM("The answer is Wren."))
    decision = await BestOfN(sampler(drawn, ChoiceAnswer()), stop=None, finish=finish).select(
        question, 2
    )
    assert (decision.answer, decision.best.answer, decision.best.meta) == (
        "A",
        "A",
        {"fused": True},
    )


@pytest.mark.parametrize(
    "reply",
    [
        LLMError("Down."),
        Reply(text="It is 1", finish_reason="length"),
        "Hard to say.",
        '<tool_call>{"name": "add", "arguments": {"to": 1}}</tool_call>',
        "I can't help with that.",
    ],
)
async def test_the_best_drawn_one_stands_if_the_call_fails(reply):
    writer = ScriptedLLM([reply])
    selector = BestOfN(sampler(["7", "18", "18"], NumberAnswer()), stop=None, finish=Fuse(writer))
    decision = await selector.select(Q, 3)
    assert (decision.answer, len(writer.calls)) == (18, 1)
    assert decision.best is decision.samples[1]
    assert decision.finish_failure.message


@pytest.mark.parametrize(
    "drawn",
    [
        ["Same.", "same", "Same"],
        [tool_reply("search"), tool_reply("search"), "Done."],
        ["I can't help with that.", "I won't do that.", "Here it is."],
    ],
)
async def test_no_call_is_made_for_one_answer_a_tool_call_or_a_refusal(drawn):
    writer = ScriptedLLM("Fused.")
    decision = await BestOfN(sampler(drawn, None), stop=None, finish=Fuse(writer)).select(Q, 3)
    assert (decision.best.slot, decision.finish_failure, writer.calls) == (0, None, [])


async def test_a_response_that_copies_the_tags_does_not_stand():
    writer = ScriptedLLM(lambda call: call.messages[-1]["content"].split("\n\n")[1])
    selector = BestOfN(sampler(["a", "b"], None), stop=None, finish=Fuse(writer))
    decision = await selector.select(Q, 2)
    assert (decision.best.text, decision.finish_failure.cause) == ("a", "unreadable")


async def test_the_fused_response_is_the_row_of_a_file_and_is_not_bought_again(tmp_path):
    selector = BestOfN(sampler(["a", "b"], None), stop=None, finish=Fuse(ScriptedLLM(["Both."])))
    for _ in range(2):
        results = await selector.select_many([Q], 2, out=tmp_path / "picks.jsonl")
        assert [row["text"] for row in results.rows()] == ["Both."]
        assert (results[0].answer, results[0].samples.texts) == ("Both.", ["a", "b"])


def test_finish_takes_a_fuse_and_not_a_model():
    with pytest.raises(ConfigError, match=r"Fuse\(llm\)"):
        BestOfN(sampler("a"), finish=ScriptedLLM("a"))
