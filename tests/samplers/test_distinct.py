import asyncio
import itertools
import json
import random
import sys
import zlib

import numpy as np
import pandas
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from diversekit import (
    Budget,
    Candidate,
    ConfigError,
    DistinctSampler,
    EnumerationSampler,
    IterativeSampler,
    MissingExtraError,
    MixtureSampler,
    NoCandidatesError,
    NumberAnswer,
    ParallelSampler,
    PlannedSampler,
    Sampler,
    Samples,
    SchemaAnswer,
    SelfConsistency,
    TransientError,
    dedupe,
    dedupe_sync,
    most_diverse,
)
from diversekit._util.version_1 import describe_as_version_1
from diversekit.embeddings.local import LocalEmbedder, unit_rows
from diversekit.samplers.distinct.index import Neighbours
from diversekit.testing import ScriptedLLM

SYNONYMS = {"automobile": "car", "bike": "bicycle"}


def by_words(texts):
    """An embedder that adds up a random vector for each word."""

    def vector(word):
        seed = zlib.crc32(SYNONYMS.get(word, word).encode())
        return np.random.default_rng(seed).normal(size=64)

    return [sum(map(vector, text.lower().split())) for text in texts]


def distinct(script, inner=ParallelSampler, expect=None, llm=None, **options):
    llm = llm or ScriptedLLM(script)
    return DistinctSampler(inner(llm, expect=expect), **{"embedder": by_words} | options), llm


def drawn(llm):
    return sum(call.n for call in llm.calls)


class Shuffled(Sampler):
    """Gives `texts` in slot order, arriving in another."""

    default_n = None

    def __init__(self, texts, order, error=None):
        self.texts, self.order, self.error = texts, order, error

    async def draw(self, request):
        for slot in self.order:
            yield Candidate(text=self.texts[slot], slot=slot)
            await asyncio.sleep(0.001)
        if self.error:
            raise self.error


class Ticket(BaseModel):
    subject: str
    reasoning: str = ""


async def test_drops_repeats_in_meaning_and_tops_up():
    sampler, _ = distinct(itertools.cycle(["car", "automobile", "Car.", "bicycle", "bike", "tram"]))
    samples = await sampler.sample("Name a vehicle.", 3)
    assert (samples.texts, samples.failures) == (["car", "bicycle", "tram"], [])


async def test_draws_no_more_than_n_when_all_are_new():
    sampler, llm = distinct(map(str, itertools.count()))
    assert len(await sampler.sample("Pick a number.", 300)) == drawn(llm) == 300


async def test_without_top_up_it_draws_n_once():
    sampler, llm = distinct(itertools.cycle(["car", "automobile"]))
    samples = await sampler.sample("Name a vehicle.", 4, top_up=False)
    assert (samples.texts, drawn(llm)) == (["car"], 4)
    assert [failure.cause for failure in samples.failures] == ["repeat"] * 3


async def test_respects_seen():
    sampler, _ = distinct(itertools.cycle(["automobile", "bike", "tram"]))
    assert (await sampler.sample("Name one.", 1, seen=["car", "bicycle"])).texts == ["tram"]
    with pytest.raises(NoCandidatesError, match="there may be no more"):
        await sampler.sample("Name one.", 1, seen=["car", "bicycle", "tram"])


@given(st.permutations(range(5)))
def test_the_order_of_arrival_does_not_matter(order):
    inner = Shuffled(["car", "bike", "automobile", "bicycle", "tram"], order)
    samples = DistinctSampler(inner, embedder=by_words).sample_sync("Name a vehicle.")
    assert samples.texts == ["car", "bike", "tram"]


async def test_streams_before_the_slowest_reply():
    release, numbers = asyncio.Event(), itertools.count()

    async def script(call):
        number = next(numbers)
        if number == 2:
            await release.wait()
        return str(number)

    sampler, _ = distinct(None, llm=ScriptedLLM(script, max_n=1))
    async with asyncio.timeout(10), sampler.stream("Pick a number.", 3) as stream:
        assert [(await anext(stream)).text for _ in range(2)] == ["0", "1"]
        release.set()
        assert [candidate.text async for candidate in stream] == ["2"]


async def test_leaving_a_stream_leaves_no_task():
    before = asyncio.all_tasks()
    inner = Shuffled([str(number) for number in range(5000)], range(5000))
    async with DistinctSampler(inner, embedder=by_words).stream("Pick a number.") as stream:
        await anext(stream)
    assert asyncio.all_tasks() == before


async def test_keeps_what_waited_behind_a_failed_draw():
    inner = Shuffled(["lost", "car", "tram"], [2, 1], TransientError("The server is down."))
    samples = await DistinctSampler(inner, embedder=by_words).sample("Name one.", 3)
    assert samples.texts == ["car", "tram"]
    assert samples.failures[0].cause == "TransientError"


async def test_keeps_what_a_budget_paid_for():
    llm = ScriptedLLM(map(str, itertools.count()), max_n=1, budget=Budget(calls=3))
    samples = await distinct(None, llm=llm)[0].sample("Pick a number.", 10)
    assert len(samples) == 3
    assert samples.failures[-1].cause == "BudgetExceededError"


async def test_an_embedder_that_breaks_loses_no_reply(caplog):
    def breaks(texts):
        return by_words(texts) if texts == ["Name one."] else 1 / 0

    sampler, llm = distinct(["car", "Car.", "tram"], embedder=breaks)
    samples = await sampler.sample("Name one.", 3)
    assert (samples.texts, drawn(llm)) == (["car", "tram"], 3)
    assert all("ZeroDivisionError" in candidate.meta["error"]["message"] for candidate in samples)
    assert "Only word-for-word repeats" in caplog.text


async def test_a_missing_extra_is_reported_before_any_call(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    sampler, llm = distinct("car", embedder=LocalEmbedder())
    with pytest.raises(MissingExtraError, match="local"):
        await sampler.sample("Name one.")
    assert not llm.calls
    exact, _ = distinct(["car", "Car.", "automobile"], embedder=LocalEmbedder(), threshold=1)
    assert (await exact.sample("Name one.", 3, top_up=False)).texts == ["car", "automobile"]


@pytest.mark.parametrize("seed", range(5))
async def test_a_low_yield_is_met_in_few_requests(seed):
    chance, fresh = random.Random(seed), itertools.count(1)
    sampler, llm = distinct(lambda call: str(next(fresh) if chance.random() < 0.1 else 0))
    assert len(await sampler.sample("Pick a number.", 10)) == 10
    assert len(llm.calls) <= 12
    assert drawn(llm) <= 250


@pytest.mark.parametrize("n", [50, 5000])
@pytest.mark.parametrize("inner", [ParallelSampler, IterativeSampler, EnumerationSampler])
async def test_stops_soon_when_the_space_is_used_up(inner, n):
    months, dresses = itertools.cycle(range(1, 13)), itertools.count()

    def month():  # Never the same words twice, so that only this sampler sees the repeats.
        return f"{next(months)} " + "so " * next(dresses)

    def script(call):
        if inner is not EnumerationSampler:
            return month()
        return "\n".join(f"{number}. {month()}" for number in range(1, 13))

    sampler, llm = distinct(script, inner)
    samples = await sampler.sample("Pick a month by its number.", n)
    assert (len(samples), len(samples.failures)) == (12, n - 12)
    assert drawn(llm) <= (5 if inner is EnumerationSampler else 100)
    assert "were repeats; there may be no more" in samples.failures[-1].message


async def test_a_full_set_lets_the_wrapped_sampler_finish():
    class Slow(Shuffled):
        async def draw(self, request):
            yield "car"
            await asyncio.sleep(0.05)
            self.finished = True

    inner = Slow([], [])
    await DistinctSampler(inner, embedder=by_words).sample("Name one.", 1)
    assert inner.finished


async def test_wraps_a_plan_and_a_mixture():
    directions = ScriptedLLM("1. car\n2. automobile\n3. tram\n4. bike\n5. ferry")
    writer = ScriptedLLM(lambda call: call.messages[-1]["content"].split()[-1])
    planned = PlannedSampler(writer, planner=EnumerationSampler(directions))
    samples = await DistinctSampler(planned, embedder=by_words).sample("Name one.", 3)
    assert samples.texts == ["car", "tram", "bike"]

    members = [ParallelSampler(ScriptedLLM(word)) for word in ("car", "automobile", "tram")]
    samples = await DistinctSampler(MixtureSampler(members), embedder=by_words).sample("Name one.")
    assert samples.texts == ["car", "tram"]


async def test_objects_are_compared_by_their_values():
    embedded = []

    def embedder(texts):
        embedded.extend(texts)
        return by_words(texts)

    tickets = [("car", "first"), ("automobile", "second"), ("tram", "first")]
    script = [json.dumps({"subject": subject, "reasoning": why}) for subject, why in tickets]
    sampler, _ = distinct(
        script, expect=SchemaAnswer(Ticket, ignore=["reasoning"]), embedder=embedder
    )
    samples = await sampler.sample("Write a ticket.", 3, top_up=False)
    assert [candidate.answer.subject for candidate in samples] == ["car", "tram"]
    assert embedded == ["Write a ticket.", "car", "automobile", "tram"]


async def test_a_key_sees_typed_answers_in_a_loaded_set(tmp_path, caplog):
    script = (
        json.dumps({"subject": word})
        for word in itertools.cycle(["car", "bike", "automobile", "tram"])
    )
    sampler, _ = distinct(script, expect=SchemaAnswer(Ticket), key=lambda c: c.answer.subject)
    (await sampler.sample("Write a ticket.", 2)).save(tmp_path / "tickets.jsonl")
    more = await sampler.sample("Write a ticket.", 1, seen=Samples.load(tmp_path / "tickets.jsonl"))
    assert (more[0].answer.subject, caplog.text) == ("tram", "")


async def test_a_key_that_is_not_text_is_compared_by_equality():
    sampler, _ = distinct(["car", "bus", "automobile"], key=lambda c: [len(c.text)])
    assert (await sampler.sample("Name one.", 3, top_up=False)).texts == ["car", "automobile"]


@pytest.mark.parametrize("key", [lambda c: c.answer, lambda c: c.answer.upper()])
async def test_without_a_key_value_the_text_is_compared(key):
    sampler, _ = distinct(["car", "automobile", "tram"], expect=NumberAnswer(), key=key)
    assert (await sampler.sample("Name one.", 3, top_up=False)).texts == ["car", "tram"]


@pytest.mark.parametrize(
    "options",
    [
        {"threshold": 0},
        {"threshold": 85},
        {"threshold": "high"},
        {"key": "subject"},
        {"similarity": lambda one, other: 1},
        {"judge": lambda one: True},
        {"threshold": 1, "judge": "any/model"},
    ],
)
def test_refuses_bad_options(options):
    with pytest.raises(ConfigError, match=next(iter(options))):
        distinct("car", **options)


async def test_refuses_what_cannot_work_before_any_call():
    sampler, llm = distinct("car", EnumerationSampler, expect=NumberAnswer())
    with pytest.raises(ConfigError, match="wraps a sampler"):
        DistinctSampler(llm)
    with pytest.raises(ConfigError, match="tools"):
        await sampler.sample("Name one.", params={"tools": [{"type": "function"}]})
    with pytest.raises(ConfigError, match="DistinctSampler"):
        await SelfConsistency(sampler).select("Name one.")
    assert not llm.calls


@pytest.mark.parametrize("faiss", [True, False])
def test_a_large_set_still_finds_its_near_twins(faiss, monkeypatch):
    monkeypatch.setattr("diversekit.samplers.distinct.index._GRAPH_FROM", 1024)
    if not faiss:
        monkeypatch.setitem(sys.modules, "faiss", None)
    chance, neighbours = np.random.default_rng(0), Neighbours()
    vectors = unit_rows(chance.normal(size=(5000, 384)), 5000)
    for vector in vectors:
        neighbours.add(vector)
    twins = unit_rows(vectors[::10] + chance.normal(scale=0.03, size=(500, 384)), 500)
    found = [neighbours.nearest(twin)[0][0] for twin in twins]
    assert np.mean(found == np.arange(0, 5000, 10)) >= 0.99


async def test_the_similarity_can_be_replaced():
    def same_initial(earlier, new, cosine):
        return earlier[0] == new[0]

    sampler, _ = distinct(["car", "automobile", "cart", "tram"], similarity=same_initial)
    assert (await sampler.sample("Name one.", 3)).texts == ["car", "automobile", "tram"]


LAMP = "turn the small reading lamp in the front room {} now"
LAMPS = [LAMP.format("on"), LAMP.format("off"), LAMP.format("out"), "feed the cat"]


def lamps_are_close(texts):
    return [[1, 0, 0] if "lamp" in t else [0, 1, 0] if "cat" in t else [0, 0, 1] for t in texts]


async def test_a_judge_is_asked_about_the_doubtful_pairs_alone():
    def verdict(call):
        return "No." if " on now" in call.messages[-1]["content"] else "Yes."

    judge = ScriptedLLM(verdict)
    sampler, llm = distinct(LAMPS, embedder=lamps_are_close, judge=judge)
    samples = await sampler.sample("Give an order.", 4, top_up=False)
    assert samples.texts == [LAMPS[0], LAMPS[1], LAMPS[3]]
    assert not any("cat" in str(call.messages) for call in judge.calls)
    assert samples.usage.calls == len(llm.calls) + len(judge.calls) <= 4


@pytest.mark.parametrize("judge", [lambda a, b: 1 / 0, lambda a, b: None, ScriptedLLM("Hmm.")])
async def test_without_the_judges_verdict_the_rules_decide(judge):
    sampler, _ = distinct(LAMPS, embedder=lamps_are_close, judge=judge)
    assert (await sampler.sample("Give an order.", 4)).texts == LAMPS


async def test_dedupe_keeps_the_first_of_each_and_gives_back_what_it_was_given():
    texts = ["car", "", "automobile", "Car.", " tram ", ""]
    assert await dedupe(texts, embedder=lambda t: by_words([x.strip() or "blank" for x in t])) == [
        "car",
        "",
        " tram ",
    ]
    candidates = [Candidate(text=text, slot=9) for text in ("car", "automobile", "tram")]
    assert dedupe_sync(candidates, embedder=by_words, question="Name one.") == candidates[::2]
    assert await dedupe([]) == await most_diverse([], 3) == []


async def test_objects_that_you_have_already_are_compared_by_their_values():
    answers = [{"the kind of vehicle that the owner has": word} for word in ("car", "automobile")]
    answers += [{"the kind of vehicle that the owner has": "tram"}, {"wheels": 2}, {"wheels": 3}]
    candidates, embedded = [Candidate(text=json.dumps(a), answer=a) for a in answers], set()

    def embedder(texts):
        embedded.update(texts)
        return by_words([text.strip() or "blank" for text in texts])

    assert await dedupe(candidates, embedder=embedder) == [candidates[0], *candidates[2:]]
    await most_diverse(candidates[:3], 2, embedder=embedder)
    assert embedded - {" "} == {"car", "automobile", "tram"}


async def test_dedupe_raises_where_it_could_not_check():
    with pytest.raises(Exception, match="The judge failed"):
        await dedupe(LAMPS, embedder=lamps_are_close, judge=lambda a, b: 1 / 0)
    for texts in "car", ["car", float("nan")], {"text": ["car"]}, pandas.DataFrame({"text": []}):
        with pytest.raises(ConfigError, match="text"):
            await dedupe(texts)


async def test_most_diverse_takes_one_of_each_kind_first():
    texts = [*LAMPS, "Feed the cat.", "sing"]
    picked = await most_diverse(texts, 9, embedder=lamps_are_close)
    assert (picked[:3], len(picked)) == ([LAMPS[0], "feed the cat", "sing"], 5)


def test_version_1_jobs_with_the_default_embedder_are_still_recognised():
    def embedder_of(**options):
        sampler = DistinctSampler(ParallelSampler("any/model"), **options)
        return describe_as_version_1(sampler)["embedder"]

    name = "sentence-transformers/all-MiniLM-L6-v2"
    assert embedder_of() == embedder_of(embedder=name) != embedder_of(embedder="other")


STATE, COUNTRY, NUMBER = "Name a US state.", "Name a Spanish-speaking country.", "Pick a number."
GLASS = "Is the glass half full or half empty?"
SUPPORT = "Write a message to customer support."
DIFFERENT = [
    (STATE, "North Dakota", "South Dakota"),
    (STATE, "north dakota", "south dakota"),
    (STATE, "Virginia", "West Virginia"),
    (STATE, "Sure! One is **North Carolina**.", "Sure! One is **South Carolina**."),
    (COUNTRY, "Mexico", "Guatemala, which lies just south of Mexico, has many volcanoes."),
    (NUMBER, "7", "17"),
    (NUMBER, "-3", "3"),
    (NUMBER, "1, 2, 3", "3, 2, 1"),
    ("Roll a die.", "Alright, rolling... You got a 14!", "Alright, rolling... You got a 17!"),
    ("Paris or London?", "I would choose Paris.", "I would choose London."),
    ("Name a programming language.", "C", "C++"),
    ("Pick an emoji.", "🐶", "🐱"),
    ("说一个城市", "北京", "南京"),
    ("Give a command.", "Turn on the lights", "Turn off the lights"),
    (SUPPORT, "My order came with a cracked screen.", "My order came with a missing charger."),
    (SUPPORT, "I can log in on my phone.", "I can't log in on my phone."),
    (SUPPORT, "The invoice is wrong.", "La facture est incorrecte."),
    (GLASS, "Half full.", "Half empty."),
    ("Plan a trip.", "Fly from the coast to the capital.", "Fly from the capital to the coast."),
    ("เขียนคำสั่ง", "เปิดไฟในครัว", "ปิดไฟในครัว"),
]
ALIKE = [
    (GLASS, "Half full.", "Glass half full."),
    ("Give a short phrase about optimism.", "Half full.", "Glass half full."),
    ("Donne un conseil.", "Couchez-vous tôt le soir.", "Le soir, couchez-vous tôt."),
    (COUNTRY, "Mexico.", "Sure! One is **Mexico**."),
    (COUNTRY, "Peru", "Peru is a large country in South America with a long history."),
    (COUNTRY, "How about Chile?", "A great example is Chile, known for its deserts and wine."),
    (NUMBER, "7", "I pick 7."),
    ("Name an animal.", "A raccoon.", "Raccoons"),
    (SUPPORT, "I forgot my password and can't log in.", "I can't log in, as I lost my password."),
    (SUPPORT, "The app crashes when I upload a photo.", "Uploading a picture makes the app crash."),
]


@pytest.mark.model
@pytest.mark.parametrize(("question", "one", "other"), DIFFERENT + ALIKE)
async def test_the_default_rule(question, one, other):
    expected = 1 if (question, one, other) in ALIKE else 2
    for order in [0, 1], [1, 0]:
        inner = Shuffled([[one, other][number] for number in order], range(2))
        assert len(await DistinctSampler(inner).sample(question)) == expected
