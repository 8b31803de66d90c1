"""Works through an experiment's trials, a few at a time, and logs each result as it arrives."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from .. import errors
from .._types.candidate import Failure
from .._types.usage import Meter, Usage, track_usage
from .._util.concurrency import gather
from .._util.storage import StrPath
from .cluster import TrialRunner, trial_runner
from .experiment import Experiment
from .folder import RunFolder
from .report import Report
from .result import Result

DEFAULT_CONCURRENCY = 64

_NEW, _FAILED, _DONE = range(3)
_MAX_FAILURES_IN_A_ROW = 100
# These would hit every further question too.
_FATAL = {
    kind.__name__: kind
    for kind in (
        *(errors.AuthError, errors.ModelNotFoundError, errors.UnreachableError, errors.QuotaError),
        *(errors.BudgetExceededError, errors.ConfigError, errors.MissingExtraError),
        errors.StorageError,
    )
}


@dataclass(frozen=True)
class RunProgress:
    """How far a run is, in pairs of a strategy and a question."""

    done: int
    failed: int
    total: int
    usage: Usage
    """What has been spent since the run was started or resumed."""


@dataclass
class _Schedule:
    """Hands out trials and counts their results, in one byte of memory for each."""

    names: list[str]
    states: bytearray
    meter: Meter = field(default_factory=Meter)
    done: int = 0
    failed: int = 0
    failures_in_a_row: int = 0
    stop: Failure | None = None

    @classmethod
    def resuming(cls, folder: RunFolder, experiment: Experiment) -> "_Schedule":
        names = list(experiment.strategies)
        states = bytearray(len(names) * len(experiment.examples))
        for result in folder.results():
            position = result.question * len(names) + names.index(result.strategy)
            states[position] = _FAILED if result.error else _DONE
        return cls(names, states, done=states.count(_DONE))

    def trials(self) -> Iterator[tuple[int, str]]:
        """New trials before retries, so that those which always fail cannot hold up the rest."""
        for state in (_NEW, _FAILED):
            position = -1
            while not self.stop and (position := self.states.find(state, position + 1)) >= 0:
                index, strategy = divmod(position, len(self.names))
                yield index, self.names[strategy]

    def count(self, result: Result) -> None:
        if result.error is None:
            self.done, self.failures_in_a_row = self.done + 1, 0
            return
        self.failed, self.failures_in_a_row = self.failed + 1, self.failures_in_a_row + 1
        if self.failures_in_a_row == _MAX_FAILURES_IN_A_ROW:
            message = f"{_MAX_FAILURES_IN_A_ROW} failures in a row. {result.error.message}"
            self.stop = self.stop or Failure(cause=result.error.cause, message=message)

    def progress(self) -> RunProgress:
        return RunProgress(self.done, self.failed, len(self.states), self.meter.usage)


async def run_experiment(
    experiment: Experiment,
    out: StrPath,
    *,
    concurrency: int = DEFAULT_CONCURRENCY,
    on_progress: Callable[[RunProgress], None] | None = None,
) -> Report:
    """Run or resume an experiment in a folder, and leave its reports there."""
    errors.check_count("concurrency", concurrency)
    await experiment.check()
    folder = RunFolder(out)
    async with folder.claim(
        await asyncio.to_thread(experiment.config),
        experiment.examples,
        name=experiment.examples.name,
        baseline=experiment.baseline or next(iter(experiment.strategies)),
        overheads={purpose: usage.model_dump() for purpose, usage in experiment.overheads.items()},
        notes=experiment.notes,
        paper=experiment.paper,
    ):
        schedule = await asyncio.to_thread(_Schedule.resuming, folder, experiment)
        trials, done_before = schedule.trials(), schedule.done
        show = on_progress or (lambda progress: None)

        async def work(run_trial: TrialRunner) -> None:
            for index, name in trials:
                result = await run_trial(name, index, experiment.examples[index])
                if result.error and result.error.cause in _FATAL:
                    # Not this question's fault, so it stays to be run. Its replies are kept.
                    schedule.stop = schedule.stop or result.error
                    return
                await folder.append(result)
                schedule.count(result)
                show(schedule.progress())

        show(schedule.progress())
        with track_usage(schedule.meter):
            if lanes := min(concurrency, len(schedule.states) - done_before):
                async with trial_runner(experiment, lanes) as run_trial:
                    await gather(work(run_trial) for _ in range(lanes))
        if schedule.done == done_before:
            _raise_if_hopeless(schedule.stop)
        return await asyncio.to_thread(_write_reports, folder, schedule.stop)


def _raise_if_hopeless(stop: Failure | None) -> None:
    """A run that could not even begin has an error to give, not a report."""
    if stop and stop.cause in _FATAL and stop.cause != errors.BudgetExceededError.__name__:
        raise _FATAL[stop.cause](stop.message)


def _write_reports(folder: RunFolder, stop: Failure | None) -> Report:
    report = Report.load(folder.path).model_copy(update={"stopped": stop and stop.message})
    report.save_all(folder.path)
    return report
