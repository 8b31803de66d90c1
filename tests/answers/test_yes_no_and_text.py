import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diversekit.answers import TextAnswer, YesNoAnswer


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("yes.", "yes"),
        ("**No**", "no"),
        ("TRUE", "yes"),
        ("Yes, and there is no doubt.", "yes"),
        ("No - they have gills.", "no"),
        ("No they cannot.", "no"),
        ("No.\nThey have gills.", "no"),
        ("Yes, one might think. But the answer is no.", "no"),
        ("They have gills. So, no.", "no"),
        ("They have gills, so the answer to the question is **no**.", "no"),
        ('{"answer": false}', "no"),
        (r"\boxed{\text{Yes}}", "yes"),
        ("They have gills. Therefore, crabs cannot climb trees.", "no"),
        ("Crabs can climb trees.", "yes"),
        ("<think>Yes.</think>No", "no"),
        ("The answer is a clear no.", "no"),
        ("Crabs cannot climb trees. They live in the sea.", "no"),
        ("They have gills. So crabs cannot climb trees. They stay in the sea.", "no"),
        ("Yes, that's a great question! Crabs cannot climb trees.", "no"),
        ("Crabs cannot climb trees. However, one kind does.", None),
        ("Some say crabs can climb trees.", None),
        ("It is a misconception that crabs can climb trees.", None),
        ("No, I can't help with that.", None),
        ("No one knows.", None),
        ("No idea.", None),
        ("Yes and no.", None),
        ("Yes, it seems. So, no.", None),
        ("I cannot say yes or no.", None),
        ("The answer is yes or no, depending on the crab.", None),
        ("Yesterday I saw one.", None),
        ("It is true that they have legs.", None),
        ("There is no evidence on whether crabs climb trees.", None),
        ("Trees can climb crabs.", None),
        ("", None),
    ],
)
def test_yes_no(reply, verdict):
    assert YesNoAnswer().extract(reply, "Can crabs climb trees?") == verdict


def test_a_repeated_premise_is_no_verdict():
    question = "The lamp is lit. Ann hits the switch. Is the lamp lit?"
    assert YesNoAnswer().extract("The lamp is lit. Then it goes dark.", question) is None


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["yes", "No", "YES", "no"]), st.text("abc ,.\n"))
def test_a_stated_verdict_outranks_what_came_before(verdict, before):
    assert YesNoAnswer().extract(f"Yes, {before} The answer is {verdict}.") == verdict.lower()


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("Paris", "Paris"),
        ('"Paris."', "Paris"),
        ("The answer is **Paris**. It lies on the Seine.", "Paris"),
        ("The answer is Paris because the government sits there.", "Paris"),
        ("Answer: St. Louis", "St. Louis"),
        ("Answer: John F. Kennedy", "John F. Kennedy"),
        ("Answer: __init__", "__init__"),
        ("The capital of France is Paris.", "Paris"),
        ("Paris is the capital of France.", "Paris"),
        ('Let me think.\nIt must be "Paris".\nI hope this helps!', "Paris"),
        (r"\boxed{\text{Paris}}", "Paris"),
        ('{"answer": "Besan\\u00e7on"}', "Besançon"),
        ("<answer>\nParis\n</answer>", "Paris"),
        ("<think>Lyon?</think>\nParis", "Paris"),
        ("The answer is Paris, not Lyon.", "Paris"),
        ("The answer is **Paris**, which lies on the Seine.", "Paris"),
        ("The capital of France is **Paris**.\n\nIt was founded by the Gauls.", "Paris"),
        ("The capital of France is often asked about. It is Paris.", "Paris"),
        ("It's Paris.", "Paris"),
        ("I'm sorry, but I can't help with that.", None),
        ("Answer: I don’t know.", None),
        ("I don't know.", None),
        ("There are many cities.\nSome are large.", None),
        ("", None),
    ],
)
def test_text(reply, answer):
    assert TextAnswer().extract(reply, "What is the capital of France?") == answer


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("The  Beatles", "beatles.", True),
        ("Straße", "STRASSE", True),
        ("C++", "C#", False),
        ("-5", "5", False),
        ("1.5", "15", False),
        ("A", "B", False),
    ],
)
def test_text_votes(first, second, same):
    assert TextAnswer().same(first, second) is same


@settings(derandomize=True, deadline=None)
@given(st.lists(st.text("bcdÉé東", min_size=2), min_size=1, max_size=4).map(" ".join))
def test_reads_back_any_phrase(phrase):
    for template in ("{}", "Hmm.\nThe answer is {}.", "<answer>{}</answer>"):
        assert TextAnswer().extract(template.format(phrase)) == phrase
