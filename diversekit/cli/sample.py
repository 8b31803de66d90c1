"""`diversekit sample`."""

import asyncio
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any

import click

from .._types.candidate import Candidate
from .._types.samples import Samples
from .._util.digest import digest
from ..llm import LLM
from ..many import Results
from ..samplers import (
    DistinctSampler,
    EnumerationSampler,
    IterativeSampler,
    ParallelSampler,
    PlannedSampler,
    Sampler,
    sample_to_file,
)
from ..samplers.model_sampler import ModelSampler
from .job import Job, as_line, job_options
from .options import model_options
from .output import is_piped, note, note_failures, print_json, printable, progress

# What writes the responses under each strategy.
_WRITERS: dict[str, type[ModelSampler]] = {
    "enumeration": EnumerationSampler,
    "iterative": IterativeSampler,
    "parallel": ParallelSampler,
    "planned": ParallelSampler,
}
_DEFAULT_N, _MOST_TO_ENUMERATE = 5, 200


@click.command()
@click.option("-n", type=int, help="How many responses. By default 5, or enough to fill --vary.")
@click.option(
    "--strategy",
    type=click.Choice(list(_WRITERS)),
    help=f"By default enumeration; planned for more than {_MOST_TO_ENUMERATE} responses; "
    "parallel for at most two in each cell of --vary.",
)
@click.option(
    "--style",
    default="default",
    help="paper; for enumeration also compact or verbalized; or a template with {question}.",
)
@click.option(
    "--distinct", is_flag=True, help="Drop repeats in meaning too. Needs the local extra."
)
@job_options
@model_options
def sample(
    llm: LLM, job: Job, n: int | None, strategy: str | None, style: str, distinct: bool
) -> None:
    """Get different responses to a prompt. With PROMPT as -, read it from standard input."""
    # Only what was typed, since the default strategy changes with n.
    typed: dict[str, Any] = {"llm": llm, "strategy": strategy, "style": style, "expect": job.expect}
    typed |= {"vary": digest(list(job.vary.items()))[:12]} if job.vary else {}
    grid = job.grid_over(ParallelSampler(llm, expect=job.expect))
    if n is None:
        n = (grid and grid.default_n) or _DEFAULT_N
    many = n > _MOST_TO_ENUMERATE and style == "default" and not grid
    # With so few responses in each cell, a list's longer prompt costs more than it saves.
    sparse = grid and style == "default" and n <= 2 * grid.coverage([]).cells
    strategy = strategy or ("planned" if many else "parallel" if sparse else "enumeration")
    sampler: Sampler = _WRITERS[strategy](llm, style=style, expect=job.expect)
    if strategy == "planned":
        sampler = PlannedSampler(sampler)
    sampler = job.grid_over(sampler) or sampler
    if job.dry_run:  # Made-up replies say nothing of how many real ones --distinct would drop.
        job.count_calls(sampler.sample, n)
        return
    if distinct:
        sampler = DistinctSampler(sampler)
    drawn: Iterable[Candidate]
    if job.source:
        results = job.run_many(sampler.sample_many, n, settings=typed)
        job.deliver(results, _lines(results, n), "responses")
        drawn = (candidate for samples in results for candidate in samples)
    else:
        drawn = samples = asyncio.run(_draw(sampler, job, n, typed))
        _deliver(samples, job)
    if grid:
        note(str(grid.coverage(drawn)))


async def _draw(sampler: Sampler, job: Job, n: int, typed: dict[str, Any]) -> Samples:
    options: dict[str, Any] = {"n": n, "seed": job.seed, "seen": job.seen}
    if job.out:
        with progress("Sampling", n) as update:
            return await sample_to_file(
                sampler, job.messages, job.out, on_progress=update, settings=typed, **options
            )
    stream, done = sampler.stream(job.messages, **options), 0
    try:
        with progress("Sampling", n) as update:
            async with stream:
                async for candidate in stream:
                    done += 1
                    line = None if job.as_json or job.export else _line(candidate, done, n)
                    update(done, stream.drawing.meter.usage, line=line)
    except asyncio.CancelledError:  # Ctrl-C must not discard what was held back for the end.
        if stream.samples:
            _deliver(stream.samples, job)
        raise
    return stream.samples


def _deliver(samples: Samples, job: Job) -> None:
    if job.as_json:
        print_json(
            {"candidates": samples.candidates, "failures": samples.failures, "usage": samples.usage}
        )
    job.export_rows(samples)
    note_failures(samples)
    file = job.out or job.export
    note(f"{len(samples):,} responses in {file}; {samples.usage}" if file else str(samples.usage))


def _lines(results: Results[Samples], n: int) -> Iterator[str]:
    for position, samples in enumerate(results, 1):
        if not is_piped():
            yield click.style(f"Prompt {position:,}", bold=True)
        yield from (_line(candidate, number, n) for number, candidate in enumerate(samples, 1))


def _line(candidate: Candidate, number: int, n: int) -> str:
    if is_piped():
        return as_line(candidate)
    width = len(str(n))
    text = textwrap.indent(printable(candidate.text), " " * (width + 2)).lstrip()
    gap = "\n" if "\n" in text or len(text) > 100 else ""
    return f"{click.style(f'{number:>{width}}.', fg='cyan')} {text}{gap}"
