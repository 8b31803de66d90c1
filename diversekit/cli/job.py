"""What `sample` and `select` share: the prompt or the file of prompts, and where results go."""

import asyncio
import functools
import json
import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import click

from .._types.candidate import Candidate
from .._types.messages import Message, with_system
from .._types.rows import export_path
from .._types.samples import Samples
from .._util.export import Columns, json_line, plain
from .._util.rows import RowReader, named
from .._util.storage import StrPath, file_errors, read_text
from ..answers import AnswerFormat, SchemaAnswer
from ..errors import StorageError
from ..experiments.dry_run import SAMPLE_SIZE, CallCount, rehearse, total
from ..many import ManyProgress, Results
from ..many.prompts import Inputs
from ..samplers import GridSampler, Sampler
from .dry_run import quietly, show_count
from .options import dry_run_option, expect_option, json_option, seed_option, with_options
from .output import note, one_line, printable, progress

T = TypeVar("T")

_FILE = click.Path(exists=True, dir_okay=False)
_RESPONSE_COLUMNS = ("response_text", "text", "response")
_MOST_FAILURES_SHOWN = 10
_OPTIONS = (
    click.argument("prompt", required=False),
    click.option(
        "--input",
        "-i",
        "source",
        type=_FILE,
        help="A .txt, .csv, .jsonl or .parquet file of prompts. PROMPT may name its {columns}.",
    ),
    click.option("--encoding", default="utf-8", help="Of --input."),
    click.option("--system", help="A system message."),
    expect_option,
    click.option("--schema", metavar="FILE", help="Ask for JSON that follows this JSON Schema."),
    click.option(
        "--vary",
        multiple=True,
        metavar="NAME=A,B",
        help="Spread the responses over these values. A=3,B=1 gives shares. Repeat it for a grid.",
    ),
    click.option(
        "--seen", type=_FILE, help="Responses to differ from: lines, or an earlier --out."
    ),
    click.option(
        "--out", type=click.Path(dir_okay=False), help="Write to this .jsonl file, and resume it."
    ),
    click.option(
        "--export",
        type=click.Path(dir_okay=False),
        help="At the end, write the rows to this .jsonl, .csv or .parquet file.",
    ),
    click.option("--chat", is_flag=True, help="Export conversations, for fine-tuning."),
    click.option("--ray", metavar="ADDRESS", help="Spread --input over this Ray cluster, or auto."),
    dry_run_option,
    seed_option,
    json_option,
)


@dataclass
class Job:
    prompt: str | None
    source: str | None
    encoding: str
    system: str | None
    expect: AnswerFormat | None
    vary: dict[str, dict[str, float]]
    seen: list[str]
    out: str | None
    export: str | None
    chat: bool
    ray: str | None
    dry_run: bool
    seed: int | None
    as_json: bool

    @property
    def messages(self) -> list[Message]:
        return with_system(self.prompt or "", self.system)

    @property
    def inputs(self) -> Inputs:
        if not self.source:
            return Inputs([self.messages])
        return Inputs(self.source, self.prompt, self.system, self.encoding)

    def grid_over(self, sampler: Sampler) -> GridSampler | None:
        if not self.vary:
            return None
        bare = [name for name, values in self.vary.items() if not values]
        listed = GridSampler(sampler, bare).attributes if bare else {}
        return GridSampler(
            sampler, {name: shares or listed[name].values for name, shares in self.vary.items()}
        )

    def count_calls(self, work: Callable[..., Coroutine[Any, Any, object]], n: int | None) -> None:
        """Show what `work` would send for all the prompts, going by the first few."""
        inputs = self.inputs
        first = [given.messages for given in islice(inputs, SAMPLE_SIZE) if not given.problem]

        async def count() -> list[CallCount]:
            options = {"n": n, "seed": self.seed, "seen": self.seen}
            return [await rehearse(functools.partial(work, each, **options)) for each in first]

        show_count(total(quietly(count()), (inputs.total or 1) / (len(first) or 1)), self.as_json)

    def run_many(
        self,
        work: Callable[..., Coroutine[Any, Any, Results[T]]],
        n: int | None,
        **options: Any,
    ) -> Results[T]:
        """Call `sample_many` or `select_many` under a bar, and report how it went."""
        given = {"template": self.prompt} if self.source else {}
        options |= given | {"system": self.system, "encoding": self.encoding}
        options |= {"seed": self.seed, "seen": self.seen, "ray": self.ray}
        limit = click.get_current_context().params["max_concurrency"]
        options |= {"concurrency": limit} if limit else {}

        async def follow(out: StrPath) -> Results[T]:
            with progress("Prompts") as update:

                def show(now: ManyProgress) -> None:
                    label = f"Prompts ({now.failed:,} failed)" if now.failed else None
                    update(now.done + now.failed, now.usage, now.total, label=label)

                prompts = self.source or [self.prompt]
                return await work(prompts, n, out=out, on_progress=show, **options)

        with nullcontext(self.out) if self.out else _kept_if_stopped() as out:
            return asyncio.run(follow(out))

    def deliver(self, results: Results[Any], lines: Iterable[str], noun: str) -> None:
        """Print the rows or the `lines` unless they go to a file, and then what is missing."""
        if self.as_json:
            _print_rows(results.iter_rows())
        elif not (self.out or self.export):
            for line in lines:
                click.echo(line)
        self.export_rows(results)
        counts = Counter(failure.message for failure in results.failures.values())
        first = {failure.message: at for at, failure in reversed(results.failures.items())}
        for message, count in counts.most_common(_MOST_FAILURES_SHOWN):
            more = f" and {count - 1:,} more" if count > 1 else ""
            warning = f"Prompt {first[message] + 1:,}{more}: {printable(message)}"
            click.secho(warning, fg="yellow", err=True)
        if results.stopped:
            again = " Run the command again to resume." if self.out else ""
            click.secho(f"Stopped: {printable(results.stopped)}{again}", fg="yellow", err=True)
        whole, file = len(results) - len(results.failures), self.out or self.export
        place = f" in {file}" if file else ""
        note(f"{whole:,} of {len(results):,} prompts have their {noun}{place}; {results.usage}")

    def export_rows(self, results: Results[Any] | Samples) -> None:
        """If the file cannot be written, print the rows that would otherwise be lost."""
        try:
            if self.export:
                results.export(self.export, chat=self.chat)
        except StorageError:
            if not (self.out or self.as_json):
                _print_rows(results.rows())
            raise


@contextmanager
def _kept_if_stopped() -> Iterator[Path]:
    """A private file for a job without --out, so that Ctrl-C loses nothing that is paid for."""
    folder = Path(tempfile.mkdtemp(prefix="diversekit-"))
    path, is_needed = folder / "results.jsonl", False
    try:
        yield path
    except BaseException:
        if is_needed := any(file.stat().st_size for file in folder.iterdir()):
            note(f"To resume from what is done, run the command again with --out {path}")
        raise
    finally:
        if not is_needed:
            shutil.rmtree(folder)


def _print_rows(rows: Iterable[Columns]) -> None:
    for row in rows:
        click.echo(json.dumps(plain(row)))


def as_line(candidate: Candidate) -> str:
    """A response on one line: an object as compact JSON, and a text with `\\n` for its breaks."""
    if isinstance(answer := plain(candidate.answer), dict):
        return json.dumps(answer) if printable(line := json_line(answer)) != line else line[:-1]
    return one_line(candidate.text)


def job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options, and pass the command the `job` that they describe."""

    @functools.wraps(command)
    def with_job(schema: str | None, **rest: Any) -> None:
        given = {name: rest.pop(name) for name in Job.__annotations__}
        given["vary"] = _attributes(given["vary"])
        given["seen"] = _responses(Path(seen)) if (seen := given["seen"]) else []
        job = Job(**given)
        _check(job, schema, seen)
        if job.prompt == "-":
            job.prompt = click.open_file("-").read()
        if schema:
            job.expect = _schema_answer(schema)
        command(job=job, **rest)

    return with_options(with_job, _OPTIONS)


def _check(job: Job, schema: str | None, seen: str | None) -> None:
    name = job.prompt
    if name is None and not job.source:
        raise click.UsageError("Give a PROMPT, or a file of prompts as --input.")
    if name and name != "-" and os.path.isfile(name):
        raise click.UsageError(
            f"{name} is a file. For the prompts in it, give --input {name}. For all of it as one "
            f"prompt, give - < {name}. To send just that name, pipe it in: echo {name} | ... -"
        )
    if schema and job.expect:
        raise click.UsageError("Give --schema or --expect, not both.")
    if job.chat and not job.export:
        raise click.UsageError("--chat needs --export.")
    if job.ray and not job.source:
        raise click.UsageError("--ray needs --input.")
    if job.out and Path(job.out).suffix.lower() in (".csv", ".tsv", ".parquet"):
        raise click.UsageError(f"--out writes JSON Lines. For {job.out}, use --export.")
    if job.export:
        others = [Path(file).expanduser().resolve() for file in (job.out, job.source, seen) if file]
        if export_path(job.export).resolve() in others:
            raise click.UsageError(
                "--export would replace --out, --input or --seen. Name another file."
            )


def _schema_answer(schema: str) -> SchemaAnswer:
    inline = schema.lstrip().startswith("{")
    with file_errors("--schema" if inline else schema, "read"):
        value = json.loads(schema if inline else read_text(schema))
    if not isinstance(value, dict):
        raise click.UsageError("--schema takes a JSON Schema, which is an object.")
    return SchemaAnswer(value)


def _attributes(settings: Iterable[str]) -> dict[str, dict[str, float]]:
    """A name alone has no values yet: they are those of the schema's field."""
    attributes: dict[str, dict[str, float]] = {}
    for setting in settings:
        name, equals, listed = (part.strip() for part in setting.partition("="))
        pairs = [each.partition("=") for each in listed.split(",")] if equals else []
        try:
            shares = {value.strip(): float(share or 1) for value, _, share in pairs}
        except ValueError:
            shares = {}
        if not name or name in attributes or "" in shares or len(shares) < len(pairs):
            raise click.UsageError(
                "--vary takes NAME=A,B or NAME=A=3,B=1, with each name and value once, "
                f"not {setting!r}."
            )
        attributes[name] = shares
    return attributes


def _responses(path: Path) -> list[str]:
    try:
        return Samples.load(path).texts
    except StorageError:  # It is not a set of ours, so it is read as any table or list.
        reader = RowReader(lambda title: title.strip() in _RESPONSE_COLUMNS, "Name a column 'text'")
    texts = []
    for row in (named(row.fields, "text") for row in reader.rows(path)):
        text = next((row[name] for name in _RESPONSE_COLUMNS if name in row), None)
        if not isinstance(text, str):
            raise StorageError(f"{path} has a row without a 'text' column: {row!r:.80}.")
        texts.append(text)
    return texts
