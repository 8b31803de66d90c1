"""Questions to run on: the benchmarks by name, and the user's own files."""

from .benchmarks import BENCHMARKS
from .examples import Examples
from .load import Data, load_examples, load_training

__all__ = ["BENCHMARKS", "Data", "Examples", "load_examples", "load_training"]
