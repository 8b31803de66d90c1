import pytest

from diversekit._util.thinking import split_thinking

THOUGHT, RESPONSE = "Voyons, un oiseau.\n1. Merle ?", "Le héron\nest gris."
FORMS = [
    "<think>{}</think>{}",
    "\n<thinking>\n{}\n</thinking>\n\n{}",
    "<thought>{}</thought> {}",
    "<seed:think>{}</seed:think>{}",
    "<mm:think>{}</mm:think>{}",
    "<ifm|think_fast>{}</ifm|think_fast>{}",
    "<think:61a4>{}</think:61a4>{}",
    "[THINK]{}[/THINK]{}",
    "◁think▷{}◁/think▷{}",
    "<|channel>thought\n{}<channel|>{}",
    "<|channel|>analysis<|message|>{}<|end|><|start|>assistant<|channel|>final<|message|>{}",
    "<|start|>assistant<|channel|>analysis<|message|>{}<|end|><|channel|>final<|message|>{}",
    "analysis{}assistantfinal{}",
    "<think>{}</think><response>{}</response>",
    "Here is my thought process:\n{}\nHere is my response:\n{}",
    "Here's my thought process: {} Here's my response: {}",
    "<|START_THINKING|>{}<|END_THINKING|><|START_RESPONSE|>{}<|END_RESPONSE|>",
    "<|open|>think<|sep|>{}<|close|>think<|sep|><|open|>response<|sep|>{}<|close|>response<|sep|>",
    "<|message_model|><|content_thinking|>{}<|end_message|><|message_model|><|content_text|>{}",
    "<|plamo:begin_think:plamo|>{}<|plamo:end_think:plamo|>{}",
    " to=self<|message|>{}<|eom|><|start|>assistant to=user<|message|>{}",
    "<think></think>\n<think>{}</think>{}",
]


@pytest.mark.parametrize("form", FORMS)
def test_splits_every_form(form):
    assert split_thinking(form.format(THOUGHT, RESPONSE)) == (THOUGHT, RESPONSE)


@pytest.mark.parametrize("form", FORMS)
def test_a_growing_reply_shows_only_its_response(form):
    text = form.format(THOUGHT, RESPONSE)
    for end in range(len(text)):
        assert RESPONSE.startswith(split_thinking(text[:end], growing=True)[1].strip()), text[:end]


@pytest.mark.parametrize(
    "closing",
    ["</think>", "\n</think>\n\n", " </think> ", "[/THINK]", "<channel|>", "assistantfinal"],
)
@pytest.mark.parametrize("thought", [THOUGHT, "好的。", 'It\'s a 5" bird, "Wren"', "```\nx\n```"])
def test_the_opening_mark_may_be_in_the_prompt(thought, closing):
    assert split_thinking(thought + closing + RESPONSE) == (thought, RESPONSE)


@pytest.mark.parametrize(
    "text", ["<thi", "[THINK]Hm", "<|channel|>ana", "analysisWe need to", "<think>a</think><resp"]
)
def test_a_reply_cut_off_before_its_response_has_none(text):
    assert split_thinking(text)[1] == ""


@pytest.mark.parametrize(
    "text",
    [
        "",
        "<",
        "Here",
        "analysis",
        "analysisResult = run()",
        "[T]",
        "<response><ok/></response>",
        "Thanks for writing. Here is my response: no.",
        "Here's my thought process: 2 + 2 = 4.",
        "A template:\n```\n{{ notes }}\n</think>\n{{ reply }}\n```",
        "A template:\n~~~jinja\n[/THINK]\n",
        "Split on `x</think>` first.",
        'rest = text.split("\\n</think>")[-1]',
        "end = r'.*</think>'",
        'PROMPT = """\nnotes\n</think>\n"""',
        '{"raw": "a \\"b\\"</think>c"}',
        '{"raw": "a</think>c',
        "The </think> tag ends it.",
        "It writes <think>notes</think>\nand then replies.",
    ],
)
def test_leaves_other_text_whole(text):
    assert split_thinking(text) == (None, text)


@pytest.mark.parametrize("thought", ["I end with `</think>`, yes.", "```python\nx = (", 'Say "hi'])
@pytest.mark.parametrize("response", ["Wren", "```python\nend = '</think>'\n```"])
def test_code_in_thinking_neither_ends_it_nor_hides_its_end(thought, response):
    assert split_thinking(f"<think>{thought}</think>{response}") == (thought, response)


def test_drops_the_end_of_the_turn():
    assert split_thinking("<|channel|>final<|message|>Wren<|return|>") == (None, "Wren")
