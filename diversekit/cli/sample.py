"""`diversekit sample`."""

import asyncio
import textwrap

import click

from .._types.candidate import Candidate
from .._types.samples import Samples
from ..answers import AnswerFormat
from ..experiments.dry_run import rehearse
from ..llm import LLM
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
from .dry_run import quietly, show_count
from .options import (
    dry_run_option,
    expect_option,
    json_option,
    model_options,
    prompt_argument,
    seed_option,
)
from .output import note, note_failures, print_json, printable, progress

# What writes the responses under each strategy.
_WRITERS: dict[str, type[ModelSampler]] = {
    "enumeration": EnumerationSampler,
    "iterative": IterativeSampler,
    "parallel": ParallelSampler,
    "planned": ParallelSampler,
}
_MOST_TO_ENUMERATE = 200


@click.command()
@prompt_argument
@click.option("-n", type=int, default=5, show_default=True, help="How many responses.")
@click.option(
    "--strategy",
    type=click.Choice(list(_WRITERS)),
    help=f"By default enumeration, or planned for more than {_MOST_TO_ENUMERATE} responses.",
)
@click.option(
    "--style",
    default="default",
    help="paper; for enumeration also compact or verbalized; or a template with {question}.",
)
@click.option(
    "--distinct", is_flag=True, help="Drop repeats in meaning too. Needs the local extra."
)
@click.option("--out", type=click.Path(dir_okay=False), help="Write to this file, and resume it.")
@dry_run_option
@expect_option
@seed_option
@json_option
@model_options
def sample(
    llm: LLM,
    prompt: str,
    n: int,
    strategy: str | None,
    style: str,
    distinct: bool,
    out: str | None,
    dry_run: bool,
    expect: AnswerFormat | None,
    seed: int | None,
    as_json: bool,
) -> None:
    """Get different responses to a prompt. With PROMPT as -, read it from standard input."""
    # Only what was typed, since the default strategy changes with n.
    typed = {"llm": llm, "strategy": strategy, "style": style, "expect": expect}
    many = n > _MOST_TO_ENUMERATE and style == "default"
    strategy = strategy or ("planned" if many else "enumeration")
    sampler: Sampler = _WRITERS[strategy](llm, style=style, expect=expect)
    if strategy == "planned":
        sampler = PlannedSampler(sampler)
    if dry_run:  # Made-up replies say nothing of how many real ones --distinct would drop.
        show_count(quietly(rehearse(lambda: sampler.sample(prompt, n, seed=seed))), as_json)
        return
    if distinct:
        sampler = DistinctSampler(sampler)

    async def draw() -> Samples:
        with progress("Sampling", n) as update:
            if out:
                return await sample_to_file(
                    sampler, prompt, out, n=n, seed=seed, on_progress=update, settings=typed
                )
            async with sampler.stream(prompt, n, seed=seed) as stream:
                done = 0
                async for candidate in stream:
                    done += 1
                    line = None if as_json else _numbered(candidate, done, len(str(n)))
                    update(done, stream.drawing.meter.usage, line=line)
            return stream.samples

    samples = asyncio.run(draw())
    if as_json:
        print_json(
            {"candidates": samples.candidates, "failures": samples.failures, "usage": samples.usage}
        )
    note_failures(samples)
    note(f"{len(samples):,} responses in {out}; {samples.usage}" if out else str(samples.usage))


def _numbered(candidate: Candidate, number: int, width: int) -> str:
    text = textwrap.indent(printable(candidate.text), " " * (width + 2)).lstrip()
    gap = "\n" if "\n" in text or len(text) > 100 else ""
    return f"{click.style(f'{number:>{width}}.', fg='cyan')} {text}{gap}"
