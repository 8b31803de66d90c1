"""What `compare` returns, as Markdown, CSV, HTML and tables. Text stays text in each."""

from __future__ import annotations

import csv
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from ..._types.record import Record
from ..._util.export import inert
from ..._util.storage import StrPath, format_header, write_atomically
from ...errors import ConfigError, StorageError
from ...metrics import Estimate
from ..folder import RunFolder
from .plots import plots_of
from .summary import RunSummary, StrategySummary, summarize
from .tables import BRIEF_LEGEND, LEGEND, Table, brief_tables_of, notes_of, overview_of, tables_of

if TYPE_CHECKING:
    from rich.console import RenderableType

FORMATS = ("md", "csv", "json", "html")


class Report(Record):
    """Strategies side by side. Print it, save it, or read `report["vote"].metrics["accuracy"]`."""

    runs: list[RunSummary]
    """One for each data set."""
    stopped: str | None = None
    """Why the run ended early, such as a spent budget."""

    @classmethod
    def load(cls, *folders: StrPath, baseline: str | None = None) -> Report:
        """The report of runs on disk, finished or not. No model is called.

        Args:
            folders: Run folders, or folders that hold one run for each data set.
            baseline: The strategy from which differences are taken.
        """
        runs = []
        for folder in map(Path, folders):
            headers = [*folder.glob("run.json")] or sorted(folder.glob("*/run.json"))
            if not headers:
                raise StorageError(f"{folder} holds no run: it has no run.json.")
            try:
                runs += [summarize(RunFolder(header.parent), baseline) for header in headers]
            except LookupError as error:
                raise StorageError(
                    f"The files in {folder} do not belong together: {error!r}."
                ) from error
        return cls(runs=runs)

    def __getitem__(self, strategy: str) -> StrategySummary:
        if len(self.runs) != 1:
            raise ConfigError("With several data sets, use report.runs[i].strategies[name].")
        return self.runs[0].strategies[strategy]

    @property
    def complete(self) -> bool:
        """Whether every strategy has been scored on every question, without an error."""
        strategies = [s for run in self.runs for s in run.strategies.values()]
        return not any(run.errors for run in self.runs) and not any(s.pending for s in strategies)

    def render(self, format: str) -> str:
        """The report as `"md"`, `"csv"`, `"json"` or `"html"`."""
        if format == "json":
            return json.dumps(format_header("report", 1) | self.model_dump(), indent=2) + "\n"
        renderers = {"md": _markdown, "csv": _spreadsheet, "html": _page}
        if format not in renderers:
            raise ConfigError(f"A report's format is one of {', '.join(FORMATS)}, not {format!r}.")
        return renderers[format](self).encode(errors="replace").decode()

    def save(self, path: StrPath) -> None:
        """Write the report in the format that the path's ending names."""
        write_atomically(path, self.render(Path(path).suffix.lower().removeprefix(".")))

    def save_all(self, folder: StrPath) -> None:
        """Write `report.md`, `.csv`, `.json` and `.html` in a folder."""
        for ending in FORMATS:
            self.save(Path(folder, f"report.{ending}"))

    def __rich__(self) -> RenderableType:
        from rich.console import Group

        return Group(*_terminal(self))

    def __str__(self) -> str:
        from rich.console import Console

        console = Console(color_system=None, width=100, force_jupyter=False)
        with console.capture() as capture:
            console.print(self)
        return "\n".join(line.rstrip() for line in capture.get().splitlines())

    def __repr__(self) -> str:
        return f"<Report on {'; '.join(run.title for run in self.runs)}>"

    def _repr_markdown_(self) -> str:
        return self.render("md")


class _Heading(str): ...


def _blocks(report: Report, *, brief: bool = False) -> Iterator[Table | str]:
    yield from overview_of(report.runs)
    for run in report.runs:
        yield _Heading(run.title)
        yield from brief_tables_of(run) if brief else tables_of(run)
        yield from notes_of(run)
    yield BRIEF_LEGEND if brief else LEGEND
    if report.stopped:
        yield f"Stopped early: {report.stopped}"


def _one_line(text: str) -> str:
    """Without the control characters that would steer a terminal or break a row."""
    return "".join(character if character.isprintable() else " " for character in text)


def _terminal(report: Report) -> Iterator[RenderableType]:
    from rich import box, table
    from rich.text import Text

    for block in _blocks(report, brief=True):
        if isinstance(block, str):
            yield Text(_one_line(block), "bold underline" if isinstance(block, _Heading) else "")
            continue
        grid = table.Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        grid.add_column(Text(_one_line(block.title)), overflow="fold")
        for column in block.columns:
            grid.add_column(Text(_one_line(column)), overflow="fold")
        widths = [
            max(len(c.value) for c in cells) for cells in zip(*block.rows.values(), strict=True)
        ]
        for name, cells in block.rows.items():
            # Without its space, an interval moves to the next line whole.
            parts = [
                (cell.value.rjust(width), (f" {cell.interval.replace(' ', '')}", "dim"))
                for cell, width in zip(cells, widths, strict=True)
            ]
            grid.add_row(Text(_one_line(name)), *(Text.assemble(*part) for part in parts))
        yield grid


def _markdown(report: Report) -> str:
    def escape(text: str) -> str:
        return re.sub(r"[\\`*_\[\]|]", r"\\\g<0>", _one_line(text)).replace("<", "&lt;")

    paragraphs = []
    for block in _blocks(report):
        if isinstance(block, str):
            paragraphs.append(("## " if isinstance(block, _Heading) else "") + escape(block))
            continue
        rows = [
            list(map(escape, [block.title, *block.columns])),
            ["---", *["---:"] * len(block.columns)],
            *([escape(name), *map(str, cells)] for name, cells in block.rows.items()),
        ]
        paragraphs.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return "\n\n".join(paragraphs) + "\n"


def _spreadsheet(report: Report) -> str:
    """One row for each data set, strategy and metric."""

    def label(text: str) -> str:
        return inert(_one_line(text).strip())

    def numbers(estimate: Estimate | None) -> list[float | None]:
        return [estimate.mean, estimate.low, estimate.high] if estimate else [None] * 3

    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    buffer.write(
        "data,strategy,failed,pending,metric,questions,mean,low,high,"
        "baseline,difference,difference_low,difference_high\n"
    )
    for run in report.runs:
        for name, strategy in run.strategies.items():
            start = [label(run.name), label(name), strategy.failed, strategy.pending]
            for metric, estimate in strategy.metrics.items():
                difference = [label(run.baseline), *numbers(strategy.differences.get(metric))]
                writer.writerow([*start, metric, estimate.count, *numbers(estimate), *difference])
            if not strategy.metrics:
                writer.writerow(start + [None] * 9)
    return buffer.getvalue()


def _page(report: Report) -> str:
    from jinja2 import Environment, FileSystemLoader

    environment = Environment(loader=FileSystemLoader(Path(__file__).parent), autoescape=True)
    helpers = {f.__name__: f for f in (tables_of, overview_of, notes_of, plots_of, json.dumps)}
    return environment.get_template("page.html").render(helpers, report=report, legend=LEGEND)
