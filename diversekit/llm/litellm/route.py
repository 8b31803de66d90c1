"""LiteLLM itself, and what it knows about one model: its provider, price and parameters."""

import functools
import importlib
import inspect
import os
import sys
import threading
from typing import Any

from ...errors import ConfigError, ModelNotFoundError
from .endpoint import Endpoint
from .errors import translate

# Sampling parameters outside OpenAI's set that Gemini's route drops without a word.
_LOST_ON_GEMINI = {"repetition_penalty", "min_p", "chat_template_kwargs"}
_SHAPE_THE_SAMPLES = ("temperature", "top_p", "seed", "logprobs", "tools", "response_format")
_QUIET_IMPORT = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}

_importing = threading.Lock()


@functools.cache
def load_litellm() -> Any:
    """Import LiteLLM without its downloads, `.env` loading or banners. The first call is slow."""
    with _importing:
        if "litellm" not in sys.modules:  # A host that imported it has made its own choices.
            for name, value in _QUIET_IMPORT.items():
                os.environ.setdefault(name, value)
        litellm: Any = importlib.import_module("litellm")
        litellm.suppress_debug_info = True
        return litellm


class Route:
    """Building one imports LiteLLM, so do it off the event loop."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.litellm = load_litellm()
        try:
            name, self.provider, *_ = self.litellm.get_llm_provider(endpoint.model)
        except self.litellm.BadRequestError:
            raise ModelNotFoundError(
                f"{endpoint.model!r} names no provider. Put one in front, such as openai/, "
                "anthropic/, hosted_vllm/ for a vLLM server, or local/ to run it in process."
            ) from None
        self._endpoint, self._name = endpoint, name
        self.api_key = endpoint.key_for(self.provider)
        self.takes_n = "n" in (self.litellm.get_supported_openai_params(name, self.provider) or ())
        self.usd_per_million = self._listed_price(name)

    def _listed_price(self, name: str) -> tuple[float, float] | None:
        if self.provider in ("hosted_vllm", "ollama", "ollama_chat"):  # Looking asks the server.
            return None
        try:
            info = self.litellm.get_model_info(name, self.provider)
        except Exception:  # LiteLLM raises a bare Exception for a model that it does not list.
            return None
        prices = info.get("input_cost_per_token") or 0, info.get("output_cost_per_token") or 0
        return (prices[0] * 1e6, prices[1] * 1e6) if any(prices) else None

    def check(self, params: dict[str, Any]) -> None:
        """Refuse a parameter that LiteLLM would refuse, or would drop without a word."""
        if self.provider in ("gemini", "vertex_ai") and (lost := _LOST_ON_GEMINI & params.keys()):
            raise ConfigError(f"Gemini does not take {', '.join(sorted(lost))}. Leave it out.")
        if params.get("drop_params"):
            return

        # Headers and other parameters, such as `metadata`, are not checked in a real call.
        known = params.keys() & inspect.signature(self.litellm.get_optional_params).parameters

        def sent(without: str | None = None) -> object:
            rest = {name: params[name] for name in known - {without, "extra_headers"}}
            return self.litellm.get_optional_params(
                **rest,
                model=self._name.removeprefix("responses/"),
                custom_llm_provider=self.provider,
            )

        try:
            whole = sent()
        except self.litellm.UnsupportedParamsError as error:
            raise translate(error, self._endpoint, params) from None
        except Exception:  # The call itself will say what else is wrong.
            return
        # A host's global `drop_params` beats a per-call one, so look for what it would drop.
        watched = _SHAPE_THE_SAMPLES if self.litellm.drop_params else ()
        if lost := {n for n in watched if params.get(n, False) is not False and sent(n) == whole}:
            raise ConfigError(
                f"{self._name} does not take {', '.join(sorted(lost))} as it was set."
            )
