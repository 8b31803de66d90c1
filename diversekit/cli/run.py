"""`diversekit run`."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click

from .._cluster import on_ray
from .._util.storage import read_text
from ..ddprompt import TriggerRouter
from ..ddprompt.router_file import Procedure
from ..embeddings.local import as_embedder
from ..experiments import Report
from ..experiments.data import load_training
from ..experiments.presets import PRESETS, Recipe, Suite, load_task
from ..experiments.presets.recipe import with_params
from ..experiments.presets.training import ROUTED
from ..experiments.runner import DEFAULT_CONCURRENCY
from ..llm import LLM
from ..selection import JudgeScorer
from ..selection.judging import DEFAULT_RUBRIC
from .dry_run import as_data, quietly, show_counts
from .options import data_options, dry_run_option, json_option, models_options, seed_option
from .output import note, print_json
from .report import conclude, following

FLOW_KEY_VARIABLE = "DIVERSEKIT_FLOW_API_KEY"
JUDGE_KEY_VARIABLE = "DIVERSEKIT_JUDGE_API_KEY"

_COUNT = click.IntRange(min=1)
_NAMES = "; ".join(
    f"{name}: {', '.join([*preset.strategies, *preset.extra_strategies])}"
    for name, preset in PRESETS.items()
)


@click.command(context_settings={"show_default": True})
@click.argument("data", nargs=-1)
@click.option("--preset", "preset_name", type=click.Choice(list(PRESETS)), default="everyday")
@click.option("--strategy", "-s", multiple=True, help=f"Run only these; repeat it. {_NAMES}.")
@click.option("-n", type=_COUNT, help="Responses for each question: 5, or the router's k.")
@click.option("--system", help="A system message for every question.")
@click.option("--router", metavar="FILE", help="From `diversekit fit`, for the ddprompt strategy.")
@click.option("--limit", type=_COUNT, help="A random sample of this many questions of each set.")
@click.option("--out", "-o", type=click.Path(file_okay=False), help="By default a folder in runs/.")
@dry_run_option
@click.option("--baseline", help="The strategy from which differences are taken.")
@click.option(
    "--concurrency", type=_COUNT, default=DEFAULT_CONCURRENCY, help="Sets under way at once."
)
@click.option("--ray", metavar="ADDRESS", help="Spread the run over this Ray cluster, or `auto`.")
@click.option("--semantic", is_flag=True, help="Measure semantic diversity.")
@click.option("--flow/--no-flow", default=None, help="Measure flow diversity, as `asking` does.")
@click.option("--flow-model", help="Extracts the flows, in place of --model.")
@click.option("--flow-api-base", metavar="URL", help=f"Its server; key in {FLOW_KEY_VARIABLE}.")
@click.option("--flow-max-tokens", type=_COUNT, help="The most tokens in one flow.")
@click.option("--flow-temperature", type=float, help="For extracting flows.")
@click.option("--judge", is_flag=True, help="Have a model score each response's quality.")
@click.option("--judge-model", help="Scores them, in place of --model.")
@click.option("--judge-api-base", metavar="URL", help=f"Its server; key in {JUDGE_KEY_VARIABLE}.")
@click.option("--rubric", help="What the judge is to take for a good response.")
@click.option(
    "--template",
    metavar="STRATEGY=FILE",
    multiple=True,
    help="asking: a strategy's prompt, in place of our paraphrase of the paper's; repeat it.",
)
@click.option("--train", metavar="FILE", help="ddprompt: train on this, not on part of DATA.")
@click.option("--train-limit", type=_COUNT, default=200, help="ddprompt: questions to fit on.")
@click.option(
    "--procedure",
    type=click.Choice(get_args(Procedure)),
    default="paper",
    help="ddprompt: how to fit and prompt.",
)
@click.option("--clusters", type=_COUNT, help="ddprompt: by default chosen from the data.")
@click.option("--shots", type=_COUNT, default=8, help="ddprompt: demonstrations in a prompt.")
@click.option("--demos", metavar="FILE", help="ddprompt: your own demonstrations.")
@data_options
@seed_option
@json_option
@models_options
def run(
    llms: list[LLM],
    data: tuple[str, ...],
    preset_name: str,
    strategy: tuple[str, ...],
    n: int | None,
    system: str | None,
    router: str | None,
    limit: int | None,
    out: str | None,
    dry_run: bool,
    concurrency: int,
    ray: str | None,
    semantic: bool,
    template: tuple[str, ...],
    train: str | None,
    demos: str | None,
    as_json: bool,
    reading: dict[str, Any],
    **choices: Any,
) -> None:
    """Compare strategies on DATA: files of questions, or benchmarks by name.

    The presets `asking` and `ddprompt` give the two papers' tables. Repeat -m to run each strategy
    with each model. A run buys only the replies that its folder lacks, so it can be resumed, grown
    or graded again. The exit status is 1 if questions failed or remain.
    """
    preset = PRESETS[preset_name]
    if (train or demos) and not preset.trains:
        raise click.UsageError("--train and --demos belong to --preset ddprompt.")
    if template and preset_name != "asking":
        raise click.UsageError("--template belongs to --preset asking.")
    if router and "ddprompt" not in (*preset.strategies, *preset.extra_strategies):
        raise click.UsageError(f"--router has no use in --preset {preset_name}.")
    if router and strategy and not {*strategy} & {*ROUTED}:
        raise click.UsageError("--router is for -s ddprompt. Add that.")
    flow, judge = (
        {name: choices.pop(name) for name in [*choices] if name.startswith(prefixes)}
        for prefixes in ("flow", ("judge", "rubric"))
    )
    llm, fitted = llms[0], TriggerRouter.load(router) if router else None
    training = load_training(train, **reading) if train else None
    seed = choices["seed"] or 0
    tasks = [
        load_task(source, trains=preset.trains, train=training, limit=limit, seed=seed, **reading)
        for source in data or preset.data
    ]
    recipe = Recipe(
        llm,
        strategy or [*dict.fromkeys([*preset.strategies, *["ddprompt"] * bool(router)])],
        n=n or (fitted.k if fitted else 5),
        router=fitted,
        judge=_judge(llm, **judge),
        flow_llm=_flow_llm(llm, preset.flows, **flow),
        embedder=as_embedder(None) if semantic else None,
        demos=load_training(demos, **reading) if demos else None,
        templates=dict(map(_read_template, template)),
        **choices,
    )
    tasks = [replace(task, test=task.test.with_system(system)) for task in tasks]
    suite = Suite(preset, recipe, tasks, llms[1:])
    if dry_run:
        _count(suite, as_json)
        return
    name = preset_name if len(tasks) > 1 else f"{preset_name}-{tasks[0].test.name}"
    _run(suite, Path(out or Path("runs", name)), concurrency, ray, as_json)


def _read_template(option: str) -> tuple[str, str]:
    strategy, _, file = option.partition("=")
    if not file:
        raise click.UsageError(f"--template takes STRATEGY=FILE, not {option!r}.")
    return strategy, read_text(file).strip()


def _flow_llm(
    llm: LLM,
    by_default: bool,
    flow: bool | None,
    flow_model: str | None,
    flow_api_base: str | None,
    flow_max_tokens: int | None,
    flow_temperature: float | None,
) -> LLM | None:
    other = _other_llm(llm, "flow", flow_model, flow_api_base, FLOW_KEY_VARIABLE)
    if flow is False or not (flow or flow_model or by_default):
        return None
    given = {"max_tokens": flow_max_tokens, "temperature": flow_temperature}
    return with_params(other, other.params | {k: v for k, v in given.items() if v is not None})


def _judge(
    llm: LLM, judge: bool, judge_model: str | None, judge_api_base: str | None, rubric: str | None
) -> JudgeScorer | None:
    other = _other_llm(llm, "judge", judge_model, judge_api_base, JUDGE_KEY_VARIABLE)
    return JudgeScorer(other, rubric or DEFAULT_RUBRIC) if judge or judge_model or rubric else None


def _other_llm(llm: LLM, role: str, model: str | None, api_base: str | None, variable: str) -> LLM:
    """The model that measures the responses, under the run's budget. By default it is `llm`."""
    if api_base and not model:
        raise click.UsageError(f"--{role}-api-base needs --{role}-model.")
    key = os.environ.get(variable) if api_base else None
    return LLM(model, api_base=api_base, api_key=key, budget=llm.budget) if model else llm


def _run(suite: Suite, out: Path, concurrency: int, ray: str | None, as_json: bool) -> None:
    async def run_suite() -> Report:
        async with on_ray(ray):
            return await suite.run(out, concurrency)

    with following(out) as (follow, meter):
        suite = replace(suite, recipe=replace(suite.recipe, on_progress=follow))
        report = asyncio.run(run_suite())
    conclude(report, out, meter, as_json)
    if report.stopped or not report.complete:
        raise SystemExit(1)


def _count(suite: Suite, as_json: bool) -> None:
    counts = quietly(suite.count_calls())
    if as_json:
        print_json(
            {data: {k: as_data(c) for k, c in part.items()} for data, part in counts.items()}
        )
    else:
        show_counts({f"{data}: {k}": c for data, part in counts.items() for k, c in part.items()})
        if len(suite.recipe.strategies) > 1:
            note("Each strategy is counted alone. Those that ask the same thing share replies.")
