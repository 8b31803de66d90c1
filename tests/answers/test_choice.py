import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diversekit import ConfigError
from diversekit.answers import ChoiceAnswer
from diversekit.answers._parsing.options import options_in

read = ChoiceAnswer().extract
PETS = "Which one barks?\n(A) cat\n(B) dog\n(C) prairie dog\n(D) goldfish"


@pytest.mark.parametrize(
    "question",
    [
        "Pick.\n(A) red\n(B) green\n(C) blue",
        "Pick.\nA. red\nB. green\nC. blue\n\nThink first.",
        "Pick.\nA) red\nB) green\nC) blue",
        "Pick.\nA: red\nB: green\nC: blue",
        "Pick.\n- **A.** red\n- **B.** green\n- **C.** blue",
        "Pick. a ) red , b ) green , c ) blue",
        "Pick. Answer Choices: (A) red (B) green (C) blue",
        "Pick. Answer Choices:(A)red(B)green(C)blue",
        "Vitamin A. Pick.\nA. red\nB. green\nC. blue",
        "Given (a) light and (b) paint, pick.\n(A) red\n(B) green\n(C) blue",
        "(A) up (B) down (C) left (D) right\nAnswer: B\n\n(A) red (B) green (C) blue",
        "Pick.\n(A) red\n(B) green\n(C) blue\nReply with (A), (B) or (C).",
    ],
)
def test_finds_options(question):
    assert options_in(question) == {"A": "red", "B": "green", "C": "blue"}


def test_options_may_mention_each_other():
    question = "(A) red (B) green (C) Both (A) and (B) (D) None of the above"
    assert options_in(question)["C"] == "Both (A) and (B)"
    assert read("The answer is (C) Both (A) and (B).", question) == "C"
    assert read("The answer is none of the above.", question) == "D"


@pytest.mark.parametrize(
    "reply",
    [
        "B",
        "b",
        "(b)",
        "B.",
        "**B**",
        "B) dog",
        "B. Dog, since a cat does not bark.",
        "Option B",
        "dog",
        "A dog.",
        "A dog barks.",
        "A cat does not bark. A dog does.",
        "It is the dog, not the cat.",
        "The answer is a dog.",
        "The answer is B because (A) and (D) are quiet.",
        "The answer is (B), and (A) is wrong.",
        "The answer is B, I think.",
        "The answer is not (A). It is (B).",
        "Answer: **(B)** dog",
        "The correct option is B.",
        "I would go with B.",
        "B is correct.",
        r"$\boxed{\text{(B)}}$",
        '{"answer": "B", "why": "not (A)"}',
        "<answer>dog</answer>",
        'Action: Answer("B")',
        "The answer is (A). Sorry, the answer is (B).",
        "(A) cat: meows.\n(B) dog: barks.\n(D) goldfish: silent.\nThe best fit is:\n(B) dog",
        "A) cat - no\nB) dog - correct\nC) prairie dog - no",
        "(A) is incorrect. (B) fits. (D) is not a mammal.",
        "B\n\nA. Cats meow.\nC. These squeak.\nD. These are silent.",
        "<think>The answer is (A).</think>B",
        "Correct option: B",
        "I'd go with B since it barks.",
        "The answer is (B).\n\nIf you asked which meows, the answer would be (A).",
        "The answer is (B). The least likely answer is (D).",
        "B. dog\n\nOption C is the closest distractor.",
        "B\n\nThe cat (A) purrs, and the goldfish (D) is mostly silent.",
        "Dog. It is louder than any goldfish.",
        "One might say (A) or (C). Based on the sound, I hear a dog (B).",
    ],
)
def test_reads(reply):
    assert read(reply, PETS) == "B"


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "A good question.",
        "I wonder.",
        "The answer is a mystery.",
        "Answer: A tricky one.",
        "The answer is (F).",
        "The answer is A or B.",
        "The answer is (A) cat and (B) dog.",
        "The answer is either (A) or (B).",
        "The answer is not (A).",
        "A cat or a dog.",
        "It cannot be the cat.",
        "The answer is (B). No, the answer is none of these.",
        'Answer("A") or Answer("B")',
        "(A) cat: meows.\n(B) dog: barks.\n(C) prairie dog: it",
        "<think>The answer is (A).",
        "I'm sorry, I cannot assist with questions about a cat.",
        "The dog barks. It may also chase a cat.",
    ],
)
def test_abstains(reply):
    assert read(reply, PETS) is None


@pytest.mark.parametrize("doubt", ["Wait, no, cats meow. It's (B).", "Actually, it's B."])
def test_a_retracted_option_gets_no_vote(doubt):
    assert read(f"The answer is (A). {doubt}", PETS) != "A"


def test_letters_in_an_options_words_are_no_hedge():
    question = "(A) rome (B) washington d.c (C) hepatitis a (D) oslo"
    assert read("The answer is (B) Washington D.C.", question) == "B"
    assert read("The answer is (C) Hepatitis A.", question) == "C"


def test_the_longer_option_wins():
    assert read("That is a prairie dog.", PETS) == "C"


def test_numbers_match_whole():
    question = "(A) 5 (B) -5 (C) 1.5 (D) 15 (E) 1,500"
    answers = [read(f"So x = {x}.", question) for x in ("5", "-5", "1.5", "15", "1500", "55")]
    assert answers == ["A", "B", "C", "D", "E", None]


def test_options_that_differ_in_a_sign():
    question = "(A) x + 1 (B) x - 1 (C) C++ (D) C#"
    assert [read(text, question) for text in ("x+1", "x - 1", "C++", "C#")] == list("ABCD")


def test_letters_need_no_options():
    assert [read(reply) for reply in ("(c)", "The answer is I.", "A cat")] == ["C", "I", None]


def test_a_numbered_list_in_the_question_does_not_hide_letters():
    assert read("The answer is (B).", "Rules:\n1. Be brief\n2. Give a letter") == "B"


def test_numbered_options():
    assert read("The answer is 2: green.", "Pick.\n1. red\n2. green") == "2"


def test_yes_chooses_true():
    assert read("Yes, they can.", "Can crabs swim? (A) False (B) True") == "B"


def test_options_in_the_constructor():
    assert ChoiceAnswer(["spam", "ham"]).extract("It is ham.") == "B"
    assert ChoiceAnswer({"x": "spam", "y": "ham"}).extract("Y") == "Y"


@pytest.mark.parametrize("options", ["AB", [], ["one"], {"first": "a", "second": "b"}, ["x"] * 27])
def test_refuses_unusable_options(options):
    with pytest.raises(ConfigError, match="options"):
        ChoiceAnswer(options)


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.text("bcdfg", min_size=3, max_size=8), min_size=2, max_size=10, unique=True),
    st.sampled_from(["\n({}) {}", "\n{}. {}", "\n{}) {}", " ({}) {}"]),
    st.sampled_from(["{0}", "({0}) {1}", "{1}", "The answer is {0}.", "So it must be {1}."]),
    st.data(),
)
def test_reads_back_any_option(texts, layout, template, data):
    options = list(zip("ABCDEFGHIJ", texts, strict=False))
    question = "Which?" + "".join(layout.format(*option) for option in options)
    letter, text = data.draw(st.sampled_from(options))
    assert read(template.format(letter, text), question) == letter
