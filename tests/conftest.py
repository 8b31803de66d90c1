import os
from importlib.metadata import version

import pytest
from hypothesis import settings

from diversekit.llm import dispatch
from diversekit.llm.litellm import direct, transport
from diversekit.llm.litellm.route import load_litellm

from .server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ.update(
    HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0"
)

# Before any test module can import LiteLLM in its own way, which would fetch prices.
load_litellm()

# What LiteLLM could not yet do in 1.108, the release that its proxy needs. See docs/models.md.
_NEED_NEWER_LITELLM = (
    "test_every_ending_is_told[anthropic/claude-haiku-5-5-model_context_window_exceeded",
    "test_every_ending_is_told[gemini/gemini-3.8-flash-malformed_function_call-error-streamed",
    "test_azure_takes_a_token_in_place_of_a_key",
    "test_one_switch_on_every_route[anthropic/claude-haiku-5-5",
    "test_a_model_that_must_think_says_so_before_any_call[anthropic/claude-opus-5-5",
    "test_a_model_that_must_think_says_so_before_any_call[gemini/gemini-2.5-pro",
)


def pytest_runtest_setup(item):
    if item.name.startswith(_NEED_NEWER_LITELLM) and version("litellm").startswith("1.108."):
        pytest.xfail("LiteLLM 1.108 cannot do this.")


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(dispatch, "FIRST_BACKOFF_SECONDS", 0.005)
    for module in direct, transport:
        monkeypatch.setattr(module, "CONNECT_SECONDS", 60)  # For a starved machine.
