"""Wall time of whole commands, against a server that answers at once."""

import compileall
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import diversekit

from .mock import mock


def seconds(*arguments, rounds=3):
    def once():
        with tempfile.TemporaryDirectory() as folder:
            command = [
                sys.executable,
                *(a.replace("FILE", f"{folder}/out.jsonl") for a in arguments),
            ]
            started = time.perf_counter()
            subprocess.run(command, check=True, capture_output=True)
            return time.perf_counter() - started

    return median(once() for _ in range(rounds))


async def main(options):
    compileall.compile_dir(Path(diversekit.__file__).parent, quiet=1)  # As pip does on install.
    print("| Command | Seconds |\n|---|---|")
    for module in ("diversekit", "its_hub", "dspy", "litellm"):
        print(f"| `import {module}` | {seconds('-c', f'import {module}'):.2f} |", flush=True)
    print(f"| `diversekit --help` | {seconds('-m', 'diversekit', '--help'):.2f} |")
    with mock() as url:
        for line in (
            "sample -n 8",
            "sample -n 8 --strategy parallel",
            "sample -n 8 --strategy iterative",
            "sample -n 8 --strategy planned",
            "select -n 40 --expect number",
            "sample -n 500 --out FILE",
            "sample -n 5000 --out FILE",
        ):
            command = [
                "-m",
                "diversekit",
                *line.split(),
                "Hi",
                "-m",
                "hosted_vllm/x",
                "--api-base",
                url,
            ]
            print(f"| `diversekit {line}` | {seconds(*command, rounds=1):.1f} |", flush=True)
