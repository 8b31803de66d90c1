"""A run as the blocks of a document."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

from ...metrics import Estimate
from .catalog import METRICS, in_order, is_of_sets, metric_of
from .document import ENOUGH_QUESTIONS, Block, Cell, Group, Heading, Note, Section, Table, Verdict
from .plots import Plot
from .router_figures import ablation_of, clusters_of
from .rows import as_text
from .summary import RunSummary
from .verdict import cost_unit, frontier_of, points_of, verdict_of

_Figures: TypeAlias = Mapping[str, Mapping[str, Estimate]]
"""Estimates by strategy and metric."""

_FEW_STRATEGIES = 8
"""Of more, a terminal shows only what ranks them, and a page folds the rest away."""
_PAIRED = ("accuracy", "score", "mean_quality", "lexical", "flow", "tokens")
"""The metrics whose differences from the baseline the tables show. CSV and JSON have them all."""
_NAMES = {"score": "judged score", "cost": "dollars", "mean_quality": "mean quality"} | {
    name: f"{name} diversity" for name in ("lexical", "flow", "semantic")
}
_AXES = {
    "cost": "US dollars per 1,000 questions",
    "tokens": "Tokens per question",
    "calls": "Calls per question",
}
_LEGEND = (
    "Each figure is a mean over questions. Brackets hold its 95% bootstrap interval. Differences "
    f"are paired; from {ENOUGH_QUESTIONS} questions on, * marks one whose interval leaves out 0. "
    "The frontier holds each strategy whose mean is above that of every cheaper one."
)


def blocks_of(runs: list[RunSummary], stopped: str | None, brief: bool) -> Iterator[Block]:
    several = len(runs) > 1
    if several:
        yield from (Verdict(f"{run.name}: {verdict_of(run)}") for run in runs)
        yield from _overview(runs)
        yield from (block for block in ablation_of(runs) if not isinstance(block, Table))
    for run in runs:
        yield Heading(run.title)
        if not several:
            yield Verdict(verdict_of(run))
        yield _models(run)
        if stopped and run is runs[-1]:
            yield Note(f"Stopped early: {stopped}")
        yield from _frontier(run, brief)
        yield from _brief(run) if brief else _full(run)
    yield _LEGEND + " The Markdown and HTML reports have every metric and interval." * brief


def _frontier(run: RunSummary, brief: bool) -> Iterator[Block]:
    """Every strategy by its cost, with intervals only for the measure, and no idle column."""
    unit, means = cost_unit(run), run.means()
    if points_of(run, unit, run.measure):
        yield _plot(run, unit, run.measure, with_frontier=True)
    extras = ("unanswered", "cost", "tokens", "calls", "seconds") if brief else ("cost", "tokens")
    names = [n for n in (*extras, unit) if any(n in row and row[n].mean for row in means.values())]
    rows = _bare(means, but=run.measure)
    on = [point.name for point in frontier_of(run)]
    off = sorted(
        (name for name in means if name not in on and means[name]),
        key=lambda name: means[name][unit].mean,
    )
    parts = {"Frontier": on, "Off the frontier" if on else "Per question": off}
    columns = dict.fromkeys([run.measure, *names])
    yield Group(
        [_table(title, columns, {n: rows[n] for n in part}) for title, part in parts.items()]
    )


def _brief(run: RunSummary) -> Iterator[Block]:
    few = len(run.strategies) <= _FEW_STRATEGIES
    if few or run.measure != "accuracy":
        names = [n for n in _present(run) if is_of_sets(n) and not n.startswith("pass@")]
        yield _table("Sets", names, _bare(run.means()))
    yield _table("Pass at k", [f"pass@{k}" for k in run.pass_at], run.means())
    yield from _comparisons(run, _PAIRED if few else [run.measure])
    yield from ablation_of([run])
    yield from _notes(run)


def _full(run: RunSummary) -> Iterator[Block]:
    yield from _notes(run)
    yield from clusters_of(run)
    yield from ablation_of([run])
    if len(run.strategies) > _FEW_STRATEGIES:
        yield Group([*_details(run)], "Differences, quality, diversity and cost")
    else:
        yield from _details(run)
    config = json.dumps(run.config, indent=2, ensure_ascii=False)
    yield Section("responses.html", {"run": run, "config": config, "as_text": as_text})


def _details(run: RunSummary) -> Iterator[Block]:
    yield from _comparisons(run, [*_PAIRED, *(f"pass@{k}" for k in run.pass_at)])
    for title in dict.fromkeys(metric.table for metric in METRICS.values() if metric.table):
        yield _table(title, [n for n in _present(run) if metric_of(n).table == title], run.means())
    for axes in ("lexical", "mean_quality"), ("flow", "mean_quality"), ("tokens", "lexical"):
        if points_of(run, *axes) and axes != (cost_unit(run), run.measure):
            yield _plot(run, *axes)


def _plot(run: RunSummary, across: str, up: str, *, with_frontier: bool = False) -> Plot:
    title = f"{_NAMES.get(up, up)} against {_NAMES.get(across, across)}".capitalize()
    axis = METRICS[across]._replace(title=_AXES.get(across, METRICS[across].title))
    return Plot(title, points_of(run, across, up), axis, METRICS[up], with_frontier)


def _models(run: RunSummary) -> str:
    """Each model, with the strategies that use it unless all do or their names say so."""
    users = defaultdict(list)
    for name, strategy in run.strategies.items():
        for model in strategy.models:
            users[model].append(name)
    parts = [
        model
        if len(names) == len(run.strategies) or all(model in name for name in names)
        else f"{model} ({', '.join(names)})"
        for model, names in users.items()
    ]
    return f"Model{'s' * (len(parts) > 1)}: {'; '.join(parts) or 'none'}"


def _comparisons(run: RunSummary, names: Iterable[str]) -> Iterator[Table]:
    """With the baseline, and with the paper."""
    differences = {
        name: run.telling(s.differences, name, run.baseline) for name, s in run.strategies.items()
    }
    yield _table(f"Minus {run.baseline}", names, differences, "+")
    if run.paper:
        figures = {
            name: {metric: Estimate(mean=value, count=0) for metric, value in values.items()}
            for name, values in run.paper["figures"].items()
        }
        yield _table(run.paper["title"], METRICS, figures)


def _overview(runs: list[RunSummary]) -> Iterator[Table]:
    """The accuracies on several data sets side by side, six to a table as in DDPrompt."""
    graded = [run for run in runs if _is_graded(run)]
    for start in range(0, len(graded) if len(graded) > 1 else 0, 6):
        part = [run.means() for run in graded[start : start + 6]]
        rows = {
            name: [Cell.of(METRICS["accuracy"], m.get(name, {}).get("accuracy")) for m in part]
            for means in part
            for name in means
        }
        yield Table("Accuracy %", [run.name for run in graded[start : start + 6]], rows)


def _notes(run: RunSummary) -> list[Note]:
    """What a reader must know before trusting the tables."""
    notes = list(run.notes)
    if any(s.scored for s in run.strategies.values()) and not _is_graded(run):
        notes.append(
            "No accuracy, since the questions have no gold answers. If their file has some, "
            "name the column with gold= (--gold-column)."
        )
    some_priced = any(s.usage.cost for s in run.strategies.values())
    concerns = defaultdict(list)
    for name, s in run.strategies.items():
        if s.scored < run.questions:
            concerns[
                f"{s.scored:,} of {run.questions:,} questions scored, {s.failed:,} failed, "
                f"{s.pending:,} not run."
            ].append(name)
        if some_priced and s.scored and "cost" not in s.metrics:
            concerns["no price is known, so the frontier is not in dollars."].append(name)
        if s.missing:
            causes = ", ".join(f"{n:,} {cause.replace('_', ' ')}" for cause, n in s.missing.items())
            concerns[f"responses left out of its sets: {causes}."].append(name)
        if s.without_steps:
            concerns[f"the flow model gave no steps for {s.without_steps:,} responses."].append(
                name
            )
        if s.usage.unmetered_calls:
            concerns[
                f"its tokens leave out {s.usage.unmetered_calls:,} of its "
                f"{s.usage.calls:,} calls, which reported no usage. Their cost is estimated."
            ].append(name)
    notes += [f"{', '.join(names)}: {concern}" for concern, names in concerns.items()]
    if any(s.scored < run.questions for s in run.strategies.values()):
        notes.append("Running the same again takes up the rest.")
    notes += [
        f"Question {r.question + 1}, {r.strategy}{', diversity only' if r.metrics else ''}: "
        f"{r.error.cause}: {r.error.message:.300}"
        for r in run.errors
        if r.error
    ]
    notes += [f"Also spent on {purpose}: {usage}." for purpose, usage in run.overheads.items()]
    return list(map(Note, notes))


def _is_graded(run: RunSummary) -> bool:
    return "accuracy" in _present(run)


def _present(run: RunSummary) -> list[str]:
    return in_order({name for strategy in run.strategies.values() for name in strategy.metrics})


def _bare(figures: _Figures, but: str = "") -> _Figures:
    """Without intervals."""
    return {
        strategy: {n: e if n == but else Estimate(mean=e.mean, count=0) for n, e in row.items()}
        for strategy, row in figures.items()
    }


def _table(title: str, wanted: Iterable[str], rows: _Figures, sign: str = "") -> Table:
    names = [name for name in wanted if any(name in row for row in rows.values())]
    cells = {
        strategy: [Cell.of(metric_of(name), row.get(name), sign) for name in names]
        for strategy, row in rows.items()
        if any(name in row for name in names)
    }
    return Table(title, [metric_of(name).title for name in names], cells)
