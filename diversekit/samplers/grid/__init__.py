"""Spreading a set over every combination of some attributes."""

from .sampler import GridCoverage, GridSampler

__all__ = ["GridCoverage", "GridSampler"]
