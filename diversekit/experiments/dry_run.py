"""Counts a job's requests and dollars by going through it with a stand-in for every model."""

from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeAlias

from .._types.example import Example
from .._types.messages import text_of
from .._types.samples import error_behind
from ..llm import Call, Completion
from ..llm.dispatch import Dispatcher, call_scope
from ..samplers import NoCandidatesError
from ..selection import JudgeScorer, SelectionError
from ..testing import ScriptedTransport, made_up_reply
from .experiment import Experiment
from .folder import scratch_folder
from .growth import Trial
from .trial import run_trial

Prepare: TypeAlias = Callable[[Path], Awaitable[Experiment]]

SAMPLE_SIZE = 20
LONG_REPLY_TOKENS = 4096
"""What the higher price takes a reply to need, if the call sets no `max_tokens`."""

_CHARACTERS_PER_TOKEN = 4
_ANSWERING, _SILENT = "The answer is", "I cannot say."
_RIVALS = (["yes", "no"], [*"ABCD"], [*map(str, range(1, 100))])
"""Different answers of each kind, without which no judge would compare and nothing be fused."""


class _Requests(NamedTuple):
    fewest: int
    most: int


class CallCount(_Requests):
    """Requests if all replies agree (`fewest`), and if they differ or none is readable (`most`)."""

    usd: tuple[float, float] | None = None
    """Dollars for the fewest requests with brief replies, and for the most with replies that fill
    `max_tokens`. It is `None` if the price of any model is unknown."""

    def __new__(cls, fewest: int, most: int, usd: tuple[float, float] | None = None) -> Self:
        count = super().__new__(cls, fewest, most)
        count.usd = usd
        return count

    def __repr__(self) -> str:
        usd = self.usd and f"({self.usd[0]:.4g}, {self.usd[1]:.4g})"
        return f"CallCount(fewest={self.fewest}, most={self.most}, usd={usd})"


def total(counts: Iterable[CallCount], times: float = 1) -> CallCount:
    counts = list(counts)
    prices = [count.usd for count in counts if count.usd]
    usd = times * sum(low for low, _ in prices), times * sum(high for _, high in prices)
    return CallCount(
        round(times * sum(count.fewest for count in counts)),
        round(times * sum(count.most for count in counts)),
        usd if len(prices) == len(counts) else None,
    )


async def rehearse(work: Callable[[], Awaitable[object]]) -> CallCount:
    """What one piece of work, such as a `sample` or a `select`, would send."""
    passes = []
    for answers in (_agreeing(None), _silent(None), *_RIVALS):
        with _rehearsal(answers) as calls, suppress(NoCandidatesError, SelectionError):
            await work()
        passes.append(total(calls))
    return _between(passes)


async def dry_run(prepare: Prepare, example: Example) -> dict[str, CallCount]:
    """The requests of each strategy, of training and of measuring, scaled from a sample.

    It takes none to fail.

    Args:
        prepare: Makes the experiment, given a folder for its training.
        example: Any of the questions, to show what an answer looks like.
    """
    passes = [await _count(prepare, example, manner) for manner in (_agreeing, _silent, _differing)]
    return {
        name: _between([p[name] for p in passes if name in p]) for name in passes[0] | passes[1]
    }


def _agreeing(gold: object) -> list[str]:
    return [str(1 if gold is None else gold)]


def _silent(gold: object) -> list[str]:
    return []


def _differing(gold: object) -> list[str]:
    return next((kind for kind in _RIVALS if str(gold) in kind), _RIVALS[-1])


async def _count(
    prepare: Prepare, example: Example, answers: Callable[[object], list[str]]
) -> dict[str, CallCount]:
    async with scratch_folder() as folder:
        with _rehearsal(answers(example.gold)) as training:
            experiment = replace(await prepare(folder), embedder=None, grader=None)
    await experiment.check()
    if not isinstance(experiment.judge, JudgeScorer):  # The user's code is not for made-up replies.
        experiment = replace(experiment, judge=None)
    sample = experiment.examples[:SAMPLE_SIZE]
    parts: dict[str, list[CallCount]] = {
        k: [] for k in [*experiment.strategies, "extracting flows", "judging"]
    }
    for index, example in enumerate(sample):
        for name in experiment.strategies:
            with _rehearsal(answers(example.gold)) as calls:
                result = await run_trial(experiment, Trial(name, index, example))
            if result.error and result.error.scope == "job":
                raise error_behind(result.error)
            parts[name] += calls[: result.usage.calls]
            flows_end = result.usage.calls + result.flow_usage.calls
            parts["extracting flows"] += calls[result.usage.calls : flows_end]
            parts["judging"] += calls[flows_end:]
    scale = len(experiment.examples) / len(sample)
    counts = {"training": total(training)} | {k: total(part, scale) for k, part in parts.items()}
    return {name: n for name, n in counts.items() if n.most or name in experiment.strategies}


def _between(passes: list[CallCount]) -> CallCount:
    prices = [price for count in passes for price in count.usd or ()]
    return CallCount(
        min(count.fewest for count in passes),
        max(count.most for count in passes),
        (min(prices), max(prices)) if all(count.usd for count in passes) else None,
    )


@contextmanager
def _rehearsal(answers: list[str]) -> Iterator[list[CallCount]]:
    """Answer the block's calls with made-up replies, and list what each would cost."""
    endings = cycle([f"{_ANSWERING} {answer}." for answer in answers] or [_SILENT])
    calls: list[CallCount] = []
    with call_scope(transport=partial(_StandIn, endings, calls, [])):
        yield calls


class _StandIn(ScriptedTransport):
    """Has the price of the `real` model, and refuses and splits requests as it would."""

    def __init__(
        self, endings: Iterator[str], counts: list[CallCount], lengths: list[int], real: Dispatcher
    ) -> None:
        super().__init__(lambda call: made_up_reply(call, next(endings)))
        self._counts, self._real = counts, real
        self._lengths = lengths
        """For each reply so far, the most tokens that one response in it could have."""

    async def check(self, params: Mapping[str, Any]) -> None:
        await self._real.transport.check(params)
        self.max_n = self._real.transport.max_n

    async def send(self, call: Call) -> Completion:
        completion = await super().send(call)
        prompt = "".join(map(text_of, call.messages))
        longest = call.max_tokens or LONG_REPLY_TOKENS
        # A judge's or an iteration's prompt quotes responses, which could be that long too.
        quoted = _responses_in(prompt) * max(self._lengths[-SAMPLE_SIZE:], default=0)
        self._lengths += [longest // max(1, _responses_in(r.text)) for r in completion.replies]
        brief = min(completion.output_tokens or 0, longest * call.n)
        low = self._real.price(len(prompt) // _CHARACTERS_PER_TOKEN, brief)
        high = self._real.price(call.estimated_input_tokens + quoted, longest * call.n)
        self._counts.append(CallCount(1, 1, None if low is None or high is None else (low, high)))
        return completion


def _responses_in(text: str) -> int:
    return text.count(_ANSWERING) + text.count(_SILENT)
