"""Stops a vote once more samples are no longer worth their price."""

from bisect import bisect_left
from functools import lru_cache

from ..errors import check_count
from .stopping import Decided, Progress, StopRule


class Confident(StopRule):
    """Stops when the chance of an upset is at most `drawn / (2 * drawn + patience)`.

    An upset is that the runner-up, not the leader, is the model's more frequent answer. The bar
    starts strict and relaxes towards a coin toss, because a vote that stays close is between
    answers that are about equally likely to be right, and settling it buys little. By default
    three votes that agree are enough.

    This measures whether the vote is stable, not whether it is right. It holds only for
    independent draws and a majority vote, and other selectors are refused.

    Args:
        patience: The one dial. More draws more samples and comes closer to the full vote.
    """

    reason = "confident"

    def __init__(self, patience: int = 35) -> None:
        check_count("patience", patience)
        self.patience = patience

    def needed(self, progress: Progress) -> int:
        top, second = progress.top_two

        def would_stop(more: int) -> bool:
            drawn = progress.drawn + more
            return chance_of_upset(top + more, second) <= drawn / (2 * drawn + self.patience)

        # Nothing ends a vote sooner than votes for its leader, so no smaller wave could.
        return bisect_left(range(Decided().needed(progress)), True, key=would_stop)


@lru_cache(maxsize=4096)
def chance_of_upset(top: int, second: int) -> float:
    """The chance that the runner-up is truly ahead, given a uniform prior on their split.

    This tail of Beta(top + 1, second + 1) is the chance of at most `second` heads in
    `top + second + 1` tosses of a fair coin.
    """
    tosses = top + second + 1
    ways, total = 1, 0
    for heads in range(second + 1):
        total += ways
        ways = ways * (tosses - heads) // (heads + 1)
    return total / (1 << tosses)
