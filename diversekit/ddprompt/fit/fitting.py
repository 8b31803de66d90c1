"""The paper's first stage: check and cluster questions, and try the triggers in each cluster."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, get_args

from ..._types.candidate import Candidate, Failure
from ..._types.example import Example
from ..._types.samples import error_behind, failed_calls
from ..._types.usage import Meter, Usage, track_usage
from ..._util.digest import digest
from ..._util.jobs import JobRunner, ends_all_jobs
from ..._util.storage import StrPath
from ...answers import AnswerFormat
from ...answers.golds import is_right
from ...answers.registry import describe_format
from ...embeddings.local import Embedder, LocalEmbedder, unit_rows
from ...errors import BudgetExceededError, ConfigError, check_count
from ...llm import LLM
from ...llm.cache import ReplyCache
from ...llm.dispatch import call_scope
from ...selection.count import Count
from ..index.clustering import Device, choose_backend, cluster
from ..router_file import Cluster, Fit, Procedure, marks
from ..trigger_sampler import TriggerSampler, Wording
from .comparison import Comparison, summarise
from .schedule import Schedule, Trial

T = TypeVar("T")

_TYPICAL = 3
_WORKERS = 512

logger = logging.getLogger("diversekit")


@dataclass(frozen=True)
class FitProgress:
    """Where a fit stands. The first report comes before any call to the model."""

    clusters: int
    questions: int
    """How many were sampled, in all clusters."""
    most_calls: int
    """A bound on the calls, retries apart. Held-out questions are included."""
    calls: int
    """Those made so far, or replayed from a journal."""
    usage: Usage


@dataclass(frozen=True)
class Attempt:
    """One trigger's try at one question."""

    candidate: Candidate
    """The reply, which is empty if none came whole."""
    right: bool | None
    """`None` if a call failed. An unreadable or cut-off reply is wrong."""
    calls: int


@dataclass
class Fitting:
    """One fit: `plan`, `run` and `result`, and then `compare` on held-out questions."""

    llm: LLM
    expect: AnswerFormat
    style: Wording
    seed: int | None
    embedder: Embedder
    triggers: tuple[str, ...]
    k: int
    procedure: Procedure
    on_progress: Callable[[FitProgress], object] | None
    meter: Meter = field(default_factory=Meter)
    jobs: JobRunner[Failure] = field(default_factory=JobRunner)

    @asynccontextmanager
    async def recorded(self, journal: StrPath | None) -> AsyncIterator[None]:
        """Meter the block's calls, and keep their replies in the `journal` if there is one."""
        async with AsyncExitStack() as stack:
            if journal:
                cache = await stack.enter_async_context(aclosing(ReplyCache(journal)))
                namespace = self.llm.cache_identity
                stack.enter_context(call_scope(cache=cache, namespace=namespace))
            with track_usage(self.meter):
                yield

    async def plan(
        self,
        examples: Sequence[Example],
        clusters: int | None,
        per_cluster: int | None,
        held_out: int,
        device: Device,
    ) -> None:
        """Cluster and sample the questions, and say how many calls may follow."""
        await asyncio.to_thread(choose_backend, device)  # Refuse before paying for embeddings.
        questions = [example.question for example in examples]
        embedded = await self.embedder.embed(questions)
        seed = self.seed or 0

        def arrange() -> None:
            vectors = unit_rows(embedded, len(questions))
            found = cluster(vectors, clusters, seed=seed, device=device)
            self._fingerprint = _rounded(vectors[found.members[0][0]])
            self._centroids = [_rounded(centroid) for centroid in found.centroids]
            self._members = [[examples[row] for row in rows] for rows in found.members]
            self._samples = [
                sorted(members, key=lambda e: digest(seed, e.question))[:per_cluster]
                for members in self._members
            ]

        await asyncio.to_thread(arrange)
        sizes = [len(sample) for sample in self._samples]
        adaptive = self.procedure == "adaptive"
        self._schedule = Schedule(sizes, len(self.triggers), self.k, adaptive=adaptive)
        # A held-out question meets two sets of triggers, with up to two calls for each trigger.
        most = self._schedule.most_calls + held_out * 2 * min(2 * self.k, len(self.triggers))
        self._plan, self._calls = (len(sizes), sum(sizes), most), 0
        logger.info("Fitting %d clusters on %d questions takes at most %d calls.", *self._plan)
        self._report()

    async def run(self) -> None:
        while trials := await asyncio.to_thread(self._schedule.next_round):
            await self._run_all(self._try, trials)
        if not any((table == 1).any() for table in self._schedule.outcomes):
            logger.warning(
                "No trigger gave a right answer, so the ranking means nothing. "
                "Check the gold answers, the answer format and max_tokens."
            )

    async def compare(
        self, routed: Sequence[tuple[Example, Sequence[str]]], overall: Sequence[str]
    ) -> Comparison | None:
        """Vote on each example with its own triggers and the best overall, each asked once."""
        attempts: dict[tuple[str, str], Attempt] = {}

        async def ask(item: tuple[Example, str]) -> None:
            attempts[item[0].question, item[1]] = attempt = await self._attempt(*item)
            self._report(attempt)

        async def vote_is_right(example: Example, triggers: Sequence[str]) -> bool | None:
            tries = [attempts[example.question, trigger] for trigger in triggers]
            if any(attempt.right is None for attempt in tries):
                return None
            await asyncio.sleep(0)  # Many votes in a row must not hold up the event loop.
            count = Count(example.question, self.expect)
            await count.add([attempt.candidate for attempt in tries])
            winner = await count.winner()
            return winner is not None and tries[winner].right

        await self._run_all(
            ask, [(e, t) for e, own in routed for t in dict.fromkeys([*own, *overall])]
        )
        votes = [
            (await vote_is_right(e, own), await vote_is_right(e, overall)) for e, own in routed
        ]
        pairs = [
            (ours, theirs) for ours, theirs in votes if ours is not None and theirs is not None
        ]
        return summarise(pairs, len(overall)) if pairs else None

    async def _try(self, trial: Trial) -> None:
        example = self._samples[trial.cluster][trial.question]
        attempt = await self._attempt(example, self.triggers[trial.trigger])
        self._schedule.record(trial, attempt.right, attempt.calls)
        self._report(attempt)

    async def _attempt(self, example: Example, trigger: str) -> Attempt:
        """Try a trigger exactly as a sampler will. Raises only what would fail every question."""
        sampler = TriggerSampler(self.llm, [trigger], expect=self.expect, style=self.style)
        drawing = sampler.start(example.prompt, seed=self.seed, top_up=False, keep=["refused"])
        drawn = await drawing.fill(1)
        self.jobs.note(failure := next(failed_calls(drawing.so_far()), None))
        if failure is None:
            candidate = drawn[0] if drawn else Candidate()
            right = await is_right(candidate.answer, example, self.expect)
            return Attempt(candidate, right, 1 + ("follow_up" in candidate.meta))
        # Raising cancels the calls in flight. Those that a budget has admitted are paid for.
        if ends_all_jobs(failure) and not isinstance(error_behind(failure), BudgetExceededError):
            raise error_behind(failure)
        return Attempt(Candidate(), None, len(drawn) + (not ends_all_jobs(failure)))

    async def _run_all(self, job: Callable[[T], Awaitable[None]], items: Sequence[T]) -> None:
        """Do `job`, which makes attempts, for all `items`, many at once."""
        jobs = self.jobs
        await jobs.run(job, items, min(len(items), _WORKERS))
        if failure := jobs.stopped_by or (None if jobs.succeeded else jobs.last_failure):
            raise error_behind(failure)

    def _report(self, attempt: Attempt | None = None) -> None:
        self._calls += attempt.calls if attempt else 0
        if self.on_progress:
            self.on_progress(FitProgress(*self._plan, self._calls, self.meter.usage))

    def result(self) -> Fit:
        """What is known so far, which must be at least one outcome."""
        parts = zip(
            self._members, self._samples, self._schedule.outcomes, self._centroids, strict=True
        )
        clusters = [
            Cluster(
                size=len(members),
                typical=[example.question for example in members[:_TYPICAL]],
                outcomes={e.question: marks(row) for e, row in zip(sample, table, strict=True)},
                centroid=centroid,
            )
            for members, sample, table, centroid in parts
        ]
        return Fit(
            model=self.llm.model,
            expect=describe_format(self.expect),
            embedder=self.embedder.name,
            embedder_is_local=isinstance(self.embedder, LocalEmbedder),
            procedure=self.procedure,
            k=self.k,
            triggers=self.triggers,
            usage=self.meter.usage.model_copy(update={"cache_hits": 0}) + self.meter.replayed,
            failures=self.jobs.failed,
            clusters=clusters,
            fingerprint=self._fingerprint,
        )


def _rounded(vector: Any) -> list[float]:
    return [round(value, 7) for value in vector.tolist()]


def check_options(
    procedure: str, clusters: int | None, per_cluster: int | None, seed: int | None
) -> None:
    if procedure not in get_args(Procedure):
        raise ConfigError(f"procedure must be one of {get_args(Procedure)}, not {procedure!r}.")
    for name, count in ("clusters", clusters), ("per_cluster", per_cluster):
        if count is not None:
            check_count(name, count)
    if seed is not None and type(seed) is not int:
        raise ConfigError(f"seed must be a whole number, not {seed!r}.")


def check_k(k: int, triggers: Sequence[str]) -> None:
    check_count("k", k)
    if k > len(triggers):
        raise ConfigError(f"k is {k}, but there are only {len(triggers)} triggers. Lower k.")


def check_sets(examples: list[Example], held_out: list[Example], clusters: int | None) -> None:
    if not examples:
        raise ConfigError("There are no examples to fit on.")
    if clusters and len(examples) < clusters:
        raise ConfigError(
            f"{clusters} clusters need at least as many different questions, not {len(examples)}."
        )
    taught = set(map(identity, examples))
    if shared := next((e.question for e in held_out if identity(e) in taught), None):
        raise ConfigError(f"A held-out question is also among the examples: {shared!r:.80}.")


def identity(example: Example) -> str:
    """What two copies of one question share."""
    return "".join(example.question.casefold().split())


async def checked_examples(examples: Iterable[Example], expect: AnswerFormat) -> list[Example]:
    """Each question once, after refusing any that could never be answered rightly."""
    distinct: dict[str, Example] = {}
    for number, example in enumerate(examples, 1):
        if not isinstance(example, Example) or not example.question.strip():
            raise ConfigError(f"Expected Example(question=..., gold=...), not {example!r:.80}.")
        if await expect.read_gold(example.gold, example.question) is None:
            raise ConfigError(
                f"Example {number} ({example.question!r:.60}) needs a gold answer that "
                f"{type(expect).__name__} can read, not {example.gold!r:.40}."
            )
        distinct.setdefault(example.question, example)
        if number % 100 == 0:
            await asyncio.sleep(0)
    return list(distinct.values())
