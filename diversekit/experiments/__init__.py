"""Data sets, resumable runs and reports."""

from .data import Examples, load_examples
from .experiment import Strategy
from .report import Report
from .runner import RunProgress, compare, count_calls
from .tuning import TuneOption, TuneReport, count_tune_calls, tune

__all__ = [
    "Examples",
    "Report",
    "RunProgress",
    "Strategy",
    "TuneOption",
    "TuneReport",
    "compare",
    "count_calls",
    "count_tune_calls",
    "load_examples",
    "tune",
]
