import pytest

from diversekit import Example, TextAnswer
from diversekit.answers.golds import is_right

SYSTEM = {"role": "system", "content": "Be terse."}
USER = {"role": "user", "content": "2+2?"}


def test_the_prompt_is_the_question_unless_there_is_more():
    assert Example(question="2+2?").prompt == "2+2?"
    assert Example(question="2+2?", system="Be terse.").prompt == [SYSTEM, USER]
    chat = Example(messages=[SYSTEM, USER])
    assert (chat.question, chat.prompt) == ("2+2?", [SYSTEM, USER])
    both = Example(messages=[SYSTEM, USER], system="Be kind.").prompt
    assert both == [SYSTEM | {"content": "Be kind.\n\nBe terse."}, USER]
    assert Example.model_validate_json(chat.model_dump_json()) == chat
    with pytest.raises(ValueError, match="question"):
        Example(gold=4)


def test_the_key_follows_the_prompt_alone():
    plain = Example(question="2+2?", gold=4)
    assert plain.key == Example(question="2+2?", gold=5, row={"id": 1}).key
    assert plain.key != Example(question="2+2?", system="Answer in base 2.").key
    assert plain in {plain}


async def test_any_of_several_golds_is_right():
    example = Example(question="Who?", gold="Clemens", also_right=["Mark Twain"])
    graded = [await is_right(a, example, TextAnswer()) for a in ("mark twain", "Poe", None)]
    assert graded == [True, False, False]
