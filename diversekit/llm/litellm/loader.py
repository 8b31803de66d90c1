"""Imports LiteLLM late, and without its downloads, its `.env` loading or its banners."""

import functools
import importlib
import os
import sys
import threading
from typing import Any

_QUIET_IMPORT = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}

_importing = threading.Lock()


@functools.cache
def load_litellm() -> Any:
    """The `litellm` module. The first call takes seconds, so make it off the event loop."""
    with _importing:
        if "litellm" not in sys.modules:  # A host that imported it has made its own choices.
            for name, value in _QUIET_IMPORT.items():
                os.environ.setdefault(name, value)
        litellm: Any = importlib.import_module("litellm")
        litellm.suppress_debug_info = True
        return litellm
