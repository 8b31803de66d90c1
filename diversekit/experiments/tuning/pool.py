"""A model's replies to every question as arrays: which answer each gave, and what it cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..._types.candidate import Candidate
from ..._util.arrays import Array, np
from ...answers import AnswerFormat
from ...llm.receipts import Receipt
from ...selection.count import Count
from ...selection.engine import with_answer
from ..result import Result

MEASURES = ("usd", "tokens", "replies", "seconds")
"""What a selector spends on a question. NaN stands for an amount that is unknown."""

REFUSED, UNREAD, MISSING = -1, -2, -3


class Drawn(NamedTuple):
    """One model's replies to one question, in draw order."""

    kinds: Array
    """For each reply, its answer's number, which all models share, or why it has none."""
    right: Array
    own: Array
    """A row for each of `MEASURES`: what each reply cost, without the prompt."""
    prompt: Array
    """The dollars and the tokens that each request pays for the prompt."""
    together: Array
    """The most replies that one request gives."""


@dataclass(frozen=True)
class Pool:
    """The fields of `Drawn`, each with the questions as its first axis."""

    kinds: Array
    right: Array
    own: Array
    prompt: Array
    together: Array

    @classmethod
    def of(cls, questions: Sequence[Drawn]) -> "Pool":
        return cls(*map(np.stack, zip(*questions, strict=True)))

    def notes(self, name: str, replaced: int) -> Iterator[str]:
        """What is wrong with the replies of the model `name`, of which some were `replaced`."""
        if replaced:
            yield (
                f"{replaced:,} replies of {name} were cut off or empty. Their cost is counted. "
                "A higher max_tokens buys only the cut-off ones again, which favours short "
                "replies. In a new folder it gives true costs."
            )
        if (silent := float((self.kinds < 0).mean())) > 0.1:
            yield f"{silent:.0%} of the replies of {name} give no readable answer."
        if (self.kinds == self.kinds[:, :1]).all() and not silent:
            yield f"{name} never gave two answers to a question, so its votes can add nothing."


async def read_question(
    question: str, results: Sequence[Result], expect: AnswerFormat, size: int
) -> list[Drawn]:
    """What each model drew for a question. Their answers are grouped together, as in one vote."""
    count, drawn = Count(question, expect), []
    for result in results:
        start, wave = len(count.candidates), []
        for response in result.responses:
            if response.meta.get("refused"):
                wave.append(Candidate(finish_reason="refusal"))
            else:
                wave.append(await with_answer(Candidate(text=response.text), expect, question))
        await count.add(wave)
        known = dict.fromkeys(count.steps.unread, UNREAD)
        known |= dict.fromkeys(count.steps.refusals, REFUSED)
        for groups in count.steps.groups().values():
            known |= {at: group.members[0] for group in groups for at in group.members}
        kinds = [known.get(start + at, MISSING) for at in range(size)]
        right = [bool(response.correct) for response in result.responses]
        right += [False] * (size - len(right))
        drawn.append(Drawn(np.array(kinds, np.int16), np.array(right), *_costs(result, size)))
    return drawn


def _parts(receipt: Receipt) -> list[list[float | None]]:
    """The `MEASURES` of the reply itself, and those of its prompt."""
    usage, asking = receipt.usage, receipt.prompt_cost
    if usage.unmetered_calls:
        return [[None, None, 1, receipt.seconds], [0, 0, 0, 0]]
    writing = usage.cost and usage.cost - asking
    return [[writing, usage.output_tokens, 1, receipt.seconds], [asking, usage.input_tokens, 0, 0]]


def _costs(result: Result, size: int) -> tuple[Array, Array, Array]:
    """Replies that had to be replaced, such as cut-off ones, are shared out among the rest."""
    receipts, used = result.receipts, np.array([r.receipt for r in result.responses], int)
    costs = np.array([*map(_parts, receipts)], float).reshape(-1, 2, len(MEASURES))
    own = np.tile(np.delete(costs, used, axis=0).sum((0, 1)) / size, (size, 1))
    own[: len(used)] += costs[used, 0]
    prompt = costs[used, 1, :2].sum(0) / max(1, len(used))
    return own.T, prompt, np.array(min((r.together for r in receipts), default=1))
