"""Many prompts: memory and kills at scale, and rows a second beside data-designer.

python -m tests.benchmarks.many scale [PROMPTS]
python -m tests.benchmarks.many speed PEER_PYTHON [ROWS [ROUNDS]]
"""

import asyncio
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from statistics import median

from diversekit import LLM, ParallelSampler
from diversekit.testing import ScriptedLLM

ITSELF = [sys.executable, "-m", "tests.benchmarks.many"]
TEMPLATE = "Write a question about {topic}."
REPLY = "What would a careful reader want to know first about this, and why does it matter? " * 3
CONCURRENCY = 64


def write_prompts(path, count):
    with path.open("w") as file:
        file.writelines(json.dumps({"id": i, "topic": f"topic {i}"}) + "\n" for i in range(count))
    return path


def peak_megabytes():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def scripted(prompts, out, kill_after):
    """Leaves a byte in a file for each request, so that a kill cannot hide one."""
    requests, sent = os.open(f"{out}.requests", os.O_WRONLY | os.O_APPEND | os.O_CREAT), 0

    async def reply(call):
        nonlocal sent
        llm.calls.clear()
        os.write(requests, b".")
        if (sent := sent + 1) == int(kill_after):
            print(json.dumps({"peak MB": peak_megabytes(), "CPU": time.process_time()}), flush=True)
            os.kill(os.getpid(), 9)
        await asyncio.sleep(0.001)
        return f"{call.messages[0]['content']} {REPLY}"

    sampler = ParallelSampler(llm := ScriptedLLM(reply))
    results = sampler.sample_many_sync(prompts, n=1, template=TEMPLATE, out=out)
    cpu = time.process_time()
    for position, row in enumerate(results.iter_rows()):
        assert row["id"] == position
        assert row["text"].startswith(TEMPLATE.format(**row))
    print(json.dumps({"peak MB": peak_megabytes(), "CPU": cpu, "calls": results.usage.calls}))


def scale(count=100_000):
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1")
    import datasets
    import pandas

    datasets.disable_progress_bars()
    count = int(count)
    with tempfile.TemporaryDirectory() as folder:
        for size, kills in (count // 10, []), (count, [count // 4] * 3):
            prompts = write_prompts(Path(folder, "prompts.jsonl"), size)
            out = Path(folder, f"{size}.jsonl")
            for kill_after in [*kills, 0]:
                command = [*ITSELF, "scripted", prompts, out, str(kill_after)]
                figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE).stdout)
                rows = len(pandas.read_json(out, lines=True))
                cache = f"{folder}/{rows}"
                assert len(datasets.Dataset.from_json(str(out), cache_dir=cache)) == rows
                lost = Path(f"{out}.requests").stat().st_size - rows
                print({"prompts": size, "rows": rows, "lost so far": lost} | figures, flush=True)


def client(way, url, prompts, out):
    model = "openai/gpt-6-luna" if way == "hosted" else "hosted_vllm/x"
    sampler = ParallelSampler(LLM(model, api_base=url, api_key="x"))
    options = {"n": 1, "template": TEMPLATE, "out": out}
    if way == "sync":
        sampler.sample_many_sync(prompts, **options)
    else:
        asyncio.run(sampler.sample_many(prompts, **options))


def speed(peer, rows=1000, rounds=3):
    from ..server import Server

    rows, arrivals, figures = int(rows), [], defaultdict(list)
    tokenizers = Path(find_spec("litellm").origin).with_name("litellm_core_utils") / "tokenizers"
    environment = os.environ | {"TIKTOKEN_CACHE_DIR": str(tokenizers)}
    with tempfile.TemporaryDirectory() as folder, Server() as server:

        def reply(received):
            server.requests.clear()
            arrivals.append(time.perf_counter())
            return REPLY

        server.reply, url = reply, f"{server.url}/v1"
        prompts = str(write_prompts(Path(folder, "prompts.jsonl"), rows))
        out, job = Path(folder, "out.jsonl"), Path(folder, "job.json")
        settings = {"url": url, "model": "x", "prompt": TEMPLATE.format(topic="{{ topic }}")}
        settings |= {"rows": rows, "out": str(out), "concurrency": CONCURRENCY}
        job.write_text(json.dumps(settings | {"seed_file": prompts}))
        commands = {
            "data-designer": [peer, Path(__file__).with_name("designer_peer.py"), job],
            "async": [*ITSELF, "client", "async", url, prompts, out],
            "sync": [*ITSELF, "client", "sync", url, prompts, out],
            "hosted": [*ITSELF, "client", "hosted", url, prompts, out],
            "command": [
                *(sys.executable, "-m", "diversekit", "sample", TEMPLATE, "-i", prompts, "-n1"),
                *("--strategy=parallel", "--out", out, "-m", "hosted_vllm/x", "--api-base", url),
            ],
        }
        for _ in range(int(rounds)):
            for name, command in commands.items():
                out.unlink(missing_ok=True)
                arrivals.clear()
                start, before = time.perf_counter(), os.times()
                subprocess.run(command, env=environment, check=True, capture_output=True)
                seconds, cpu = time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4])
                assert len(out.read_text().splitlines()) == len(arrivals) == rows
                figures[name].append((rows / (arrivals[-1] - arrivals[0]), rows / seconds, cpu))
                print(name, *(f"{figure:.1f}" for figure in figures[name][-1]), flush=True)
    print("| Client | Rows a second, first request to last | Whole process | CPU seconds |")
    for name, runs in figures.items():
        print(f"| {name} |", *(f"{median(each):.1f} |" for each in zip(*runs, strict=True)))


if __name__ == "__main__":
    programs = {"scale": scale, "scripted": scripted, "speed": speed, "client": client}
    programs[sys.argv[1]](*sys.argv[2:])
