"""Data sets, resumable runs and reports."""

from .data import Examples, load_examples

__all__ = ["Examples", "load_examples"]
