"""The metrics that a report can show, and their estimates from a run's folder."""

import itertools
import math
from array import array
from collections import Counter, defaultdict
from typing import Any, NamedTuple

from pydantic import Field

from ..._types.example import Example
from ..._types.record import Record
from ..._types.usage import Usage
from ...errors import ConfigError
from ...metrics import Estimate, bootstrap
from ..folder import RunFolder
from ..result import PASS_AT, Result

_SHOWN_QUESTIONS = 50
_SHOWN_ERRORS = 5

PAIRED = ("accuracy", "mean_quality", "lexical", "flow", "tokens")
"""The metrics whose differences from the baseline the tables show. CSV and JSON have them all."""


class Metric(NamedTuple):
    title: str
    table: str
    scale: float = 1
    digits: int = 1

    def show(self, value: float, sign: str = "") -> str:
        return f"{round(value * self.scale, self.digits) + 0.0:{sign},.{self.digits}f}"


METRICS = {
    "accuracy": Metric("Accuracy %", "Answers", 100),
    "unanswered": Metric("Unanswered %", "Answers", 100),
    "parsed": Metric("Parsed", "Quality", digits=2),
    "min_quality": Metric("Min %", "Quality", 100),
    "mean_quality": Metric("Mean %", "Quality", 100),
    "max_quality": Metric("Max %", "Quality", 100),
    **{f"pass@{k}": Metric(f"pass@{k} %", "Pass at k", 100) for k in PASS_AT},
    "lexical": Metric("Lexical %", "Diversity", 100),
    "flow": Metric("Flow %", "Diversity", 100),
    "semantic": Metric("Semantic", "Diversity", digits=2),
    "distinct_answers": Metric("Distinct answers", "Diversity", digits=2),
    "calls": Metric("Calls", "Cost per question"),
    "input_tokens": Metric("Tokens in", "Cost per question", digits=0),
    "output_tokens": Metric("Tokens out", "Cost per question", digits=0),
    "cost": Metric("US cents", "Cost per question", 100, 3),
    "seconds": Metric("Seconds", "Cost per question"),
    "tokens": Metric("Tokens", "", digits=0),
}

OF_SETS = tuple(
    name for name, m in METRICS.items() if m.table in ("Quality", "Pass at k", "Diversity")
)
"""The metrics that say nothing of a strategy that draws one reply."""

BRIEF = {
    "Per question": ("accuracy", "unanswered", "calls", "tokens", "cost", "seconds"),
    "Sets": tuple(name for name in OF_SETS if not name.startswith("pass@")),
}
"""A terminal's tables."""


class StrategySummary(Record):
    """One strategy's figures. Shares run from 0 to 1, and costs are per question."""

    scored: int
    failed: int
    """Questions with a failed call. They are in no mean, and the next run tries them again."""
    pending: int
    metrics: dict[str, Estimate]
    differences: dict[str, Estimate]
    """This strategy minus the baseline, paired over the questions that both have scored."""
    missing: dict[str, int]
    """How many responses are missing from scored sets, by cause."""
    without_steps: int
    """How many responses the flow model found no arithmetic in."""
    usage: Usage


class RunSummary(Record):
    """Every strategy's figures on one data set."""

    name: str
    questions: int
    baseline: str
    strategies: dict[str, StrategySummary]
    errors: list[Result]
    """The first few results that hold an error."""
    overheads: dict[str, Usage]
    """What was spent beside the strategies' own calls: on training, or on extracting flows."""
    notes: list[str]
    config: dict[str, Any]
    paper: dict[str, Any] | None = None
    """A preset's published figures."""
    shown: list[tuple[Example, dict[str, Result]]] = Field(default_factory=list, exclude=True)
    """The first questions with their responses, for the HTML page."""

    @property
    def title(self) -> str:
        return f"{self.name}, {self.questions:,} question{'' if self.questions == 1 else 's'}"

    def telling(self, figures: dict[str, Estimate], *strategies: str) -> dict[str, Estimate]:
        """`figures`, without those of sets if one of the `strategies` draws a single reply."""
        settings = [self.config["strategies"][name] for name in strategies]
        single = any((s["n"] or s["method"].get("default_n")) == 1 for s in settings)
        return {name: e for name, e in figures.items() if not (single and name in OF_SETS)}


class _Column:
    """One strategy's values by metric and question. NaN marks a missing one."""

    def __init__(self, size: int) -> None:
        self.values: dict[str, array[float]] = defaultdict(lambda: array("d", [math.nan]) * size)
        self.size = size
        self.scored = self.failed = self.largest_set = self.without_steps = 0
        self.missing: Counter[str] = Counter()
        self.usage = Usage()

    def add(self, result: Result) -> None:
        self.usage += result.usage
        if not result.metrics:
            self.failed += 1
            return
        self.scored += 1
        self.largest_set = max(self.largest_set, len(result.responses))
        self.without_steps += sum(response.steps == [] for response in result.responses)
        self.missing.update(failure.cause for failure in result.missing)
        for metric, value in result.metrics.items():
            self.values[metric][result.question] = value

    def summary(self, baseline: "_Column") -> StrategySummary:
        beyond_reach = {f"pass@{k}" for k in PASS_AT if k > self.largest_set}
        names = [name for name in METRICS if name in self.values and name not in beyond_reach]
        paired = [] if baseline is self else [name for name in names if name in baseline.values]
        return StrategySummary(
            scored=self.scored,
            failed=self.failed,
            pending=self.size - self.scored - self.failed,
            metrics=_estimates({name: self.values[name] for name in names}),
            differences=_estimates(
                {m: map(float.__sub__, self.values[m], baseline.values[m]) for m in paired}
            ),
            missing=dict(self.missing),
            without_steps=self.without_steps,
            usage=self.usage,
        )


def _estimates(columns: dict[str, Any]) -> dict[str, Estimate]:
    present = ((name, [v for v in values if not math.isnan(v)]) for name, values in columns.items())
    return {name: bootstrap(values) for name, values in present if values}


def summarize(folder: RunFolder, baseline: str | None = None) -> RunSummary:
    """Read a folder, finished or not, holding only numbers and the first questions in memory."""
    header = folder.header()
    config = header["config"]
    columns = {name: _Column(config["questions"]["count"]) for name in config["strategies"]}
    baseline = baseline or header["baseline"]
    if baseline not in columns:
        raise ConfigError(f"The baseline must be one of {', '.join(columns)}, not {baseline!r}.")
    shown: list[tuple[Example, dict[str, Result]]] = [
        (example, {}) for example in itertools.islice(folder.examples(), _SHOWN_QUESTIONS)
    ]
    errors: list[Result] = []
    flow_usage = Usage()
    for result in folder.latest_results():
        columns[result.strategy].add(result)
        flow_usage += result.flow_usage
        if result.question < len(shown):
            shown[result.question][1][result.strategy] = result
        if result.error and len(errors) < _SHOWN_ERRORS:
            errors.append(result.model_copy(update={"responses": []}))
    overheads = {name: Usage(**usage) for name, usage in header["overheads"].items()}
    return RunSummary(
        name=header["name"],
        questions=config["questions"]["count"],
        baseline=baseline,
        strategies={name: column.summary(columns[baseline]) for name, column in columns.items()},
        errors=errors,
        overheads=overheads | ({"extracting flows": flow_usage} if flow_usage.calls else {}),
        notes=header["notes"],
        config=config,
        paper=header["paper"],
        shown=shown,
    )
