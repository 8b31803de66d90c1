"""Writes `version-1.zip`. Run it with release 0.1.0 (commit 505baf9) on `PYTHONPATH`."""

import asyncio
import json
import multiprocessing
import shutil
import signal
import tempfile
from pathlib import Path

import jobs


def until_killed(name, folder):
    job, replies = jobs.KILLED[name]
    asyncio.run(job(jobs.Model(kill_after=replies), folder / name))


def tear(path):
    """Leave half a line, as a kill in the middle of a write does."""
    with path.open("a") as file:
        file.write('{"text": "half a li')


async def finish(folder):
    for name in jobs.SAMPLERS:
        await jobs.sample_file(name, jobs.Model(), folder / f"{name}.jsonl")
    await jobs.saved(jobs.Model(), folder / "saved.jsonl")
    replies = {}
    for name, (job, _) in jobs.KILLED.items():
        result = await job(model := jobs.Model(), folder / name)
        replies[name] = model.replies
        if name == "fit":
            result.save(folder / "router.json")
    (folder / "replies.json").write_text(json.dumps(replies))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        finished, killed = Path(scratch, "finished"), Path(scratch, "killed")
        finished.mkdir(), killed.mkdir()
        for name in jobs.KILLED:
            process = multiprocessing.Process(target=until_killed, args=(name, killed))
            process.start(), process.join()
            assert process.exitcode == -signal.SIGKILL, name
        tear(killed / "command"), tear(killed / "samplers/results.jsonl")
        asyncio.run(finish(finished))
        shutil.make_archive(Path(__file__).with_name("version-1"), "zip", scratch)
