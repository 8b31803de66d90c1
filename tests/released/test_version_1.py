"""Files that release 0.1.0 wrote open whole, and resume without buying anything again."""

import json
import shutil
from pathlib import Path

import pytest

from diversekit import (
    ParallelSampler,
    Report,
    Samples,
    SelfConsistency,
    StorageError,
    Strategy,
    TextAnswer,
    TriggerRouter,
    Usage,
    compare,
)
from diversekit.ddprompt.router_file import read_fit, write_fit
from diversekit.experiments.folder import RunFolder

from . import jobs


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("version-1")
    shutil.unpack_archive(Path(__file__).with_name("version-1.zip"), folder)
    return folder


@pytest.fixture
def files(originals, tmp_path):
    return shutil.copytree(originals, tmp_path / "files")


@pytest.fixture
def model():
    return jobs.Model(prefix="new")


def test_saved_samples_open_whole(originals):
    samples = Samples.load(originals / "finished/saved.jsonl")
    assert samples.texts == samples.answers == ["old0", "old2"]
    assert [failure.cause for failure in samples.failures] == ["BudgetExceededError"]
    assert (samples.usage.calls, samples.cursor.slots) == (2, {"": 3})


@pytest.mark.parametrize("name", jobs.SAMPLERS)
async def test_a_file_of_any_sampler_is_kept_and_grows(originals, tmp_path, model, name):
    path = shutil.copy(originals / f"finished/{name}.jsonl", tmp_path)
    with open(path) as file:
        before = [json.loads(line)["text"] for line in file.readlines()[1:]]
    assert (await jobs.sample_file(name, model, path)).texts == before
    assert (len(before), model.replies) == (2, 0)
    for n in 3, 4:
        await jobs.sample_file(name, model, path, n=n)
        texts = Samples.load(path).texts
        assert (texts[:2], len(texts)) == (before, n)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("list", {"prompt": "Name a fish."}),
        ("list", {"seed": 2}),
        ("list", {"model": "another"}),
        ("list", {"temperature": 1}),
        ("list", {"extra_query": {"code": "another"}}),
        ("compact", {}),
        ("turns", {}),
    ],
)
async def test_a_file_still_refuses_another_job(files, model, name, change):
    with pytest.raises(StorageError, match="another prompt"):
        await jobs.sample_file(name, model, files / "finished/list.jsonl", n=3, **change)


@pytest.mark.parametrize("name", jobs.KILLED)
async def test_a_finished_job_buys_nothing(files, model, name):
    result = await jobs.KILLED[name][0](model, files / "finished" / name)
    reworded = 3 * (name == "cache")  # Three of its calls are in the paper's style, since reworded.
    assert (model.replies, getattr(result, "exit_code", 0)) == (reworded, 0)


@pytest.mark.parametrize("name", jobs.KILLED)
async def test_a_killed_job_buys_only_the_rest(files, model, name):
    job, bought = jobs.KILLED[name]
    whole = json.loads((files / "finished/replies.json").read_text())[name]
    whole -= 4 * (name == "training")  # Its run had not begun, so its strategies share replies.
    bought -= name == "cache"  # One of its replies is to a prompt that has been reworded.
    for _ in range(2):  # The second time, from the files as today's code left them.
        result = await job(model, files / "killed" / name)
        assert (model.replies, getattr(result, "complete", True)) == (whole - bought, True)


def test_killed_files_open(files):
    assert Samples.load(files / "killed/command").texts == ["old0", "old2"]
    report = Report.load(files / "killed/samplers")
    assert [s.scored for s in report.runs[0].strategies.values()] == [2, 2, 1, 1]


@pytest.mark.parametrize("name", ["samplers", "selectors", "trained"])
def test_a_run_reports_what_it_did_then(files, name):
    then = json.loads((files / "finished" / name / "report.json").read_text())["runs"][0]
    now = Report.load(files / "finished" / name).runs[0]
    assert list(now.strategies) == list(then["strategies"])
    for strategy, summary in then["strategies"].items():
        means = {metric: e.mean for metric, e in now.strategies[strategy].metrics.items()}
        assert means == {metric: e["mean"] for metric, e in summary["metrics"].items()}


async def test_a_run_gives_no_reply_to_another_request(files, model):
    whole = json.loads((files / "finished/replies.json").read_text())["samplers"]
    await jobs.run_of_samplers(model, files / "finished/samplers", temperature=0.9)
    assert model.replies == whole - 2 * 3  # "hot" has a temperature of its own.
    await jobs.run_of_samplers(model, files / "finished/samplers")
    assert model.replies == whole - 2 * 3


async def test_a_run_takes_another_scorer_for_nothing(files, model):
    report = await jobs.run_of_selectors(model, files / "finished/selectors", lambda c: 9)
    assert (model.replies, report["function"].metrics["parsed"].mean) == (0, 1)


async def test_a_run_takes_another_answer_format_for_nothing(files, model):
    sampler = ParallelSampler(model.llm(**jobs.SETTINGS), expect=TextAnswer())
    hot = Strategy(sampler, 3, params={"temperature": 1})
    report = await compare({"hot": hot}, jobs.SUMS[:2], seed=1, out=files / "finished/samplers")
    assert (model.replies, report["hot"].metrics["accuracy"].mean) == (0, 1)


async def test_a_run_grows_around_its_questions_and_keeps_their_seeds(files, model):
    llm, folder = model.llm(**jobs.SETTINGS), files / "finished/samplers"
    sampler = jobs.parallel(llm)
    hot = {"top_up": False, "params": {"temperature": 1}}
    strategies = {
        "hot": Strategy(sampler, 4, **hot),
        "vote": Strategy(SelfConsistency(sampler), 3, **hot),
    }
    report = await compare(strategies, jobs.SUMS[2::-1], seed=1, out=folder)
    assert (model.replies, report.complete) == (4 + 1 + 1, True)
    first = next(r for r in RunFolder(folder).results() if (r.strategy, r.question) == ("hot", 2))
    assert [response.text[:3] for response in first.responses] == ["old"] * 3 + ["new"]
    assert (await jobs.run_of_samplers(model, folder)).complete
    assert model.replies == 6


@pytest.mark.parametrize("name", ["samplers", "selectors", "trained"])
async def test_a_finished_run_needs_no_replies(files, model, name):
    for path in (files / "finished" / name).rglob("replies.db"):
        path.unlink()
    assert (await jobs.KILLED[name][0](model, files / "finished" / name)).complete
    assert model.replies == 0


async def test_a_router_opens_whole(files):
    router = TriggerRouter.load(files / "finished/router.json", embedder=jobs.embed, device="cpu")
    routes = [await router.route(example.question) for example in jobs.SUMS[:2]]
    assert {route.cluster for route in routes} == {0, 1}
    router.save(files / "again.json")
    then, now = (
        json.loads((files / n).read_text()) for n in ("finished/router.json", "again.json")
    )
    assert now == then


def test_a_router_with_a_later_field_says_that_it_is_of_version_2(files):
    fit = read_fit(path := files / "finished/router.json")
    fit = fit.model_copy(update={"usage": fit.usage + Usage(reasoning_tokens=7)})
    write_fit(path, fit)
    assert (json.loads(path.read_text())["version"], read_fit(path)) == (2, fit)
