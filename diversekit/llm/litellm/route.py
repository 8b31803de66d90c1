"""LiteLLM itself, and what is known about one model: its provider, price, parameters and habits."""

import functools
import importlib
import inspect
import math
import os
import random
import re
import sys
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from ...errors import ConfigError, ModelNotFoundError
from ..fallbacks import format_of, with_format, without_schema
from ..prefixes import has_own_marks, marked
from ..templates import template_options
from ..transport import Call
from .endpoint import Endpoint
from .errors import translate
from .schemas import strict

PLAIN_PARAMETERS = frozenset(
    {"temperature", "top_p", "top_k", "min_p", "seed", "stop", "logprobs", "top_logprobs"}
    | {"presence_penalty", "frequency_penalty", "repetition_penalty", "logit_bias", "max_tokens"}
    | {"max_completion_tokens", "response_format", "chat_template_kwargs", "extra_body"}
)
"""LiteLLM passes these on to a server as they are."""
_VLLM = "hosted_vllm"
_TEMPLATE_SERVERS = (_VLLM, "llamafile", "lm_studio", "openai_like")
_GENERAL_RULES = ("OpenAIGPTConfig", "OpenAIUnknownModelConfig")
# These are documented to return thinking apart from the text, or not at all.
_THINKING_APART = ("openai", "azure", "anthropic", "gemini", "vertex_ai", "deepseek", "openrouter")
# These enforce a schema only if it is strict, and has an object at its root.
_NEED_STRICT = ("openai", "azure", "openrouter")
# These bill the whole reply even if its stream is closed.
_BILL_WHOLE = ("gemini", "vertex_ai", "bedrock", "groq", "mistral")
# Open models whose servers accept the switch and ignore it.
_ALWAYS_THINKS = re.compile(r"deepseek-r1|qwq|gpt-oss|-think(ing)?\b", re.I)
# Sampling parameters outside OpenAI's set that Gemini's route drops without a word.
_LOST_ON_GEMINI = {"repetition_penalty", "min_p", "chat_template_kwargs"}
# Settings of open models, which LiteLLM passes on to providers that answer with an error.
_REJECTED = dict.fromkeys(("openai", "azure"), ("top_k", "repetition_penalty"))
_REJECTED_BY_CLAUDE = ("top_k", "top_p", "repetition_penalty")  # No top_p with a temperature.
_SHAPE_THE_SAMPLES = ("temperature", "top_p", "seed", "logprobs", "tools", "response_format")
_OLLAMA_CONTEXT = 4096
_PRICES = ("input_cost_per_token", "output_cost_per_token")
_PRICE_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
_QUIET_IMPORT = {
    "LITELLM_MODE": "PRODUCTION",
    "LITELLM_OFFLINE_MODE": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
}

_importing = threading.Lock()
_seeds = random.SystemRandom()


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


def _name_and_provider(model: str) -> tuple[str, str]:
    if model.startswith(f"{_VLLM}/"):  # A vLLM server may never need the import.
        return model.removeprefix(f"{_VLLM}/"), _VLLM
    litellm = load_litellm()
    try:
        name, provider, *_ = litellm.get_llm_provider(model)
    except litellm.BadRequestError:
        raise ModelNotFoundError(
            f"{model!r} names no provider. Put one in front, such as openai/, "
            "anthropic/, hosted_vllm/ for a vLLM server, or local/ to run it in process."
        ) from None
    return name, provider


class Route:
    """Building one may import LiteLLM, so do it off the event loop."""

    def __init__(self, endpoint: Endpoint, model: str | None = None) -> None:
        self._endpoint, self.model = endpoint, model or endpoint.model
        self.name, self.provider = name, provider = _name_and_provider(self.model)
        self._is_ollama = provider.startswith("ollama")
        self._listed = listed = self._look_up()
        self.api_key = endpoint.key_for(provider)
        self.takes_n = provider == _VLLM or "n" in (
            self.litellm.get_supported_openai_params(name, provider) or ()
        )

        prices = [listed.get(key) or 0 for key in _PRICES]
        self.usd_per_million = (prices[0] * 1e6, prices[1] * 1e6) if any(prices) else None
        tiers = (_PRICE_TIER.fullmatch(key) for key, price in listed.items() if price)
        self._tiers = sorted((int(tier[2]) * 1000, tier[1]) for tier in tiers if tier)

        has_address = endpoint.api_bases or {"OPENAI_API_BASE", "OPENAI_BASE_URL"} & {*os.environ}
        self._is_server = provider in _TEMPLATE_SERVERS or bool(
            provider == "openai" and has_address and not any(prices)
        )
        self.is_plain = bool(endpoint.api_bases) and self._is_server and self._keeps_requests()
        """Whether LiteLLM would change nothing in a request with `PLAIN_PARAMETERS` alone."""
        self._is_claude = "claude" in name.lower() and not (self._is_server or self._is_ollama)
        rejects = _REJECTED_BY_CLAUDE if self._is_claude else _REJECTED.get(provider, ())
        self.rejects = () if self._is_server else rejects
        self.marks_thinking = provider in _THINKING_APART and not self._is_server
        self.enforces_schemas = provider != "deepseek" and (  # LiteLLM is wrong about it.
            self._is_server
            or self._is_ollama
            or self.litellm.supports_response_schema(name, provider)
        )
        self.max_output_tokens = (
            listed.get("max_output_tokens") if listed.get("supports_reasoning") else None
        )
        caches = self._is_claude or listed.get("supports_prompt_caching")
        self.min_cached_tokens = (listed.get("prompt_cache_min_tokens") or 1024) if caches else None

        self.meters_as_it_goes = provider == _VLLM
        self.characters_worth_usage: float = 200 if self._is_server or self._is_ollama else 4000
        """How far to read past the point at which a stream could stop, to learn its usage."""
        self.stops_billing = provider not in _BILL_WHOLE
        """Whether closing a stream saves the rest of its reply."""
        if not self.stops_billing:
            self.characters_worth_usage = math.inf

    @property
    def litellm(self) -> Any:
        return load_litellm()

    def _keeps_requests(self) -> bool:
        if self.provider != "openai":
            return self.provider == _VLLM
        # A name like one of OpenAI's own gets that model's rules, though it has no price.
        find = self.litellm.utils.ProviderConfigManager.get_provider_chat_config
        rules = type(find(self.name, self.litellm.LlmProviders.OPENAI)).__name__
        return rules in _GENERAL_RULES and "responses/" not in self.name

    def _look_up(self) -> dict[str, Any]:
        if self._is_ollama:  # Unless it is listed, LiteLLM asks the server, and blocks the loop.
            entry = {
                "litellm_provider": self.provider,
                "mode": "chat",
                **dict.fromkeys(_PRICES, 0.0),
            }
            self.litellm.model_cost.setdefault(self.model, entry)
        elif self.provider != _VLLM:
            with suppress(Exception):  # LiteLLM raises a bare one for a model that it lacks.
                info = self.litellm.get_model_info(self.name, self.provider)
                return {**info, **self.litellm.model_cost.get(info["key"], {})}
        return {}

    def surcharge(self, input_tokens: int) -> float:
        """The factor by which a prompt this long raises the model's prices."""
        tier = next((name for least, name in self._tiers[::-1] if input_tokens > least), "")
        prices = [(self._listed.get(key + tier), self._listed.get(key)) for key in _PRICES]
        return max((raised / usual for raised, usual in prices if raised and usual), default=1.0)

    def cost(self, usage: Mapping[str, Any] | None, chunk: Mapping[str, Any]) -> float | None:
        """What LiteLLM makes of a stream's usage, as it would of a whole response's."""
        if not usage or self._is_server or self._is_ollama:
            return None
        with suppress(Exception):  # As for `_look_up`.
            response = self.litellm.ModelResponse(model=chunk.get("model"), usage=dict(usage))
            known_as = {"model": self.model, "custom_llm_provider": self.provider}
            tier = chunk.get("service_tier")
            return float(self.litellm.completion_cost(response, service_tier=tier, **known_as))
        return None

    def adapt(self, call: Call) -> Call:
        """The call in this provider's terms."""
        params = self._switch_thinking(call.params)
        if self._is_ollama:
            if "repetition_penalty" in params:
                params["repeat_penalty"] = params.pop("repetition_penalty")
            # Ollama cuts the prompt to fit its context, and does not say so.
            if (tokens := call.estimated_input_tokens) > _OLLAMA_CONTEXT * 3 // 4:
                needed = tokens + (call.max_tokens or _OLLAMA_CONTEXT)
                params.setdefault("num_ctx", 1 << needed.bit_length())
        if self._is_server and len(self._endpoint.api_bases) > 1:
            # Each vLLM server starts from the same seed, so replicas would give the same replies.
            params.setdefault("seed", _seeds.getrandbits(30))
        call = self._adapt_schema(replace(call, params=params, messages=self._mark_prefixes(call)))
        # A hosted reply is read to its end for its usage, and under a schema it will not run on.
        is_bounded = self.usd_per_million and "json_schema" in format_of(call)
        if not call.live and (is_bounded or not self.stops_billing):
            call = replace(call, watch=None)
        return call if self.stops_billing else replace(call, raced=False)

    def _mark_prefixes(self, call: Call) -> list[dict[str, Any]]:
        """Other providers cache by themselves. A user's own marks are left as they are."""
        if not call.prefixes or has_own_marks(call):
            return call.messages
        if self._is_claude:
            return marked(call.messages, call.prefixes, {"cache_control": {"type": "ephemeral"}})
        if self._listed.get("supports_prompt_cache_breakpoint"):
            mark = {"prompt_cache_breakpoint": {"mode": "explicit"}}
            return marked(call.messages, call.prefixes, mark)
        return call.messages

    def _adapt_schema(self, call: Call) -> Call:
        if not (spec := format_of(call).get("json_schema")):
            return call
        needs_strict = self.provider in _NEED_STRICT and not self._is_server
        is_object = spec.get("schema", {}).get("type") == "object"
        if self.provider == "deepseek" or (needs_strict and not is_object):
            return without_schema(call)
        if needs_strict and "strict" not in spec:
            with suppress(ValueError):
                spec = spec | {"schema": strict(spec["schema"]), "strict": True}
        return with_format(call, {"type": "json_schema", "json_schema": spec})

    def _switch_thinking(self, params: dict[str, Any]) -> dict[str, Any]:
        if not isinstance(on := params.get("thinking"), bool):
            return dict(params)
        rest = {name: value for name, value in params.items() if name != "thinking"}
        if not on and self._always_thinks:
            raise ConfigError(
                f"{self._endpoint.model} cannot switch its thinking off. Leave thinking unset, "
                'and pass reasoning_effort="low" if the model takes it.'
            )
        if self._is_server:
            return rest | {"chat_template_kwargs": template_options(params)}
        if not on and self._never_thinks:
            return rest
        return {"reasoning_effort": "medium" if on else "none"} | rest

    @functools.cached_property
    def _never_thinks(self) -> bool:
        return bool(self.usd_per_million) and not self._listed.get("supports_reasoning")

    @functools.cached_property
    def _always_thinks(self) -> bool:
        if _ALWAYS_THINKS.search(self.name):
            return True
        if self._is_server or self._never_thinks or not self.usd_per_million:
            return False
        try:  # Gemini's "levels" only lower it.
            has_no_off = "thinkingLevel" in str(self._sent({"reasoning_effort": "none"}))
        except self.litellm.BadRequestError:
            return True
        return has_no_off or self._listed.get("supports_none_reasoning_effort") is False

    def _sent(self, params: dict[str, Any]) -> object:
        """The parameters as LiteLLM would send them."""
        name = self.name.removeprefix("responses/")
        return self.litellm.get_optional_params(
            **params, model=name, custom_llm_provider=self.provider
        )

    def check(self, params: dict[str, Any]) -> None:
        """Refuse a parameter that LiteLLM would refuse, or would drop without a word."""
        params = self._switch_thinking(params)
        if self.provider in ("gemini", "vertex_ai") and (lost := _LOST_ON_GEMINI & params.keys()):
            raise ConfigError(f"Gemini does not take {', '.join(sorted(lost))}. Leave it out.")
        if params.get("drop_params") or (self.is_plain and params.keys() <= PLAIN_PARAMETERS):
            return

        # Headers and other parameters, such as `metadata`, are not checked in a real call.
        known = params.keys() & inspect.signature(self.litellm.get_optional_params).parameters

        def sent(without: str | None = None) -> object:
            return self._sent({name: params[name] for name in known - {without, "extra_headers"}})

        try:
            whole = sent()
        except self.litellm.UnsupportedParamsError as error:
            raise translate(error, self._endpoint, params) from None
        except Exception:  # The call itself will say what else is wrong.
            return
        # A host's global `drop_params` beats a per-call one, so look for what it would drop.
        watched = _SHAPE_THE_SAMPLES if self.litellm.drop_params else ()
        if lost := {n for n in watched if params.get(n, False) is not False and sent(n) == whole}:
            raise ConfigError(f"{self.name} does not take {', '.join(sorted(lost))} as it was set.")
