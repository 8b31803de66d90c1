"""`TriggerRouter`: the best trigger sentences for each kind of question."""

import asyncio
import copy
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

from .._types.example import Example
from .._types.messages import Prompt, as_messages, question_of
from .._util.arrays import Array
from .._util.concurrency import gather
from .._util.digest import digest
from .._util.storage import StrPath
from ..answers.format import AnswerFormat, AnswerFormatLike, as_format
from ..answers.registry import restore_format
from ..embeddings.local import Embedder, EmbedderLike, as_embedder
from ..errors import ConfigError, DiversekitError
from ..llm.client import LLM, as_llm
from .fit.fitting import FitProgress, Fitting, check_k, check_options, check_sets, checked_examples
from .index.clustering import Device, choose_backend
from .index.lookup import Lookup
from .rates import ranking
from .report import draw_figure, write_table
from .router_file import Fit, Procedure, read_fit, write_fit
from .trigger_sampler import TRIGGERS, Wording, checked_triggers


@dataclass(frozen=True)
class Route:
    """Where a question belongs."""

    cluster: int
    similarity: float
    """The cosine with the cluster's centroid."""
    triggers: tuple[str, ...]
    """The cluster's best `k`, best first."""


class FitError(DiversekitError):
    """A fit ended early, for the reason in `__cause__`."""

    def __init__(self, message: str, router: "TriggerRouter") -> None:
        super().__init__(message)
        self.router = router
        """The router from the trials that were paid for."""


class TriggerRouter:
    """Clusters of questions, each with its ranking of triggers. `fit` or `load` makes one.

    Print it for a table of the clusters.

    Attributes:
        k: How many triggers a question gets.
        triggers: All the triggers that were tried.
        clusters: Each one's `size`, `typical` questions and `outcomes`, the largest first.
        rates: The accuracies that rank the triggers, `by_cluster` and `overall`.
        held_out: How routing did against one set of triggers, if that was measured.
        model: The model that it was fitted on.
        expect: The answer format. `None` after loading a router that was fitted with your own.
        usage: What trying the triggers cost.
    """

    def __init__(
        self, fit: Fit, embedder: Embedder, expect: AnswerFormat | None, device: Device
    ) -> None:
        self.k, self.triggers, self.clusters = fit.k, fit.triggers, fit.clusters
        self.model, self.usage, self.held_out = fit.model, fit.usage, fit.held_out
        self.embedder, self.expect = embedder, expect
        self.style = style_of(fit.procedure)
        self.rates = fit.rates()
        self._fit = fit
        self._lookup = Lookup(fit, embedder, device)

    @classmethod
    async def fit(
        cls,
        llm: LLM | str,
        examples: Iterable[Example],
        *,
        expect: AnswerFormatLike | None = None,
        clusters: int | None = None,
        k: int = 5,
        triggers: Sequence[str] = TRIGGERS,
        per_cluster: int | None = 100,
        procedure: Procedure = "adaptive",
        held_out: Iterable[Example] = (),
        embedder: EmbedderLike | None = None,
        device: Device = None,
        seed: int | None = None,
        journal: StrPath | None = None,
        on_progress: Callable[[FitProgress], object] | None = None,
    ) -> Self:
        """Cluster questions with known answers, and rank the triggers in each cluster.

        Args:
            llm: The model, or its name.
            examples: Questions with their gold answers. A repeated question counts once.
            expect: The answer format. By default, the one that `load_examples` inferred.
            clusters: How many to make. By default the data decides, up to 16.
            k: How many triggers a question gets.
            triggers: The sentences to try. By default, the paper's 14.
            per_cluster: The most questions to sample from a cluster; `None` takes all.
            procedure: `"adaptive"` drops triggers that are clearly in or out. `"exhaustive"`
                tries each on every sampled question. `"paper"` does so too, with Kojima's two
                calls, and ranks by raw accuracy.
            held_out: Other examples, on which to compare routing with one set of triggers.
            embedder: A sentence-transformers model's name, an `Embedder` or a function.
            device: `"cpu"` or `"gpu"`. By default the GPU, if there is one.
            seed: Seeds the clustering and the sample, and is sent to the model.
            journal: A file for the replies, with which a second fit resumes the first.
            on_progress: Called before the first call, and after each trial.

        Raises:
            FitError: An error, such as a spent budget, ended a fit that had paid for trials.
        """
        if not (expect := expect or getattr(examples, "expect", None)):
            raise ConfigError(
                "Fitting needs gold answers, and a format such as expect=NumberAnswer()."
            )
        expect, triggers = as_format(expect), checked_triggers(triggers)
        check_k(k, triggers)
        check_options(procedure, clusters, per_cluster, seed)
        examples = await checked_examples(examples, expect)
        held_out = await checked_examples(held_out, expect)
        check_sets(examples, held_out, clusters)
        embedder = as_embedder(embedder, on_cpu=device == "cpu")
        llm, style = as_llm(llm), style_of(procedure)
        fitting = Fitting(llm, expect, style, seed, embedder, triggers, k, procedure, on_progress)

        async def so_far() -> Self:
            return await asyncio.to_thread(lambda: cls(fitting.result(), embedder, expect, device))

        async with fitting.recorded(journal):
            await fitting.plan(examples, clusters, per_cluster, len(held_out), device)
            try:
                await fitting.run()
                router: Self = await so_far()
                routes = await gather(router.route(example.question) for example in held_out)
                routed = [(e, route.triggers) for e, route in zip(held_out, routes, strict=True)]
                router.held_out = await fitting.compare(routed, router.overall)
            except DiversekitError as error:
                if not fitting.jobs.succeeded:
                    raise
                raise FitError(f"The fit stopped early. {error}", await so_far()) from error
        return router

    @classmethod
    def load(
        cls, path: StrPath, *, embedder: EmbedderLike | None = None, device: Device = None
    ) -> Self:
        """Read a router that `save` wrote.

        Args:
            path: The file.
            embedder: The one that it was fitted with. Needed unless that was a local model,
                since a file must not decide where your questions and keys are sent.
            device: `"cpu"` or `"gpu"`. By default the GPU, if there is one.
        """
        fit = read_fit(path)
        chosen = as_embedder(embedder or fit.embedder, on_cpu=device == "cpu")
        if chosen.name != fit.embedder or not (embedder or fit.embedder_is_local):
            raise ConfigError(
                f"{path} was fitted with the embedder {fit.embedder!r}. "
                "Pass that one to TriggerRouter.load as embedder."
            )
        choose_backend(device)  # A missing extra or GPU is refused now, not at the first question.
        return cls(fit, chosen, restore_format(fit.expect) if fit.expect else None, device)

    def save(self, path: StrPath) -> None:
        """Write the router as JSON. The file holds the sampled questions."""
        write_fit(path, self._current_fit())

    async def route(self, prompt: Prompt) -> Route:
        """The cluster nearest to the last user message. Concurrent calls share a batch."""
        cluster, similarity = await self._lookup.find(question_of(as_messages(prompt)))
        return Route(cluster, similarity, self.best(cluster))

    def best(self, cluster: int) -> tuple[str, ...]:
        """A cluster's best `k` triggers, best first."""
        return self._top(self.rates.by_cluster[cluster])

    @property
    def overall(self) -> tuple[str, ...]:
        """The best `k` triggers over all clusters."""
        return self._top(self.rates.overall)

    def with_k(self, k: int) -> Self:
        """The same router with another `k`, at no cost."""
        check_k(k, self.triggers)
        router = copy.copy(self)
        router.k = k
        return router

    def plot(self, path: StrPath) -> None:
        """Draw the paper's Figure 1, four triggers' accuracy by cluster, as PNG, SVG or PDF."""
        draw_figure(self._fit, path)

    def settings(self) -> dict[str, Any]:
        """What decides the routes, for a record of a run."""
        clusters = digest([[c.centroid, list(c.outcomes.values())] for c in self.clusters])
        return {"model": self.model, "embedder": self.embedder.name, "k": self.k, "fit": clusters}

    def __str__(self) -> str:
        return write_table(self._current_fit(), self.rates)

    def __repr__(self) -> str:
        return f"<TriggerRouter for {self.model!r}: {len(self.clusters)} clusters, k={self.k}>"

    def _top(self, rates: Array) -> tuple[str, ...]:
        return tuple(self.triggers[number] for number in ranking(rates)[: self.k])

    def _current_fit(self) -> Fit:
        return self._fit.model_copy(update={"k": self.k, "held_out": self.held_out})


def style_of(procedure: Procedure) -> Wording:
    return "paper" if procedure == "paper" else "default"
