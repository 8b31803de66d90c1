"""`diversekit select`."""

import asyncio
from collections.abc import Callable
from typing import Any

import click

from .._types.usage import track_usage
from .._util.export import plain
from ..answers import AnswerFormat
from ..ddprompt import DDPromptSampler, TriggerRouter
from ..llm import LLM
from ..samplers import ParallelSampler, Sampler
from ..selection import (
    BestOfN,
    Cascade,
    Confident,
    ConsensusVoter,
    Decided,
    Decision,
    Fuse,
    GoodEnough,
    JudgeScorer,
    JudgeVoter,
    LogprobScorer,
    MajorityVoter,
    RewardModelScorer,
    Scorer,
    SelectionError,
    Selector,
    StopRule,
    TopScoreVoter,
    Voter,
    WeightedVoter,
)
from ..selection.cascade import staged, stages_of
from ..selection.decision import DECLINED, answered
from ..selection.judging import DEFAULT_RUBRIC
from .job import Job, as_line, job_options
from .options import (
    agreement_option,
    models_options,
    refuse_beside_selector,
    selector_option,
    spare_option,
)
from .output import note, note_failures, one_line, print_json, printable, progress

VOTERS: dict[str, Callable[[], Voter]] = {
    "majority": MajorityVoter,
    "weighted": WeightedVoter,
    "top-score": TopScoreVoter,
    "consensus": ConsensusVoter,
}
STOP_RULES: dict[str, Callable[[], StopRule | None]] = {
    "decided": Decided,
    "confident": Confident,
    "never": lambda: None,
}

_VOTING = (
    "sizes agreement spare router stop patience good_enough min_wave scorer rubric reward_model "
    "voter fuse expect schema vary"
)
_ROWS, _BAR, _LABEL = 10, 20, 48


@click.command()
@click.option(
    "-n",
    "sizes",
    type=int,
    multiple=True,
    help="The most samples to draw. By default 5, or the router's k. With several -m, give one for "
    "each; by default 2, and 1 for the last.",
)
@selector_option
@agreement_option
@spare_option
@click.option("--router", metavar="FILE", help="Ask with the triggers that `diversekit fit` chose.")
@click.option("--stop", type=click.Choice(list(STOP_RULES)), help="By default decided.")
@click.option("--patience", type=int, help="Stop when confident, with this setting.")
@click.option("--good-enough", type=float, metavar="SCORE", help="Stop at this score, from 0 to 1.")
@click.option("--min-wave", type=int, default=1, help="The fewest samples to draw at a time.")
@click.option("--scorer", type=click.Choice(["judge", "logprob"]), help="Score with the model.")
@click.option(
    "--rubric", help="Have the model compare the responses by this description of a good one."
)
@click.option("--reward-model", metavar="ID", help="Score with this Hugging Face model.")
@click.option(
    "--voter",
    type=click.Choice([*VOTERS, "judge"]),
    help="By default majority, top-score if scored, or judge with --rubric.",
)
@click.option("--fuse", is_flag=True, help="Have the model write one response from the candidates.")
@job_options
@models_options
def select(
    llms: list[LLM],
    job: Job,
    saved: BestOfN | Cascade | None,
    sizes: tuple[int, ...],
    agreement: float | tuple[float, ...] | None,
    spare: int | None,
    router: str | None,
    stop: str | None,
    patience: int | None,
    good_enough: float | None,
    min_wave: int,
    scorer: str | None,
    rubric: str | None,
    reward_model: str | None,
    voter: str | None,
    fuse: bool,
) -> None:
    """Pick the best of several responses. With PROMPT as -, read it from standard input.

    Several -m make a cascade, which asks the next model only where the replies do not agree.
    """

    if rubric and not (voter or scorer or reward_model) and good_enough is None:
        voter = "judge"

    def selector_of(llm: LLM) -> BestOfN:
        sampler = _sampler(llm, router, job.expect)
        return BestOfN(
            job.grid_over(sampler) or sampler,
            _scorer(llm, scorer, None if voter == "judge" else rubric, reward_model),
            _voter(llm, voter, rubric),
            _stop_rule(stop, patience, good_enough),
            min_wave=min_wave,
            spare=spare,
            finish=Fuse(llm) if fuse else None,
        )

    if saved:
        refuse_beside_selector(*_VOTING.split())
    selector = saved or staged([*map(selector_of, llms)], sizes, agreement)
    stages, n = stages_of(selector), next(iter(sizes), None)
    expect = selector.sampler.expect
    if job.dry_run:
        job.count_calls(selector.select, n)
        return
    if job.source or job.out or job.export:
        results = job.run_many(selector.select_many, n)
        job.deliver(results, (_line(each, expect) for each in results), "decision")
        return
    try:
        decision = asyncio.run(_follow(selector, job, n))
    except SelectionError as error:
        for text in error.samples.texts:
            note(f"{text}\n")
        raise
    with_answer = expect is not None
    if job.as_json:
        print_json(_as_data(decision))
    else:
        _show(decision, with_answer=with_answer)
    if decision.stage is not None:
        for each in sorted([*decision.others, decision], key=lambda each: each.stage or 0):
            votes = [group.votes for group in each.tally]
            note(f"{llms[each.stage or 0].model}: votes {votes} ({each.stop_reason})")
    by_text = stages[0].voter.ranks_by == "votes" and not (with_answer or fuse)
    _note_problems(decision, by_text=by_text)
    if answered(decision).answer is None:
        raise click.ClickException("No reply gave a readable answer.")


def _sampler(llm: LLM, router: str | None, expect: AnswerFormat | None) -> Sampler:
    if router is None:
        return ParallelSampler(llm, expect=expect)
    return DDPromptSampler(llm, TriggerRouter.load(router), expect=expect)


def _scorer(llm: LLM, name: str | None, rubric: str | None, model: str | None) -> Scorer | None:
    if (model and (name or rubric)) or (rubric and name == "logprob"):
        raise click.UsageError("Give one scorer: a judge, logprob or a reward model.")
    if rubric or name == "judge":
        return JudgeScorer(llm, rubric or DEFAULT_RUBRIC)
    if model:
        return RewardModelScorer(model)
    return LogprobScorer() if name else None


def _voter(llm: LLM, name: str | None, rubric: str | None) -> Voter | None:
    if name == "judge":
        return JudgeVoter(llm, rubric or DEFAULT_RUBRIC)
    return VOTERS[name]() if name else None


def _stop_rule(name: str | None, patience: int | None, score: float | None) -> StopRule | None:
    names = {name, patience is not None and "confident", score is not None and "good-enough"}
    if len(names - {None, False}) > 1:
        raise click.UsageError("--stop, --patience and --good-enough name different rules.")
    if score is not None:
        return GoodEnough(score)
    return STOP_RULES[name or "decided"]() if patience is None else Confident(patience)


async def _follow(selector: Selector, job: Job, n: int | None) -> Decision:
    with progress("Selecting") as update, track_usage() as meter:
        selecting = asyncio.create_task(
            selector.select(job.messages, n, seed=job.seed, seen=job.seen)
        )
        while (await asyncio.wait([selecting], timeout=0.2))[1]:
            update(meter.usage.calls, meter.usage)
        return selecting.result()


def _line(decision: Decision, expect: AnswerFormat | None) -> str:
    """The answer, or else the winning reply. It is empty where there is none, to keep the order."""
    if decision.answer is None:
        return ""
    is_plain = expect and not isinstance(plain(decision.answer), dict)
    return one_line(str(decision.answer)) if is_plain else as_line(decision.best)


def _as_data(decision: Decision) -> dict[str, Any]:
    samples = {"samples": decision.samples.candidates, "failures": decision.samples.failures}
    tally = [vars(group) | {"votes": group.votes} for group in decision.tally]
    vote = {"tally": tally, "why": decision.tally.why(), "agreement": decision.agreement}
    vote |= {"tied": decision.tied, "reason": decision.reason}
    return vars(decision) | samples | vote | {"others": [*map(_as_data, decision.others)]}


def _show(decision: Decision, *, with_answer: bool) -> None:
    """The winning reply on standard output, so that it can be piped, and the tally beside it."""
    click.echo(printable(decision.best.text), err=decision.stop_reason == DECLINED)
    click.echo(err=True)
    for reason in decision.tally.why():
        note(reason)
    shown = decision.tally[:_ROWS]
    labels = [_label(group.answer) for group in shown]
    weighed = any(group.weight != group.votes for group in decision.tally)
    for group, label in zip(shown, labels, strict=True):
        bar = "█" * max(1, round(_BAR * group.votes / len(decision.samples)))
        weight = f"  weight {group.weight:.2f}" if weighed else ""
        row = f"{label:<{max(map(len, labels))}}{weight}  {group.votes:>3} {bar}"
        click.secho(row, fg="green" if group is shown[0] else None, err=True)
    if len(decision.tally) > _ROWS:
        note(f"and {len(decision.tally) - _ROWS:,} more answers")
    if decision.reason:
        note(f"The judge: {printable(decision.reason)}")
    if with_answer and decision.answer is not None and "\n" not in str(decision.answer):
        click.secho(f"Answer: {printable(str(decision.answer))}", bold=True)


def _label(answer: Any) -> str:
    text = printable(" ".join(str(answer).split()))
    return text if len(text) <= _LABEL else f"{text[: _LABEL - 1]}…"


def _note_problems(decision: Decision, *, by_text: bool) -> None:
    samples, tally = decision.samples, decision.tally
    note_failures(samples)
    for message in {failure.message for failure in decision.score_failures.values()}:
        click.secho(f"Not scored: {printable(message)}", fg="yellow", err=True)
    if by_text and len(tally) == len(samples) > 1:
        note("No two replies were the same. Use --expect, --rubric or --voter consensus.")
    elif decision.tied and not decision.best.meta.get("fused"):
        note("Several answers tied for first place.")
    if failure := decision.finish_failure:
        click.secho(f"Not fused: {printable(failure.message)}", fg="yellow", err=True)
    abstained = len(samples) - sum(group.votes for group in (*tally.rounds, tally)[0])
    drawn = f"{len(samples):,} drawn" + (f", {abstained:,} abstained" if abstained else "")
    note(f"{drawn} ({decision.stop_reason.replace('_', ' ')}); {decision.usage}")
