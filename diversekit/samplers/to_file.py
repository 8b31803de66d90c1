"""Sampling into a file that survives an interruption."""

import asyncio
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._types.candidate import Candidate
from .._types.messages import Prompt, as_messages, question_of
from .._types.samples import Samples, lines_to_append, read_samples, write_samples
from .._types.usage import Usage
from .._util.concurrency import cancel_all
from .._util.digest import digest
from .._util.journal import Job, Journal, described, first_change
from .._util.storage import StrPath, file_errors
from ..answers.format import AnswerFormat
from ..errors import StorageError, check_count
from .base import Sampler
from .drawing import MAX_N


async def sample_to_file(
    sampler: Sampler,
    prompt: Prompt,
    path: StrPath,
    *,
    n: int,
    seed: int | None = None,
    on_progress: Callable[[int, Usage], object] | None = None,
    settings: Mapping[str, Any] | None = None,
) -> Samples:
    """Sample until `path` holds `n` candidates, writing each as it arrives.

    Called again after an interruption, a spent budget or with a larger `n`, it keeps what the file
    holds and draws the rest. A file that holds anything else is refused and left as it is.

    Args:
        sampler: What draws the candidates.
        prompt: A string or chat messages.
        path: A JSON Lines file, which `Samples.load` reads at any time.
        n: How many candidates the file should hold in all.
        seed: As for `sample`.
        on_progress: Called with the number of candidates in the file, and their usage.
        settings: What must be unchanged to resume, besides the prompt and the seed. By default
            it is the sampler's whole configuration, except `max_tokens`.
    """
    check_count("n", n, most=MAX_N)
    messages, path = as_messages(prompt), Path(path)

    def job(describe: Callable[[Any], Any]) -> dict[str, Any]:
        configuration = _without_caps(describe(settings or sampler))
        return {"settings": configuration, "prompt": digest(messages), "seed": seed}

    async with Journal(path, lock=path.with_name(f".{path.name}.lock")) as journal:
        earlier, identity = await asyncio.to_thread(_earlier, path, job, messages)
        if sampler.expect:
            stored = earlier
            earlier = await _with_answers(stored, sampler.expect, question_of(messages))
            if earlier.answers.count(None) < stored.answers.count(None):
                await asyncio.to_thread(write_samples, earlier, path, job=identity)
        if len(earlier) >= n:
            return earlier
        drawing = sampler.start(prompt, seen=earlier, seed=seed)
        writes: asyncio.Queue[tuple[Future[Any], Usage] | None] = asyncio.Queue()

        def keep(candidate: Candidate) -> None:
            usage = earlier.usage + drawing.meter.usage
            with file_errors(path, "write"):
                lines = lines_to_append(candidate, usage, drawing.cursor)
            writes.put_nowait((journal.append(lines), usage))

        await asyncio.to_thread(write_samples, earlier, path, count=None, job=identity)
        filling = asyncio.create_task(drawing.fill(n - len(earlier), on_arrival=keep))
        filling.add_done_callback(lambda _: writes.put_nowait(None))
        try:
            done = len(earlier)
            while write := await writes.get():
                await asyncio.wrap_future(write[0])  # A write that fails ends the drawing.
                if on_progress:
                    on_progress(done := done + 1, write[1])
            filling.result()
        finally:
            await cancel_all([filling])
            await journal.flush()
            await asyncio.to_thread(write_samples, earlier + drawing.so_far(), path, job=identity)
    return earlier + drawing.result()


async def _with_answers(samples: Samples, expect: AnswerFormat, question: str) -> Samples:
    """Read what Ctrl-C left unread, and the objects, which were stored as plain JSON."""
    candidates = []
    for candidate in samples:
        if candidate.answer is None or expect.json_schema:
            answer = await expect.read_or_abstain(candidate, question)
            unread = candidate.answer is None and not candidate.tool_calls
            if unread and answer is None and expect.json_schema:
                continue  # It breaks the schema, so it would not have been kept.
            candidate = candidate.model_copy(update={"answer": answer})
        candidates.append(candidate)
    return replace(samples, candidates=candidates)


def _without_caps(settings: Any) -> Any:
    """Raising `max_tokens` is the cure for replies that were cut off, so it may change."""
    if isinstance(settings, Mapping):
        return {k: _without_caps(v) for k, v in settings.items() if k != "max_tokens"}
    return [*map(_without_caps, settings)] if isinstance(settings, list) else settings


def _earlier(path: Path, job: Job, messages: object) -> tuple[Samples, Any]:
    """What the file holds of this job, and the job as the file is to store it."""
    identity = described(job)
    if not path.exists() or not path.stat().st_size:
        return Samples(), identity
    samples, header = read_samples(path)
    expected = identity
    if header["version"] == 1:  # It kept only a hash.
        old = described(job, version=1)
        expected = digest(old["settings"], messages, old["seed"])
    if samples and (change := first_change(header.get("job"), expected)):
        raise StorageError(
            f"{path} holds samples from another prompt, model or setting: {change}. "
            "Choose another file."
        )
    return replace(samples, failures=[]), identity
