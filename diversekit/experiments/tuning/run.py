"""`tune`: draws the pools as an ordinary run, and replays them."""

import asyncio
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from ..._types.usage import Usage, track_usage
from ..._util.arrays import Array, np
from ..._util.describe import describe
from ..._util.storage import StrPath
from ...answers import ToolCallAnswer
from ...answers.format import AnswerFormatLike
from ...errors import ConfigError, DiversekitError, check_count
from ...llm import LLM, Budget
from ...llm.client import as_llm
from ...samplers import ParallelSampler
from ...selection import SelfConsistency
from ..data import Data, Examples, load_examples
from ..dry_run import CallCount
from ..folder import RunFolder, refuse_others_reports, scratch_folder
from ..grading import GraderLike
from ..report import Report
from ..result import Result
from ..runner import DEFAULT_CONCURRENCY, RunProgress, compare, count_calls
from .frontier import Plans, stages_of
from .pool import Drawn, Pool, read_question
from .replay import Replay, orders_for
from .report import Level, TuneReport

Models: TypeAlias = LLM | str | Iterable[LLM | str] | Mapping[str, LLM | str]

DEFAULT_POOL, MAX_POOL = 16, 128
_SHOWN_VOTE = 5
_LEVELS = {"100%": 1.0, "75% to 99%": 0.75, "51% to 74%": 0.501, "50% or less": 0.0}


async def tune(
    models: Models,
    examples: Data,
    *,
    expect: AnswerFormatLike | None = None,
    pool: int = DEFAULT_POOL,
    out: StrPath | None = None,
    seed: int | None = None,
    grader: GraderLike | None = None,
    budget: Budget | None = None,
    concurrency: int = DEFAULT_CONCURRENCY,
    on_progress: Callable[[RunProgress], None] | None = None,
    ray: str | None = None,
) -> TuneReport:
    """Find the votes and cascades that give the most accuracy for their cost, on your questions.

    Args:
        models: One or several, from the weakest up. A dict gives them names of your own.
        examples: Anything that `load_examples` takes. Without golds or a `grader`, the last
            model's vote stands in for them.
        expect: Reads the answers. By default the golds decide.
        pool: How many replies to buy from each model for each question. It is the largest `n`.
        out: A folder for the replies and the report. Calling again with the same one buys only
            what it lacks, as for more questions, a larger pool or a further model.
        seed: Makes the draws repeatable, where the provider honours seeds.
        grader: As for `compare`.
        budget: A cap on all calls together. Once it is spent, the report covers what was done.
        concurrency: How many pools, each of one model and one question, are under way at once.
        on_progress: Called after each of them.
        ray: Spread the drawing over the Ray cluster at this address, or at `"auto"`.
    """
    samplers, data, notes = await _prepare(models, examples, expect, pool, grader is not None)
    graded = grader is not None or data[0].gold is not None
    if out:
        await asyncio.to_thread(refuse_others_reports, out, "pools/run.json")
    async with scratch_folder() as scratch:
        folder = Path(out or scratch, "pools")
        with track_usage() as meter:
            run = await compare(
                _pools(samplers, pool),
                data,
                out=folder,
                seed=seed,
                grader=grader,
                budget=budget,
                concurrency=concurrency,
                on_progress=on_progress,
                ray=ray,
            )
        # It is all computing from here on, which must not hold up the caller's event loop.
        work = _analyse(samplers, data, RunFolder(folder), run, pool, graded, notes, meter.usage)
        report = await asyncio.to_thread(asyncio.run, work)
    if out:
        await asyncio.to_thread(report.save_all, out)
    return report


async def count_tune_calls(
    models: Models,
    examples: Data,
    *,
    expect: AnswerFormatLike | None = None,
    pool: int = DEFAULT_POOL,
) -> dict[str, CallCount]:
    """A dry run of `tune`: the requests and dollars of each model's pool. Nothing is sent."""
    samplers, data, _ = await _prepare(models, examples, expect, pool, has_grader=False)
    return await count_calls(_pools(samplers, pool), data)


async def _prepare(
    models: Models, examples: Data, expect: AnswerFormatLike | None, pool: int, has_grader: bool
) -> tuple[dict[str, ParallelSampler], Examples, list[str]]:
    """A sampler for each model, the questions to ask, and what the report must say of them."""
    check_count("pool", pool, least=2, most=MAX_POOL)
    llms = _named(models)
    data, notes = await asyncio.to_thread(load_examples, examples, expect=expect), []
    if data.expect is None:
        raise ConfigError(
            "Without golds, nothing tells what kind of answer to vote on. Give expect, such as "
            "NumberAnswer() (--expect number)."
        )
    if isinstance(data.expect, ToolCallAnswer) or any("tools" in m.params for m in llms.values()):
        raise ConfigError("tune replays votes on answers, and not on tool calls. Use compare.")
    with_gold = data.like(example for example in data if example.gold is not None)
    if not has_grader and 0 < len(with_gold) < len(data):
        notes.append(f"Questions without a gold were left out: {len(data) - len(with_gold):,}.")
        data = with_gold
    if len({example.key for example in data}) < 2:
        raise ConfigError("tune needs at least two questions: one to choose, and one to check.")
    return {name: ParallelSampler(m, expect=data.expect) for name, m in llms.items()}, data, notes


def _named(models: Models) -> dict[str, LLM]:
    given = [models] if isinstance(models, LLM | str) else models
    llms = [*map(as_llm, given.values() if isinstance(given, Mapping) else given)]
    if not llms:
        raise ConfigError("tune needs at least one model.")
    for at, llm in enumerate(llms):
        if any(llm.settings() == other.settings() for other in llms[:at]):
            raise ConfigError(f"{llm!r} is given twice, so both would get the same replies.")

    def name(llm: LLM) -> str:
        twins = [other.params for other in llms if other.model == llm.model]
        own = {k: v for k, v in llm.params.items() if any(twin.get(k) != v for twin in twins)}
        ends = {other.model for other in llms if _end(other) == _end(llm)}
        settings = (f"{key}={value}" for key, value in describe(own).items())
        return " ".join([_end(llm) if len(ends) == 1 else llm.model, *settings])

    names = [*map(str, given)] if isinstance(given, Mapping) else [*map(name, llms)]
    if len(set(names)) < len(names):
        raise ConfigError('Name these models in a dict, as in {"small": one, "large": other}.')
    return dict(zip(names, llms, strict=True))


def _end(llm: LLM) -> str:
    return llm.model.rstrip("/").rpartition("/")[2]


def _pools(samplers: Mapping[str, ParallelSampler], size: int) -> dict[str, SelfConsistency]:
    """A vote keeps the refusals that a sampler would replace."""
    return {name: SelfConsistency(sampler, None, n=size) for name, sampler in samplers.items()}


def _whole_questions(folder: RunFolder, names: Sequence[str]) -> Iterator[list[Result]]:
    """The results of each question that every model has answered."""
    waiting: dict[int, dict[str, Result]] = {}
    for result in folder.latest_results():
        if not result.error:
            waiting.setdefault(result.question, {})[result.strategy] = result
            if len(waiting[result.question]) == len(names):
                yield [*map(waiting.pop(result.question).__getitem__, names)]


async def _analyse(
    samplers: Mapping[str, ParallelSampler],
    data: Examples,
    folder: RunFolder,
    run: Report,
    size: int,
    graded: bool,
    notes: list[str],
    usage: Usage,
) -> TuneReport:
    assert data.expect
    drawn: dict[int, list[Drawn]] = {}
    replaced: Counter[str] = Counter()
    for results in _whole_questions(folder, [*samplers]):
        at = results[0].question
        drawn[at] = await read_question(data[at].question, results, data.expect, size)
        replaced.update({r.strategy: len(r.receipts) - len(r.responses) for r in results})
    order = sorted(drawn, key=lambda at: (data[at].key, at))  # Their order must change nothing.
    keys = [data[at].key for at in order]
    errors = [result.error.message for result in run.runs[0].errors if result.error]
    cause = run.stopped or next(iter(errors), None)
    if len(set(keys)) < 2:
        raise DiversekitError(f"Every model must answer two questions at least. {cause}")
    if len(keys) < len(data):
        notes.append(f"This covers {len(keys):,} of the {len(data):,} questions. {cause}")
    notes += run.runs[0].notes
    pools = [Pool.of(each) for each in zip(*map(drawn.__getitem__, order), strict=True)]
    stages, levels = [], {}
    for (name, sampler), pool, replay in zip(
        samplers.items(), pools, await _replays(pools, graded), strict=True
    ):
        notes += pool.notes(name, replaced[name])
        stages.append(await stages_of(name, sampler, replay, at_once=sampler.llm.batch))
        n = min(_SHOWN_VOTE, replay.size)
        levels[f"{name} ×{n}"] = _levels(*(await replay.full_vote(n))[1:])
    last = f"{size - size // 2} other replies of {[*samplers][-1]}"
    return TuneReport(
        Plans(stages, keys),
        subject=f"{run.runs[0].title}, pools of {size}",
        reference=None if graded else f"the vote of {last}",
        by_agreement=levels,
        notes=notes,
        complete=len(keys) == len(data),
        usage=usage,
    )


async def _replays(pools: Sequence[Pool], graded: bool) -> list[Replay]:
    """Without golds, half of the last pool votes on what is right, and the other half competes.

    A vote that was compared with its own replies would look better than it is.
    """
    orders = orders_for(*pools[0].kinds.shape)
    if graded:
        return [Replay(pool, orders) for pool in pools]
    half = orders.shape[-1] // 2
    judge = Replay(pools[-1], orders[..., half:])
    reference = (await judge.full_vote(judge.size))[0][:, None]
    replays = [
        *(Replay(pool, orders) for pool in pools[:-1]),
        Replay(pools[-1], orders[..., :half]),
    ]
    for replay in replays:
        replay.right = replay.kinds == reference
    return replays


def _levels(right: Array, agreement: Array) -> list[Level]:
    levels, above = [], np.inf
    for name, least in _LEVELS.items():
        within, above = (least <= agreement) & (agreement < above), least
        if within.any():
            levels.append(Level(name, float(within.mean()), float(right[within].mean())))
    return levels
