"""Sampling into a file that survives an interruption."""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._types import samples_file
from .._types.candidate import Candidate
from .._types.messages import Prompt, as_messages
from .._types.samples import Samples
from .._types.usage import Usage
from .._util.digest import digest
from .._util.storage import StrPath, file_errors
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
    job = digest(_without_caps(settings or sampler.describe()), as_messages(prompt), seed)
    with _only_writer(Path(path)):
        earlier = replace(await asyncio.to_thread(_earlier, path, job), failures=[])
        if sampler.expect and sampler.expect.json_schema:  # Objects were stored as plain JSON.
            typed = [c.model_copy(update={"answer": await sampler.expect.read(c)}) for c in earlier]
            earlier = replace(earlier, candidates=typed)
        if len(earlier) >= n:
            return earlier
        stream = sampler.stream(prompt, n - len(earlier), seen=earlier, seed=seed)
        await asyncio.to_thread(samples_file.save, earlier, path, count=None, job=job)
        try:
            async with stream:
                done = len(earlier)
                async for candidate in stream:
                    usage = earlier.usage + stream.drawing.meter.usage
                    progress = samples_file.Progress(usage=usage, cursor=stream.drawing.cursor)
                    await asyncio.to_thread(_append, path, progress, candidate)
                    if on_progress:
                        on_progress(done := done + 1, usage)
        finally:
            samples = earlier + stream.samples
            await asyncio.to_thread(samples_file.save, samples, path, job=job)
    return samples


def _without_caps(settings: Any) -> Any:
    """Raising `max_tokens` is the cure for replies that were cut off, so it may change."""
    if isinstance(settings, Mapping):
        return {k: _without_caps(v) for k, v in settings.items() if k != "max_tokens"}
    return [*map(_without_caps, settings)] if isinstance(settings, list) else settings


def _earlier(path: StrPath, job: str) -> Samples:
    if not os.path.exists(path) or not os.path.getsize(path):
        return Samples()
    samples, header = samples_file.load_with_header(path)
    if samples and header.get("job") != job:
        raise StorageError(
            f"{path} holds samples from another prompt, model or setting. Choose another file."
        )
    return samples


def _append(path: StrPath, progress: samples_file.Progress, candidate: Candidate) -> None:
    # The cursor goes first: one that lagged behind would replay this candidate on resuming.
    with file_errors(path, "write"), open(path, "a", encoding="utf-8") as file:
        file.write(samples_file.progress_line(progress) + samples_file.candidate_lines([candidate]))


@contextmanager
def _only_writer(path: Path) -> Iterator[None]:
    from filelock import FileLock, Timeout

    lock = FileLock(path.with_name(f".{path.name}.lock"), blocking=False)
    with file_errors(path, "write"):
        try:
            lock.acquire()
        except Timeout:
            raise StorageError(f"Another process is writing {path}.") from None
    try:
        yield
    finally:
        lock.release()
