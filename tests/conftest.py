import os

import pytest
from hypothesis import settings

from diversekit.llm import dispatch
from diversekit.llm.litellm import transport
from diversekit.llm.litellm.route import load_litellm

from .server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

os.environ.update(
    HF_DATASETS_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", HF_UPDATE_DOWNLOAD_COUNTS="0"
)

# Before any test module can import LiteLLM in its own way, which would fetch prices.
load_litellm()


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(dispatch, "FIRST_BACKOFF_SECONDS", 0.005)
    monkeypatch.setattr(transport, "_CONNECT_SECONDS", 60)  # For a starved machine.
