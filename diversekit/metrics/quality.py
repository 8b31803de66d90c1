"""How often a set is right."""

import math
from collections.abc import Sequence

from ..errors import check_count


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
