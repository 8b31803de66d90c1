import enum
import itertools
import json
import math
import re
from collections import Counter
from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from diversekit import (
    Budget,
    ConfigError,
    DistinctSampler,
    EnumerationSampler,
    FilteredSampler,
    GridSampler,
    NoCandidatesError,
    ParallelSampler,
    Reply,
    Samples,
    SchemaAnswer,
    TransientError,
    sample_to_file,
)
from diversekit.samplers.grid.dealer import Dealer
from diversekit.testing import ScriptedLLM, made_up_reply

TICKETS = {
    "language": ["en", "de", "fr"],
    "tone": ["calm", "angry", "lost"],
    "product": ["router", "phone", "printer", "watch"],
}
SMALL = {"tone": ["calm", "angry"], "language": {"en": 3, "de": 1}}


def fresh(call):
    return made_up_reply(call, "")


def prompt_of(call):
    return call.messages[-1]["content"]


def grid(script=fresh, attributes=TICKETS, inner=ParallelSampler, expect=None, **options):
    llm = ScriptedLLM(script, **options)
    return GridSampler(inner(llm, expect=expect), attributes), llm


def cells(samples):
    return Counter(tuple(candidate.meta["cell"].values()) for candidate in samples)


def spread(counts, size):
    return max(counts.values()) - (min(counts.values()) if len(counts) == size else 0)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.text(max_size=3))
def test_every_prefix_is_balanced_in_cells_and_in_values(sizes, salt):
    dealer, size = Dealer([[1] * each for each in sizes], salt), math.prod(sizes)
    dealt, values = Counter(), [Counter() for _ in sizes]
    for position in range(min(2 * size + 3, 300)):
        dealt[cell := dealer.deal()] += 1
        assert dealt[cell] == position // size + 1
        for counts, value, each in zip(values, cell, sizes, strict=True):
            counts[value] += 1
            assert spread(counts, each) <= 1


@given(st.lists(st.lists(st.integers(1, 4), min_size=1, max_size=3), min_size=1, max_size=3))
def test_weights_are_met_exactly_and_closely_on_the_way(weights):
    dealer, dealt, values = Dealer(weights, str(weights)), Counter(), Counter()
    for total in range(1, math.prod(map(sum, weights)) + 1):
        dealt[cell := dealer.deal()] += 1
        values.update(enumerate(cell))
        for attribute, each in enumerate(weights):
            for value, weight in enumerate(each):
                assert abs(values[attribute, value] - total * weight / sum(each)) < 3
    assert all(dealt[cell] == math.prod(map(list.__getitem__, weights, cell)) for cell in dealt)


async def test_a_huge_grid_is_balanced_and_its_attributes_are_not_tied_together():
    attributes = {f"trait {number}": range(5) for number in range(40)}
    sampler, _ = grid(attributes=attributes)
    samples = await sampler.sample("Describe a person.", 200)
    coverage = sampler.coverage(samples)
    assert (coverage.covered, coverage.cells) == (200, 5**40)
    assert {count for counts in coverage.counts.values() for count in counts.values()} == {40}
    columns = zip(*cells(samples), strict=True)
    pairs = [len(set(zip(*two, strict=True))) for two in itertools.combinations(columns, 2)]
    assert min(pairs) >= 20


async def test_covers_each_cell_once_and_says_so():
    sampler, llm = grid()
    samples = await sampler.sample("Write a ticket.")
    assert (len(cells(samples)), len(llm.calls)) == (36, 36)
    assert str(sampler.coverage(samples)).startswith("36 of 36 cells\nlanguage: en 12, de 12")
    assert all(prompt_of(call).startswith("Write a ticket.\n\n") for call in llm.calls)
    assert list(samples.cursor.slots) == [""]


@pytest.mark.parametrize("inner", [ParallelSampler, EnumerationSampler])
async def test_a_cell_is_one_call_and_the_order_keeps_to_the_shares(inner):
    sampler, llm = grid(attributes=SMALL, inner=inner)
    samples = await sampler.sample("Write a ticket.", 16)
    half = {("calm", "en"): 3, ("calm", "de"): 1, ("angry", "en"): 3, ("angry", "de"): 1}
    assert (cells(samples[:8]), cells(samples[8:]), len(llm.calls)) == (half, half, 4)


async def test_the_cell_is_the_one_that_was_asked_for():
    llm = ScriptedLLM(prompt_of)
    sampler = GridSampler(ParallelSampler(llm), TICKETS, wording="{language}/{tone}/{product}")
    for candidate in await sampler.sample("Say {tone}.", 9):
        assert candidate.text == "Say {tone}.\n\n" + "/".join(candidate.meta["cell"].values())


async def test_the_very_cell_that_failed_is_drawn_again():
    numbers = itertools.count()
    sampler, llm = grid(lambda call: TransientError("Down.") if next(numbers) == 3 else fresh(call))
    assert len(await sampler.sample("Write a ticket.", 10)) == 10
    assert [prompt_of(call) for call in llm.calls[10:]] == [prompt_of(llm.calls[3])]


async def test_a_cell_that_cannot_be_filled_stays_short_and_is_named():
    def script(call):
        return "I can't help with that." if "angry" in prompt_of(call) else fresh(call)

    sampler, llm = grid(script, {"tone": ["calm", "angry"]})
    samples = await sampler.sample("Write a ticket.", 8)
    assert (cells(samples), len(llm.calls)) == ({("calm",): 4}, 2)
    assert [(f.cause, "angry" in f.message) for f in samples.failures] == [("refused", True)] * 4


@pytest.mark.parametrize("bad", ["a", "b", "c"])
@pytest.mark.parametrize("reply", ["I can't help with that.", "The same.", "Rejected."])
async def test_a_cell_that_cannot_be_filled_does_not_starve_a_large_set(monkeypatch, bad, reply):
    monkeypatch.setattr("diversekit.samplers.drawing._MAX_ROUND", 300)
    numbers = itertools.count()

    def script(call):
        if not prompt_of(call).endswith(bad):
            return f"Fine {next(numbers)}."
        return f"{reply} {next(numbers)}" if reply == "Rejected." else reply

    sampler, _ = grid(script, {"tone": [*"abc"]})
    if reply == "Rejected.":
        sampler = FilteredSampler(sampler, lambda candidate: "Fine" in candidate.text)
    samples = await sampler.sample("Write a ticket.", 1500)
    assert [cells(samples)[tone,] for tone in "abc" if tone != bad] == [500, 500]
    assert {failure.cause for failure in samples.failures} <= {"refused", "repeat", "rejected"}


async def test_a_cause_that_strikes_every_cell_ends_the_set_after_one_round():
    sampler, llm = grid(lambda call: Reply(finish_reason="length"))
    with pytest.raises(NoCandidatesError, match="max_tokens"):
        await sampler.sample("Write a ticket.")
    assert len(llm.calls) == 36


async def test_responses_within_a_cell_differ():
    sampler, _ = grid(itertools.cycle("aaab"), {"tone": ["calm", "angry"]})
    samples = await sampler.sample("Write a letter.", 4)
    assert len({(c.meta["cell"]["tone"], c.text) for c in samples}) == 4


async def test_a_list_is_shown_only_its_own_cells_earlier_responses():
    sampler, llm = grid(attributes={"tone": ["calm", "angry"]}, inner=EnumerationSampler)
    first = await sampler.sample("Write a ticket.", 2)
    await sampler.sample("Write a ticket.", 2, seen=first)
    for call, candidate in itertools.product(llm.calls[2:], first):
        own = candidate.meta["cell"]["tone"] in prompt_of(call)
        assert (candidate.text in str(call.messages)) == own


async def test_seen_is_continued_whatever_it_lacks(tmp_path):
    sampler, _ = grid(cache=tmp_path / "cache.db")
    first = await sampler.sample("Write a ticket.", 20, seed=1)
    some = [candidate for number, candidate in enumerate(first) if number % 3]
    rest = await sampler.sample("Write a ticket.", 36 - len(some), seen=some, seed=2)
    assert len(cells([*some, *rest])) == 36
    more = await sampler.sample("Write a ticket.", 52, seen=first, seed=1)
    assert set(cells(first + more).values()) == {2}
    assert len(set((first + more).texts)) == 72


async def test_a_list_of_earlier_candidates_continues_the_same_order():
    sampler, _ = grid()
    whole = await sampler.sample("Write a ticket.")
    rest = await sampler.sample("Write a ticket.", 25, seen=whole[:11])
    assert list(cells(rest)) == list(cells(whole[11:]))


async def test_a_file_resumes_into_the_missing_cells(tmp_path):
    path = tmp_path / "tickets.jsonl"
    await sample_to_file(grid(budget=Budget(calls=11))[0], "Write a ticket.", path, n=36)
    sampler, llm = grid()
    await sample_to_file(sampler, "Write a ticket.", path, n=36)
    assert (sampler.coverage(Samples.load(path)).covered, len(llm.calls)) == (36, 25)


async def test_what_an_outer_sampler_drops_is_drawn_again_in_its_own_cell():
    numbers = itertools.count()
    sampler, _ = grid(lambda call: fresh(call) if next(numbers) % 3 == 0 else "The same.")
    samples = await DistinctSampler(sampler, threshold=1).sample("Write a ticket.", 36)
    assert len(cells(samples)) == len(set(samples.texts)) == 36


@pytest.mark.parametrize("prompts", [[f"On {n}." for n in range(200)], ["Write."] * 200])
async def test_small_sets_for_many_prompts_meet_the_shares_together(prompts):
    rows = (await grid(attributes=SMALL)[0].sample_many(prompts, 1)).rows()
    assert 35 <= sum(row["language"] == "de" for row in rows) <= 65
    assert 80 <= sum(row["tone"] == "calm" for row in rows) <= 120


@pytest.mark.parametrize(
    ("shares", "counts"), [((9, 1), [9, 1]), ((0.7, 0.3), [7, 3]), ((50, 50), [1, 1])]
)
async def test_without_n_the_shares_are_exact(shares, counts):
    sampler, _ = grid(attributes={"size": dict(zip("ab", shares, strict=True))})
    coverage = sampler.coverage(await sampler.sample("Write."))
    assert list(coverage.counts["size"].values()) == counts


class Product(enum.Enum):
    ROUTER = "router"
    PHONE = "phone"


class Ticket(BaseModel):
    product: Product
    stars: Literal[1, 2, 3] | None = None
    body: str


@pytest.mark.parametrize("inner", [ParallelSampler, EnumerationSampler])
@pytest.mark.parametrize(
    "attributes", [None, ["product", "stars"], {"product": Product, "stars": ["1", "2", "3"]}]
)
async def test_a_schemas_fields_are_held_to_the_cell(inner, attributes):
    sampler, llm = grid(attributes=attributes, inner=inner, expect=SchemaAnswer(Ticket))
    samples = await sampler.sample("Write a ticket.", 12)
    answers = Counter((ticket.product.value, ticket.stars) for ticket in samples.answers)
    assert (answers, set(answers.values()), len(llm.calls)) == (cells(samples), {2}, 6)


class Order(BaseModel):
    price: float
    urgent: bool
    count: int | None
    code: str


@pytest.mark.parametrize("schema", [Order, Order.model_json_schema()])
async def test_values_take_the_types_of_their_fields(schema):
    attributes = {"price": [1], "urgent": ["true", "false"], "count": ["2"], "code": [7, "8"]}
    sampler, llm = grid(attributes=attributes, expect=SchemaAnswer(schema))
    rows = (await sampler.sample("Write an order.")).rows()
    found = {tuple(row[name] for name in attributes) for row in rows}
    assert (found, len(llm.calls)) == ({*itertools.product([1], [True, False], [2], "78")}, 4)
    with pytest.raises(ConfigError, match=r"allows \['boolean'\] as 'urgent', and not 'very'"):
        grid(attributes={"urgent": ["very"]}, expect=SchemaAnswer(schema))


async def test_an_answer_outside_its_cell_is_asked_for_again():
    numbers = itertools.count()

    def script(call):  # A provider that ignores the schema, and at first the prompt too.
        asked, number = re.search(r"product: (\w+)", prompt_of(call))[1], next(numbers)
        return json.dumps({"product": asked if number > 1 else "phone", "body": str(number)})

    sampler, llm = grid(script, ["product"], expect=SchemaAnswer(Ticket))
    samples = await sampler.sample("Write a ticket.")
    assert ({t.product for t in samples.answers}, len(llm.calls)) == (set(Product), 3)


async def test_objects_from_elsewhere_count_for_their_cells():
    sampler, _ = grid(attributes=["product"], expect=SchemaAnswer(Ticket))
    seen = [json.dumps({"product": "phone", "body": body}) for body in "abc"]
    assert cells(await sampler.sample("Write a ticket.", 3, seen=seen)) == {("router",): 3}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({}, "needs attributes"),
        (["body"], r"It has \['product', 'stars'\]"),
        ({"tone": "calm"}, "list of values"),
        ({"tone": []}, "needs values"),
        ({"tone": ["calm", "calm"]}, "listed once"),
        ({"tone": {"calm": 0}}, "positive"),
        ({"tone": {"calm": "many"}}, "positive"),
        ({"product": ["kettle"]}, "kettle"),
    ],
)
def test_bad_attributes_are_refused(attributes, message):
    with pytest.raises(ConfigError, match=message):
        grid(attributes=attributes, expect=SchemaAnswer(Ticket))


@pytest.mark.parametrize(
    ("wording", "message"), [("Be {mood}.", "may name"), ("Be {tone}.", "leaves out {language}")]
)
def test_a_wording_must_name_the_attributes(wording, message):
    with pytest.raises(ConfigError, match=message):
        GridSampler(ParallelSampler(ScriptedLLM("a")), SMALL, wording=wording)
