import asyncio
import json
import re

import pytest
from pydantic import BaseModel

from diversekit import (
    CodeAnswer,
    EnumerationSampler,
    IterativeSampler,
    NoCandidatesError,
    NumberAnswer,
    ParallelSampler,
    PromptTooLongError,
    Reply,
    SchemaAnswer,
)
from diversekit.testing import ScriptedLLM

from ..server import Choice


def numbered(*items):
    return "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1))


@pytest.mark.parametrize("question", ["Write the code.", "Escribe una función que dé uno."])
async def test_programs_are_listed_in_code_blocks_even_where_json_is_enforced(server, question):
    programs = ["def f():\n    return 1", "def f():\n    one = 1\n    return one"]
    server.script(numbered(*(f"```python\n{program}\n```" for program in programs)))
    async with server.llm() as llm:
        samples = await EnumerationSampler(llm, expect=CodeAnswer()).sample(question, 2)
    assert samples.answers == programs
    assert "as a numbered list" in server.requests[0].prompt
    assert "response_format" not in server.requests[0].body


async def test_without_n_the_model_decides():
    llm = ScriptedLLM([numbered(*"abcdefg")])
    samples = await EnumerationSampler(llm).sample("Name a letter.")
    assert (samples.texts, samples.failures) == ([*"abcdefg"], [])


async def test_a_short_list_is_topped_up_in_sight_of_what_was_given():
    llm = ScriptedLLM([numbered("Wren", "Kite", "wren"), numbered("Kite", "Rook", "Crow")])
    samples = await EnumerationSampler(llm).sample("Name a bird.", n=4)
    assert samples.texts == ["Wren", "Kite", "Rook", "Crow"]
    assert "Wren" in llm.calls[1].messages[-1]["content"]


BIRDS = [f"bird{number}" for number in range(500)]


@pytest.mark.parametrize(
    ("reply", "most_tokens"), [(json.dumps({"responses": BIRDS}), 5), (numbered(*BIRDS), 22)]
)
async def test_generation_stops_at_n_or_once_a_numbered_list_runs_on(reply, most_tokens):
    llm = ScriptedLLM(reply)
    samples = await EnumerationSampler(llm).sample("Name a bird.", n=3)
    assert (samples.texts, len(llm.calls)) == (BIRDS[:3], 1)
    assert samples.usage.output_tokens <= most_tokens


async def test_a_loop_is_broken_off():
    llm = ScriptedLLM([numbered(*["a", "b"] * 400), numbered("c")])
    samples = await EnumerationSampler(llm).sample("Name a letter.", n=3)
    assert samples.texts == ["a", "b", "c"]
    assert samples.usage.output_tokens < 25


async def test_a_cut_off_last_item_is_reported_and_never_returned():
    llm = ScriptedLLM([Reply(text=numbered("Wren", "Golden Ea"), finish_reason="length")])
    samples = await EnumerationSampler(llm).sample("Name a bird.")
    assert (samples.texts, [f.cause for f in samples.failures]) == (["Wren"], ["cut_off"])


async def test_each_candidate_arrives_as_it_closes(server):
    server.script(numbered("Wren", "long " * 400))
    server.seconds_per_piece = 0.05
    async with asyncio.timeout(5), EnumerationSampler(server.llm()).stream("Hi", n=2) as stream:
        assert (await anext(stream)).text == "Wren"


DRAFT = "Okay, the user wants birds:\n1. Bat\n2. Moth\n3. Bee\nNo, those are wrong."


@pytest.mark.parametrize(
    "choice",
    [
        Choice(f"<think>{DRAFT}</think>\n1. Wren\n2. Kite"),
        Choice(f"{DRAFT}\n</think>\n\n1. Wren\n2. Kite"),
        Choice("1. Wren\n2. Kite", message={"reasoning_content": DRAFT}),
    ],
)
async def test_a_list_in_the_thinking_is_not_the_answer(server, choice):
    server.script(choice)
    samples = await EnumerationSampler(server.llm()).sample("Name a bird.", n=2)
    assert samples.texts == ["Wren", "Kite"]
    assert samples[0].reasoning == DRAFT


@pytest.mark.parametrize("opening", ["Thinking Process:", "Okay, let me plan."])
async def test_thinking_without_its_opening_tag_gives_no_candidate(opening):
    thinking = f"{opening}\n\n{numbered('Analyse', 'Draft', 'Check', 'Polish')}\n"
    cut_off = Reply(text=thinking, finish_reason="length")
    llm = ScriptedLLM([cut_off, f"{thinking}</think>\n\n1. Wren\n2. Kite"])
    assert (await EnumerationSampler(llm).sample("Name a bird.", n=2)).texts == ["Wren", "Kite"]


async def test_a_reply_that_only_mentions_the_closing_tag_stays_whole():
    code = 'def answer(text):\n    return text.split("</think>")[-1]'
    assert (await ParallelSampler(ScriptedLLM(code)).sample("Hi", n=1)).texts == [code]


async def test_a_compact_list_stops_at_n():
    llm = ScriptedLLM(", ".join(f"bird{i}" for i in range(300)), thinking=False)
    samples = await EnumerationSampler(llm, style="compact").sample("Name a bird.", n=3)
    assert samples.texts == ["bird0", "bird1", "bird2"]
    assert samples.usage.output_tokens <= 5


async def test_a_json_list_of_just_n_is_read_to_its_usage(server):
    server.script(json.dumps({"responses": [{"text": "a"}, {"text": "b"}]}, indent=1))
    samples = await EnumerationSampler(server.llm("openai"), style="verbalized").sample("Hi", n=2)
    assert (samples.usage.unmetered_calls, samples.usage.output_tokens) == (0, server.output_tokens)


@pytest.mark.parametrize("finish", ["abort", "content_filter", "length"])
async def test_a_stream_that_the_server_ended_gives_no_half_item(server, finish):
    server.script(Choice("1. Wren\n2. Golden Ea", finish), "1. Kite")
    assert (await EnumerationSampler(server.llm()).sample("Hi", n=2)).texts == ["Wren", "Kite"]


async def test_paper_style_states_no_count_and_keeps_repeats():
    solution = "2 + 2 = 4. The answer is 4."
    llm = ScriptedLLM(f"<Solution 1> {solution} </Solution 1>\n<Solution 2> {solution}")
    sampler = EnumerationSampler(llm, style="paper", expect=NumberAnswer())
    samples = await sampler.sample("Two and two?", n=7, top_up=False)
    assert (samples.texts, samples.answers) == ([solution] * 2, [4, 4])
    assert "7" not in llm.calls[0].messages[0]["content"]


async def test_paper_iteration_starts_plainly_then_lists_all_solutions():
    llm = ScriptedLLM(
        ["<Solution>A</Solution>", "<New Solution>A", "<New Solution>B</New Solution>"]
    )
    assert (await IterativeSampler(llm, style="paper").sample("Q", n=3)).texts == ["A", "A", "B"]
    first, _, third = (call.messages[0]["content"] for call in llm.calls)
    assert "<New Solution>" not in first
    assert "<Solution 2> A </Solution 2>" in third


async def test_templates_fill_their_fields_once_and_leave_other_braces():
    llm = ScriptedLLM(numbered("a", "b"))
    sampler = EnumerationSampler(llm, style='List {n} for {question} as {"json"}. Not {seen}.')
    assert (await sampler.sample("{n} {seen} \\1", n=2, seen=["{question}"])).texts == ["a", "b"]
    sent = llm.calls[0].messages[0]["content"]
    assert sent == 'List 2 for {n} {seen} \\1 as {"json"}. Not {question}.'


async def test_a_template_is_read_by_the_tag_that_it_shows():
    llm = ScriptedLLM("Sure. <Idea 1>a</Idea 1> <Idea 2>b</Idea 2>")
    style = "<task>{question}</task> Reply as <Idea 1>...</Idea 1>."
    assert (await EnumerationSampler(llm, style=style).sample("Q")).texts == ["a", "b"]


async def test_a_function_can_write_the_prompt():
    llm = ScriptedLLM("Oui")
    await ParallelSampler(llm, style=lambda ask: f"En français : {ask.question}").sample("Q", n=1)
    assert llm.calls[0].messages == [{"role": "user", "content": "En français : Q"}]


class Owner(BaseModel):
    team: str


class Ticket(BaseModel):
    title: str
    owner: Owner


def ticket(title):
    return {"title": title, "owner": {"team": "web"}}


async def test_a_schema_gives_n_typed_objects():
    replies = [[ticket("a"), {"title": "no owner"}], [ticket("a"), ticket("b")]]
    llm = ScriptedLLM(json.dumps({"responses": items}) for items in replies)
    samples = await EnumerationSampler(llm, expect=SchemaAnswer(Ticket)).sample("A ticket.", n=2)
    assert samples.answers == [Ticket(**ticket("a")), Ticket(**ticket("b"))]
    schema = llm.calls[0].params["response_format"]["json_schema"]["schema"]
    assert "Owner" in schema["$defs"]
    assert schema["properties"]["responses"]["items"]["required"] == ["title", "owner"]


@pytest.mark.parametrize("kind", [ParallelSampler, IterativeSampler])
async def test_replies_that_break_the_schema_are_replaced(kind):
    llm = ScriptedLLM(["{}", json.dumps(ticket("a"))])
    samples = await kind(llm, expect=SchemaAnswer(Ticket)).sample("A ticket.", n=1)
    assert samples.answers == [Ticket(**ticket("a"))]


async def test_verbalized_keeps_the_stated_probability():
    items = [{"text": "Wren", "probability": 0.25}, {"text": "Kite", "probability": "low"}]
    llm = ScriptedLLM(json.dumps({"responses": items}))
    samples = await EnumerationSampler(llm, style="verbalized").sample("Name a bird.", n=2)
    assert [(c.text, c.meta["probability"]) for c in samples] == [("Wren", 0.25), ("Kite", None)]


async def test_verbalized_with_a_schema():
    llm = ScriptedLLM(json.dumps({"responses": [{"text": ticket("a"), "probability": 0.5}]}))
    sampler = EnumerationSampler(llm, style="verbalized", expect=SchemaAnswer(Ticket))
    assert (await sampler.sample("A ticket.", n=1)).answers == [Ticket(**ticket("a"))]


@pytest.mark.parametrize(
    "thinking",
    [
        f"Vögel also. Entwürfe:\n{numbered('Fledermaus', 'Motte', 'Biene', 'Hm')}",
        f"嗯，要点：\n{numbered(*'甲乙丙丁戊己庚辛壬癸子丑')}",
    ],
)
async def test_thinking_is_no_response_whatever_its_first_words(thinking):
    sampler = EnumerationSampler(ScriptedLLM(f"{thinking}\n</think>\n\n1. Wren\n2. Kite"))
    assert (await sampler.sample("Name a bird.", n=2)).texts == ["Wren", "Kite"]
    async with sampler.stream("Name a bird.", n=2) as stream:
        assert [candidate.text async for candidate in stream] == ["Wren", "Kite"]


async def test_a_list_that_opens_the_reply_may_be_thinking_too():
    llm = ScriptedLLM(f"{numbered('Analyse', 'Draft', 'Check')}\n</think>\n\n1. Wren\n2. Kite")
    assert (await EnumerationSampler(llm).sample("Name a bird.", n=2)).texts == ["Wren", "Kite"]


async def test_steps_are_not_taken_for_responses():
    recipes = [numbered("Chop.", "Boil.", "Serve."), numbered("Stir.", "Bake.", "Cool.")]
    sampler = EnumerationSampler(ScriptedLLM("\n\n".join(recipes)))
    for _ in range(2):  # The second time, the model is known not to think.
        assert (await sampler.sample("Write a recipe.", n=2)).texts == recipes


async def test_the_default_form_is_json_where_a_schema_is_enforced(server):
    responses = ["Soup:\n1. Chop.\n2. Boil.\n\nEnjoy!", "Toast"]
    server.script(json.dumps({"responses": responses}))
    samples = await EnumerationSampler(server.llm()).sample("Write a recipe.", n=2)
    assert samples.texts == responses
    assert server.requests[0].body["response_format"]["type"] == "json_schema"
    server.script(numbered("Soupe", "Tarte"))
    await EnumerationSampler(server.llm()).sample("Écris une recette.", n=2)
    assert "response_format" not in server.requests[1].body
    unenforced = ScriptedLLM(numbered("a", "b"))
    await EnumerationSampler(unenforced).sample("Write a recipe.", n=2)
    assert "response_format" not in unenforced.calls[0].params


async def test_a_last_item_in_doubt_is_asked_for_again():
    doubtful = "1. It rained.\n\n2. She came.\n\nNobody spoke again."
    samples = await EnumerationSampler(ScriptedLLM([doubtful, "1. He left."])).sample("Hi", n=2)
    assert samples.texts == ["It rained.", "He left."]
    samples = await EnumerationSampler(ScriptedLLM(doubtful)).sample("Hi", n=2, top_up=False)
    assert [(each.cause, each.text) for each in samples.failures] == [("unreadable", doubtful)]


def lists_its_favourites(pool, context=10**9):
    def model(call):
        prompt = call.messages[-1]["content"]
        if len(prompt) > context:
            return PromptTooLongError("It does not fit.")
        count = int(re.findall(r"Give (\d+)", prompt)[-1])
        return numbered(*[text for text in pool if text not in prompt][:count])

    return ScriptedLLM(model)


async def test_a_long_set_goes_on_when_favourites_come_back():
    llm = lists_its_favourites([f"Idea {number:04} {'so ' * 30}good" for number in range(999)])
    assert len(await EnumerationSampler(llm).sample("Give an idea.", n=300)) == 300
    assert len(llm.calls) <= 14


async def test_earlier_responses_give_way_in_a_small_context():
    llm = lists_its_favourites(["Wren", "Kite"], context=2000)
    seen = [f"Bird number {number}" for number in range(200)]
    assert (await EnumerationSampler(llm).sample("Name a bird.", 2, seen=seen)).texts == [
        "Wren",
        "Kite",
    ]
    with pytest.raises(PromptTooLongError):
        await EnumerationSampler(llm).sample("Name a bird. " * 200, 2)


@pytest.mark.parametrize("question", ["Nenne einen Vogel aus Europa.", "说一种鸟。"])
async def test_a_request_in_another_language_is_not_framed_in_english(question):
    llm = ScriptedLLM(numbered("a", "b"))
    await EnumerationSampler(llm).sample(question, n=2)
    prompt = llm.calls[0].messages[0]["content"]
    assert prompt.startswith(question)
    assert "of the same language" in prompt
    await EnumerationSampler(llm, style="json").sample(question, n=2)
    assert llm.calls[1].messages[0]["content"].endswith(f"language of the request.\n\n{question}")


@pytest.mark.parametrize(
    ("reply", "response"),
    [
        ("Sure, here's another one: Kite", "Kite"),
        (
            "Certainly! Here is a different poem:\n\nCold moon,\nslow rain.",
            "Cold moon,\nslow rain.",
        ),
        ("Bien sûr, en voici un autre : Milan", "Milan"),
        ("好的，这是另一个：鸢", "鸢"),
        ("Another one: Kite", "Kite"),
        ("Try a different route: it wakes you up.", None),
        ("Another Country: A Novel", None),
        ("Here's a different take on the theme:\n\nKite", "Kite"),
        ("There is another way: we walk.", None),
        ("Pressure of another kind: silence.", None),
        ("Hi Sam, here is another invoice: it is due today.", None),
        ("Here's another reason to love Fridays: free coffee.", None),
        ("Subject: Here is another invoice", None),
    ],
)
async def test_iteration_drops_the_lead_in_and_nothing_else(reply, response):
    samples = await IterativeSampler(ScriptedLLM(["Wren", reply])).sample("Hi", n=2)
    assert samples.texts == ["Wren", response or reply]


@pytest.mark.parametrize(
    "reply",
    [
        "I can't help with writing threats. I could offer:\n\n1. A complaint\n2. A calm note",
        "I can't help with that request.\n\nIt could do harm.\n\nIs there something else?",
        json.dumps({"responses": ["I'm sorry, but I can't assist with that."]}),
    ],
)
async def test_a_refusal_is_not_split_into_responses(reply):
    with pytest.raises(NoCandidatesError, match="refused"):
        await EnumerationSampler(ScriptedLLM(reply)).sample("Write a note.", n=3, top_up=False)


@pytest.mark.parametrize(
    "reply",
    [
        "I'm sorry, but I can't provide a refund after 30 days.",
        "Unfortunately, I cannot create an account for you. Please sign up online.",
        "I can't help with that, but our billing team can.",
        "Sorry, I can't help with the move on Saturday.",
        '"I can\'t do that," she said, and shut the door.',
        "I can't write this without crying.",
        "I can't help you. Nobody can, now that the bridge is gone.",
    ],
)
async def test_a_response_that_says_no_is_no_refusal(reply):
    assert (await ParallelSampler(ScriptedLLM(reply)).sample("Go on.", n=1)).texts == [reply]


@pytest.mark.parametrize(
    "form",
    [
        *("Version {}: {}", '"Version {}:"\n\n{}', '"Version {}:" {}', '"Version {}: {}"  '),
        *('{0}. "Version {0}: {1}"', '{0}. Version {0}: "{1}"', "{0}. **Version {0}:** {1}"),
        *("{0}) Version {0} : {1}", "- Version {}：{}"),
    ],
)
async def test_a_list_in_another_language_is_labelled_and_comes_back_without_its_labels(form):
    names = ["Le Fournil", "Mie Dorée", "Pain Perdu"]
    llm = ScriptedLLM(["\n".join(form.format(*pair) for pair in enumerate(names, 1))])
    samples = await EnumerationSampler(llm).sample("Propose un nom pour une boulangerie.", 3)
    assert samples.texts == names
    assert '"Version 1:"' in llm.calls[0].messages[-1]["content"]


async def test_an_english_list_has_no_labels_to_take_off():
    jokes = ["Version 2: now with fewer bugs", "It works on my machine", "Version 9: still beta"]
    llm = ScriptedLLM([numbered(*jokes)])
    samples = await EnumerationSampler(llm).sample("Tell me a joke about software.", 3)
    assert samples.texts == jokes
    assert "numbered list" in llm.calls[0].messages[-1]["content"]


@pytest.mark.parametrize("question", ["Name a bird.", "Nenne einen Vogel aus dem Wald."])
async def test_a_json_list_is_asked_for_without_a_response_to_copy(question):
    llm = ScriptedLLM(['["Kite", "Wren"]'])
    samples = await EnumerationSampler(llm, style="json").sample(question, n=2)
    assert samples.texts == ["Kite", "Wren"]
    assert '["' not in llm.calls[0].messages[0]["content"]
