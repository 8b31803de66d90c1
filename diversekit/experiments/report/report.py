"""What `compare` returns: a verdict, every figure, and every response."""

from __future__ import annotations

import csv
import io
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from ..._types.record import Record
from ..._util.export import Columns, export_rows, inert
from ..._util.storage import StrPath, format_header
from ...errors import ConfigError, StorageError, check_count
from ...metrics import Estimate, bootstrap
from ..folder import RunFolder, refuse_run_file
from .blocks import blocks_of
from .document import Block, Document, one_line
from .rows import rows_of
from .summary import RunSummary, StrategySummary, summarize
from .verdict import frontier_of, verdict_of

FORMATS = ("md", "csv", "json", "html")


class Report(Document, Record):
    """Strategies side by side. Print it, save it, or read `report["vote"].metrics["accuracy"]`."""

    formats: ClassVar[tuple[str, ...]] = FORMATS

    runs: list[RunSummary]
    """One for each data set."""
    stopped: str | None = None
    """Why the run ended early, such as a spent budget."""

    @classmethod
    def load(
        cls, *folders: StrPath, baseline: str | None = None, pass_at: Sequence[int] = ()
    ) -> Report:
        """The report of runs on disk, finished or not. No model is called.

        Args:
            folders: Run folders, or folders that hold one run for each data set.
            baseline: The strategy from which differences are taken.
            pass_at: Add pass@k for each of these k to the metrics and the differences.
        """
        for k in pass_at:
            check_count("k", k)
        runs = []
        for folder in map(Path, folders):
            headers = [*folder.glob("run.json")] or sorted(folder.glob("*/run.json"))
            if not headers:
                raise StorageError(f"{folder} holds no run: it has no run.json.")
            try:
                runs += [summarize(RunFolder(h.parent), baseline, pass_at) for h in headers]
            except LookupError as error:
                raise StorageError(
                    f"The files in {folder} do not belong together: {error!r}."
                ) from error
        return cls(runs=runs)

    def __getitem__(self, strategy: str) -> StrategySummary:
        return self._run.strategies[strategy]

    @property
    def _run(self) -> RunSummary:
        if len(self.runs) != 1:
            raise ConfigError(
                "With several data sets, use report.runs[i].strategies[name], or load one's folder."
            )
        return self.runs[0]

    @property
    def verdict(self) -> str:
        """Which strategy is best, and whether the questions show it to be worth its cost."""
        if len(self.runs) == 1:
            return verdict_of(self._run)
        return "\n".join(f"{run.name}: {verdict_of(run)}" for run in self.runs)

    @property
    def frontier(self) -> list[str]:
        """The strategies that are better than every cheaper one, cheapest first."""
        return [point.name for point in frontier_of(self._run)]

    @property
    def complete(self) -> bool:
        """Whether every strategy has been scored on every question, without an error."""
        strategies = [s for run in self.runs for s in run.strategies.values()]
        return not any(run.errors for run in self.runs) and not any(s.pending for s in strategies)

    def pass_at(self, k: int) -> dict[str, Estimate]:
        """pass@k of each graded sampler that drew as many as k responses."""
        check_count("k", k)
        values: dict[str, dict[int, float]] = {name: {} for name in self._run.strategies}
        in_reach = set()
        for result in self._run.contents()[1]:
            if (value := result.pass_at(k)) is not None:
                values[result.strategy][result.question] = value
                if len(result.responses) >= k:
                    in_reach.add(result.strategy)
        return {
            name: bootstrap([by_question[at] for at in sorted(by_question)])
            for name, by_question in values.items()
            if name in in_reach
        }

    def rows(self, *, wrong: bool = False) -> list[Columns]:
        """A flat dict for each response, or only for each `wrong` one, question by question."""
        rows = []
        for run in self.runs:
            order = {name: place for place, name in enumerate(run.strategies)}
            rows += sorted(
                rows_of(run, wrong),
                key=lambda row: (row["question_number"], order[row["strategy"]]),
            )
        return rows

    def export(self, path: StrPath, *, wrong: bool = False) -> None:
        """Write the rows to a `.jsonl`, `.csv` or `.parquet` file, in the order of the results."""
        refuse_run_file(path)
        export_rows(lambda: (row for run in self.runs for row in rows_of(run, wrong)), path)

    def in_memory(self) -> Report:
        """The same report with its own copy of the results, so that its folder can be deleted."""

        def held(run: RunSummary) -> RunSummary:
            examples, results = run.contents()
            return run.model_copy(update={"source": (examples, list(results))})

        return self.model_copy(update={"runs": list(map(held, self.runs))})

    def blocks(self, brief: bool) -> Iterable[Block]:
        return blocks_of(self.runs, self.stopped, brief)

    def _render(self, format: str) -> str:
        if format == "csv":
            return _spreadsheet(self)
        if format != "json":
            return super()._render(format)
        runs = [
            {"verdict": verdict_of(run), "frontier": [point.name for point in frontier_of(run)]}
            | run.model_dump()
            for run in self.runs
        ]
        data = format_header("report", 1) | {"runs": runs, "stopped": self.stopped}
        return json.dumps(data, indent=2) + "\n"

    def __repr__(self) -> str:
        return f"<Report on {'; '.join(run.title for run in self.runs)}>"


def _spreadsheet(report: Report) -> str:
    """One row for each data set, strategy and metric."""

    def label(text: str) -> str:
        return inert(one_line(text).strip())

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
