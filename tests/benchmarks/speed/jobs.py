"""Wall time of whole jobs, small and large, through the async, sync and command interfaces."""

import asyncio
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import diversekit as dk

from .mock import mock

SIZES = (10, 2000)
GRID = {"tone": ["calm", "angry"], "language": ["en", "de", "fr", "es", "it"]}
VARY = [f"--vary={name}={','.join(values)}" for name, values in GRID.items()]


def jobs(cheap, strong, data, size, out):
    """Each job's function, its arguments, and the same job as a command."""
    listing = dk.EnumerationSampler(cheap)
    numbers, surer = (dk.ParallelSampler(llm, expect=dk.NumberAnswer()) for llm in (cheap, strong))
    cascade = dk.Cascade([dk.SelfConsistency(numbers, n=2), dk.SelfConsistency(surer, n=1)])
    judged = dk.BestOfN(dk.ParallelSampler(cheap), voter=dk.JudgeVoter(cheap))
    strategies = {"parallel": numbers, "vote": dk.SelfConsistency(numbers)}
    each, number = ["{question}", "--input", data], "--expect=number"
    rows = {"prompts": data, "template": "{question}", "out": out}
    second = ["-m", f"{strong.model}@{strong.route['api_base']}"]
    return {
        "Lists of 5": (listing.sample_many, rows | {"n": 5}, ["sample", *each]),
        "A grid of 10 cells": (
            dk.GridSampler(listing, GRID).sample,
            {"prompt": "Write a ticket.", "n": size},
            ["sample", "Write a ticket.", f"-n{size}", "--strategy=enumeration", *VARY],
        ),
        "Votes of 5": (dk.SelfConsistency(numbers).select_many, rows, ["select", *each, number]),
        "Races, `spare=2`": (
            dk.SelfConsistency(numbers, spare=2).select_many,
            rows,
            ["select", *each, number, "--spare=2"],
        ),
        "Cascades": (cascade.select_many, rows, ["select", *each, number, *second]),
        "`JudgeVoter`": (judged.select_many, rows, ["select", *each, "--voter=judge"]),
        "A run of two strategies": (
            dk.compare,
            {"strategies": strategies, "examples": data, "out": out},
            ["run", data, "-s", "parallel", "-s", "vote"],
        ),
        "`tune`, two pools of 16": (
            dk.tune,
            {"models": [cheap, strong], "examples": data, "out": out},
            ["tune", data, *second],
        ),
    }


async def seconds(name, interface, size, url):
    with tempfile.TemporaryDirectory() as folder:
        data, out = str(Path(folder, "questions.jsonl")), str(Path(folder, "out"))
        with open(data, "w") as file:
            for at in range(size):
                print(json.dumps({"question": f"What is {at} + 9?", "answer": 18}), file=file)
        cheap, strong = (dk.LLM(f"hosted_vllm/{model}", api_base=url) for model in "ab")
        function, arguments, line = jobs(cheap, strong, data, size, out)[name]
        started = time.perf_counter()
        if interface == "async":
            await function(**arguments)
        elif interface == "command":
            model = ["-m", f"{cheap.model}@{url}", "--out", out]
            command = [sys.executable, "-m", "diversekit", line[0], *model, *line[1:]]
            subprocess.run(command, check=True, capture_output=True)
        elif owner := getattr(function, "__self__", None):
            await asyncio.to_thread(getattr(owner, f"{function.__name__}_sync"), **arguments)
        else:
            return None
        return time.perf_counter() - started


async def main(options):
    columns = [(way, size) for size in SIZES for way in ("async", "sync", "command")]
    print(f"| Seconds | {' | '.join(f'{size:,}, {way}' for way, size in columns)} |")
    print("|---" * (len(columns) + 1) + "|")
    with mock() as url:
        llm = dk.LLM("hosted_vllm/a", api_base=url)
        for name in jobs(llm, llm, "", 1, ""):
            await seconds(name, "async", SIZES[0], url)  # The first does the imports.
            times = [await seconds(name, *column, url) for column in columns]
            print(f"| {name} |", *(f"{t:.2f} |" if t else "|" for t in times), flush=True)
