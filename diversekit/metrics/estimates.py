"""Estimates from a sample: bootstrap intervals over questions, and pass@k."""

import math
from collections.abc import Sequence

from .._types.record import Record
from .._util.arrays import np
from ..errors import ConfigError, check_count

_RESAMPLES = 2000
# Past this many values a resampled mean is normal, so its interval needs no resampling.
_NORMAL_FROM = 5000


class Estimate(Record):
    """A mean and its 95% interval. One value alone has no interval."""

    mean: float
    low: float | None = None
    high: float | None = None
    count: int
    """How many values the mean is taken over."""


def bootstrap(
    values: Sequence[float], baseline: Sequence[float] | None = None, *, seed: int = 0
) -> Estimate:
    """The mean of `values` with its percentile bootstrap interval.

    Args:
        values: One value for each question.
        baseline: Another strategy's values for the same questions, in the same order. The result
            is then the paired difference, `values` minus `baseline`.
        seed: Seeds the resampling.
    """
    data = np.asarray(values, dtype=float)
    if baseline is not None:
        if len(baseline) != len(data):
            raise ConfigError(f"Cannot pair {len(data)} values with {len(baseline)}.")
        data = data - np.asarray(baseline, dtype=float)
    count = len(data)
    if not count or not np.isfinite(data).all():
        raise ConfigError("An interval needs at least one value, and all must be finite.")
    mean = float(data.mean())
    if count == 1:
        return Estimate(mean=mean, count=1)
    if count >= _NORMAL_FROM:
        margin = 1.96 * float(data.std()) / count**0.5
        return Estimate(mean=mean, low=mean - margin, high=mean + margin, count=count)
    picks = np.random.default_rng(seed).integers(count, size=(_RESAMPLES, count), dtype=np.int16)
    low, high = np.quantile(data[picks].mean(axis=1), [0.025, 0.975], method="nearest")
    return Estimate(mean=mean, low=float(low), high=float(high), count=count)


def pass_at_k(correct: Sequence[bool], k: int) -> float:
    """The chance that k responses, taken from the set at random, hold a right one.

    For independent samples this is the unbiased estimator of Chen et al. (2021).

    Args:
        correct: Whether each response is right.
        k: From 1 to the number of responses.
    """
    check_count("The number of responses", len(correct))
    check_count("k", k, most=len(correct))
    wrong = sum(not right for right in correct)
    return 1 - math.comb(wrong, k) / math.comb(len(correct), k)
