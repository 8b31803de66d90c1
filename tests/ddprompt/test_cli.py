import pytest
from click.testing import CliRunner

from diversekit import LocalEmbedder, TriggerRouter
from diversekit.cli import main

from .world import embed, examples


@pytest.fixture
def run(server, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(LocalEmbedder, "_model", Encoder())
    rows = [f"{example.question},{example.gold}" for example in examples(4)]
    (tmp_path / "data.csv").write_text("\n".join(["question,answer", *rows]))
    (tmp_path / "mine.txt").write_text("Think.\n\nCount.\n")
    server.reply = lambda received: "The answer is 1."
    model = ["-m", "hosted_vllm/test", "--api-base", f"{server.url}/v1"]
    usual = ["data.csv", "--triggers", "mine.txt", "-k", "1", "--embedder", "tiny", *model]
    return lambda *more: CliRunner().invoke(main, ["fit", *usual, *more])


class Encoder:
    def encode(self, texts, **options):
        return embed(texts)


def test_fit_states_its_calls_and_saves_a_router(run, tmp_path):
    result = run("--clusters", "3", "--held-out", "2", "--plot", "figure.png")
    assert result.exit_code == 0, result.output
    assert result.stdout.startswith("3 clusters, 10 sampled questions: at most 48 calls.")
    assert "Held out: 2 questions" in result.stdout
    assert TriggerRouter.load("router.json").triggers == ("Think.", "Count.")
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


def test_a_dry_run_makes_no_call_and_no_file(run, server, tmp_path):
    result = run("--dry-run")
    assert (result.exit_code, server.requests) == (0, [])
    assert "at most 48 calls" in result.stdout
    assert "price unknown" in result.stdout
    priced = run("--dry-run", "--max-tokens", "1000", "--param", "usd_per_million=[0,1000]")
    assert priced.stdout.endswith(" to $48.00.\n")
    assert not list(tmp_path.glob("router*"))


def test_the_same_command_resumes(run, server, tmp_path):
    stopped = run("--procedure", "exhaustive", "--budget-calls", "10")
    assert stopped.exit_code == 1
    assert "same command" in stopped.stderr
    assert TriggerRouter.load("router.partial.json").usage.output_tokens == 40
    assert not (tmp_path / "router.json").exists()
    assert run("--procedure", "exhaustive").exit_code == 0
    assert len(server.requests) == 24


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["-o", "data.csv"], "would replace"),
        (["-o", "data.csv/router.json"], "Cannot"),
        (["--held-out", "12"], "leaves none"),
        (["-k", "3"], "only 2 triggers"),
    ],
)
def test_bad_options_cost_nothing(run, server, options, message):
    result = run(*options)
    assert result.exit_code
    assert message in result.stderr
    assert not server.requests
