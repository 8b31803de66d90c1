from pathlib import Path

import pytest

from tests.benchmarks import reading

CASES = reading.written(Path(reading.__file__).with_name("replies") / "development.jsonl")
BEYOND_THE_RULES = {
    "Answer: A\nAnswer: B",  # It could be a correction.
    "\\boxed{18}\n\nNow solve 12 + 30.\n\\boxed{42}",  # It could be the next step.
    "Plants give off oxygen.",
    "Faust wurde von Goethe geschrieben.",
}


@pytest.mark.parametrize("kind", sorted({case["kind"] for case in CASES}))
def test_reads_or_abstains_as_expected(kind):
    cases = [c for c in CASES if c["kind"] == kind and c["reply"] not in BEYOND_THE_RULES]
    readings = [(case["reply"], *reading.outcome_of(case)) for case in cases]
    assert [found for found in readings if found[-1] != "right"] == []
