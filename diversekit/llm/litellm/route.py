"""What LiteLLM knows about one model: its provider, price and parameters."""

from typing import Any

from ...errors import ConfigError, ModelNotFoundError
from ..endpoint import Endpoint
from .loader import load_litellm

# Sampling parameters outside OpenAI's set that Gemini's route drops without a word.
_LOST_ON_GEMINI = {"repetition_penalty", "min_p", "chat_template_kwargs"}
_SHAPE_THE_SAMPLES = ("temperature", "top_p", "seed", "logprobs", "tools", "response_format")


class Route:
    """Building one imports LiteLLM, so do it off the event loop."""

    def __init__(self, endpoint: Endpoint, usd_per_million: tuple[float, float] | None) -> None:
        self.litellm = load_litellm()
        try:
            name, self.provider, *_ = self.litellm.get_llm_provider(endpoint.model)
        except self.litellm.BadRequestError:
            raise ModelNotFoundError(
                f"{endpoint.model!r} names no provider. Put one in front, such as openai/, "
                "anthropic/, hosted_vllm/ for a vLLM server, or local/ to run it in process."
            ) from None
        self._name = name
        self.api_key = endpoint.key_for(self.provider)
        supported = self.litellm.get_supported_openai_params(name, self.provider) or ()
        self.takes_n = "n" in supported
        self._takes_seed = "seed" in supported or not supported
        self.usd_per_million = usd_per_million or self._listed_price(name)

    def _listed_price(self, name: str) -> tuple[float, float] | None:
        if self.provider in ("hosted_vllm", "ollama", "ollama_chat"):  # Looking asks the server.
            return None
        try:
            info = self.litellm.get_model_info(name, self.provider)
        except Exception:  # LiteLLM raises a bare Exception for a model that it does not list.
            return None
        prices = info.get("input_cost_per_token") or 0, info.get("output_cost_per_token") or 0
        return (prices[0] * 1e6, prices[1] * 1e6) if any(prices) else None

    def arguments(self, params: dict[str, Any]) -> dict[str, Any]:
        """The user's parameters as LiteLLM needs them, so that none is lost on the way."""
        arguments = dict(params)
        if self.provider in ("gemini", "vertex_ai") and (lost := _LOST_ON_GEMINI & params.keys()):
            raise ConfigError(f"Gemini does not take {', '.join(sorted(lost))}. Leave it out.")
        # LiteLLM would refuse it too, but only after a fan-out had begun to count its calls.
        if "seed" in params and not (self._takes_seed or params.get("drop_params")):
            raise ConfigError(f"{self._name} does not take a seed. Leave it out.")
        if self.provider.startswith("ollama") and "repetition_penalty" in arguments:
            arguments["repeat_penalty"] = arguments.pop("repetition_penalty")
        if self.litellm.drop_params and not params.get("drop_params"):
            self._refuse_dropped(params)
        return arguments

    def _refuse_dropped(self, params: dict[str, Any]) -> None:
        """A host's global `drop_params` beats a per-call one, so look for what it would drop."""
        given = {name: params[name] for name in _SHAPE_THE_SAMPLES if name in params}

        def sent(without: str | None) -> object:
            rest = {name: value for name, value in given.items() if name != without}
            return self.litellm.get_optional_params(
                model=self._name, custom_llm_provider=self.provider, **rest
            )

        if lost := [
            name for name in given if given[name] is not False and sent(name) == sent(None)
        ]:
            raise ConfigError(f"{self._name} does not take {', '.join(lost)} as it was set.")
