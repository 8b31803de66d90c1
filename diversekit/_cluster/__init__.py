"""Spreads jobs over a Ray cluster.

Workers do the jobs and send their own requests. The driver keeps all that must exist once: the
files, the caches, and each `LLM`'s limits, budget and meter. Workers ask it before each attempt.
"""

from .pool import WorkerLostError, on_ray, spread

__all__ = ["WorkerLostError", "on_ray", "spread"]
