"""A router as a table and as a figure."""

import io
import math
from pathlib import Path

from .._types.record import Record
from .._util.arrays import Array, np
from .._util.extras import require
from .._util.storage import StrPath, file_errors, write_atomically
from ..metrics import Estimate
from .fit.comparison import wilson
from .rates import Rates, ranking
from .router_file import Fit

_WIDTH = 86
_PLOTTED_TRIGGERS = 4
_NO_TRIGGER = "(no trigger)"
_COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")


def write_table(fit: Fit, rates: Rates) -> str:
    """Each cluster's typical questions and best triggers, then the best overall."""

    def rows(accuracies: Array, table: Array) -> list[str]:
        lines = [f"  {_measure(fit):>9}  right/asked  trigger"]
        for number in ranking(accuracies)[: fit.k]:
            rate, column = accuracies[number].clip(0, 1), table[:, number]
            shown = "-" if math.isnan(rate) else f"{rate:.1%}"
            score = f"{np.nansum(column):.0f}/{np.isfinite(column).sum()}"
            lines.append(f"  {shown:>9}  {score:>11}  {_label(fit.triggers[number], 62)}")
        return lines

    tables = [cluster.table() for cluster in fit.clusters]
    lines = [
        f"Best {fit.k} of {len(fit.triggers)} triggers for {_line(fit.model, _WIDTH)}",
        f"{fit.procedure.capitalize()} fit: {fit.usage}",
    ]
    if fit.failures:
        lines.append(f"{fit.failures:,} trials failed, and count as neither right nor wrong.")
    for number, (cluster, table) in enumerate(zip(fit.clusters, tables, strict=True)):
        lines += ["", f"Cluster {number}: {cluster.size:,} questions, such as"]
        lines += [f"  - {_line(question, _WIDTH - 4)}" for question in cluster.typical[:2]]
        lines += rows(rates.by_cluster[number], table)
    lines += ["", "All clusters", *rows(rates.overall, np.vstack(tables)), ""]
    lines.append(
        str(fit.held_out or "Without held-out questions, whether routing helps is unknown.")
    )
    return "\n".join(lines)


class ClusterRates(Record):
    """The paper's Figure 1: the share of right answers of a few triggers in each cluster."""

    model: str
    sampled: list[int]
    """How many questions of each cluster were asked."""
    by_trigger: dict[str, list[Estimate | None]]
    """With Wilson intervals, and `None` where a trigger has no outcome."""

    @property
    def counted(self) -> str:
        return f"{len(self.sampled)} cluster{'s' * (len(self.sampled) > 1)}"

    @property
    def labels(self) -> list[str]:
        return [f"{number}\nn={count}" for number, count in enumerate(self.sampled)]


def cluster_rates(fit: Fit) -> ClusterRates:
    """For the triggers that lead a cluster, then for the best of the rest."""

    def share(outcomes: Array) -> Estimate | None:
        if not (asked := int(np.isfinite(outcomes).sum())):
            return None
        interval = wilson(int(np.nansum(outcomes)), asked)
        return Estimate(mean=interval.value, low=interval.low, high=interval.high, count=asked)

    rates, tables = fit.rates(), [cluster.table() for cluster in fit.clusters]
    leaders = {ranking(row)[0] for row in rates.by_cluster}
    shown = sorted(ranking(rates.overall), key=lambda t: t not in leaders)[:_PLOTTED_TRIGGERS]
    return ClusterRates(
        model=fit.model,
        sampled=[len(table) for table in tables],
        by_trigger={
            fit.triggers[t] or _NO_TRIGGER: [share(table[:, t]) for table in tables] for t in shown
        },
    )


def draw_figure(fit: Fit, path: StrPath) -> None:
    """`cluster_rates` as bars with their intervals."""
    rates = cluster_rates(fit)
    places, width = np.arange(len(fit.clusters)), 0.8 / len(rates.by_trigger)
    figure = require("matplotlib.figure", extra="plot").Figure(
        figsize=(min(24, max(8, 0.9 * len(places))), 4.5), layout="constrained"
    )
    axes, bars = figure.subplots(), []
    for i, row in enumerate(rates.by_trigger.values()):
        ends = [(e.low, e.mean, e.high) if e else [np.nan] * 3 for e in row]
        low, mean, high = 100 * np.array(ends).T
        errors = {"yerr": np.abs([mean - low, high - mean]), "error_kw": {"linewidth": 0.8}}
        at = places - 0.4 + width * (i + 0.5)
        bars.append(axes.bar(at, mean, width, color=_COLOURS[i], **errors))
    axes.set_xticks(places, rates.labels)
    axes.set(xlabel="Cluster and sampled questions", ylim=(0, 100), axisbelow=True)
    axes.set_ylabel("Accuracy (%) and its 95% interval")
    axes.set_title(f"{_line(fit.model, 60)}, {rates.counted}", parse_math=False)
    axes.grid(axis="y", alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    labels = [_line(trigger, 58) for trigger in rates.by_trigger]
    legend = figure.legend(
        bars, labels, loc="outside lower center", ncols=2, frameon=False, fontsize=9
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    image = io.BytesIO()
    with file_errors(path, "draw"):
        figure.savefig(image, format=Path(path).suffix[1:] or "png", dpi=150)
    write_atomically(path, image.getvalue())


def _measure(fit: Fit) -> str:
    return "accuracy" if fit.procedure == "paper" else "estimate"


def _label(trigger: str, width: int) -> str:
    return _line(trigger, width) or _NO_TRIGGER


def _line(text: str, width: int) -> str:
    """One line of printable characters, so that a question cannot drive the terminal."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text[: 4 * width]).split())
    return line if len(line) <= width else f"{line[: width - 3]}..."
