"""The hosted models that users are shown have to exist, and to go on existing.

These tests read no clock. A model fails as soon as the installed LiteLLM announces a date for its
shutdown, which is months before the day.
"""

import re
from pathlib import Path

import pytest

from diversekit.llm.litellm.route import load_litellm

ROOT = Path(__file__).parents[1]
NAME = re.compile(
    r"(?<![\w/.-])(?:(?:openai|anthropic|azure|gemini)[/:])?"
    r"(?:gpt-\d|claude-[a-z]+-\d|gemini-\d|text-embedding-\d)(?:[\w.-]*\w)?"
)
PLACES = (
    "README.md",
    "docs/**/*.md",
    "examples/**/*.py",
    "examples/**/*.yaml",
    "diversekit/**/*.py",
)
TEXTS = {
    path.relative_to(ROOT).as_posix(): path.read_text(encoding="utf-8")
    for place in PLACES
    for path in ROOT.glob(place)
}
NAMED = {name: place for place, text in TEXTS.items() for name in NAME.findall(text)}


def trouble_with(name):
    listed = load_litellm().model_cost
    entry = listed.get(name) or listed.get(re.sub(r"^\w+[/:]", "", name))
    return "LiteLLM does not list it" if entry is None else entry.get("deprecation_date")


def test_the_check_notices_a_model_that_is_gone():
    assert len(NAMED) >= 3
    dated, unlisted = map(trouble_with, NAME.findall('"openai/gpt-3.5-turbo", or gpt-0-mini.'))
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", dated)
    assert "does not list" in unlisted


@pytest.mark.parametrize("name", sorted(NAMED))
def test_no_model_that_we_name_is_to_be_shut_down(name):
    assert not trouble_with(name), f"{NAMED[name]} names {name}"


def test_no_example_sets_a_temperature_for_a_model_of_the_readers_choice():
    examples = {place: text for place, text in TEXTS.items() if place.startswith("examples/")}
    assert [place for place, text in examples.items() if "temperature" in text] == [
        "examples/vllm_server.py"
    ]
