import asyncio
import json

import pytest
from click.testing import CliRunner

from diversekit.cli import main
from diversekit.testing import ScriptedLLM

from ..ddprompt import world


@pytest.fixture
def run(monkeypatch):
    def run(script, *arguments):
        llm = ScriptedLLM(script)
        monkeypatch.setattr("diversekit.cli.options.LLM", lambda *args, **kwargs: llm)
        return CliRunner().invoke(main, ["select", "How many?", "-m", "scripted", *arguments])

    return run


def test_shows_the_winner_the_tally_and_the_usage(run):
    result = run(["So 7.", "It is 8.", "Hmm.", "7", "7"], "--expect", "number")
    assert result.stdout == "So 7.\nAnswer: 7\n"
    assert "7    2 █" in result.stderr
    assert "4 drawn, 1 abstained (decided); 2 calls" in result.stderr


def test_says_why_the_winner_won(run):
    result = run(["I can't help with that."] * 2 + ["One", "Two", "Three"])
    assert result.stdout == "One\n"
    assert "reply: 3, refuse: 2" in result.stderr
    assert "abstained" not in result.stderr


def test_json(run):
    data = json.loads(run("7", "--expect=number", "-n40", "--stop=confident", "--json").stdout)
    assert (data["answer"], data["stop_reason"], len(data["samples"])) == (7, "confident", 3)
    assert (data["tally"][0]["votes"], data["usage"]["calls"]) == (3, 1)


def test_a_rubric_brings_a_judge(run):
    script = ["Poor", '{"score": 2}', "Good", '{"score": 9}']
    result = run(script, "--rubric", "Kind.", "--good-enough", "0.8")
    assert result.stdout == "Good\n"
    assert "(good enough); 4 calls" in result.stderr


def test_a_rubric_alone_has_the_judge_compare(run):
    result = run(
        ["Aye", "Nay", '{"reason": "Both will do.", "best": [1, 2]}'], "-n2", "--rubric=Kind."
    )
    assert result.stdout == "Aye\n"
    assert all(text in result.stderr for text in ("Both will do.", "tied", "; 2 calls"))


def test_fuse_prints_the_new_response_or_says_why_not(run):
    assert run(["Aye", "Nay", "Maybe"], "-n2", "--stop=never", "--fuse").stdout == "Maybe\n"
    result = run(["Aye", "Nay", ""], "-n2", "--stop=never", "--fuse")
    assert (result.stdout, "Not fused: " in result.stderr) == ("Aye\n", True)


def test_a_dry_run_counts_the_judge_and_the_fusion(run):
    result = run([], "--expect=number", "--rubric=Right.", "--fuse", "--dry-run")
    assert "1 to 3" in result.output


def test_no_answer_is_a_failure(run):
    assert run("Hmm.", "--expect", "number").exit_code == 1


def test_a_failed_judge_still_shows_the_replies(run):
    result = run(["First", "Second", "Hmm.", "Hmm."], "-n2", "--scorer", "judge")
    assert result.exit_code == 1
    assert all(text in result.stderr for text in ("First", "Second", "no grade"))


def test_a_reply_cannot_drive_the_terminal(run):
    assert "\x07" not in run("\x1b]0;title\x07hello").output


@pytest.mark.parametrize(
    "arguments", [["--stop=never", "--patience=9"], ["--scorer=logprob", "--rubric=Kind."]]
)
def test_options_that_contradict_each_other_are_refused(run, arguments):
    assert run([], *arguments).exit_code == 2


@pytest.mark.model
def test_a_router_brings_its_triggers_and_its_format(run, tmp_path):
    router = asyncio.run(world.fit(embedder=None, k=3))
    router.save(path := tmp_path / "router.json")
    data = json.loads(
        run("The answer is 7.", "--router", str(path), "--stop=never", "--json").stdout
    )
    assert data["answer"] == 7
    assert len({sample["meta"]["trigger"] for sample in data["samples"]}) == 3


def test_several_models_make_a_cascade(run):
    result = run(["1", "2", "7"], "-m", "strong", "--expect=number")
    assert result.stdout == "7\nAnswer: 7\n"
    assert "votes [1, 1] (unsure)" in result.stderr
    data = json.loads(
        run([*"11277"], "-m", "strong", "-n3", "-n2", "--stop=never", "--json").stdout
    )
    assert (data["stage"], len(data["samples"]), len(data["others"][0]["samples"])) == (1, 2, 3)


def test_a_declined_reply_is_not_piped_on(run):
    result = run(["1", "2"], "--agreement=1", "--expect=number")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "declined" in result.stderr


def test_each_model_may_have_its_own_server(server):
    models = [f"--model=hosted_vllm/{name}@{server.url}/{name}/v1" for name in "ab"]
    result = CliRunner().invoke(main, ["select", "How many?", *models, "--budget-calls=2"])
    assert result.exit_code == 0
    assert [(each.body["model"], each.n) for each in server.requests] == [("a", 2), ("b", 1)]


def test_a_command_for_one_model_refuses_two():
    assert CliRunner().invoke(main, ["sample", "A bird?", "-ma", "-mb"]).exit_code == 2


@pytest.mark.parametrize(
    ("arguments", "requests"),
    [(["-m", "strong"], [1, 2]), (["-n9", "--stop=confident", "--spare=4"], [7, 9])],
)
def test_a_dry_run_counts_spares_and_later_stages(run, arguments, requests):
    data = json.loads(run([], "--expect=number", "--dry-run", "--json", *arguments).stdout)
    assert [data["fewest"], data["most"]] == requests
