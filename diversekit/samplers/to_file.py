"""Sampling into a file that survives an interruption."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from .._types.candidate import Candidate, as_candidates
from .._types.messages import Message, Prompt, as_messages, question_of
from .._types.rows import stored, stored_line
from .._types.samples import (
    Samples,
    header_of,
    is_blank,
    read_samples,
    stored_progress,
    write_samples,
)
from .._types.usage import Usage
from .._util.concurrency import cancel_all
from .._util.digest import digest
from .._util.journal import Job, Journal, described, first_change, without_caps
from .._util.storage import StrPath, beside
from ..errors import StorageError, check_count
from .base import Sampler
from .drawing import MAX_N
from .many import with_answers


async def sample_to_file(
    sampler: Sampler,
    prompt: Prompt,
    path: StrPath,
    *,
    n: int,
    seed: int | None = None,
    seen: Iterable[Candidate | str] = (),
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
        seen: Responses from elsewhere to differ from. They are not written.
        on_progress: Called with the number of candidates in the file, and their usage.
        settings: What must be unchanged to resume, besides the prompt and the seed. By default
            it is the sampler's whole configuration, except `max_tokens`.
    """
    check_count("n", n, most=MAX_N)
    messages, path = as_messages(prompt), Path(path).expanduser()  # noqa: ASYNC240

    def job(describe: Callable[[Any], Any]) -> dict[str, Any]:
        configuration = without_caps(describe(settings or sampler))
        return {"settings": configuration, "prompt": digest(messages), "seed": seed}

    async with Journal(path, lock=beside(path, "lock")) as journal:
        as_stored, identity = await asyncio.to_thread(_earlier, path, job, messages)
        earlier = await with_answers(as_stored, sampler.expect, question_of(messages))
        if len(earlier) >= n:
            if earlier.answers.count(None) < as_stored.answers.count(None):
                await asyncio.to_thread(write_samples, earlier, path, job=identity)
            return earlier
        others = as_candidates(seen)
        drawing = sampler.start(
            prompt, seen=replace(earlier, candidates=[*others, *earlier]), seed=seed
        )
        headers = [] if earlier else [header_of(earlier, count=None, job=identity)]
        writes: asyncio.Queue[tuple[Future[Any], Usage] | None] = asyncio.Queue()

        def keep(candidate: Candidate) -> None:
            usage = earlier.usage + drawing.meter.usage
            data = stored(candidate) | stored_progress(usage, drawing.cursor)
            line = stored_line(data | headers.pop() if headers else data, {})
            writes.put_nowait((journal.append(line), usage))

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


def _earlier(path: Path, job: Job, messages: list[Message]) -> tuple[Samples, Any]:
    """What the file holds of this job, and the job as the file is to store it."""
    identity = described(job)
    if is_blank(path):
        return Samples(messages=messages), identity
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
    return replace(samples, failures=[], messages=messages), identity
