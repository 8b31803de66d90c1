"""Data sets, resumable runs and reports."""

from .comparison import compare, count_calls
from .data import Examples, load_examples
from .experiment import Strategy
from .report import Report
from .runner import RunProgress

__all__ = [
    "Examples",
    "Report",
    "RunProgress",
    "Strategy",
    "compare",
    "count_calls",
    "load_examples",
]
