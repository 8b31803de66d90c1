"""The metrics that a report can show, and how each is written."""

import math
from typing import NamedTuple


class Metric(NamedTuple):
    title: str
    table: str = ""
    scale: float = 1
    digits: int | None = 1
    """Decimal places, or `None` for three significant digits."""

    def show(self, value: float, sign: str = "") -> str:
        value, digits = value * self.scale, self.digits
        if digits is None:
            digits = min(9, max(0, 2 - math.floor(math.log10(abs(value))))) if value else 0
        return f"{round(value, digits) + 0.0:{sign},.{digits}f}"


METRICS = {
    "accuracy": Metric("Accuracy %", "Answers", 100),
    "unanswered": Metric("Unanswered %", "Answers", 100),
    "score": Metric("Score", "Judged", digits=2),
    "mean_score": Metric("Mean score", "Judged", digits=2),
    "max_score": Metric("Max score", "Judged", digits=2),
    "parsed": Metric("Parsed", "Quality", digits=2),
    "min_quality": Metric("Min %", "Quality", 100),
    "mean_quality": Metric("Mean %", "Quality", 100),
    "max_quality": Metric("Max %", "Quality", 100),
    "pass@k": Metric("pass@k %", "Pass at k", 100),
    "lexical": Metric("Lexical %", "Diversity", 100),
    "flow": Metric("Flow %", "Diversity", 100),
    "semantic": Metric("Semantic", "Diversity", digits=2),
    "distinct_answers": Metric("Distinct answers", "Diversity", digits=2),
    "calls": Metric("Calls", "Cost per question"),
    "input_tokens": Metric("Tokens in", "Cost per question", digits=0),
    "output_tokens": Metric("Tokens out", "Cost per question", digits=0),
    "cost": Metric("$ per 1,000", "Cost per question", 1000, None),
    "seconds": Metric("Seconds", "Cost per question"),
    "tokens": Metric("Tokens", digits=0),
}


def price_in_words(metric: Metric, value: float) -> str:
    """What an average question spends."""
    if metric is METRICS["cost"]:
        return f"${metric.show(value)} per 1,000 questions"
    return f"{metric.show(value)} {metric.title.lower()} a question"


def metric_of(name: str) -> Metric:
    if name.startswith("pass@"):
        return METRICS["pass@k"]._replace(title=f"{name} %")
    return METRICS[name]


def in_order(names: set[str]) -> list[str]:
    """Those that a report can show, in its order, with each pass@k in the place of them all."""
    passes = sorted((n for n in names if n.startswith("pass@")), key=lambda name: int(name[5:]))
    return [n for key in METRICS for n in (passes if key == "pass@k" else {key} & names)]


def is_of_sets(name: str) -> bool:
    """Whether a metric says nothing of a strategy that draws one reply."""
    of_sets = metric_of(name).table in ("Quality", "Pass at k", "Diversity")
    return of_sets or name in ("mean_score", "max_score")
