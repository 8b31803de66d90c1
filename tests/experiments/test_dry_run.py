import json
import pickle

import pytest
from click.testing import CliRunner

from diversekit import (
    LLM,
    BestOfN,
    ConfigError,
    JudgeScorer,
    ParallelSampler,
    compare,
    count_calls,
)
from diversekit.cli import main
from diversekit.experiments.dry_run import CallCount
from diversekit.testing import ScriptedLLM

QUESTIONS = [f"Question {number}: {'words and more words ' * 20}" for number in range(40)]


async def count(llm, n=4):
    return (await count_calls({"it": ParallelSampler(llm)}, QUESTIONS, n=n))["it"]


def test_a_count_is_still_a_pair():
    fewest, most = counted = pickle.loads(pickle.dumps(CallCount(1, 2, (0.5, 0.75))))
    assert counted == (fewest, most) == CallCount(fewest=1, most=2)
    assert counted.usd == (0.5, 0.75)


@pytest.mark.parametrize("words", [20, 300])
async def test_the_real_bill_lies_within_the_range(words):
    def reply(call):
        return f"{len(llm.calls)} {'word ' * (words - 3)}\nScore: 7"

    llm = ScriptedLLM(reply, usd_per_million=(3, 15), max_tokens=300, max_n=1)
    strategies = {"judge": BestOfN(ParallelSampler(llm), JudgeScorer(llm))}
    low, high = (await count_calls(strategies, QUESTIONS, n=4))["judge"].usd
    assert llm.usage.calls == 0
    await compare(strategies, QUESTIONS, n=4)
    assert low < llm.usage.cost < high
    assert words < 300 or high < 1.3 * llm.usage.cost


async def test_a_dry_run_follows_the_route():
    plain = await count(LLM("anthropic/claude-haiku-5-5", max_tokens=100))
    assert plain == (160, 160)  # Anthropic gives one choice a request.
    assert plain.usd[1] == pytest.approx(160 * (145 * 0.1 + 100 * 0.5) / 1e6, rel=0.1)
    batched = await count(LLM("anthropic/claude-haiku-5-5", max_tokens=100, batch=True))
    assert batched.usd == pytest.approx([usd / 2 for usd in plain.usd])
    with pytest.raises(ConfigError, match="temperature"):
        await count(LLM("anthropic/claude-haiku-5-5", temperature=0.5))


@pytest.mark.parametrize(
    "command",
    [
        ["sample", "Name a bird.", "-n", "300"],
        ["select", "What is 6 times 7?", "--expect", "number", "--scorer", "judge"],
        ["run", "quickstart", "--limit", "2", "--flow"],
    ],
    ids=lambda command: command[0],
)
def test_each_command_gives_dollars_or_says_that_it_cannot(command, server):
    def run(*more):
        model = ["-m", "hosted_vllm/x", "--api-base", f"{server.url}/v1"]
        result = CliRunner().invoke(main, [*command, *model, "--dry-run", *more])
        assert (result.exit_code, server.requests) == (0, []), result.output
        return result.stdout

    assert "price unknown" in run()
    assert "$" not in run()
    assert '"usd": null' in run("--json")
    priced = run("--param", f"usd_per_million={json.dumps([0.01, 0.02])}")
    assert " to $" in priced
    assert "$0.00 " not in priced
