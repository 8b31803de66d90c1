"""Draw eight programs, and keep the one that passes most of your tests.

python examples/best_code.py [MODEL [API_BASE]]

diversekit never runs generated code. This example does, with your permissions: a subprocess
limits its time, and is no sandbox. Use a container for a model or a prompt that you do not trust.
"""

import asyncio
import subprocess
import sys
import tempfile

from diversekit import LLM, BestOfN, Candidate, CodeAnswer, ParallelSampler

TASK = (
    "Write a Python function is_palindrome(text) that ignores case, spaces and punctuation. "
    "Give only the function."
)
TESTS = [
    "is_palindrome('Level')",
    "is_palindrome('No lemon, no melon!')",
    "is_palindrome('')",
    "not is_palindrome('12')",
]


def passes(code: str, test: str) -> bool:
    # A program that exits early must not count as a pass, so look for the test's own output.
    program = f"{code}\nassert {test}\nprint('test passed')"
    with tempfile.TemporaryDirectory() as folder:
        try:
            run = subprocess.run(
                [sys.executable, "-I", "-"],
                input=program.encode(),
                cwd=folder,
                env={},  # Keeps API keys out of its environment.
                capture_output=True,
                timeout=5,
            )
        except subprocess.TimeoutExpired:
            return False
    return run.stdout.strip().endswith(b"test passed")


def share_of_tests_passed(candidate: Candidate) -> float:
    """A plain function is a scorer. diversekit calls it on a thread."""
    return sum(passes(candidate.answer, test) for test in TESTS) / len(TESTS)


async def main(
    model: str = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct", api_base: str | None = None
) -> None:
    async with LLM(model, api_base=api_base, max_tokens=2000) as llm:
        best = BestOfN(ParallelSampler(llm, expect=CodeAnswer()), share_of_tests_passed)
        decision = await best.select(TASK, n=8)

    print(decision.answer, end="\n\n")
    print(f"Share of the tests that each program passed: {decision.scores}")
    print(decision.usage)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
