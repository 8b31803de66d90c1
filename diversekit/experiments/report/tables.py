"""A summary as tables and notes in plain text, which each output format then lays out."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ...metrics import Estimate
from .summary import BRIEF, METRICS, PAIRED, RunSummary

_ROUNDING = 1e-12
_ENOUGH_QUESTIONS = 20  # On fewer, the bootstrap finds differences that are not there.

LEGEND = (
    "Each figure is a mean over questions. Brackets hold its 95% bootstrap interval. Differences "
    f"are paired; from {_ENOUGH_QUESTIONS} questions on, * marks one whose interval leaves out 0."
)
BRIEF_LEGEND = f"{LEGEND} The Markdown and HTML reports have every metric and interval."


class Cell(NamedTuple):
    value: str = "–"
    interval: str = ""

    def __str__(self) -> str:
        return f"{self.value} {self.interval}".strip()


class Table(NamedTuple):
    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]
    """The cells of each strategy."""


def tables_of(run: RunSummary) -> list[Table]:
    """Every metric, with its interval."""
    means = _means(run)
    tables = [
        _table(title, [name for name, metric in METRICS.items() if metric.table == title], means)
        for title in dict.fromkeys(metric.table for metric in METRICS.values() if metric.table)
    ]
    return [table for table in (*tables, *_comparisons(run)) if table.rows]


def brief_tables_of(run: RunSummary) -> list[Table]:
    """What fits a terminal: intervals only for accuracy and differences, and no idle column."""
    means = _means(run)
    idle = [
        name
        for name in ("unanswered", "cost")
        if not any(name in row and row[name].mean for row in means.values())
    ]
    rows = {
        strategy: {
            name: estimate if name == "accuracy" else Estimate(mean=estimate.mean, count=0)
            for name, estimate in row.items()
            if name not in idle
        }
        for strategy, row in means.items()
    }
    tables = [_table(title, names, rows) for title, names in BRIEF.items()]
    return [table for table in (*tables, *_comparisons(run)) if table.rows]


def _means(run: RunSummary) -> dict[str, dict[str, Estimate]]:
    return {name: run.telling(s.metrics, name) for name, s in run.strategies.items()}


def _comparisons(run: RunSummary) -> Iterator[Table]:
    """With the baseline, and with the paper."""
    differences = {
        name: run.telling(s.differences, name, run.baseline) for name, s in run.strategies.items()
    }
    yield _table(f"Minus {run.baseline}", PAIRED, differences, "+")
    if run.paper:
        figures = {
            name: {metric: Estimate(mean=value, count=0) for metric, value in values.items()}
            for name, values in run.paper["figures"].items()
        }
        yield _table(run.paper["title"], METRICS, figures)


def overview_of(runs: list[RunSummary]) -> list[Table]:
    """With several data sets, their accuracies side by side, six to a table as in DDPrompt."""
    graded = [run for run in runs if _is_graded(run)]
    tables = []
    for start in range(0, len(graded) if len(graded) > 1 else 0, 6):
        part = graded[start : start + 6]
        names = dict.fromkeys(name for run in part for name in run.strategies)
        rows = {name: [_accuracy(run, name) for run in part] for name in names}
        tables.append(Table("Accuracy %", [run.name for run in part], rows))
    return tables


def notes_of(run: RunSummary) -> list[str]:
    """What a reader must know before trusting the tables."""
    notes = list(run.notes)
    if any(s.scored for s in run.strategies.values()) and not _is_graded(run):
        notes.append(
            "No accuracy, since the questions have no gold answers. If their file has some, "
            "name the column with gold= (--gold-column)."
        )
    for name, s in run.strategies.items():
        if s.scored < run.questions:
            notes.append(
                f"{name}: {s.scored:,} of {run.questions:,} questions scored, {s.failed:,} failed, "
                f"{s.pending:,} not run."
            )
        if s.missing:
            causes = ", ".join(f"{n:,} {cause.replace('_', ' ')}" for cause, n in s.missing.items())
            notes.append(f"{name}: responses left out of its sets: {causes}.")
        if s.without_steps:
            notes.append(f"{name}: the flow model gave no steps for {s.without_steps:,} responses.")
        if s.usage.unmetered_calls:
            notes.append(
                f"{name}: its tokens leave out {s.usage.unmetered_calls:,} of its "
                f"{s.usage.calls:,} calls, which reported no usage. Their cost is estimated."
            )
    if any(s.scored < run.questions for s in run.strategies.values()):
        notes.append("Running the same again takes up the rest.")
    notes += [
        f"Question {r.question + 1}, {r.strategy}{', diversity only' if r.metrics else ''}: "
        f"{r.error.cause}: {r.error.message:.300}"
        for r in run.errors
        if r.error
    ]
    notes += [f"Also spent on {purpose}: {usage}." for purpose, usage in run.overheads.items()]
    return notes


def _is_graded(run: RunSummary) -> bool:
    return any("accuracy" in strategy.metrics for strategy in run.strategies.values())


def _accuracy(run: RunSummary, name: str) -> Cell:
    metrics = run.strategies[name].metrics if name in run.strategies else {}
    return _cell("accuracy", metrics.get("accuracy"))


def _table(
    title: str, wanted: Iterable[str], rows: Mapping[str, Mapping[str, Estimate]], sign: str = ""
) -> Table:
    names = [name for name in wanted if any(name in row for row in rows.values())]
    cells = {
        strategy: [_cell(name, row.get(name), sign) for name in names]
        for strategy, row in rows.items()
        if any(name in row for name in names)
    }
    return Table(title, [METRICS[name].title for name in names], cells)


def _cell(name: str, estimate: Estimate | None, sign: str = "") -> Cell:
    if estimate is None:
        return Cell()
    metric = METRICS[name]
    value = metric.show(estimate.mean, sign)
    if estimate.low is None or estimate.high is None or estimate.low == estimate.high:
        return Cell(value)
    clear = estimate.low > _ROUNDING or estimate.high < -_ROUNDING
    mark = "*" if sign and clear and estimate.count >= _ENOUGH_QUESTIONS else ""
    return Cell(value + mark, f"[{metric.show(estimate.low)}, {metric.show(estimate.high)}]")
