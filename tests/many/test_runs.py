"""`sample_many` and `select_many`: order, failures, seeds and resuming."""

import asyncio
import itertools
import shutil
from dataclasses import replace

import pytest
from blockbuster import blockbuster_ctx
from pydantic import BaseModel

from diversekit import (
    AuthError,
    BestOfN,
    Budget,
    EnumerationSampler,
    JudgeScorer,
    NumberAnswer,
    ParallelSampler,
    PromptTooLongError,
    SchemaAnswer,
    SelfConsistency,
    StorageError,
    Usage,
)
from diversekit.testing import ScriptedLLM

from .helpers import bought, echo, loaded


class Point(BaseModel):
    x: int


@pytest.fixture
def out(tmp_path):
    return tmp_path / "sets.jsonl"


@pytest.fixture(params=["memory", "file"])
def either(request, out):
    return out if request.param == "file" else None


def texts(results):
    return [samples.texts for samples in results]


async def test_results_are_in_input_order_whatever_arrives_first(either):
    last_has_come = asyncio.Event()

    async def reply(call):
        if (prompt := call.messages[-1]["content"]) == "c":
            last_has_come.set()
        await last_has_come.wait()
        return prompt.upper()

    shown = []
    sampler = ParallelSampler(ScriptedLLM(reply))
    results = await sampler.sample_many([*"abc"], n=2, out=either, on_progress=shown.append)
    assert texts(results) == [["A", "A"], ["B", "B"], ["C", "C"]]
    assert (len(results), results[-1].texts, len(results[1:])) == (3, ["C", "C"], 2)
    assert results.rows()[2] == {"prompt": "b", "text": "B"}
    assert (shown[-1].done, shown[-1].total, shown[-1].usage) == (3, 3, results.usage)
    assert not either or loaded(either) == results.rows()


async def test_one_bad_prompt_fails_alone(either):
    def reply(call):
        errors = {"long": PromptTooLongError("Too long."), "bug": KeyError("oops")}
        return errors.get(call.messages[-1]["content"], "7")

    prompts, sampler = ["a", "long", "", "bug", 3, "b"], ParallelSampler(ScriptedLLM(reply))
    sets = await sampler.sample_many(prompts, n=2, out=either)
    assert [len(samples.failures) for samples in sets] == [0, 2, 2, 2, 2, 0]
    votes = await SelfConsistency(sampler).select_many(prompts, out=either and f"{either}2")
    assert [decision.answer for decision in votes] == ["7", None, None, None, None, "7"]
    for results in sets, votes:
        causes = {at: failure.cause for at, failure in results.failures.items()}
        assert causes == {1: "PromptTooLongError", 2: "bad_prompt", 3: "KeyError", 4: "bad_prompt"}
        assert results.stopped is None


async def test_a_wrong_key_raises_after_one_round_and_binds_no_file(either):
    llm = ScriptedLLM(lambda call: AuthError("Wrong key."), model="typo")
    with pytest.raises(AuthError):
        await ParallelSampler(llm).sample_many([*map(str, range(99))], out=either, concurrency=3)
    assert len(llm.calls) <= 3
    assert len((await ParallelSampler(echo()).sample_many(["0"], n=1, out=either)).rows()) == 1


async def test_seeds_follow_the_prompt_and_copies_draw_apart(tmp_path):
    async def drawn(prompts, **options):
        llm = ScriptedLLM(lambda call: str(call.params["seed"]))
        results = await ParallelSampler(llm).sample_many(prompts, n=1, **options)
        return [samples.texts[0] for samples in results]

    a, b, again = await drawn([*"aba"], seed=1)
    assert await drawn([*"bcaa"], seed=1, out=tmp_path / "o") == [
        b,
        *await drawn(["c"], seed=1),
        a,
        again,
    ]
    assert len({a, b, again, *await drawn(["a"], seed=2)}) == 4
    cached = ParallelSampler(echo(cache=tmp_path / "cache.db"))
    assert texts(await cached.sample_many([*"aa"], n=1, concurrency=1)) == [["a #0"], ["a #1"]]
    await cached.llm.aclose()


async def test_more_rows_another_order_and_a_larger_n_buy_only_the_rest(out):
    sampler = ParallelSampler(llm := echo())
    first = await sampler.sample_many([*"aba"], n=2, out=out, seed=0)
    rows = [{"id": at, "prompt": prompt} for at, prompt in enumerate("bcaaa")]
    second = await sampler.sample_many(rows, n=3, out=out, seed=0)
    assert bought(llm) == 15 == len({row["text"] for row in second.rows()})
    assert [texts(second)[at][:2] for at in (2, 0, 3)] == texts(first)
    assert len({call.params["seed"] + i for call in llm.calls for i in range(call.n)}) == 15
    assert (second.usage, loaded(out)) == (llm.usage, second.rows())

    fewer = await sampler.sample_many(["c"], n=1, out=out, seed=0)
    assert (bought(llm), len(fewer.rows()), len(loaded(out))) == (15, 3, 15)


async def test_a_spent_budget_resumes_and_counts_every_call(out):
    prompts = [*map(str, range(200))]
    poor = ParallelSampler(echo(budget=Budget(calls=7), max_n=1))
    first = await poor.sample_many(prompts, n=2, out=out, concurrency=4)
    assert (len(first), len(loaded(out)), "is spent" in first.stopped) == (200, 7, True)
    assert sum(len(samples.failures) for samples in first) == 393
    rest = await ParallelSampler(llm := echo(max_n=1)).sample_many(prompts, n=2, out=out)
    assert (bought(llm), rest.usage.calls, rest.failures) == (393, 400, {})


async def test_a_kill_loses_only_the_replies_in_flight(out, tmp_path):
    async def five_then_never(call):
        return "early" if len(llm.calls) <= 5 else await asyncio.Event().wait()

    llm = ScriptedLLM(five_then_never, max_n=1)
    task = asyncio.create_task(ParallelSampler(llm).sample_many([*"abc"], n=3, out=out))
    while not out.exists() or out.read_text().count("\n") < 5:  # noqa: ASYNC110
        await asyncio.sleep(0.005)
    with pytest.raises(StorageError, match="Another process"):
        await ParallelSampler(llm).sample_many([*"abc"], out=out)
    killed = shutil.copy(out, tmp_path / "killed.jsonl")
    task.cancel()
    await asyncio.wait([task])
    assert len(loaded(killed)) == len(loaded(out)) == 5
    with killed.open("a") as file:
        file.write('{"prompt": "half a li')
    results = await ParallelSampler(later := echo()).sample_many([*"abc"], n=3, out=killed)
    assert (bought(later), loaded(killed)) == (4, results.rows())


async def test_a_deleted_row_is_drawn_again(out):
    sampler = ParallelSampler(llm := echo())
    await sampler.sample_many([*"ab"], n=2, out=out)
    out.write_text("".join(out.read_text().splitlines(keepends=True)[1:3]))
    assert len((await sampler.sample_many([*"ab"], n=2, out=out)).rows()) == 4
    assert bought(llm) == 6


async def test_a_last_row_saved_without_its_line_break_is_kept(out):
    sampler = ParallelSampler(llm := echo())
    await sampler.sample_many([*"ab"], n=1, out=out)
    out.write_text(out.read_text().rstrip())
    lines = []
    await sampler.sample_many(
        [*"abc"], n=1, out=out, on_progress=lambda _: lines.append(out.read_text().splitlines())
    )
    assert (bought(llm), len(lines[-1]), len(loaded(out))) == (3, 3, 3)


async def test_prompts_that_always_fail_keep_their_cost_and_do_not_block_the_rest(out):
    def reply(call):
        return PromptTooLongError("Too long.") if int(call.messages[0]["content"]) < 150 else "ok"

    sampler, prompts = ParallelSampler(llm := ScriptedLLM(reply)), [*map(str, range(160))]
    with pytest.raises(PromptTooLongError):
        await sampler.sample_many(prompts, n=1, out=out, concurrency=1)
    results = await sampler.sample_many(prompts, n=1, out=out, concurrency=1)
    assert (len(loaded(out)), results.usage.calls) == (10, len(llm.calls))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"seed": 1}, "seed was None"), ({"template": "{prompt}?"}, "template was")],
)
async def test_another_job_is_refused(out, change, message):
    await (sampler := ParallelSampler(echo())).sample_many(["a"], out=out)
    before = out.read_bytes()
    with pytest.raises(StorageError, match=message):
        await sampler.sample_many(["a"], out=out, **change)
    with pytest.raises(StorageError, match="not a diversekit decisions file"):
        await SelfConsistency(sampler).select_many(["a"], out=out)
    assert out.read_bytes() == before


@pytest.mark.parametrize("content", ["my notes", '{"prompt": "a"}', '{"prompt": "a"}\n'])
async def test_someone_elses_file_is_left_alone(out, content):
    out.write_text(content)
    with pytest.raises(StorageError, match="not a diversekit sets file"):
        await ParallelSampler(echo()).sample_many(["a"], out=out)
    assert out.read_text() == content


async def test_a_list_of_the_models_own_length_is_not_drawn_twice(out):
    sampler = EnumerationSampler(llm := ScriptedLLM("1. Wren\n2. Kite"))
    for _ in range(2):
        assert texts(await sampler.sample_many(["Birds"], out=out)) == [["Wren", "Kite"]]
    assert len(llm.calls) == 1


async def test_objects_come_back_as_objects_and_the_loop_is_never_blocked(out):
    sampler = ParallelSampler(ScriptedLLM('{"x": 1}'), expect=SchemaAnswer(Point))
    with blockbuster_ctx():
        for n in 1, 2, 2:
            sets = await sampler.sample_many(["a"], n=n, out=out)
            votes = await SelfConsistency(sampler).select_many(["a"], n=n, out=f"{out}2")
    assert sets[0].answers == [Point(x=1)] * 2
    assert votes[0].answer == votes[0].tally[0].answer == votes[0].best.answer == Point(x=1)
    assert votes.rows()[0] == {
        "prompt": "a",
        "text": '{"x": 1}',
        "agreement": 1,
        "drawn": 1,
        "x": 1,
    }


def seeded(**options):
    return ScriptedLLM(lambda call: f"So {call.params['seed'] % 3}.", max_n=1, **options)


def without_usage(decision):
    return replace(decision, usage=None, samples=replace(decision.samples, usage=Usage()))


async def test_a_vote_that_was_cut_short_or_grows_decides_as_a_fresh_one(out):
    def vote(llm):
        return SelfConsistency(ParallelSampler(llm, expect=NumberAnswer()))

    prompts, llms = [*"abcdef"], [seeded(budget=Budget(calls=5)), seeded(), seeded(), seeded()]
    for llm, n in zip(llms, (3, 3, 9, 9), strict=True):
        results = await vote(llm).select_many(prompts, n=n, out=out, seed=0)
    fresh = await vote(seeded()).select_many(prompts, n=9, seed=0)
    assert [*map(without_usage, results)] == [*map(without_usage, fresh)]
    assert sum(map(bought, llms)) == results.usage.calls == fresh.usage.calls
    assert (bought(llms[-1]), loaded(out)) == (0, fresh.rows())


async def test_a_larger_n_pays_the_judge_only_for_what_is_new(out):
    grades = itertools.count(1)
    judge = ScriptedLLM(lambda call: f'{{"score": {next(grades)}}}')
    best = BestOfN(ParallelSampler(llm := echo()), JudgeScorer(judge))
    for n in 2, 3:
        results = await best.select_many(["a"], n=n, out=out)
    assert (bought(llm), bought(judge), results[0].best.text) == (3, 3, "a #2")


async def test_a_vote_that_is_killed_while_it_grows_has_one_row_a_prompt(out):
    vote = SelfConsistency(ParallelSampler(llm := echo()), stop=None)
    await vote.select_many([*"abc"], n=1, out=out)

    def kill(progress):
        if progress.done == 2:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        await vote.select_many([*"abc"], n=2, out=out, concurrency=1, on_progress=kill)
    assert [row["prompt"] for row in loaded(out)] == [*"abc"]
    await vote.select_many([*"abc"], n=2, out=out)
    assert (bought(llm), [row["drawn"] for row in loaded(out)]) == (6, [2, 2, 2])


def test_sync(out):
    sampler = ParallelSampler(ScriptedLLM("x"))
    assert texts(sampler.sample_many_sync(["a"], n=1, out=out)) == [["x"]]
    assert SelfConsistency(sampler).select_many_sync(["a"])[0].answer == "x"
    assert len(sampler.sample_many_sync([])) == 0
