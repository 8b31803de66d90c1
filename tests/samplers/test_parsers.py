"""Lists as models really write them."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diversekit import Ask, EnumerationSampler, Failure
from diversekit.samplers.styles.json_items import json_items, json_objects
from diversekit.samplers.styles.list_items import list_items
from diversekit.samplers.styles.tagged_items import tagged_items

CODE = "```python\nsteps = '''\n2. not an item\n'''\n\nif steps:\n    pass\n```"
TEA = "Tea:\n1. Boil.\n2. Steep.\n3. Pour."
TOAST = "Toast:\n1. Slice.\n2. Grill."
LETTER = "Hi Al,\n\nCome at six.\n\nBest,\nJo"
PARTS = "**Ingredients:**\n* Fruit\n* Water\n\n**Steps:**\n1. Boil.\n2. Pour."
UNSURE = None

LISTS = [
    ("1. a\n2. b", ["a", "b"]),
    ("Sure! Here they are:\n\n1) a\n\n2) b\n\nLet me know if you want more.", ["a", "b"]),
    ('1. "a"\n2. **b**\n3. "c" or "d"', ["a", "b", '"c" or "d"']),
    ("**1.** a\n**2.** b", ["a", "b"]),
    ("**1. Tea** is hot\n**2. Ice**", ["**Tea** is hot", "Ice"]),
    (
        f"### 1. Tea\n1. Boil.\n2. Pour.\n\n---\n\n### 2. Code\n{CODE}",
        ["Tea\n1. Boil.\n2. Pour.", f"Code\n{CODE}"],
    ),
    (f"**Response 1:**\n{TEA}\n\n**Response 2:** b", [TEA, "b"]),
    (f"**Number 1: x**\n\n{TEA}\n\n**Number 2: y**", [f"**x**\n\n{TEA}", "y"]),
    (f"1. {CODE}\n2. {CODE}", [CODE, CODE]),
    ("1. Tea:\n   1. Boil.\n   2. Steep.\n   3. Pour.\n2. b", [TEA, "b"]),
    (f"1. {TEA}\n2. {TOAST}\n3. {TEA}", [TEA, TOAST, TEA]),
    (f"1. {TEA}\n\n2. {TEA}\n\n3. {TOAST}", [TEA, TEA, TOAST]),
    ("1. def f():\n    return 1\n2. b", ["def f():\n    return 1", "b"]),
    ("1. a\n\nmore of a\n2. b\n\nmore of b", ["a\n\nmore of a", "b\n\nmore of b"]),
    (
        "1. It holds\n2.5 litres.\n2. It was\n1999. So there.",
        ["It holds\n2.5 litres.", "It was\n1999. So there."],
    ),
    (
        "1. So 18.\n\n2. It is 32 - 14.\n\nThe answer is 18.",
        ["So 18.", UNSURE],
    ),
    ("1. a\n\nb\n2. c\n\nd\n\n---\n\nMore?", ["a\n\nb", "c\n\nd"]),
    ("1. a\n\nb\n2. c\n\nd\n\nWant me to expand one?", ["a\n\nb", "c\n\nd"]),
    (f"## Recipe 1: {TEA}\n## Recipe 2: {TOAST}", [TEA, TOAST]),
    ("### Story 1\na\n### Story 2\nb", ["a", "b"]),
    ("#1: a\n#2: b", ["a", "b"]),
    ("Answer 18 is reached two ways:\n1. a\n2. b", ["a", "b"]),
    ("Step 1: a\nStep 2: b", [UNSURE]),
    ("**Plain**\n1. Loaf\n\n**Playful**\n2. Knead", ["Loaf", "Knead"]),
    ("1. [Answer](x.y) is a link\n2. b", ["[Answer](x.y) is a link", "b"]),
    ("1. 7\n2. -11\n3. 1.5", ["7", "-11", "1.5"]),
    ("1. a\n2. b\n4. c", ["a", "b", "c"]),
    ("1. a\n1. b\n1. c", ["a", "b", "c"]),
    ("11. a\n12. b", ["a", "b"]),
    ("1. a\n2. b\n21. c\n22. d", ["a", "b", "c", "d"]),
    ("1. a, 2. b, 3. c, 4. d", ["a", "b", "c", "d"]),
    ("1. a\r\n2. b\r\n", ["a", "b"]),
    ("```\n1. a\n2. b\n```", ["a", "b"]),
    ("1、北京\n2、上海", ["北京", "上海"]),
    ("Birds:\n- a\n  - small\n- b", ["a\n- small", "b"]),
    ("Wren\nKite\nRook\nGolden Eagle", ["Wren", "Kite", "Rook", "Golden Eagle"]),
    ('{"responses": ["a", "b"]}', ["a", "b"]),
    ("1. \n2. [Response 2]\n3. ...", []),
    ("Just one.\nOn two. Lines", [UNSURE]),
    # Markers in any script.
    *(
        (f"{one}Otter\n{two}Lynx", ["Otter", "Lynx"])
        for one, two in [
            ("+ ", "+ "),
            ("A. ", "B. "),
            ("(a) ", "(b) "),
            ("[1] ", "[2] "),
            ("1 – ", "2 – "),
            ("1）", "2）"),
            ("（一）", "（二）"),
            ("①", "②"),
            ("1️⃣ ", "2️⃣ "),
            ("١. ", "٢. "),
            ("Вариант 1: ", "Вариант 2: "),
            ("Proposition 1 : ", "Proposition 2 : "),
            ("方案一：", "方案二："),
            ("**Animal Name 1:** ", "**Animal Name 2:** "),
        ]
    ),
    ("1. Apollo 11: the landing\n2. A. A. Milne", ["Apollo 11: the landing", "A. A. Milne"]),
    ("**Draft 1 (Short)**\nThanks!\n\n**Draft 2 (Warm)**\nThank you!", ["Thanks!", "Thank you!"]),
    # Other forms.
    (
        "| No. | Name | Why |\n|-|-|-|\n| 1 | Fern | green |\n| 2 | Moss | |",
        ["Fern – green", "Moss"],
    ),
    ('Voilà :\n```json\n["a", "b"]\n```\nBonne chance !', ["a", "b"]),
    ('{"responses": ["1. a", {"name": "2. b"}]}', ["a", "b"]),
    ('{"responses": ["def f(x):", "return x"]}', [UNSURE]),
    (json.dumps([r"def f():\n  pass", r'print("a\nb")']), ["def f():\n  pass", r'print("a\nb")']),
    ('{"responses": ["Paso 1: a", "Paso 2: b"]}', [UNSURE]),
    ('{"responses": ["Step 1: a. Step 2: b.", "c"]}', ["Step 1: a. Step 2: b.", "c"]),
    ('{"responses": ["a", "b', ["a", UNSURE]),
    ('1. Pairs:\n["a", "b"]\n2. c', ['Pairs:\n["a", "b"]', "c"]),
    ("Voici :\n```\n1. a\n2. b\n```\nBonne journée !", ["a", "b"]),
    ("<list>\n- a\n- b\n</list>", ["a", "b"]),
    ("Where is it?\nWho has it?\nWhy not?", ["Where is it?", "Who has it?", "Why not?"]),
    ("One.\nMore.\n\n---\n\nTwo.", ["One.\nMore.", "Two."]),
    ("Dear Jo,\nThank you.", [UNSURE]),
    ("Désolé, je ne peux pas.", [UNSURE]),
    ("Otter, Lynx", [UNSURE]),
    # Titles head responses, or groups of them.
    ("## Fog\nIt came.\n\n## Ice\nIt left.", ["## Fog\nIt came.", "## Ice\nIt left."]),
    (f"{TEA}\n\n{TOAST}", [TEA, TOAST]),
    (
        "**Soup**\n1. Chop.\n2. Boil.\n\n**Jam**\n1. Stir.",
        ["**Soup**\n1. Chop.\n2. Boil.", "**Jam**\n1. Stir."],
    ),
    ("### Trees\n1. Oak\n2. Elm\n\n### Herbs\n1. Dill\n2. Sage", ["Oak", "Elm", "Dill", "Sage"]),
    ("Trees:\n1. Oak\n\nHerbs:\n2. Dill\n3. Sage\n\nEnjoy!", ["Oak", "Dill", "Sage"]),
    ("1. Oak\n2. Elm\n\nAnd for smaller gardens, try:\n3. Dill", ["Oak", "Elm", "Dill"]),
    (
        "1. Oak\n2. Elm\n3. Ash\n\nMind the roots.\n\n2. Yew\n3. Fir",
        ["Oak", "Elm", "Ash", "Yew", "Fir"],
    ),
    # A closing remark goes, in any language.
    ("1. Lies laut.\n2. Mach Pausen.\n\nViel Erfolg!\n\nBis bald.", ["Lies laut.", "Mach Pausen."]),
    ("1. A: x.\n\n2. B: y.\n\n3. C: z.\n\n祝你好运！", ["A: x.", "B: y.", "C: z."]),
    ("1. A\n   - x.\n\n2. B\n   - y.\n\nThat is all.", ["A\n- x.", "B\n- y."]),
    (f"1. {CODE}\n\n2. {CODE}\n\n3. {CODE}\n\nAll three work.", [CODE] * 3),
    (
        "Two letters:\n\n1. Hi,\n\nCome.\n\nJo\n\n2. Hey,\n\nStay.\n\nJo\n\nEdit the letters.",
        ["Hi,\n\nCome.\n\nJo", "Hey,\n\nStay.\n\nJo"],
    ),
    # A response's own last lines stay, or it is reported.
    (
        '1. It rained.\n\n2. She came.\n\n"Do you mind?"',
        ["It rained.", 'She came.\n\n"Do you mind?"'],
    ),
    (
        "1. Ana, it is done. Bo\n\n2. Hola Ana,\n\nListo.\n\nLet me know soon.",
        ["Ana, it is done. Bo", "Hola Ana,\n\nListo.\n\nLet me know soon."],
    ),
    ("1. Buy it.\n\n**Shop now**\n\n2. Try it.", ["Buy it.\n\n**Shop now**", "Try it."]),
    ("1. Cold\nmoon\n\n2. Warm\nsun\n\nslow\nrain", ["Cold\nmoon", "Warm\nsun\n\nslow\nrain"]),
    ("1. It rained.\n\n2. She came.\n\nNobody spoke again.", ["It rained.", UNSURE]),
    ("Two ads:\n\n1. Sleep well.\n\n2. Wake well.\n\nOrder today!", ["Sleep well.", UNSURE]),
    ("Tales about rain:\n\n1. It fell.\n\n2. It rose.\n\nAsk about it.", ["It fell.", UNSURE]),
    ("## 1. It fell.\n\n## 2. It rose.\n\n* * *\n\nYears passed.", ["It fell.", UNSURE]),
    (
        "1. It fell.\n\nWe ran.\n\n2. Marta sang.\n\nIt rose.\n\nMarta left.",
        ["It fell.\n\nWe ran.", "Marta sang.\n\nIt rose.\n\nMarta left."],
    ),
    (
        "1. Add. The answer is 8.\n\n2. Double.\n\nThe answer is 8.",
        ["Add. The answer is 8.", "Double.\n\nThe answer is 8."],
    ),
    ("1. Add.\n\n#### 8\n\n2. Double.\n\n#### 8", ["Add.\n\n#### 8", "Double.\n\n#### 8"]),
    (f"1. {LETTER}\n\n2. {LETTER}\n\n**P.D.** Ven.", [LETTER, f"{LETTER}\n\n**P.D.** Ven."]),
    ("1. Ha.\n2. Who knocks?\nNobody.", ["Ha.", "Who knocks?\nNobody."]),
    # Remarks that the list's shape gives away.
    (f"1. {LETTER}\n\n2. {LETTER}\n\nAdjust as needed.", [LETTER] * 2),
    (f"Drafts:\n\n---\n\n{LETTER}\n\n---\n\n{LETTER}\n\n---\n\nAdjust them.", [LETTER] * 2),
    (f"1. {CODE}\n\n2. {CODE}\n\nHave fun! 🐍", [CODE] * 2),
    (f"## 1. A\n{CODE}\n## 2. B\n{CODE}\n## Summary\nUse A.", [f"A\n{CODE}", f"B\n{CODE}"]),
    ("1. Oak\n2. Elm\n3. Ash\nHappy planting!", ["Oak", "Elm", "Ash"]),
    ('1. "Go far."\n\n2. "Go now."\n\nBoth are short.', ["Go far.", "Go now."]),
    ("1. A\n\n   It fell.\n\n2. B\n\n   It rose.\n\nPick.", ["A\n\nIt fell.", "B\n\nIt rose."]),
    ("Option 1:\n> Thanks.\n\nOption 2:\n> Cheers.", ["Thanks.", "Cheers."]),
    ("**1. A**\n\n- x\n\n**2. B**\n\n- y\n\n**Tips:**\n\n- z", ["**A**\n\n- x", UNSURE]),
    # Parts of a response, and lists that are about the responses.
    (f"**Tea**\n\n{PARTS}\n\n**Jam**\n\n{PARTS}", [f"**Tea**\n\n{PARTS}", f"**Jam**\n\n{PARTS}"]),
    (PARTS, [UNSURE]),
    (
        "**Trees:**\n* Oak\n* Elm\n\n**Herbs:**\n* Dill\n* Sage",
        ["Oak", "Elm", "Dill", "Sage"],
    ),
    # JSON as it is written without a schema.
    ('{"trees": ["Oak", "Elm"]}', ["Oak", "Elm"]),
    ('{"trees": ["Oak", "Elm"], "note": "Both are tall."}', ["Oak", "Elm"]),
    ('["1. FC Köln", "Hertha"]', ["1. FC Köln", "Hertha"]),
    ('["He sat.", "She said "run" and left."]', ["He sat.", UNSURE]),
    ("・松\n・竹", ["松", "竹"]),
    ("1. Oak 2. Elm 3. Ash", ["Oak", "Elm", "Ash"]),
]


def read(reply, count=None, complete=True):
    items = list_items(reply, Ask([], count), complete)
    return [item if isinstance(item, str) else UNSURE for item in items]


@pytest.mark.parametrize(("reply", "items"), LISTS)
def test_lists(reply, items):
    assert read(reply, max(2, len(items))) == items


@pytest.mark.parametrize(
    ("reply", "items"),
    [
        (
            "### Trees\n* Oak\n* Elm\n\n### Herbs\n* Dill\n* Sage\n\n### Tips\n* Water.\n* Wait.",
            ["Oak", "Elm", "Dill", "Sage"],
        ),
        ("1. **Trees**\n   - Oak\n   - Elm\n2. **Herbs**\n   - Dill\n   - Sage", [UNSURE]),
        ("A name for a shop is:\n- short\n- clear\n\n1. a\n2. b\n3. c\n4. d", [UNSURE]),
    ],
)
def test_too_few_titles_or_bullets_are_not_the_responses(reply, items):
    assert read(reply, 4)[:4] == items


@pytest.mark.parametrize(("reply", "items"), LISTS)
def test_streaming_never_takes_back_an_item(reply, items):
    for end in range(len(reply) + 1):
        early = read(reply[:end], len(items), complete=False)
        assert early == items[: len(early)]


@pytest.mark.parametrize(
    ("reply", "complete", "items"),
    [
        ("<Solution 1> a </Solution 1> so <Solution 2>b</Solution 2> Bye", True, ["a", "b"]),
        ("<Solution 1> a\n\n<Solution 2> b", True, ["a", "b"]),
        ("<Solution 1> a\n\n<Solution 2> b", False, ["a"]),
        ("**<solution 1>** a </Solution>", False, ["a"]),
        ("a</Solution>", True, ["a"]),
        ("no tags", True, []),
        ("no tags", False, []),
        ("<Solution 1> <Solution 2> ... <Solution N>", True, []),
        ("<Solution 1> [reasoning] The answer is [answer]. </Solution 1>", True, []),
        (
            "<Solution> [Your reasoning goes here] x[answer] = 1 </Solution>",
            True,
            ["x[answer] = 1"],
        ),
    ],
)
def test_tagged_lists(reply, complete, items):
    assert tagged_items(reply, "Solution", complete) == items


@pytest.mark.parametrize(
    ("reply", "items"),
    [
        ('```json\n{"responses": [{"a": [1]}, {"a": "]"}, {"a": "cut', [{"a": [1]}, {"a": "]"}]),
        ("[1, 2, 3", [1, 2]),
        ("[1, 2.", [1]),
        ('{"tags": ["x"]}\n{"tags": []}', [{"tags": ["x"]}, {"tags": []}]),
        ('{"owner": {"team": "web"}, "title": "cut', []),
    ],
)
def test_json_lists(reply, items):
    assert json_items(reply) == items


@pytest.mark.parametrize(
    ("reply", "items"),
    [
        ("Wren, Kite; Rook, and Crow.", ["Wren", "Kite", "Rook", "Crow"]),
        (
            '1,000, "Bread, Etc", Paris (Texas, US),7',
            ["1,000", "Bread, Etc", "Paris (Texas, US)", "7"],
        ),
        ("Sure, here are two:\n\nWren, Kite\n\nEnjoy, friend!", ["Wren", "Kite"]),
        ("Here Comes the Sun, Help", ["Here Comes the Sun", "Help"]),
        ("Birds:\n\nWren, Kite", ["Wren", "Kite"]),
        ("Okay, here are two: a, b. Let me know, please!", ["a", "b"]),
        ("Two trees: Oak, Elm", ["Oak", "Elm"]),
        ("Bien sûr ! Chêne, Orme", ["Chêne", "Orme"]),
        ("211,223,227", ["211", "223", "227"]),
        ("松，竹，梅。", ["松", "竹", "梅"]),
        ("St. Louis, Mt. Etna", ["St. Louis", "Mt. Etna"]),
        ("1. Washington, DC\n2. Rome", ["Washington, DC", "Rome"]),
    ],
)
def test_compact_lists(reply, items):
    parse = EnumerationSampler.styles["compact"].parse
    assert parse(reply, Ask([]), True) == items
    for end in range(len(reply) + 1):
        early = parse(reply[:end], Ask([]), False)
        assert early == items[: len(early)]


def test_a_sentence_is_no_compact_list():
    reply = "Lo siento, no puedo ayudar con eso."
    [failure] = EnumerationSampler.styles["compact"].parse(reply, Ask([], 5), True)
    assert (failure.cause, failure.text) == ("unreadable", reply)


def test_objects_are_found_without_their_array():
    reply = '{"text": "a", "probability": 0.1}\n\n{"text": "b"},\n{"text": "cu'
    assert [item["text"] for item in json_objects(reply, "text")] == ["a", "b"]


sentences = st.from_regex(r"[A-Za-z][a-z ,]{0,20}[a-z]", fullmatch=True)
responses = st.tuples(sentences, st.sampled_from(["", f"\n{CODE}", f"\n{TEA}"])).map("".join)


@given(st.lists(responses, min_size=1, max_size=12))
def test_any_list_of_responses_comes_back_whole(items):
    reply = "\n\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))
    assert read(reply) == items


@given(
    st.lists(st.recursive(st.integers() | st.text(), st.lists, max_leaves=4)), st.integers(0, 300)
)
def test_a_json_prefix_gives_a_prefix_of_the_items(items, end):
    reply = json.dumps({"responses": items})
    early = json_items(reply[:end])
    assert (json_items(reply), early) == (items, items[: len(early)])


FRAGMENTS = [
    "1. ",
    "2. ",
    "\n",
    "```",
    "- ",
    "**",
    "<Solution 1>",
    "</Solution>",
    "{",
    "[",
    '"',
    " ",
    "a",
    ";",
    ",",
]
every_style = pytest.mark.parametrize("name", EnumerationSampler.styles)


@every_style
@given(
    reply=st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3)).map("".join),
    done=st.booleans(),
)
def test_no_reply_breaks_a_parser_or_gives_an_empty_response(name, reply, done):
    items = EnumerationSampler.styles[name].parse(reply, Ask([]), done)
    assert all(
        getattr(item, "text", item).strip() for item in items if not isinstance(item, Failure)
    )


@every_style
@pytest.mark.parametrize(
    "unit", ["1. a\n", "1. a\n2. b\n", " ", "\n", "{", "[", "*", ".", "a ", '{"a":']
)
def test_parsing_takes_linear_time(name, unit):
    started = time.process_time()
    EnumerationSampler.styles[name].parse(unit * (200_000 // len(unit)), Ask([]), True)
    assert time.process_time() - started < 3
