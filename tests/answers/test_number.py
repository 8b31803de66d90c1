from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from diversekit.answers import NumberAnswer

read = NumberAnswer().extract


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        ("18", 18),
        ("18.", 18),
        ("0", 0),
        ("**18**", 18),
        ("-5", -5),
        ("−5", -5),
        ("-$5.50", -5.5),
        ("$-5", -5),
        ("$1,000.00", 1000),
        ("₹1,25,000", 125_000),
        ("It costs 12 500 euros.", 12_500),
        ("It costs USD12.", 12),
        (".5", 0.5),
        ("50%", 50),
        ("3/4", 0.75),
        ("2 1/2 cups", 2.5),
        ("1½", 1.5),
        ("$1.5 million", 1_500_000),
        ("$45k", 45_000),
        ("6.02e23", 602 * 10**21),
        (r"$3 \times 10^{-2}$", 0.03),
        ("0.333...", 1 / 3),
        ("123456789012345678901234567890", 123456789012345678901234567890),
        ("forty-two", 42),
        ("Two hundred and five apples.", 205),
        ("one million three hundred thousand", 1_300_000),
        ("The answer is negative seven.", -7),
        ("The answer is one.", 1),
        ("two thirds", 2 / 3),
        ("three and a half", 3.5),
        ("two point five", 2.5),
        ("She has two dozen eggs.", 24),
        (r"\boxed{1{,}200}", 1200),
        (r"\boxed{\$1,\!200}", 1200),
        (r"\boxed{-\dfrac{3}{4}}", -0.75),
        (r"\boxed{2\frac12}", 2.5),
        (r"\boxed{\frac{1.5}{3}}", 0.5),
        (r"\boxed{0.1\overline{6}}", 1 / 6),
        (r"\boxed{45^\circ}", 45),
        (r"\boxed{24 \text{ cm}^2}", 24),
        (r"\boxed{\text{18 apples}}", 18),
        (r"\boxed{x = 7}", 7),
        ("The speed is 9.8 m/s^2.", 9.8),
        ("The area is 24 m².", 24),
        ("It is -3°C outside.", -3),
        ("It is a 12-inch board.", 12),
        ("So 9 * 2 = 18\n#### 18", 18),
        ("#### 1. Add\n2 + 2 = 4\n#### 2. Double\nThat gives 8.", 8),
        ("<answer>7</answer> Checked in 2 ways.", 7),
        ('{"answer": 1200, "confidence": 0.9}', 1200),
        ('{"answer": "7", "reasoning": "The answer is not 3, and 5 is too few"}', 7),
        ('{"answer": "7", "reasoning": "At first the answer is 3."}', 7),
        ('```json\n{"steps": 3, "final_answer": "$7"}\n```', 7),
        ('{"result": 7, "steps": 3}', 7),
        ("**Final Answer:** 18\n\nIt took 3 steps.", 18),
        ("**Answer**: 18 apples in 3 bags", 18),
        ("## Answer\n\n18\n\nIt took 3 steps.", 18),
        ("The answer is:\n\\[\n18\n\\]", 18),
        ("The answer is 54 - 28 = 26 bales.", 26),
        ("The answer is 18 because 9 * 2 = 18 and 3 + 1 = 4.", 18),
        ("The answer is 18 (6 boxes of 3).", 18),
        ("The answer is 18, not 20.", 18),
        ("The answer is not 20, it is 18.", 18),
        ("The answer is 5. Wait, I slipped. The answer is 6.", 6),
        ("The answer is 5. Wait, that is wrong: 2 * 3 = 6. So she has 6 apples.", 6),
        ("The answer is 18. A common wrong answer is 20.", 18),
        ("The answer is 18. I hope this answer is helpful!", 18),
        ("The answer is found by adding 3 and 4.\nShe has 7 left.", 7),
        ("She has 18 left. Let me know if you have 1 more question!", 18),
        ("She has 18 left, and no one took any.", 18),
        ("So 10-3 is 7.", 7),
        ("The answer is 18 when x = 3.", 18),
        ("She has 18 left.\nConfidence: 90%\nWould you like 2 more examples?", 18),
        ("Left over: 7", 7),
        ("Total - 7 apples", 7),
        ("So 0.25, or 25%, are red.", 0.25),
        ("She buys **6** boxes for 24 guests.", 6),
        ("18\n\nExplanation: each of the 6 boxes holds 3.", 18),
        ("<think>The answer is 5.</think>7", 7),
        ("The answer is 20. Hmm, no, it should be 18.", 18),
        ("The answer is 20.\n\nActually, I miscounted. 9 * 2 = 18.", 18),
        ("The answer is 20. Wait, let me recheck: 9 × 2 = 18. So she makes $18.", 18),
        ("The answer is 18. Wait, let me check: 18 / 2 = 9. So she sold 9 eggs.", 18),
        ("The answer is 18.\n\nIf she ate 4 instead, the answer would be 16.", 18),
        ("If we add the 2 fees, the answer would be 16.", 16),
        ("She makes $18.\n\nNote: this assumes 1 day of sales.", 18),
        ("She makes $18.\n\n**Verification:** 9 + 3 + 4 = 16 ✓", 18),
        ("Answer:\n1. Eggs left: 9\n2. Money: $18", 18),
        ("Answer: Ann has 16 eggs. She uses 7. So she makes $18.", 18),
        ("Answer: First, 16 - 7 = 9 eggs remain.\nShe makes $18.", 18),
        ("I can't help with exams, but the answer is 18.", 18),
        ("The answer is 5 × 10⁻³", 0.005),
        ("The answer is $1.2B", 1_200_000_000),
        ("The answer is 5.\n</think>\nIt is 7.", 7),
    ],
)
def test_reads(reply, number):
    assert read(reply) == number
    assert type(read(reply)) is type(number)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I like apples.",
        "Step 1",
        "Step 1: Understand the problem.",
        "1. Read the problem.\n2. Think about it.",
        "No one knows.",
        "She had 5 apples, but the rest cannot be determined.",
        "There are 3 boxes. The answer is unknown.",
        "The answer is 5 or 6.",
        "The answer is between 5 and 6.",
        "The answer is 5-6.",
        "The answer is not 5.",
        "The answer is 3:45.",
        "The answer is 1/0.",
        "The answer is 1e999999999.",
        "So we get 3 + 4 =",
        "She has 3 + 4",
        r"\boxed{2\sqrt{2}}",
        r"\boxed{2^{10}}",
        r"\boxed{\frac{\pi}{2}}",
        r"\boxed{(3, 4)}",
        r"\boxed{3x}",
        r"We have 3 cases, so \boxed{\text{none}}",
        r"We have 3 cases, so \boxed{12",
        '{"reasoning": "There are 3 boxes", "answer": null}',
        "<think>The answer is 5.",
        "9" * 5000,
        "I’m sorry, but I can’t help with that. Call 988 for support.",
        "There are 3 boxes, but I can’t determine the rest.",
        "The answer is 2 hours and 30 minutes.",
        "She is 5 feet 6 inches tall.",
    ],
)
def test_abstains(reply):
    assert read(reply) is None


@pytest.mark.parametrize(
    ("question", "reply", "number"),
    [
        ("He gets 18% on $2500 of sales. His pay?", "He earned $450 on goods worth $2500.", 450),
        ("He gets 18% on $2500 of sales. His pay?", "On $2,500 of goods he earned $450.", 450),
        ("How many vans are needed?", "The 40 guests need 5 vans.", 5),
        ("Ann has 5 pens and loses none. How many are left?", "She has 5 pens.", 5),
        ("Ann has 5 pens. Bo?", "Ann has 5 pens. We need to find out more.", None),
        ("What is the profit in millions of dollars?", "It is $3 million.", 3),
    ],
)
def test_uses_the_question(question, reply, number):
    assert read(reply, question) == number


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("$1,000.00", "1000", True),
        ("1/3", "0.333", True),
        ("2/3", "0.6667", True),
        ("5/6", "0.8333333333333334", True),
        ("0.30000000000000004", "0.3", True),
        ("2.9999999999999996", "3", True),
        ("50%", "50", True),
        ("50%", "0.5", False),
        ("1/3", "0.33", False),
        ("1/3", "0.334", False),
        ("-5", "5", False),
        ("1.5", "15", False),
        ("0.0000001", "0.0000002", False),
        ("1000000000000000001", "1000000000000000002", False),
    ],
)
def test_votes(first, second, same):
    assert NumberAnswer().same(read(first), read(second)) is same


@pytest.mark.parametrize(
    ("question", "reply", "number"),
    [
        ("Wie viel kostet es?", "Es kostet 1.234 Euro.", None),
        ("Wie viel sind 2,5 mal 493,6?", "Das sind 1.234.", 1234),
        ("Wie viel sind 2,25 durch 2?", "Das sind 1,125.", 1.125),
        ("How much is it in the café?", "It is 1.250.", 1.25),
    ],
)
def test_three_places_follow_the_questions_convention(question, reply, number):
    assert read(reply, question) == number


async def test_a_gold_has_a_decimal_point_in_any_language():
    golds = [
        await NumberAnswer().read_gold(gold, "Wie viel?") for gold in (1.125, "2,125", "0,125")
    ]
    assert golds == [1.125, 2125, 0.125]


TEMPLATES = [
    "{}",
    "The answer is {}.",
    "Step 1: think.\nSo she is left with **{}** apples.",
    "\\boxed{{{}}}",
    '{{"answer": "{}"}}',
    "<answer>{}</answer>",
    "3 + x = {}",
]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers(-(10**12), 10**12), st.integers(0, 3), st.booleans(), st.sampled_from(TEMPLATES))
def test_reads_back_any_decimal(digits, places, grouped, template):
    value = digits / 10**places
    assert read(template.format(f"{value:{',' * grouped}.{places}f}")) == value


@settings(derandomize=True, deadline=None)
@given(st.integers(-999, 999), st.integers(1, 999), st.sampled_from(TEMPLATES))
def test_reads_back_any_fraction(over, under, template):
    for written in (f"{over}/{under}", rf"\frac{{{over}}}{{{under}}}"):
        assert read(template.format(written)) == float(Fraction(over, under))
