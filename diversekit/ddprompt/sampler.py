"""DDPrompt's inference stage."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Literal

from .._util.digest import digest
from ..answers.format import AnswerFormatLike
from ..errors import ConfigError
from ..llm import LLM
from ..samplers import DrawRequest
from ..samplers.base import Outcome
from .router import Route, TriggerRouter
from .trigger_sampler import TriggerSampler, Wording

logger = logging.getLogger("diversekit")


class DDPromptSampler(TriggerSampler):
    """Asks with the best triggers of the question's cluster: slot i uses the one ranked i mod k.

    Each candidate's `meta` holds its `trigger` and, if it was routed, its `cluster`.

    Args:
        llm: The model, or its name.
        router: A fitted router.
        k: How many triggers to use, in place of the router's. 1 is the paper's Single.
        pick: The best triggers of the `"cluster"`, the best `"overall"`, or `"random"` ones for
            each question and seed, which is the paper's Random-K.
        expect: The answer format, in place of the router's.
        style: As for `TriggerSampler`. By default, the one that the router was fitted with.
    """

    def __init__(
        self,
        llm: LLM | str,
        router: TriggerRouter,
        *,
        k: int | None = None,
        pick: Literal["cluster", "overall", "random"] = "cluster",
        expect: AnswerFormatLike | None = None,
        style: Wording | None = None,
    ) -> None:
        if not isinstance(router, TriggerRouter):
            raise ConfigError(f"Expected a TriggerRouter, fitted or loaded, not {router!r:.80}.")
        if pick not in ("cluster", "overall", "random"):
            raise ConfigError(f"pick must be 'cluster', 'overall' or 'random', not {pick!r}.")
        if not (expect := expect or router.expect):
            raise ConfigError(
                "The router was fitted with your own answer format. Pass it as expect."
            )
        super().__init__(llm, router.triggers, expect=expect, style=style or router.style)
        self.router = router if k is None else router.with_k(k)
        self.pick = pick
        self.default_n = self.router.k
        self.independent = self.router.k == 1
        if self.llm.model != router.model:
            logger.warning(
                "The router ranks triggers for %r, not %r.", router.model, self.llm.model
            )

    async def draw(self, request: DrawRequest) -> AsyncGenerator[Outcome, None]:
        if self.pick == "cluster":
            routes: dict[str, Route] = request.memo(dict)  # Later waves do not embed again.
            if request.question not in routes:
                routes[request.question] = await self.router.route(request.question)
            route = routes[request.question]
            drawn = self.draw_in_turn(request, route.triggers, cluster=route.cluster)
        elif self.pick == "overall":
            drawn = self.draw_in_turn(request, self.router.overall)
        else:
            lot = request.ledger.seed, request.question
            shuffled = sorted(self.triggers, key=lambda trigger: digest(lot, trigger))
            drawn = self.draw_in_turn(request, shuffled[: self.router.k])
        async with aclosing(drawn):
            async for outcome in drawn:
                yield outcome
