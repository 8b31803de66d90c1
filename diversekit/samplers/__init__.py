"""Ways to draw a set of responses."""

from .base import Sampler
from .enumeration import EnumerationSampler
from .iterative import IterativeSampler
from .parallel import ParallelSampler
from .request import DrawRequest
from .styles import Ask, Style, Template

__all__ = [
    "Ask",
    "DrawRequest",
    "EnumerationSampler",
    "IterativeSampler",
    "ParallelSampler",
    "Sampler",
    "Style",
    "Template",
]
