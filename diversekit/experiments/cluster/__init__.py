"""Spreads a run over a Ray cluster.

Workers run the trials and send their own requests. The driver keeps all that must exist once: the
folder, the caches, and each `LLM`'s limits, budget and meter. Workers ask it before each attempt.
"""

from .pool import TrialRunner, on_ray, trial_runner

__all__ = ["TrialRunner", "on_ray", "trial_runner"]
