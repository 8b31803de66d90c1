"""`diversekit report`."""

from pathlib import Path

import click

from ..experiments.report import FORMATS, Report


@click.command()
@click.argument("folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False))
@click.option("--baseline", help="The strategy from which differences are taken.")
@click.option("--format", "ending", type=click.Choice(FORMATS), help="Print this, not tables.")
@click.option(
    "--out", "-o", type=click.Path(dir_okay=False), help="Write a .md, .csv, .json or .html file."
)
def report(
    folders: tuple[str, ...], baseline: str | None, ending: str | None, out: str | None
) -> None:
    """Show the results of runs, finished or not. No model is called."""
    if ending and out and Path(out).suffix.lower() != f".{ending}":
        raise click.UsageError(f"With --format {ending}, --out must end in .{ending}.")
    loaded = Report.load(*folders, baseline=baseline)
    if out:
        loaded.save(out)
    elif ending:
        click.echo(loaded.render(ending).encode(), nl=False)
    else:
        show(loaded)


def show(report: Report) -> None:
    from rich.console import Console

    console = Console()
    if console.is_terminal:
        console.print(report)
    else:
        click.echo(str(report))
