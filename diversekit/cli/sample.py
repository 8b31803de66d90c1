"""`diversekit sample`."""

import asyncio
import textwrap

import click

from ..answers import AnswerFormat
from ..candidate import Candidate
from ..llm import LLM
from ..samplers import EnumerationSampler, IterativeSampler, ParallelSampler
from ..samplers.model_sampler import ModelSampler
from ..samplers.stream import SampleStream
from .options import expect_option, json_option, model_options, prompt_argument, seed_option
from .output import note, note_failures, print_json, printable, progress

STRATEGIES: dict[str, type[ModelSampler]] = {
    "enumeration": EnumerationSampler,
    "iterative": IterativeSampler,
    "parallel": ParallelSampler,
}


@click.command()
@prompt_argument
@click.option("-n", type=int, default=5, show_default=True, help="How many responses.")
@click.option(
    "--strategy", type=click.Choice(list(STRATEGIES)), default="enumeration", show_default=True
)
@click.option("--style", default="default", help="A style's name, or a template with {question}.")
@expect_option
@seed_option
@json_option
@model_options
def sample(
    llm: LLM,
    prompt: str,
    n: int,
    strategy: str,
    style: str,
    expect: AnswerFormat | None,
    seed: int | None,
    as_json: bool,
) -> None:
    """Get different responses to a prompt. With PROMPT as -, read it from standard input."""
    stream = STRATEGIES[strategy](llm, style=style, expect=expect).stream(prompt, n, seed=seed)
    asyncio.run(_follow(stream, n, quiet=as_json))
    samples = stream.samples
    if as_json:
        print_json(
            {"candidates": samples.candidates, "failures": samples.failures, "usage": samples.usage}
        )
    note_failures(samples)
    note(str(samples.usage))


async def _follow(stream: SampleStream, n: int, *, quiet: bool) -> None:
    with progress("Sampling", n) as update:
        async with stream:
            done = 0
            async for candidate in stream:
                done += 1
                line = None if quiet else _numbered(candidate, done, len(str(n)))
                update(done, stream.drawing.meter.usage, line=line)


def _numbered(candidate: Candidate, number: int, width: int) -> str:
    text = textwrap.indent(printable(candidate.text), " " * (width + 2)).lstrip()
    gap = "\n" if "\n" in text or len(text) > 100 else ""
    return f"{click.style(f'{number:>{width}}.', fg='cyan')} {text}{gap}"
