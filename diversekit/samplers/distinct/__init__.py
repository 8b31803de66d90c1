"""Dropping responses that repeat another in meaning."""

from .sampler import DistinctSampler

__all__ = ["DistinctSampler"]
