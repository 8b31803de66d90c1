import json

import pytest

from diversekit import (
    LLM,
    BestOfN,
    Budget,
    Cascade,
    ChoiceAnswer,
    Confident,
    ConfigError,
    IterativeSampler,
    NumberAnswer,
    ParallelSampler,
    SchemaAnswer,
    SelfConsistency,
    StorageError,
    load_selector,
    save_selector,
)
from diversekit._util.describe import describe
from diversekit.selection.saved import as_python
from diversekit.testing import ScriptedLLM

KEY = "sk-not-a-real-key"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "selector.json"


def vote(llm, *rule, expect=None, **options):
    return SelfConsistency(ParallelSampler(llm, expect=expect or NumberAnswer()), *rule, **options)


def cascade():
    own = {"api_base": "http://127.0.0.1:9/v1", "api_key": KEY, "usd_per_million": (1, 2)}
    cheap = LLM("hosted_vllm/small", thinking=False, stop=["\n\n"], **own)
    strong = LLM("openai/large", thinking={"type": "enabled"}, temperature=0.5)
    return Cascade([vote(cheap, n=3), vote(strong, Confident(10), n=8)], 0.66)


SELECTORS = [
    cascade,
    lambda: vote("openai/a", None, n=4, expect=ChoiceAnswer(["it's", 'a "b"\n'])),
    lambda: vote("openai/a", min_wave=2, expect=NumberAnswer(instruction=None)),
    lambda: vote("openai/a", expect=SchemaAnswer({"type": "object"})),
    lambda: vote(LLM("openai/a", **{"top-k": 1, "class": 2})),
    lambda: SelfConsistency(ParallelSampler("openai/a', evil='")),
]


@pytest.mark.parametrize("make", SELECTORS)
def test_the_file_and_the_python_both_make_the_same_selector(make, path):
    save_selector(make(), path)
    exec(as_python(make()), made := {})
    assert describe(load_selector(path)) == describe(made["selector"]) == describe(make())
    assert KEY not in path.read_text() + as_python(make())


def test_the_python_reads_as_a_person_would_write_it():
    assert as_python(vote(LLM("openai/a", temperature=1), Confident(), n=8)).splitlines() == [
        "from diversekit import Confident, LLM, NumberAnswer, ParallelSampler, SelfConsistency",
        "",
        "llm = LLM('openai/a', temperature=1)",
        "sampler = ParallelSampler(llm, expect=NumberAnswer())",
        "selector = SelfConsistency(sampler, stop=Confident(), n=8)",
    ]


def test_address_and_price_are_kept_and_options_reach_every_model(path):
    save_selector(cascade(), path)
    budget = Budget(usd=1)
    cheap, strong = (stage.sampler.llm for stage in load_selector(path, budget=budget).stages)
    assert cheap.route == {"api_base": "http://127.0.0.1:9/v1", "usd_per_million": [1, 2]}
    assert cheap.budget is strong.budget is budget
    assert load_selector(path, temperature=1).stages[1].sampler.llm.params["temperature"] == 1


async def test_a_given_model_answers_with_the_saved_parameters_and_n(path):
    save_selector(vote(ScriptedLLM("", temperature=0.5), None, n=3), path)
    llm = ScriptedLLM("7", temperature=1, top_p=0.9)
    assert (await load_selector(path, [llm]).select("?")).answer == 7
    assert [(call.n, call.params) for call in llm.calls] == [
        (3, {"temperature": 0.5, "top_p": 0.9})
    ]
    assert llm.params["temperature"] == 1
    with pytest.raises(ConfigError, match="does not use the model openai/b"):
        load_selector(path, [llm, LLM("openai/b")])


@pytest.mark.parametrize(
    "own",
    [
        {"extra_headers": {"Authorization": KEY}},
        {"extra_body": {"anything": KEY}},
        {"api_base": f"http://me:{KEY}@127.0.0.1:9/v1"},
        {"api_base": f"http://127.0.0.1:9/v1?api-key={KEY}"},
    ],
)
def test_what_may_be_a_key_is_left_out_and_asked_for(own, path):
    llm, [name] = LLM("openai/a", **own), own
    save_selector(vote(llm), path)
    assert KEY not in path.read_text() + as_python(vote(llm))
    assert f"# Add its {name}." in as_python(vote(llm))
    with pytest.raises(ConfigError, match=f"does not hold the {name} of openai/a"):
        load_selector(path)
    assert load_selector(path, [llm]).sampler.llm.params == llm.params


def test_each_stage_takes_its_own_of_two_models_with_one_name(path):
    llms = [ScriptedLLM(""), ScriptedLLM("", reasoning_effort="high")]
    save_selector(Cascade([*map(vote, llms)]), path)
    for stage, llm in zip(load_selector(path, llms).stages, llms, strict=True):
        assert stage.sampler.llm.calls is llm.calls
        assert stage.sampler.llm.params == llm.params


def test_a_parameters_name_stays_within_the_comment():
    exec(as_python(vote(LLM("openai/a", **{"x\nescaped = 1 #": "text"}))), made := {})
    assert "escaped" not in made


def test_a_format_of_your_own_is_given_again(path):
    save_selector(vote("openai/a", expect=str.lower), path)
    with pytest.raises(ConfigError, match="Pass it as expect"):
        load_selector(path)
    assert load_selector(path, expect=str.lower).sampler.expect.extract("A") == "a"


@pytest.mark.parametrize(
    ("selector", "named"),
    [
        (BestOfN(ParallelSampler("a"), lambda candidate: 1), "BestOfN"),
        (SelfConsistency(IterativeSampler("a")), "IterativeSampler"),
        (SelfConsistency(ParallelSampler("a", style="Q: {question}")), "another style"),
        (SelfConsistency(ParallelSampler("a"), lambda progress: 0), "function"),
    ],
)
def test_what_the_file_cannot_hold_is_refused(selector, named, path):
    with pytest.raises(ConfigError, match=named):
        save_selector(selector, path)
    assert not path.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "Upgrade"),
        ({"format": "diversekit.router"}, "not a diversekit selector"),
        ({"selector": {"type": "Budget"}}, "does not describe"),
        ({"selector": {"type": "Decided"}}, "does not describe"),
        ({"selector": {"type": "Cascade", "stages": "ab"}}, "does not describe"),
        ({"selector": {"type": "SelfConsistency"}}, "does not describe"),
    ],
)
def test_a_damaged_file_is_named(change, message, path):
    save_selector(vote("openai/a"), path)
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(StorageError, match=message):
        load_selector(path)
