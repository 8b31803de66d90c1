"""`diversekit tune`."""

import asyncio
from pathlib import Path
from typing import Any

import click

from .. import experiments
from ..errors import ConfigError
from ..experiments import RunProgress, count_tune_calls, load_examples
from ..experiments.runner import DEFAULT_CONCURRENCY
from ..experiments.tuning.run import DEFAULT_POOL
from ..llm import LLM
from ..selection import save_selector
from .dry_run import as_data, quietly, show_counts
from .options import data_options, dry_run_option, json_option, models_options, seed_option
from .output import note, print_json
from .report import conclude, following

_COUNT, _AMOUNT = click.IntRange(min=1), click.FloatRange(min=0)


@click.command(context_settings={"show_default": True})
@click.argument("data")
@click.option("--pool", default=DEFAULT_POOL, help="Replies from each model for each question.")
@click.option("--limit", type=_COUNT, help="A random sample of this many questions.")
@click.option("--system", help="A system message for every question.")
@click.option("--accuracy", type=click.FloatRange(0, 1), help="Pick the cheapest that reaches it.")
@click.option("--usd", type=_AMOUNT, help="Pick the best for this many dollars a question.")
@click.option("--tokens", type=_AMOUNT, help="Pick the best for this many tokens a question.")
@click.option("--seconds", type=_AMOUNT, help="The longest wait for an average question.")
@click.option("--out", "-o", type=click.Path(file_okay=False), help="By default a folder in runs/.")
@dry_run_option
@click.option(
    "--concurrency", type=_COUNT, default=DEFAULT_CONCURRENCY, help="Pools under way at once."
)
@click.option("--ray", metavar="ADDRESS", help="Spread the run over this Ray cluster, or `auto`.")
@data_options
@seed_option
@json_option
@models_options
def tune(
    llms: list[LLM],
    data: str,
    pool: int,
    limit: int | None,
    system: str | None,
    accuracy: float | None,
    usd: float | None,
    tokens: float | None,
    seconds: float | None,
    out: str | None,
    dry_run: bool,
    as_json: bool,
    reading: dict[str, Any],
    **running: Any,
) -> None:
    """Find the vote or cascade that is best for its cost on DATA, and save it for `select`.

    Give each model with -m, from the weakest up. By default it picks the cheapest selector within
    a point of the most accurate. Running it again buys only the replies that its folder lacks.
    """
    is_capped = usd is not None or tokens is not None
    if accuracy is not None and is_capped:
        raise click.UsageError(
            "Give --accuracy for the cheapest, or --usd or --tokens for the best."
        )
    seed = running["seed"] or 0
    examples = load_examples(data, limit=limit, seed=seed, **reading).with_system(system)
    if dry_run:
        counts = quietly(count_tune_calls(llms, examples, pool=pool))
        if as_json:
            print_json({name: as_data(count) for name, count in counts.items()})
        else:
            show_counts(counts)
        return
    folder = Path(out or Path("runs", f"tune-{examples.name}"))
    with following(folder) as (follow, meter):

        def advance(state: RunProgress) -> None:
            follow("Drawing" if state.done + state.failed < state.total else "Replaying", state)

        report = asyncio.run(
            experiments.tune(llms, examples, pool=pool, out=folder, on_progress=advance, **running)
        )
    unmet = None
    try:
        if is_capped:
            selector = report.best(usd, tokens=tokens, seconds=seconds)
        else:
            selector = report.cheapest(accuracy, seconds=seconds)
    except ConfigError as error:  # The report is still worth showing.
        unmet = error
    else:
        report.chosen = report[selector]
        report.save_all(folder)
        save_selector(selector, folder / "selector.json")
    conclude(report, folder, meter, as_json)
    if unmet:
        raise click.ClickException(f"{unmet} No selector was saved.")
    note(f"To use it: diversekit select --selector {folder / 'selector.json'} PROMPT")
    if not report.complete:
        raise SystemExit(1)
