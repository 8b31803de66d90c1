import pytest

from diversekit import (
    TRIGGERS,
    ChoiceAnswer,
    Confident,
    ConfigError,
    DDPromptSampler,
    NumberAnswer,
    Reply,
    SelfConsistency,
    TransientError,
    TriggerSampler,
)
from diversekit.testing import ScriptedLLM

from .world import prompt_of, reply

QUESTION = "How many trains in case 7?"
# The five tie on trains, so the one that also suits coins leads.
RANKED = (TRIGGERS[9], *TRIGGERS[5:9])


def triggers_of(samples):
    return tuple(candidate.meta["trigger"] for candidate in samples)


async def test_slot_i_uses_trigger_i_mod_k(router):
    sampler = DDPromptSampler(llm := ScriptedLLM(reply), router)
    samples = await sampler.sample(QUESTION, 12)
    assert len(llm.calls) == 5
    samples += await sampler.sample(QUESTION, 3, seen=samples)
    assert triggers_of(samples) == RANKED * 3
    assert [candidate.slot for candidate in samples] == list(range(15))
    assert {c.meta["cluster"] for c in samples} == {(await router.route(QUESTION)).cluster}


async def test_a_cache_never_collapses_slots(router, tmp_path):
    async with ScriptedLLM(map(str, range(99)), cache=tmp_path / "cache") as llm:
        sampler = DDPromptSampler(llm, router)
        first = await sampler.sample(QUESTION, 7)
        waves = first + await sampler.sample(QUESTION, 6, seen=first)
        assert len(set(waves.texts)) == 13
        assert (await sampler.sample(QUESTION, 13)).texts == waves.texts


async def test_the_vote_stops_once_decided(router):
    decision = await SelfConsistency(DDPromptSampler(ScriptedLLM(reply), router)).select(QUESTION)
    assert (decision.answer, decision.usage.calls) == (7, 3)


async def test_confident_refuses_draws_that_differ(router):
    with pytest.raises(ConfigError):
        await SelfConsistency(DDPromptSampler(ScriptedLLM(reply), router), stop=Confident()).select(
            QUESTION
        )


async def test_the_ablations(router):
    async def used(seed=0, **options):
        sampler = DDPromptSampler(ScriptedLLM(reply), router, **options)
        return triggers_of(await sampler.sample(QUESTION, seed=seed))

    assert await used(k=1) == RANKED[:1]
    assert await used(pick="overall") == router.overall
    assert await used(pick="random") == await used(pick="random") != await used(1, pick="random")
    assert len(set(await used(pick="random"))) == 5


def test_another_model_gets_a_warning(router, caplog):
    DDPromptSampler(ScriptedLLM(reply, model="other"), router)
    assert "'scripted', not 'other'" in caplog.text


async def test_kojimas_two_calls():
    llm = ScriptedLLM([Reply(text="It is 2 and", finish_reason="length"), "4."])
    samples = await TriggerSampler(llm, expect=NumberAnswer(), style="paper").sample("2 + 2?")
    opening = "Q: 2 + 2?\nA: Let's think step by step."
    assert list(map(prompt_of, llm.calls)) == [
        opening,
        f"{opening} It is 2 and\nTherefore, the answer (arabic numerals) is",
    ]
    assert (samples[0].text, samples[0].answer) == ("It is 2 and", 4)


async def test_kojimas_one_call_without_a_trigger():
    llm, question = ScriptedLLM("B"), "Which is red?\n(A) sky\n(B) blood\n(C) grass"
    samples = await TriggerSampler(llm, [""], expect=ChoiceAnswer(), style="paper").sample(question)
    assert list(map(prompt_of, llm.calls)) == [
        f"Q: {question}\nA: Among A through C, the answer is"
    ]
    assert samples[0].answer == "B"


async def test_a_failed_second_call_keeps_the_reasoning():
    llm = ScriptedLLM(["It is 4.", TransientError("busy")])
    (candidate,) = await TriggerSampler(llm, expect=NumberAnswer(), style="paper").sample("2 + 2?")
    assert (candidate.text, candidate.answer) == ("It is 4.", None)
    assert candidate.meta["error"]["cause"] == "TransientError"


async def test_a_conversation_keeps_its_other_messages(router):
    system, llm = {"role": "system", "content": "You count apples."}, ScriptedLLM("7")
    await DDPromptSampler(llm, router, k=1).sample([system, {"role": "user", "content": QUESTION}])
    assert llm.calls[0].messages[0] == system
    assert llm.calls[0].messages[1]["content"].endswith(RANKED[0])
