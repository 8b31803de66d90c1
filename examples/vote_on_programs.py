"""Draw eight programs, and vote on what they output. No test and no right answer is needed.

python examples/vote_on_programs.py [MODEL [API_BASE]]

diversekit never runs generated code. This example's runner does, with your permissions: a
subprocess limits its time, and is no sandbox. For a model or a prompt that you do not trust,
pass a runner that uses a container.
"""

import asyncio
import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable

from diversekit import LLM, AnswerFormat, CodeAnswer, ParallelSampler, SelfConsistency

TASK = "Write a Python function median(numbers), without imports. Give only the function."
CALLS = "[float(median(numbers)) for numbers in ([3, 1, 2], [4, 1, 3, 2], [7], [-1, -1, 5, 9])]"


class ProgramOutput(AnswerFormat):
    """Programs count together if `run` gives the same for them. For `None`, they abstain."""

    instruction = CodeAnswer.instruction
    slow = True  # Keeps the runs off the event loop.

    def __init__(self, run: Callable[[str], str | None]) -> None:
        self.run = functools.cache(run)

    def extract(self, reply: str, question: str = "") -> str | None:
        code = CodeAnswer().extract(reply, question)
        return code if code and self.run(code) is not None else None

    def key(self, answer: str) -> str | None:
        return self.run(answer)


def run_in_subprocess(code: str) -> str | None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            run = subprocess.run(
                [sys.executable, "-I", "-"],
                input=f"{code}\nprint('outputs:', {CALLS})".encode(),
                cwd=folder,
                env={},  # Keeps API keys out of its environment.
                capture_output=True,
                timeout=5,
            )
        except subprocess.TimeoutExpired:
            return None
    # What a program prints by itself is no part of its result.
    _, finished, outputs = run.stdout.decode(errors="replace").rpartition("outputs: ")
    return outputs.strip() if finished and not run.returncode else None


async def main(
    model: str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct", api_base: str | None = None
) -> None:
    expect = ProgramOutput(run_in_subprocess)
    async with LLM(model, api_base=api_base, max_tokens=2000) as llm:
        decision = await SelfConsistency(ParallelSampler(llm, expect=expect)).select(TASK, n=8)

    print(decision.answer, end="\n\n")
    for group in decision.tally:
        print(f"{group.votes} of {len(decision.samples)} programs gave {expect.key(group.answer)}")
    print(decision.usage)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
