"""Figures 1 and 3 of "DDPrompt" (Mu et al., 2024), for runs that have a router."""

from collections.abc import Iterator

from ...metrics import bootstrap
from .catalog import METRICS
from .document import Block, Cell, Table
from .plots import Bars
from .summary import RunSummary

_ACCURACY = METRICS["accuracy"]
_WHOLE = "ddprompt"
_VARIANTS = ("random-k", "single", _WHOLE)


def clusters_of(run: RunSummary) -> Iterator[Block]:
    """Figure 1: some triggers' accuracy in each cluster of the training questions."""
    if not (rates := run.clusters):
        return
    title = f"Triggers in {rates.counted} of training questions, with {rates.model}"
    yield Bars(f"{title} (DDPrompt's Figure 1)", rates.labels, rates.by_trigger, _ACCURACY)
    rows = {t: [Cell.of(_ACCURACY, e) for e in row] for t, row in rates.by_trigger.items()}
    yield Table(f"{title}, % right", [label.replace("\n", ", ") for label in rates.labels], rows)


def ablation_of(runs: list[RunSummary]) -> Iterator[Block]:
    """Figure 3: the whole method, against random triggers and against the best one alone."""
    scored = [
        (run, run.clusters.counted, {n: row[n]["accuracy"] for n in names})
        for run in runs
        if run.clusters and (row := run.means())
        if (names := [n for n in _VARIANTS if "accuracy" in row.get(n, ())])[1:]
    ]
    if not scored:
        return
    yield Bars(
        "Ablations (DDPrompt's Figure 3)",
        [f"{run.name}\n{clusters}" for run, clusters, _ in scored],
        {name: [accuracies.get(name) for *_, accuracies in scored] for name in _VARIANTS},
        _ACCURACY,
    )
    for run, clusters, accuracies in scored:
        rows = {}
        for name, accuracy in accuracies.items():
            paired = name != _WHOLE and _WHOLE in accuracies
            gaps = run.strategies[name].minus(run.strategies[_WHOLE]) if paired else []
            gap = bootstrap(gaps) if gaps else None
            rows[name] = [Cell.of(_ACCURACY, accuracy), Cell.of(_ACCURACY, gap, "+")]
        yield Table(f"Ablations, {clusters}", [_ACCURACY.title, f"Minus {_WHOLE}"], rows)
