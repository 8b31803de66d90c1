"""What `compare` returns, and `diversekit report` prints."""

from __future__ import annotations

import json
from pathlib import Path
from typing import TYPE_CHECKING

from ..._types.record import Record
from ..._util.storage import StrPath, format_header, write_atomically
from ...errors import ConfigError, StorageError
from ..folder import RunFolder
from . import formats
from .summary import RunSummary, StrategySummary, summarize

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
        renderers = {"md": formats.markdown, "csv": formats.spreadsheet, "html": formats.page}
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

        return Group(*formats.terminal(self))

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
