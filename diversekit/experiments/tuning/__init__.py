"""Which model, how many replies and which cascade: all replayed from one pool for each model."""

from .frontier import TuneOption
from .report import TuneReport
from .run import count_tune_calls, tune

__all__ = ["TuneOption", "TuneReport", "count_tune_calls", "tune"]
