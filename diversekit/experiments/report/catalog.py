"""Every metric that a report can show: its title, its table and its scale."""

from typing import NamedTuple

from ..result import PASS_AT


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

PAIRED = ("accuracy", "mean_quality", "lexical", "flow", "tokens")
"""The metrics whose differences from the baseline the tables show. CSV and JSON have them all."""

OF_SETS = tuple(
    name for name, m in METRICS.items() if m.table in ("Quality", "Pass at k", "Diversity")
)
"""The metrics that say nothing of a strategy that draws one reply."""

BRIEF = {
    "Per question": ("accuracy", "unanswered", "calls", "tokens", "cost", "seconds"),
    "Sets": tuple(name for name in OF_SETS if not name.startswith("pass@")),
}
"""A terminal's tables."""
