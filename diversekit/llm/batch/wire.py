"""A request and its response in a provider's own format, by LiteLLM's transformations."""

import functools
import inspect
from collections.abc import Mapping
from types import SimpleNamespace
from typing import Any

from ..litellm.route import load_litellm

# They say how to reach the provider, and so belong to a batch and not to a request in it.
ACCESS = frozenset(
    {"api_base", "api_key", "api_version", "organization", "extra_headers", "headers"}
    | {"azure_ad_token", "azure_ad_token_provider", "tenant_id", "client_id", "client_secret"}
)
_LITELLMS_OWN = {"drop_params", "metadata", "base_model"}
_NOT_SENT = ACCESS | {"client", "timeout", "max_retries", "num_retries", "caching"}


class Wire:
    """Does what `litellm.completion` does before it sends `arguments`, and after. Blocking."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._litellm = litellm = load_litellm()
        self._model, self._provider, *_ = litellm.get_llm_provider(arguments["model"])
        self._messages = arguments["messages"]
        self._own = {name: arguments[name] for name in arguments.keys() & _LITELLMS_OWN}
        self._config = litellm.utils.ProviderConfigManager.get_provider_chat_config(
            self._model, litellm.LlmProviders(self._provider)
        )
        given = {name: value for name, value in arguments.items() if name not in _NOT_SENT}
        self._params = litellm.get_optional_params(
            **litellm.utils.get_non_default_completion_params(given)
            | {name: given[name] for name in given.keys() & _named_parameters()}
            | {"model": self._model, "custom_llm_provider": self._provider},
            api_version=arguments.get("api_version"),
        )
        self._json_mode = self._params.pop("json_mode", False)

    def request(self) -> tuple[dict[str, Any], list[str]]:
        """The body, and the names of Anthropic's beta features that it needs."""
        params, headers = dict(self._params), dict[str, str]()
        params.pop("stream", None)
        extra = params.pop("extra_body", None) or {}
        if self._provider == "anthropic":
            headers = self._config.validate_environment(
                headers, self._model, self._messages, params, self._own, api_key="unused"
            )
        body = self._config.transform_request(
            self._model, self._messages, params, self._own, headers
        )
        if headers.get("anthropic-beta"):
            headers = (
                self._litellm.anthropic_beta_headers_manager.update_headers_with_filtered_beta(
                    headers, self._provider
                )
            )
        return body | extra, [*filter(None, headers.get("anthropic-beta", "").split(","))]

    def response(self, body: dict[str, Any]) -> Any:
        """LiteLLM's response for a result's body, with its ordinary price. After `request`."""
        import httpx

        litellm = self._litellm
        if self._provider == "anthropic":
            response = self._config.transform_response(
                model=self._model,
                raw_response=httpx.Response(200, json=body),
                model_response=litellm.ModelResponse(),
                logging_obj=SimpleNamespace(post_call=lambda **logged: None),
                request_data={},
                messages=self._messages,
                optional_params=self._params,
                litellm_params=self._own,
                encoding=None,
                json_mode=self._json_mode,
            )
        else:
            response = litellm.utils.convert_to_model_response_object(
                body, litellm.ModelResponse(), convert_tool_call_to_json_mode=self._json_mode
            )
        try:
            cost = litellm.completion_cost(
                response, model=self._model, custom_llm_provider=self._provider
            )
        except Exception:  # LiteLLM raises a bare Exception for a model that it does not list.
            cost = None
        response._hidden_params["response_cost"] = cost or None
        return response


@functools.cache
def _named_parameters() -> frozenset[str]:
    return frozenset(inspect.signature(load_litellm().get_optional_params).parameters)
