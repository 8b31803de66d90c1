"""`diversekit fit`."""

import asyncio
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import click

from .._types.example import Example
from .._util.concurrency import gather
from .._util.extras import require
from .._util.storage import read_text
from ..answers import AnswerFormat
from ..ddprompt import TRIGGERS, FitError, FitProgress, TriggerRouter, TriggerSampler
from ..ddprompt.fit.fitting import identity
from ..ddprompt.router import style_of
from ..ddprompt.router_file import Procedure
from ..errors import DiversekitError
from ..experiments import load_examples
from ..experiments.data import load_training
from ..experiments.dry_run import SAMPLE_SIZE, CallCount, rehearse, total
from ..llm import LLM
from .dry_run import note_prices, price_of, quietly
from .options import data_options, dry_run_option, model_options, seed_option
from .output import note, printable, progress

_FILE = click.Path(dir_okay=False, path_type=Path)
_COUNT = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("data")
@click.option("--out", "-o", type=_FILE, default="router.json", help="Where to save the router.")
@click.option("--clusters", type=_COUNT, help="By default the data decides.")
@click.option("-k", type=_COUNT, default=5, help="How many triggers a question gets.")
@click.option("--per-cluster", type=_COUNT, default=100, help="Questions to sample from each.")
@click.option("--procedure", type=click.Choice(get_args(Procedure)), default="adaptive")
@click.option("--triggers", type=_FILE, help="Your own, one a line. By default the paper's 14.")
@click.option("--held-out", type=_COUNT, help="Test on this many questions whether routing helps.")
@click.option("--embedder", help="A sentence-transformers model. By default all-MiniLM-L6-v2.")
@click.option(
    "--device", type=click.Choice(["cpu", "gpu"]), help="By default a GPU if there is one."
)
@click.option("--plot", type=_FILE, help="Draw accuracy by cluster in this PNG, SVG or PDF file.")
@dry_run_option
@data_options
@seed_option
@model_options
def fit(
    llm: LLM,
    data: str,
    out: Path,
    triggers: Path | None,
    held_out: int | None,
    plot: Path | None,
    dry_run: bool,
    reading: dict[str, Any],
    **options: Any,
) -> None:
    """Fit a DDPrompt router on DATA: a benchmark's name, or a file of questions and answers.

    Replies are kept in OUT.journal, so the same command resumes a fit that was stopped.
    """
    if out.resolve() == Path(data).expanduser().resolve():
        raise click.UsageError("--out would replace DATA. Choose another file.")
    if plot:
        require("matplotlib", extra="plot")
    options |= _examples(data, held_out, reading)
    lines = read_text(triggers).splitlines() if triggers else TRIGGERS
    options["triggers"] = [line.strip() for line in lines if line.strip()]
    journal = Path(f"{out}.journal")
    draft = out.with_suffix(".partial.json")
    trial = quietly(_try_out(llm, **options)) if dry_run else None
    try:
        router = asyncio.run(_fit(llm, trial, journal=journal, **options))
    except (DiversekitError, KeyboardInterrupt) as error:
        if isinstance(error, FitError):
            error.router.save(draft)
            note(f"The router so far is in {draft}.")
        if llm.usage.total_tokens:
            note(f"Spent {llm.usage}. Run the same command to resume from {journal}.")
        raise
    router.save(out)
    click.echo(printable(str(router)))
    note(f"Saved {out}. Spent {llm.usage}.")
    if plot:
        router.plot(plot)


def _examples(data: str, held_out: int | None, reading: dict[str, Any]) -> dict[str, Any]:
    """A benchmark holds out from its test part, and a file from its own questions."""
    examples = load_training(data, **reading)
    aside = load_examples(data, limit=held_out, **reading) if held_out else ()
    questions = set(map(identity, aside))
    rest = [example for example in examples if identity(example) not in questions]
    if aside and not rest:
        raise click.UsageError(f"--held-out leaves none of {len(examples)} questions to fit on.")
    return {"examples": rest, "held_out": aside, "expect": examples.expect}


async def _try_out(
    llm: LLM,
    examples: Sequence[Example],
    triggers: Sequence[str],
    procedure: Procedure,
    expect: AnswerFormat | None,
    **other: Any,
) -> CallCount:
    """What some of the fit's calls would cost."""
    sampler = TriggerSampler(llm, triggers, expect=expect, style=style_of(procedure))
    questions = [example.prompt for example in examples[:SAMPLE_SIZE]]
    return await rehearse(lambda: gather(sampler.sample(q, 1, top_up=False) for q in questions))


async def _fit(llm: LLM, trial: CallCount | None, **options: Any) -> TriggerRouter:
    """With a dry run's `trial`, it ends once it has stated its plan."""
    with progress("Fitting") as update:

        def show(state: FitProgress) -> None:
            plan = None
            if not state.calls:
                plan = (
                    f"{state.clusters} clusters, {state.questions:,} sampled questions: "
                    f"at most {state.most_calls:,} calls."
                )
            update(state.calls, state.usage, state.most_calls, line=plan)
            if trial is not None:
                most = total([trial], state.most_calls / trial.most)
                click.echo(f"That many calls: {price_of(most)}.")
                note_prices(most)
                raise click.exceptions.Exit

        async with llm:
            return await TriggerRouter.fit(llm, on_progress=show, **options)
