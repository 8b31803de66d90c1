"""Dropping responses that repeat another in meaning."""

from .sampler import DistinctSampler
from .texts import dedupe, dedupe_sync, most_diverse, most_diverse_sync

__all__ = ["DistinctSampler", "dedupe", "dedupe_sync", "most_diverse", "most_diverse_sync"]
