"""Ways to draw a set of responses."""

from .base import Sampler
from .distinct import DistinctSampler, dedupe, dedupe_sync, most_diverse, most_diverse_sync
from .drawing import DrawRequest, NoCandidatesError
from .enumeration import EnumerationSampler
from .filtered import FilteredSampler
from .grid import GridCoverage, GridSampler
from .iterative import IterativeSampler
from .mixture import MixtureSampler
from .parallel import ParallelSampler
from .planned import PlannedSampler
from .styles import Ask, Style, Template
from .to_file import sample_to_file

__all__ = [
    "Ask",
    "DistinctSampler",
    "DrawRequest",
    "EnumerationSampler",
    "FilteredSampler",
    "GridCoverage",
    "GridSampler",
    "IterativeSampler",
    "MixtureSampler",
    "NoCandidatesError",
    "ParallelSampler",
    "PlannedSampler",
    "Sampler",
    "Style",
    "Template",
    "dedupe",
    "dedupe_sync",
    "most_diverse",
    "most_diverse_sync",
    "sample_to_file",
]
