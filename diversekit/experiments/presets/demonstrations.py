"""Worked examples for few-shot prompts: how they are chosen, and how they are shown."""

import asyncio
from collections.abc import Sequence

from ..._types.example import Example
from ..._types.messages import Message, rewrite_question
from ..._util.concurrency import gather
from ...ddprompt.index.clustering import cluster
from ...embeddings.local import as_embedder
from ...errors import LLMError
from ...samplers import Ask, NoCandidatesError, Sampler, Style
from ..data import Examples

# Auto-CoT's rule for a simple demonstration (Zhang et al., 2022).
_MAX_QUESTION_WORDS, _MAX_STEPS = 60, 5
_TRIES_PER_CLUSTER = 4


class FewShotStyle(Style):
    """`Q:` and `A:` pairs before the question, laid out as by Wei et al. (2022)."""

    def __init__(self, demos: Sequence[Example], *, reasoning: bool, trigger: str = "") -> None:
        self.opening = f"A: {trigger}".rstrip()
        self.shots = [
            f"Q: {demo.question}\n{self.opening} "
            + (f"{demo.rationale} " if reasoning else "")
            + f"The answer is {demo.gold}.\n\n"
            for demo in demos
        ]

    def render(self, ask: Ask) -> list[Message]:
        shots = "".join(self.shots)
        return rewrite_question(ask.messages, lambda text: f"{shots}Q: {text}\n{self.opening}")

    def parse(self, reply: str, ask: Ask, complete: bool) -> Sequence[str]:
        # A model may go on to make up the next question, and to answer that.
        answer = reply.strip().partition("\nQ:")[0].strip()
        return [answer] if complete and answer else []


async def worked_demos(
    pool: Examples, count: int, reasoner: Sampler, seed: int | None
) -> list[Example]:
    """Demonstrations with their own rationales or, lacking those, the model's correct ones."""

    async def worked(example: Example) -> Example | None:
        if example.rationale:
            return example
        attempt = await _attempt(example, reasoner, seed)
        if (
            attempt
            and pool.expect
            and await pool.expect.is_correct(attempt.gold, example.gold, example.question)
        ):
            return example.model_copy(update={"rationale": attempt.rationale})
        return None

    demos: list[Example] = []
    for start in range(0, len(pool), 2 * count):
        if len(demos) < count:
            demos += filter(None, await gather(map(worked, pool[start : start + 2 * count])))
    return demos[:count]


async def auto_cot_demos(
    pool: Examples, count: int, reasoner: Sampler, seed: int | None
) -> list[Example]:
    """From each of `count` clusters, the most central simple question with the model's reasoning.

    No gold answer is used, so a demonstration can be wrong.
    """

    async def representative(rows: list[int]) -> Example | None:
        short_first = sorted(
            rows, key=lambda r: len(pool[r].question.split()) > _MAX_QUESTION_WORDS
        )
        fallback = None
        for row in short_first[:_TRIES_PER_CLUSTER]:
            if demo := await _attempt(pool[row], reasoner, seed):
                if sum(map(bool, str(demo.rationale).split("\n"))) <= _MAX_STEPS:
                    return demo
                fallback = fallback or demo
        return fallback

    vectors = await as_embedder(None).embed([example.question for example in pool])
    clusters = await asyncio.to_thread(cluster, vectors, min(count, len(pool)), seed=seed or 0)
    return [*filter(None, await gather(map(representative, clusters.members)))]


async def _attempt(example: Example, reasoner: Sampler, seed: int | None) -> Example | None:
    """The question with the model's reasoning and answer, if it gave both in full."""
    try:
        reply = (await reasoner.sample(example.question, 1, seed=seed, top_up=False))[0]
    except NoCandidatesError:
        return None
    if error := reply.meta.get("error"):  # Going on would change the demonstrations for good.
        raise LLMError(error["message"])
    if reply.answer is None or not reply.complete or not reply.text.strip():
        return None
    return Example(question=example.question, gold=reply.answer, rationale=reply.text.strip())
