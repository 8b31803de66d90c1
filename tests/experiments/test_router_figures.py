from diversekit import Examples, Report, TriggerRouter
from diversekit.experiments.presets import Task

from .sums import sums
from .test_ddprompt_preset import TRAIN, embed_by_parity, model, suite  # noqa: F401


async def test_a_fitted_run_has_the_papers_figures_1_and_3(tmp_path):
    tasks = [Task(Examples(sums(30)[10:], name=name), TRAIN) for name in ("a", "b")]
    strategies = ["ddprompt", "single", "random-k"]
    both = await suite(model(), *tasks, strategies=strategies, seed=0).run(tmp_path, 8)
    report = Report.load(tmp_path / "a")

    rates = report.runs[0].clusters
    trigger, shares = next(iter(rates.by_trigger.items()))
    assert ("detective" in trigger, rates.sampled) == (True, [5, 5])
    assert [(e.mean, round(e.low, 3)) for e in shares] == [(1, 0.566)] * 2

    gap = report["single"].metrics["accuracy"].mean - report["ddprompt"].metrics["accuracy"].mean
    table = report.render("md").partition("| Ablations, 2 clusters |")[2]
    assert gap > 0
    assert f"| single | 100.0 | {100 * gap:+.1f}" in table
    page = report.render("html")
    assert "Triggers in 2 clusters" in page
    assert page.count("<rect") == 4 * 2 + 3
    assert both.render("html").partition("<h2>")[0].count("<rect") == 2 * 3


async def test_the_figures_are_of_the_router_that_the_run_used(tmp_path):
    async def clusters(llm, **choices):
        report = await suite(llm, **{"strategies": ["single"]} | choices).run(tmp_path, 8)
        return report.runs[0].clusters

    first, second = await clusters(model()), await clusters(model(model="other"), clusters=3)
    assert (first.counted, second.counted, second.model) == ("2 clusters", "3 clusters", "other")
    router = TriggerRouter.load(tmp_path / "training/router.json")
    assert await clusters(model(model="other"), router=router) == first
    assert await clusters(model(), strategies=["zero-shot"]) is None
