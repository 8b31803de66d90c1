import dataclasses

import numpy as np
import pytest

from diversekit import (
    Budget,
    ConfigError,
    DiversekitError,
    Example,
    Examples,
    LLMError,
    LocalEmbedder,
    Report,
    TransientError,
    TriggerRouter,
)
from diversekit.experiments.presets import PRESETS, Recipe, Suite, Task, load_task
from diversekit.experiments.presets.published import asking_figures
from diversekit.testing import ScriptedLLM

from .sums import asked, sums

PRESET = PRESETS["ddprompt"]
TRAIN, TEST = Examples(sums(16)[:10], name="sums"), Examples(sums(16)[10:], name="sums")


@pytest.fixture(autouse=True)
def embed_by_parity(monkeypatch):
    def encode(self, texts):
        numbers = [int(text.split()[2]) if text.startswith("What is") else 0 for text in texts]
        return np.array([[n % 2, 1 - n % 2, n / 100] for n in numbers])

    monkeypatch.setattr(LocalEmbedder, "_encode", encode)
    monkeypatch.setattr(
        "diversekit.embeddings.local._shared_embedder", lambda name, device: LocalEmbedder(name)
    )


def model(**options):
    """Right only if told to be a detective or shown reasoning, or step by step below 5."""

    def reply(call):
        prompt, number = call.messages[-1]["content"], asked(call)
        knows = (
            "detective" in prompt
            or prompt.count("Adding up") > 1
            or ("step by step" in prompt and number < 5)
        )
        return f"Adding up gives {number + 100 if knows else 0}."

    return ScriptedLLM(reply, **options)


def suite(llm, *tasks, **choices):
    recipe = Recipe(llm, PRESET.strategies, n=3, shots=2, clusters=2)
    return Suite(
        PRESET, dataclasses.replace(recipe, **choices), tasks or [Task(TEST, TRAIN, "aqua")]
    )


async def test_all_nine_methods_beside_the_papers_figures(tmp_path):
    llm = model()
    counts = (await suite(llm).count_calls())["sums"]
    assert not llm.calls
    report = await suite(llm).run(tmp_path, 8)
    figures = {
        name: (s.metrics["accuracy"].mean, s.metrics["calls"].mean)
        for name, s in report.runs[0].strategies.items()
    }
    assert figures["zero-shot"] == figures["few-shot"] == (0, 1)
    assert figures["zero-shot-cot"] == (0, 2)
    assert figures["few-shot-cot"] == figures["auto-cot"] == (1, 1)
    assert figures["single"] == (1, 2)
    assert [figures[name][1] for name in ("self-consistency", "ddprompt", "random-k")] == [6] * 3
    assert report.runs[0].baseline == "zero-shot-cot"
    assert report.runs[0].overheads["fitting the router"].calls == 28 * len(TRAIN)
    assert "| self-consistency | 61.0 |" in report.render("md")
    assert {call.params["temperature"] for call in llm.calls} == {0, 0.7}
    for name, strategy in report.runs[0].strategies.items():
        assert counts[name] == (strategy.usage.calls,) * 2
    assert counts["training"].fewest > 28 * len(TRAIN)

    shown = {line for call in llm.calls for line in call.messages[-1]["content"].split("Q: ")[:-1]}
    assert not [text for text in shown for example in TEST if example.question in text]


async def test_training_resumes_and_is_not_repeated(tmp_path):
    whole, first, second, third = model(), model(budget=Budget(calls=100)), model(), model()
    await suite(whole).run(tmp_path / "whole", 8)
    with pytest.raises(DiversekitError, match=r"(?i)budget"):
        await suite(first).run(tmp_path / "parts", 8)
    assert (await suite(second).run(tmp_path / "parts", 8)).complete
    assert len(first.calls) + len(second.calls) == len(whole.calls)
    assert (await suite(third).run(tmp_path / "parts", 8)).complete
    assert not third.calls
    await suite(third, shots=3).run(tmp_path / "parts", 8)
    assert all("detective" not in str(call.messages) for call in third.calls)
    assert 3 + 1 in {str(call.messages).count("Q: ") for call in third.calls}


async def test_training_grows_by_strategies_questions_and_models(tmp_path):
    whole, first, other = model(), model(), model(model="other")
    await suite(whole).run(tmp_path / "whole", 8)
    some = Task(Examples(TEST[2:4], name="sums"), TRAIN)
    await suite(first, some, strategies=["auto-cot", "single"]).run(tmp_path, 8)
    report = await dataclasses.replace(suite(first), other_llms=[other]).run(tmp_path, 8)
    assert len(first.calls) == len(other.calls) == len(whole.calls)
    assert report.runs[0].baseline == "zero-shot-cot (scripted)"
    assert report.runs[0].overheads["fitting the router (other)"].calls == 28 * len(TRAIN)


@pytest.mark.parametrize("preset", ["everyday", "ddprompt"])
async def test_a_fitted_router_is_used_as_it_is(tmp_path, preset):
    await suite(model(), strategies=["single"]).run(tmp_path / "first", 8)
    router = TriggerRouter.load(tmp_path / "first/training/router.json")
    given = suite(llm := model(), strategies=["ddprompt"], router=router, n=1)
    report = await dataclasses.replace(given, preset=PRESETS[preset]).run(tmp_path / "second", 8)
    assert (report["ddprompt"].metrics["accuracy"].mean, len(llm.calls)) == (1, 2 * len(TEST))


async def test_the_users_demonstrations_are_shown_as_given(tmp_path):
    demos = Examples([Example(question="What is 77 plus 1?", gold="78", rationale="Count on.")])
    llm = model()
    await suite(llm, strategies=["few-shot-cot"], demos=demos).run(tmp_path, 1)
    assert len(llm.calls) == len(TEST)
    assert llm.calls[0].messages[0]["content"] == (
        "Q: What is 77 plus 1?\nA: Count on. The answer is 78.\n\nQ: What is 10 plus 100?\nA:"
    )


@pytest.mark.parametrize(
    ("task", "choices", "message"),
    [
        (Task(TEST, Examples(sums(11))), {}, "is a test question too"),
        (Task(TEST, TRAIN), {"demos": TEST}, "is a test question too"),
        (Task(Examples([Example(question="Why?")]), TRAIN), {}, "needs gold answers"),
        (Task(TEST, TRAIN), {"n": 15}, "from 1 to 14"),
        (Task(TEST, TRAIN), {"clusters": 11}, "clusters"),
    ],
)
async def test_what_cannot_work_is_refused_before_any_call(tmp_path, task, choices, message):
    llm = model()
    with pytest.raises(ConfigError, match=message):
        await suite(llm, task, **choices).run(tmp_path, 8)
    assert not llm.calls


async def test_each_data_set_gets_a_folder(tmp_path):
    tasks = Task(TEST, TRAIN), Task(Examples(TEST, name="more"), TRAIN)
    await suite(model(), *tasks, strategies=["zero-shot"]).run(tmp_path, 8)
    assert [run.name for run in Report.load(tmp_path).runs] == ["more", "sums"]
    assert "| Accuracy % | sums | more |" in (tmp_path / "report.md").read_text()


def test_a_file_is_split_only_for_a_preset_that_trains_on_it():
    def sizes(**options):
        task = load_task("quickstart", limit=None, seed=0, **options)
        return len(task.test), len(task.train or ())

    assert sizes(trains=True, train=None) == (14, 6)
    assert sizes(trains=True, train=TRAIN) == (20, 10)
    assert sizes(trains=False, train=None) == (20, 0)


def test_published_rows_follow_the_model():
    thinking = asking_figures("gsm8k", "hosted_vllm/Qwen/Qwen3-4B-Thinking-2507")
    assert thinking["figures"]["enumeration"]["parsed"] == 2.27
    assert asking_figures("gsm8k", "openai/gpt-4o")["title"] == "Published: Qwen3-4B"
    assert asking_figures("svamp", "Qwen3-4B") is None


async def test_a_method_without_demonstrations_is_left_out_with_a_note(tmp_path):
    run = suite(ScriptedLLM("The answer is 0."), strategies=["few-shot", "few-shot-cot"])
    report = await run.run(tmp_path, 8)
    assert list(report.runs[0].strategies) == ["few-shot"]
    assert "few-shot-cot was left out" in str(report)


async def test_a_failed_second_call_does_not_cost_a_demonstration(tmp_path):
    def flaky(call):
        failing = "Therefore" in call.messages[-1]["content"]
        return TransientError("busy") if failing else f"Adding up gives {asked(call) + 100}."

    with pytest.raises(LLMError, match="busy"):
        await suite(ScriptedLLM(flaky), strategies=["few-shot-cot"]).run(tmp_path, 8)
    assert (await suite(model(), strategies=["few-shot-cot"]).run(tmp_path, 8)).complete


async def test_several_data_sets_do_not_report_over_a_file_of_the_users(tmp_path):
    (tmp_path / "report.md").write_text("Mine.")
    tasks = [Task(Examples(TEST, name=name), TRAIN) for name in "ab"]
    with pytest.raises(DiversekitError, match="would be overwritten"):
        await suite(model(), *tasks).run(tmp_path, 8)
