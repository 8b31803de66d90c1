"""Counts a run's requests by going through it with a stand-in for every model."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

from .._types.example import Example
from .._types.samples import error_behind
from ..llm.dispatch import call_scope
from ..testing import ScriptedTransport, made_up_reply
from .experiment import Experiment
from .folder import scratch_folder
from .trial import run_trial

Prepare: TypeAlias = Callable[[Path], Awaitable[Experiment]]

_SAMPLE = 20


class CallCount(NamedTuple):
    """Requests if all replies agree, and if no reply has a readable answer."""

    fewest: int
    most: int


async def dry_run(prepare: Prepare, example: Example) -> dict[str, CallCount]:
    """The requests of each strategy, of training and of extracting flows, scaled from a sample.

    It takes each request to give all the choices that it asks for, and none to fail.

    Args:
        prepare: Makes the experiment, given a folder for its training.
        example: Any of the questions, to show what an answer looks like.
    """
    passes = [await _count(prepare, example, answering) for answering in (True, False)]
    ends = {name: [p[name] for p in passes if name in p] for name in passes[0] | passes[1]}
    return {name: CallCount(min(calls), max(calls)) for name, calls in ends.items()}


async def _count(prepare: Prepare, example: Example, answering: bool) -> dict[str, int]:
    def stand_in(example: Example) -> ScriptedTransport:
        answer = f"The answer is {1 if example.gold is None else example.gold}."
        ending = answer if answering else "I cannot say."
        return ScriptedTransport(lambda call: made_up_reply(call, ending))

    async with scratch_folder() as folder:
        with call_scope(transport=(trainee := stand_in(example))):
            experiment = replace(await prepare(folder), embedder=None)
    await experiment.check()
    sample = experiment.examples[:_SAMPLE]
    calls = dict.fromkeys([*experiment.strategies, "extracting flows"], 0)
    for index, example in enumerate(sample):
        for name in experiment.strategies:
            with call_scope(transport=stand_in(example)):
                result = await run_trial(experiment, name, index, example)
            if result.error and result.error.scope == "job":
                raise error_behind(result.error)
            calls[name] += result.usage.calls
            calls["extracting flows"] += result.flow_usage.calls
    scale = len(experiment.examples) / len(sample)
    counts = {"training": len(trainee.calls)}
    counts |= {name: round(n * scale) for name, n in calls.items()}
    return {name: n for name, n in counts.items() if n or name in experiment.strategies}
