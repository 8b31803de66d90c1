"""Data sets, resumable runs and reports."""

from .data import Examples, load_examples
from .experiment import Strategy
from .report import Report
from .runner import RunProgress, compare, count_calls

__all__ = [
    "Examples",
    "Report",
    "RunProgress",
    "Strategy",
    "compare",
    "count_calls",
    "load_examples",
]
