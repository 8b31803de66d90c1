"""Each strategy's estimates, from a run's folder."""

import math
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from pydantic import Field

from ..._types.example import Example
from ..._types.messages import text_of
from ..._types.record import Record
from ..._types.usage import Usage
from ...ddprompt.report import ClusterRates
from ...errors import ConfigError, StorageError
from ...metrics import Estimate, bootstrap
from ..folder import RunFolder
from ..growth import values_in
from ..result import Result
from .catalog import in_order, is_of_sets

_SHOWN_QUESTIONS = 50
_SHOWN_ERRORS = 5
_MEASURES = ("accuracy", "score", "flow", "semantic", "lexical")
"""Strategies are ranked by the first of these that a run has."""


class StrategySummary(Record):
    """One strategy's figures. Shares run from 0 to 1, and costs are per question."""

    models: list[str]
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
    measured: bytes = Field(b"", exclude=True, repr=False)
    """The run's `measure` for each question, packed, with NaN where it is missing."""

    def minus(self, other: "StrategySummary") -> list[float]:
        """The differences in the run's `measure`, on the questions that both have scored."""
        return _present(map(float.__sub__, array("d", self.measured), array("d", other.measured)))


class RunSummary(Record):
    """Every strategy's figures on one data set."""

    name: str
    questions: int
    baseline: str
    measure: str
    """What ranks the strategies: accuracy, or else a judge's score, or else diversity."""
    strategies: dict[str, StrategySummary]
    errors: list[Result]
    """The first few results that hold an error."""
    overheads: dict[str, Usage]
    """What was spent beside the strategies' own calls: on training, judging or extracting flows."""
    notes: list[str]
    config: dict[str, Any]
    paper: dict[str, Any] | None = None
    """A preset's published figures."""
    pass_at: list[int] = Field(default_factory=list, exclude=True)
    """The sizes k whose pass@k was asked for."""
    clusters: ClusterRates | None = None
    """How the triggers did in each cluster, if the run has a router."""
    shown: list[tuple[Example, dict[str, Result]]] = Field(default_factory=list, exclude=True)
    """Some questions with their responses, for the HTML page."""
    source: Path | tuple[list[Example], list[Result]] = Field(exclude=True, repr=False)
    """The run's folder, or what was in it."""

    @property
    def title(self) -> str:
        count = f"{self.questions:,} question{'' if self.questions == 1 else 's'}"
        return count if self.name == "questions" else f"{self.name}, {count}"

    def telling(self, figures: dict[str, Estimate], *strategies: str) -> dict[str, Estimate]:
        """`figures`, without those of sets if one of the `strategies` draws a single reply."""
        settings = [self.config["strategies"][name] for name in strategies]
        single = any(
            (s["n"] or s["method"].get("n") or s["method"].get("default_n")) == 1 for s in settings
        )
        return {name: e for name, e in figures.items() if not (single and is_of_sets(name))}

    def means(self) -> dict[str, dict[str, Estimate]]:
        """Each strategy's figures, without those that say nothing of it."""
        return {name: self.telling(s.metrics, name) for name, s in self.strategies.items()}

    def contents(self) -> tuple[list[Example], Iterable[Result]]:
        """The questions, and every result."""
        if not isinstance(self.source, Path):
            return self.source
        folder = RunFolder(self.source)
        if folder.header()["config"] != self.config:
            raise StorageError(f"The run in {self.source} has changed. Load its report again.")
        return list(folder.examples()), folder.latest_results()


class _Column:
    """One strategy's values by metric and question. NaN marks a missing one."""

    def __init__(self, size: int, pass_at: Sequence[int]) -> None:
        self.values: dict[str, array[float]] = defaultdict(lambda: array("d", [math.nan]) * size)
        self.size, self.pass_at = size, pass_at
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
        passes = {f"pass@{k}": result.pass_at(k) for k in self.pass_at}
        for metric, value in (result.metrics | passes).items():
            if value is not None:
                self.values[metric][result.question] = value

    def summary(self, baseline: "_Column", models: list[str], measure: str) -> StrategySummary:
        def in_reach(name: str) -> bool:
            return not name.startswith("pass@") or int(name[5:]) <= self.largest_set

        names = in_order(set(filter(in_reach, self.values)))
        paired = [] if baseline is self else [name for name in names if name in baseline.values]
        return StrategySummary(
            models=models,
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
            measured=bytes(self.values.get(measure, b"")),
        )


def _present(values: Iterable[float]) -> list[float]:
    return [value for value in values if not math.isnan(value)]


def _estimates(columns: dict[str, Any]) -> dict[str, Estimate]:
    present = ((name, _present(values)) for name, values in columns.items())
    return {name: bootstrap(values) for name, values in present if values}


def summarize(
    folder: RunFolder, baseline: str | None = None, pass_at: Sequence[int] = ()
) -> RunSummary:
    """Read a folder, finished or not, holding only numbers and a few questions in memory."""
    header = folder.header()
    config, count = header["config"], header["config"]["questions"]["count"]
    columns = {name: _Column(count, pass_at) for name in config["strategies"]}
    baseline = baseline or header["baseline"]
    if baseline not in columns:
        raise ConfigError(f"The baseline must be one of {', '.join(columns)}, not {baseline!r}.")
    errors: list[Result] = []
    flows = judging = Usage()
    missed, reread = bytearray(count), set[str]()
    for result in folder.latest_results():
        columns[result.strategy].add(result)
        flows, judging = flows + result.flow_usage, judging + result.judge_usage
        missed[result.question] |= result.metrics.get("accuracy") == 0
        for former in header.get("former_instructions", ()):
            if any(former in text_of(message) for sent in result.prompts for message in sent):
                reread.add(former)
        if result.error and len(errors) < _SHOWN_ERRORS:
            errors.append(
                result.model_copy(update={"responses": [], "receipts": [], "prompts": []})
            )
    overheads = {name: Usage(**usage) for name, usage in header["overheads"].items()}
    overheads |= {
        k: v for k, v in {"extracting flows": flows, "judging": judging}.items() if v.calls
    }
    measure = next(
        (m for m in _MEASURES if any(m in c.values for c in columns.values())), "accuracy"
    )
    models = header.get("models") or {  # Release 0.1.0 did not list them.
        name: [*dict.fromkeys(m for m in values_in(settings, "model") if isinstance(m, str))]
        for name, settings in config["strategies"].items()
    }
    notes = [
        f"The folder had replies to the former instruction {former!r}, and they were read again. "
        "A new folder would ask with today's."
        for former in sorted(reread)
    ]
    return RunSummary(
        name=header["name"],
        questions=count,
        baseline=baseline,
        measure=measure,
        strategies={
            name: column.summary(columns[baseline], models[name], measure)
            for name, column in columns.items()
        },
        errors=errors,
        overheads=overheads,
        notes=header["notes"] + notes,
        config=config,
        paper=header["paper"],
        pass_at=sorted(set(pass_at)),
        clusters=header.get("clusters"),
        shown=_shown(folder, missed, len(columns)),
        source=folder.path.resolve(),
    )


def _shown(
    folder: RunFolder, missed: bytearray, strategies: int
) -> list[tuple[Example, dict[str, Result]]]:
    """The first questions, with half the room kept for those that some strategy got wrong."""
    wrong = [at for at, miss in enumerate(missed) if miss][: _SHOWN_QUESTIONS // 2]
    wanted = [*dict.fromkeys([*wrong, *range(min(len(missed), _SHOWN_QUESTIONS))])]
    results: dict[int, dict[str, Result]] = {at: {} for at in wanted[:_SHOWN_QUESTIONS]}
    lacking = len(results) * strategies
    for result in folder.latest_results():
        if result.question in results:
            results[result.question][result.strategy] = result
            if not (lacking := lacking - 1):
                break
    examples = zip(range(max(results, default=-1) + 1), folder.examples(), strict=False)
    return [(example, results[at]) for at, example in examples if at in results]
