"""One sampler or selector over many prompts: their input, the run, its file and its results."""

from .results import Results
from .run import ManyOptions, ManyProgress

__all__ = ["ManyOptions", "ManyProgress", "Results"]
