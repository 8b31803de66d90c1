"""Votes on a pool of replies in many orders, without a model.

NumPy counts the votes. What a count means is left to the engine's own `Count` and stop rules,
which are asked once for each standing that occurs.
"""

from dataclasses import replace
from typing import NamedTuple

from ..._types.candidate import Candidate
from ..._util.arrays import Array, np
from ...answers import TextAnswer
from ...selection.cascade import Agreement
from ...selection.count import Count
from ...selection.stopping import Progress, StopRule
from .pool import MISSING, REFUSED, Pool

_VOTES = 16_000
"""About how many votes are replayed for each selector, so that few questions get more orders."""


class Outcome(NamedTuple):
    """How a vote or a cascade's stage ends for each question, on average over the orders."""

    right: Array
    """The chance that it is sure and right. Only a stage is ever unsure."""
    spent: Array
    """A row for each of `MEASURES`."""
    unsure: Array
    right_but_unsure: Array
    silent: Array
    """The chance that it neither answers nor refuses."""

    def then(self, last: "Outcome") -> tuple[Array, Array]:
        """`right` and `spent` of a cascade with the `last`, whose replies are independent."""
        right = self.right + self.unsure * last.right + self.right_but_unsure * last.silent
        return right, self.spent + self.unsure * last.spent


def orders_for(questions: int, size: int) -> Array:
    """Orders of a pool for each question, in which each reply takes each place equally often."""
    shuffles = min(max(1, _VOTES // (questions * size)), 8)
    orders = np.random.default_rng(0).random((questions, shuffles, size)).argsort()
    return np.concatenate([np.roll(orders, by, axis=2) for by in range(size)], axis=1)


class _Standing(NamedTuple):
    """All that the engine and its rules tell apart in a majority vote."""

    drawn: int
    top: int
    second: int
    second_came_first: int
    refused: int
    missing: int

    async def progress(self) -> Progress:
        leader, rival = ([Candidate(text=name, answer=name)] for name in "ab")
        answers = [leader * self.top, rival * self.second][:: -1 if self.second_came_first else 1]
        wave = answers[0] + answers[1] + [Candidate(finish_reason="refusal")] * self.refused
        wave += [Candidate(finish_reason="length")] * self.missing
        count = Count("?", TextAnswer())
        await count.add(wave + [Candidate(text="other")] * (self.drawn - len(wave)))
        return count.progress(0)


class Replay:
    """One pool in given `orders`. Its arrays have a row for each question and order."""

    def __init__(self, pool: Pool, orders: Array) -> None:
        questions, self._repeats, self.size = orders.shape
        self._question = np.repeat(np.arange(questions), self._repeats)
        self._orders = orders.reshape(-1, self.size)
        self._pool = pool
        self.kinds = pool.kinds[self._question[:, None], self._orders]
        self.right = pool.right[self._question[:, None], self._orders]
        self._own = pool.own.transpose(1, 0, 2)[:, self._question[:, None], self._orders]
        self._own[:-1] = self._own[:-1].cumsum(axis=2)  # All but the seconds add up in a wave.
        self._progress: dict[_Standing, Progress] = {}
        self._count()

    def _count(self) -> None:
        """Note the standing and the leader after each number of replies."""
        kinds, rows = self.kinds, np.arange(len(self.kinds))
        # An answer's column is the place of its first reply, so `argmax` gives a tie to the first.
        votes = np.zeros(kinds.shape, np.int16)
        self._leader = np.zeros((self.size + 1, len(rows)), np.int16)
        self._standing = np.zeros((self.size + 1, len(rows)), np.int32)
        self._standings = [[_Standing(0, 0, 0, 0, 0, 0)]]
        for drawn in range(1, self.size + 1):
            so_far, latest = kinds[:, :drawn], kinds[:, drawn - 1]
            votes[rows, (so_far == latest[:, None]).argmax(1)] += latest >= 0
            others = votes[:, :drawn].copy()
            leader = self._leader[drawn] = others.argmax(1)
            others[rows, leader] = 0
            second = others.max(1)
            absent = [(so_far == kind).sum(1) for kind in (REFUSED, MISSING)]
            parts = votes[rows, leader], second, (second > 0) & (others.argmax(1) < leader), *absent
            shape = (drawn + 1,) * len(parts)
            codes = np.ravel_multi_index(parts, shape)
            codes, self._standing[drawn] = np.unique(codes, return_inverse=True)
            found = np.column_stack(np.unravel_index(codes, shape)).tolist()
            self._standings.append([_Standing(drawn, *each) for each in found])

    async def _ask(self, rule: StopRule | None, n: int, drawn: int, rows: Array) -> Array:
        """For each row: the next wave, whether it is sure, the answer's votes, and any refusal."""
        standing = self._standing[drawn, rows]
        table = np.zeros((len(self._standings[drawn]), 4), int)
        for at in np.flatnonzero(np.bincount(standing)):
            if (key := self._standings[drawn][at]) not in self._progress:
                self._progress[key] = await key.progress()
            progress = replace(self._progress[key], remaining=n - drawn)
            needed = (rule.needed(progress) if rule else n - drawn) or int(not drawn)
            is_sure = not isinstance(rule, Agreement) or (not needed and rule.is_met(progress))
            votes = sum(group.votes for group in progress.tally[:1] if group.answer is not None)
            table[at] = min(needed, n - drawn), is_sure, votes, progress.tally.refused
        return np.transpose(table[standing])

    async def vote(self, n: int, rule: StopRule | None) -> Outcome:
        """What `SelfConsistency(sampler, rule, n=n)` does, wave by wave."""
        drawn, requests, sure, votes, refused = np.zeros((5, len(self.kinds)), int)
        seconds, together = np.zeros(len(drawn)), self._pool.together[self._question]
        for so_far in range(n + 1):
            rows = np.flatnonzero(drawn == so_far)
            wave, sure[rows], votes[rows], refused[rows] = await self._ask(rule, n, so_far, rows)
            for size in np.flatnonzero(np.bincount(wave)[1:]) + 1:
                own = rows[wave == size]
                seconds[own] += self._own[-1, own, so_far : so_far + size].max(1)
            requests[rows] += -(-wave // together[rows])
            drawn[rows] += wave
        rows = np.arange(len(drawn))
        spent = self._own[:, rows, drawn - 1]
        spent[:2] += requests * self._pool.prompt[self._question].T
        spent[-1] = seconds
        right = self.right[rows, self._leader[drawn, rows]] & (votes > 0)
        parts = right * sure, spent, 1 - sure, right * (1 - sure), votes + refused == 0
        return Outcome(*map(self.by_question, parts))

    async def full_vote(self, n: int) -> tuple[Array, Array, Array]:
        """For each row, the winner's kind, whether it is right, and `Decision.agreement`."""
        rows, kinds = np.arange(len(self.kinds)), self.kinds[:, :n]
        _, _, votes, _ = await self._ask(None, n, n, rows)
        # Where some refuse, every reply counts as for or against refusing.
        cast = np.where((kinds == REFUSED).any(1), (kinds != MISSING).sum(1), (kinds >= 0).sum(1))
        winner = np.where(votes, self.kinds[rows, self._leader[n]], MISSING)
        return winner, self.right[rows, self._leader[n]] & (votes > 0), votes / cast.clip(1)

    def by_question(self, values: Array) -> Array:
        """The mean over each question's orders."""
        means: Array = values.reshape(*values.shape[:-1], -1, self._repeats).mean(-1)
        return means
