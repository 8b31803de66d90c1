"""`diversekit report`, and how `run` and `tune` show their progress and their reports."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from .._types.usage import Meter, track_usage
from ..errors import DiversekitError
from ..experiments import RunProgress
from ..experiments.report import FORMATS, Report
from ..experiments.report.document import Document
from .output import note, printable, progress

_FILE = click.Path(dir_okay=False)


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False))
@click.option("--baseline", help="The strategy from which differences are taken.")
@click.option(
    "--pass-at",
    metavar="K",
    type=click.IntRange(min=1),
    multiple=True,
    help="Add pass@K; repeat it.",
)
@click.option("--format", "ending", type=click.Choice(FORMATS), help="Print this, not tables.")
@click.option("--out", "-o", type=_FILE, help="Write a .md, .csv, .json or .html file.")
@click.option("--export", type=_FILE, help="Write a row a response: .jsonl, .csv or .parquet.")
@click.option("--wrong", is_flag=True, help="Export only the wrong responses.")
def report(
    folders: tuple[str, ...],
    baseline: str | None,
    pass_at: tuple[int, ...],
    ending: str | None,
    out: str | None,
    export: str | None,
    wrong: bool,
) -> None:
    """Show the results of runs, finished or not. No model is called."""
    if ending and out and Path(out).suffix.lower() != f".{ending}":
        raise click.UsageError(f"With --format {ending}, --out must end in .{ending}.")
    if wrong and not export:
        raise click.UsageError("--wrong needs --export. The HTML report has a filter of its own.")
    loaded = Report.load(*folders, baseline=baseline, pass_at=pass_at)
    if export:
        loaded.export(export, wrong=wrong)
    if out:
        loaded.save(out)
    elif ending:
        click.echo(loaded.render(ending).encode(), nl=False)
    elif not export:
        show(loaded)


def show(report: Document) -> None:
    from rich.console import Console

    console = Console()
    if console.is_terminal:
        console.print(report, crop=False)
    else:
        click.echo(str(report))


@contextmanager
def following(folder: Path) -> Iterator[tuple[Callable[[str, RunProgress], None], Meter]]:
    """A bar that is told each stage's progress, and a meter of what the block spends."""
    with progress("Running") as update, track_usage() as meter:

        def follow(stage: str, state: RunProgress) -> None:
            label = f"{stage}, {state.failed:,} failed" if state.failed else stage
            update(state.done + state.failed, meter.usage, state.total, label=printable(label))

        try:
            yield follow, meter
        except (DiversekitError, KeyboardInterrupt):
            if meter.usage.total_tokens:
                note(f"Spent {meter.usage}. The replies are in {folder}; the same command resumes.")
            raise


def conclude(report: Document, folder: Path, meter: Meter, as_json: bool) -> None:
    if as_json:
        click.echo(report.render("json"), nl=False)
    else:
        show(report)
    note(f"Spent {meter.usage}. See {folder / 'report.html'}")
